"""Keeps the last few files read, since a sweep loads one source again and again with other splits."""

from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


def remembered(files: Iterable[Path], read: Callable[..., T], *arguments: Hashable) -> T:
    """`read(*arguments)`, called again only if one of `files` has changed. Callers must not alter the result."""
    states = tuple((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files))
    return _call(states, read, arguments)


@lru_cache(maxsize=2)
def _call(states: Hashable, read: Callable[..., Any], arguments: tuple[Hashable, ...]) -> Any:
    return read(*arguments)
