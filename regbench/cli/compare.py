"""Which regularizers help, and by how much? Each row and the baseline get the same search, and test judges them."""

import argparse

from regbench.api import commands
from regbench.cli.arguments import Parser
from regbench.cli.endings import show_study
from regbench.cli.report import add_output_options, check_output_options
from regbench.config.compose import Composer
from regbench.config.keys import stack_name
from regbench.config.launchers import chosen_launcher
from regbench.screens import err
from regbench.studies.grid import SEEDS, Grid, read_grid
from regbench.studies.search.asked import Asked, read_asked
from regbench.wording import command

EXAMPLES = """examples:
  regbench compare model=mlp dataset.label_noise=0.3 +reg=mixup,dropout,mixup+dropout
  regbench compare model=mlp,cnn +reg=dropout,cutout --trials 20 --seeds 5 --format latex
  regbench compare dataset=synthetic model=linear epochs=50 --html comparison.html

Commas in +reg= make rows, and in any other key columns. A key that you set stays fixed."""


def main(arguments: list[str]) -> int:
    return compare(Parser("compare", __doc__, EXAMPLES), arguments, is_ablation=False)


def compare(parser: Parser, arguments: list[str], is_ablation: bool) -> int:
    parser.add_overrides()
    parser.add_search_options("for each cell")
    parser.add_argument("--seeds", type=int, metavar="N", help=f"how many fresh seeds each row gets ({SEEDS})")
    parser.add_argument("--dry-run", action="store_true", help="list the cells and their ranges, and train nothing")
    parser.add_argument("--multirun", "-m", action="store_true", help=argparse.SUPPRESS)
    add_output_options(parser)
    options = parser.parse(arguments)
    check_output_options(options)
    composer = Composer(*options.config_dir)
    asked = read_asked(composer, options.trials, options.budget, options.base, options.space)
    grid = read_grid(options.overrides, asked, options.seeds, composer, is_ablation)
    if options.dry_run:
        return _list(grid, asked)
    return show_study(commands.compare(grid, asked), True, options, command(*parser.prog.split(), *arguments))


def _list(grid: Grid, asked: Asked) -> int:
    """Prints a dry run: what each cell searches, and on standard output the final runs without searched values."""
    from regbench.studies.cells import lay_out

    records, _ = lay_out(grid, asked, chosen_launcher(grid.request.composition.hydra))
    for record in records:
        knobs = record.get("knobs", [])
        ranges = (f"{k['key']} from {k['values'][k['first']]:g} to {k['values'][k['last']]:g}" for k in knobs)
        searched = record.get("refusal") or f"searches {', '.join(ranges) or 'nothing'}"
        err.print(f"{' '.join(filter(None, [record['heading'], stack_name(record['stack'])]))}: {searched}")
    fitting = {(record["heading"], frozenset(record["stack"])) for record in records if "template" in record}
    for run in grid.plain_runs(fitting):
        print(command("regbench", "train", *run.overrides))
    return 0
