"""Results go to standard output, and progress to standard error."""

from collections.abc import Iterable

from rich import box
from rich.table import Table

from regbench.screens import PlainConsole

out = PlainConsole()


def plain_table(labels: Iterable[str], figures: Iterable[str] = ()) -> Table:
    table = Table(*labels, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in figures:
        table.add_column(heading, justify="right")
    return table
