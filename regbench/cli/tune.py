"""Searches which regularizers to use, their strengths and the learning rate, and leaves the winner in best/."""

import time
from pathlib import Path

from regbench.cli.arguments import Parser
from regbench.config.compose import Composer
from regbench.config.overrides import MOST_RUNS
from regbench.errors import BadInput
from regbench.runs.folder import check_free
from regbench.tune.wishes import parse_budget, read_wishes

EXAMPLES = """examples:
  regbench tune model=mlp dataset.label_noise=0.3 --budget 3m
  regbench tune dataset=csv dataset.path=FILE dataset.target=COLUMN --trials 100
  regbench tune +reg=mixup+cutmix+dropout --base crop+flip optimizer.lr=0.1 --budget 1h

Whatever you set stays fixed, and +reg=a+b limits the candidates."""

BUDGET = "10m"


def main(arguments: list[str]) -> int:
    started = time.monotonic()
    parser = Parser("tune", __doc__, EXAMPLES)
    parser.add_overrides()
    add = parser.add_argument
    add("--budget", metavar="TIME", help=f"for the whole command, such as 90s or 1h30m ({BUDGET})")
    add("--trials", type=int, metavar="N", help="how many settings to try; without --budget, the result repeats")
    add("--base", default="none", metavar="A+B", help="regularizers that every trial has, the baseline too")
    add("--space", type=Path, metavar="FILE", help="candidates and ranges of your own, as in conf/tune.yaml")
    options = parser.parse(arguments)
    if options.trials is not None and not 2 <= options.trials <= MOST_RUNS:
        raise BadInput(f"--trials {options.trials} will not do: it must be from 2 to {MOST_RUNS:,}.")
    budget = None if options.trials and options.budget is None else parse_budget(options.budget or BUDGET)
    wishes = read_wishes(options.overrides, options.base, options.space, Composer(options.config_dir))
    if wishes.request.folder:
        check_free(wishes.request.folder)

    from regbench.cli.tuning import start_tuning  # imports torch, which the checks above can do without

    return start_tuning(wishes, budget, options.trials, started)
