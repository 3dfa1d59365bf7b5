"""How slow work tells of its progress without printing. The command line or the Python API decides what is shown."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager


class Bar:
    """The progress of one piece of work. This one shows nothing."""

    def __call__(self, amount: float) -> None:
        """Adds to how much is done."""

    def show(self, done: float, total: float, note: str = "") -> None:
        """Says how much is done, of a total that may change."""

    def log(self, line: str) -> None:
        """Writes a line in place of the bar, where a bar cannot be drawn."""


Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Bar]]


@contextmanager
def silent(description: str, total: float | None = None) -> Iterator[Bar]:
    yield Bar()


class Screen:
    """Where bars and messages go. This one shows nothing."""

    def bar(self, description: str, total: float | None) -> AbstractContextManager[Bar]:
        return silent(description, total)

    def tell(self, line: str, trouble: bool) -> None:
        pass


_screen = Screen()


def show_on(screen: Screen) -> Screen:
    """Sends all progress to this screen from now on, and returns the one before it."""
    global _screen
    before, _screen = _screen, screen
    return before


def working(description: str, total: float | None = None) -> AbstractContextManager[Bar]:
    """Opens a progress bar on the current screen.

    Use it as `with working("Decoding images", len(files)) as advance:`, and call `advance(1)` for each file.
    """
    return _screen.bar(description, total)


def tell(*lines: str, trouble: bool = False) -> None:
    for line in lines:
        _screen.tell(line, trouble)
