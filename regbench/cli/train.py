"""Trains one run or, with -m, a sweep."""

import argparse
import os
import re
import sys

from regbench.api import commands
from regbench.cli.arguments import Parser
from regbench.cli.endings import show_run, show_study
from regbench.cli.torchrun import refuse_under_torchrun
from regbench.config.catalogue import CONFIG_PACKAGE
from regbench.config.compose import Composer
from regbench.config.overrides import format_override, parse_overrides
from regbench.config.request import expand
from regbench.errors import BadInput
from regbench.wording import command

EXAMPLES = """examples:
  regbench train +reg=mixup norm=group
  regbench train +reg=mixup+label_smoothing+weight_decay reg.mixup.alpha=0.2
  regbench train -m +reg=weight_decay+dropout reg.weight_decay.lam=0,1e-4,1e-3 reg.dropout.p=0,0.25,0.5
  regbench train -m +reg=none,mixup,cutmix,mixup+cutmix seed=0,1,2
  regbench train dataset=csv dataset.path=FILE dataset.target=COLUMN

Hydra's own flags work too: --cfg job, --info, --shell-completion, hydra.run.dir=DIR, hydra.sweep.dir=DIR."""

HYDRA_ONLY = {"--shell-completion", "-sc", "--hydra-help", "--version"}


def main(arguments: list[str]) -> int:
    if HYDRA_ONLY.intersection(arguments):
        return _ask_hydra(arguments)
    options = _parser().parse(arguments)
    composer = Composer(*options.config_dir, config_name=options.config_name)
    typed = command("regbench", "train", *arguments)
    if commands.has_sweeper_plugin(options.overrides, options.multirun, composer):
        if options.dry_run or options.cfg or options.info:
            raise BadInput("A sweeper plugin chooses its runs as it goes, so they cannot be shown. Leave out -m or it.")
        refuse_under_torchrun("a sweep")
        return show_study(commands.sweep(options.overrides, composer, typed), trust=True)
    request = expand(options.overrides, options.multirun, composer)
    if options.cfg or options.info:
        return _ask_hydra(_for_hydra(options, composer))
    if options.dry_run:
        print("\n".join(command("regbench", "train", *run.overrides) for run in request.runs))
        return 0
    if request.multirun:
        refuse_under_torchrun("a sweep")
        return show_study(commands.sweep(options.overrides, composer, typed, request), trust=True)
    folder, result = commands.train(request)
    return show_run(result, folder)


def _parser() -> Parser:
    parser = Parser("train", __doc__, EXAMPLES)
    parser.add_overrides()
    parser.add_argument("--multirun", "-m", action="store_true", help="sweep over the values separated by commas")
    parser.add_argument("--dry-run", action="store_true", help="list the runs, and train none")
    hidden = argparse.SUPPRESS
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"], help="print the config, and train nothing")
    parser.add_argument("--config-name", "-cn", default="config", help=hidden)
    parser.add_argument("--package", "-p", help=hidden)
    parser.add_argument("--info", "-i", nargs="?", const="all", help=hidden)
    parser.add_argument("--resolve", action="store_true", help=hidden)
    return parser


def _for_hydra(options: argparse.Namespace, composer: Composer) -> list[str]:
    """Returns the arguments in the form that Hydra takes, for the first run if there are several."""
    first = expand(options.overrides, options.multirun, composer).runs[0]
    given = [argument for argument in options.overrides if argument.lstrip("+").startswith("hydra")]
    own = [argument for argument in first.overrides if not argument.startswith("--")]
    axes = parse_overrides([*own, *given], composer.catalogue.groups, multirun=False)
    choices = {axis.key: axis.values[0] for axis in axes if composer.is_for_hydra(axis.key)}
    values = [f"++{format_override(axis.key, axis.values[0])}" for axis in axes if axis.key not in choices]
    flags = [
        f"--{name.replace('_', '-')}={value}"
        for name in ("cfg", "package", "info", "config_name")
        if (value := getattr(options, name))
    ]
    return [
        *composer.hydra_overrides(choices),
        *values,
        *composer.search_path,
        *flags,
        *(["--resolve"] if options.resolve else []),
    ]


def _ask_hydra(arguments: list[str]) -> int:
    import hydra

    # Hydra's completion passes on the whole line, the command's name included.
    if line := os.environ.get("COMP_LINE"):
        os.environ["COMP_LINE"] = re.sub(r"^(\s*\S+)\s+[a-z]+(?=\s)", r"\1", line)
    sys.argv = [sys.argv[0], *arguments]
    hydra.main(f"pkg://{CONFIG_PACKAGE}", "config", version_base="1.3")(_never_run)()
    return 0


def _never_run(config: object) -> None:
    """Stands in for the task that Hydra wants even when it is only asked a question."""
