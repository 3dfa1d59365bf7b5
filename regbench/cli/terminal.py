"""Results go to standard output and progress to standard error. Users' text is never read as markup."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from regbench.progress import Advance, show_with

out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def progress_bar() -> Progress:
    """Its tasks have a `note` field, shown last. It draws nothing unless standard error is a terminal."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        TimeRemainingColumn(compact=True),
        TextColumn("{task.fields[note]}", markup=False),
        console=err,
        transient=True,
        refresh_per_second=4,
        disable=not err.is_terminal,
    )


def plain_table(labels: Iterable[str], figures: Iterable[str] = ()) -> Table:
    table = Table(*labels, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in figures:
        table.add_column(heading, justify="right")
    return table


def format_figure(metric: str, value: float) -> str:
    return f"{value:.2%}" if metric.endswith("accuracy") else f"{value:#.4g}".rstrip(".")


def command(*words: object) -> str:
    """A command line that can be pasted into a shell."""
    return shlex.join(map(str, words))


@contextmanager
def _working(description: str, total: float | None) -> Iterator[Advance]:
    if not err.is_terminal:
        err.print(description)
    with progress_bar() as bar:
        task = bar.add_task(description, total=total, note="")
        yield lambda amount: bar.advance(task, amount)


show_with(_working)
