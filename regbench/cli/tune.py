"""Searches which regularizers to use, their strengths, the learning rate and the length. The winner is in best/."""

import time

from regbench.api import commands
from regbench.cli.arguments import Parser
from regbench.cli.endings import show_study
from regbench.config.compose import Composer
from regbench.studies.search.asked import read_asked

EXAMPLES = """examples:
  regbench tune model=mlp dataset.label_noise=0.3 --budget 3m
  regbench tune dataset=csv dataset.path=FILE dataset.target=COLUMN --trials 100
  regbench tune +reg=mixup+cutmix+dropout --base crop+flip optimizer.lr=0.1 --budget 1h

Whatever you set stays fixed, and +reg=a+b limits the candidates."""


def main(arguments: list[str]) -> int:
    started = time.monotonic()
    parser = Parser("tune", __doc__, EXAMPLES)
    parser.add_overrides()
    parser.add_search_options("in all")
    options = parser.parse(arguments)
    composer = Composer(*options.config_dir)
    asked = read_asked(composer, options.trials, options.budget, options.base, options.space)
    return show_study(commands.tune(options.overrides, asked, composer, started), trust=True)
