"""The interface that a study uses to run its work, on local workers or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")

SECONDS_BETWEEN_TICKS = 0.25


class WorkerLost(RuntimeError):
    """The error that stands in for the value of a piece of work whose process died."""


class Pool(ABC):
    """A place that runs any picklable work, `size` pieces at a time.

    A piece that raises gives its error as its value.
    """

    size: int

    @property
    @abstractmethod
    def running(self) -> int: ...

    @property
    def progress(self) -> float:
        """Returns how much of the running work is done, counted in pieces."""
        return 0.0

    @abstractmethod
    def submit(self, function: Callable[[Any], Any], item: object) -> None:
        """Starts `function(item)`. Fewer than `size` pieces must be running."""

    @abstractmethod
    def ended(self) -> Iterator[tuple[Any, Any]]:
        """Waits for a moment, and yields each item that has ended with its value."""

    @abstractmethod
    def abandon(self) -> None:
        """Stops the work that is running."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.abandon()

    def each(
        self, function: Callable[[Item], Value], items: Iterable[Item], tick: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[Item, Value | Exception]]:
        """Yields each item with its value as it ends. `tick` is called several times a second."""
        waiting = list(items)[::-1]
        try:
            while waiting or self.running:
                while waiting and self.running < self.size:
                    self.submit(function, waiting.pop())
                tick()
                yield from self.ended()
        finally:
            self.abandon()
