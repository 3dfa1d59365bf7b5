"""Learns an AutoAugment policy for the data, and writes it as policy.json."""

from regbench.api import commands
from regbench.cli.arguments import Parser
from regbench.cli.endings import show_policy
from regbench.config.catalogue import PACKAGED, Entry
from regbench.config.compose import Composer

EXAMPLES = """examples:
  regbench search
  regbench search dataset=folder dataset.path=DIR
  regbench search search.reward=child model=mlp"""


def main(arguments: list[str]) -> int:
    keys = Entry(PACKAGED / "search.yaml").keys
    listed = "\n".join(f"  {f'search.{name}={key.default}':<24}{key.meaning}" for name, key in keys.items())
    parser = Parser("search", __doc__, f"keys, besides those of `regbench train`:\n{listed}\n\n{EXAMPLES}")
    parser.add_overrides()
    options = parser.parse(arguments)
    return show_policy(commands.search(options.overrides, Composer(*options.config_dir, config_name="search")))
