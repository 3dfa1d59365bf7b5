"""How slow work tells of its progress without printing. The command line decides what is shown."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]


@contextmanager
def silent(description: str, total: float | None) -> Iterator[Advance]:
    yield lambda amount: None


_display: Display = silent


def show_with(display: Display) -> None:
    global _display
    _display = display


def working(description: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """`with working("Decoding images", len(files)) as advance:` and then `advance(1)` for each."""
    return _display(description, total)
