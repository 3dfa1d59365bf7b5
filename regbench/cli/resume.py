"""Finishes any command that trains, after it was interrupted. What has finished is left alone."""

from regbench.api import commands
from regbench.cli.arguments import Parser
from regbench.cli.endings import show_run, show_study
from regbench.cli.torchrun import refuse_under_torchrun
from regbench.config.catalogue import Catalogue
from regbench.config.overrides import parse_overrides
from regbench.files import user_path
from regbench.studies.manifest import manifest_file

EXAMPLES = """examples:
  regbench resume outputs/RUN
  regbench resume outputs/SWEEP workers=2
  regbench resume outputs/RUN device=cpu dataset.path=MOVED_FILE"""


def main(arguments: list[str]) -> int:
    parser = Parser("resume", __doc__, EXAMPLES)
    add = parser.add_argument
    add("path", type=user_path, metavar="PATH", help="the folder of a run, a sweep, a comparison, a tuning or a search")
    add("changes", nargs="*", metavar="KEY=VALUE", help=f"where to go on: {', '.join(commands.CHANGEABLE)}")
    add("--trust", action="store_true", help="run the code that the folder names: classes, or a launcher's commands")
    add("--here", action="store_true", help="finish a cluster's runs on this machine")
    options = parser.parse(arguments)
    changes = {key: value for key, (value,) in parse_overrides(options.changes, Catalogue().groups, multirun=False)}
    folder = options.path.parent if options.path.is_file() else options.path
    if manifest_file(folder):
        refuse_under_torchrun(f"the study in {folder}")
    result = commands.resume(folder, changes, options.trust, options.here, arguments)
    return show_run(result, folder) if result else show_study(folder, options.trust)
