"""Where progress is shown: on standard error, or in a notebook. Users' text is never read as markup or as escapes."""

import html
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from regbench.progress import Bar, Screen
from regbench.wording import duration, plain, plain_lines

SECONDS_BETWEEN_DRAWINGS = 0.25


class PlainConsole(Console):
    def __init__(self, stderr: bool = False) -> None:
        super().__init__(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=stderr, force_jupyter=False)

    def print(self, *objects: Any, **options: Any) -> None:
        super().print(*(plain_lines(each) if isinstance(each, str) else each for each in objects), **options)


err = PlainConsole(stderr=True)


def fitting_screen() -> Screen:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return Notebook() if hasattr(shell, "kernel") else Terminal()


class Terminal(Screen):
    """Live bars at a terminal, and plain lines in a file or a pipe."""

    def __init__(self) -> None:
        self.progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TimeRemainingColumn(compact=True),
            TextColumn("{task.fields[note]}", markup=False),
            console=err,
            transient=True,
            refresh_per_second=1 / SECONDS_BETWEEN_DRAWINGS,
            speed_estimate_period=3600,  # a run can take longer than the half minute that rich looks back
            redirect_stdout=sys.stdout.isatty(),
        )

    def tell(self, line: str, trouble: bool) -> None:
        err.print(line, style="red" if trouble else None)

    @contextmanager
    def bar(self, description: str, total: float | None) -> Iterator[Bar]:
        if not err.is_terminal:
            if description:
                err.print(description)
            yield _Lines()
            return
        task = self.progress.add_task(plain(description), total=total, note="")
        self.progress.start()
        try:
            yield _LiveBar(self.progress, task)
        finally:
            self.progress.remove_task(task)
            if not self.progress.tasks:
                self.progress.stop()


class _Lines(Bar):
    def log(self, line: str) -> None:
        err.print(line)


class _LiveBar(Bar):
    def __init__(self, progress: Progress, task: TaskID) -> None:
        self.progress, self.task = progress, task

    def __call__(self, amount: float) -> None:
        self.progress.advance(self.task, amount)

    def show(self, done: float, total: float, note: str = "") -> None:
        self.progress.update(self.task, completed=done, total=total, note=plain(note))


class Notebook(Screen):
    """Shows progress in a notebook. Its bars are HTML, which needs no widgets."""

    def tell(self, line: str, trouble: bool) -> None:
        print(plain_lines(line), file=sys.stderr if trouble else sys.stdout)

    @contextmanager
    def bar(self, description: str, total: float | None) -> Iterator[Bar]:
        bar = _HtmlBar(description, total)
        try:
            yield bar
        finally:
            bar.draw("")


class _HtmlBar(Bar):
    def __init__(self, description: str, total: float | None) -> None:
        self.description, self.done, self.total, self.started = description, 0.0, total, time.monotonic()
        self.handle = sys.modules["IPython"].display.display({"text/html": ""}, raw=True, display_id=True)
        self.drawn = 0.0

    def __call__(self, amount: float) -> None:
        self.show(self.done + amount, self.total or 0)

    def show(self, done: float, total: float, note: str = "") -> None:
        self.done, self.total, now = done, total, time.monotonic()
        if done and total and now > self.drawn + SECONDS_BETWEEN_DRAWINGS:
            self.drawn, left = now, duration(max((now - self.started) * (total - done) / done, 0))
            bar = f'<progress value="{done}" max="{total}"></progress>'
            self.draw(f"{html.escape(self.description)} {bar} {left} left &nbsp; {html.escape(note)}")

    def draw(self, content: str) -> None:
        self.handle.update({"text/html": content}, raw=True)
