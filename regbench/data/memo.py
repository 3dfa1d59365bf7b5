"""Keeps the last few files read, since a sweep loads one source again and again with other splits."""

import os
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from stat import S_ISDIR
from typing import Any, TypeVar

T = TypeVar("T")


def remembered(files: Iterable[Path], read: Callable[..., T], *arguments: Hashable) -> T:
    """Returns `read(*arguments)`, cached until one of `files` changes. Callers must not alter the result."""
    return _call(state_of(files), read, arguments)


@lru_cache(maxsize=2)
def _call(state: int, read: Callable[..., Any], arguments: tuple[Hashable, ...]) -> Any:
    return read(*arguments)


def forget_files() -> None:
    _call.cache_clear()


def state_of(paths: Iterable[Path]) -> int:
    """Returns a number that changes when one of these files does, or anything in these folders. It opens no file."""
    waiting, states, entered = list(map(str, paths)), [], set()
    while waiting:
        path = waiting.pop()
        with suppress(OSError):  # Reading will say what is wrong with it.
            stat = os.stat(path)  # noqa: PTH116 (making a Path takes longer than the call)
            states.append((path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
            if S_ISDIR(stat.st_mode) and (stat.st_dev, stat.st_ino) not in entered:
                entered.add((stat.st_dev, stat.st_ino))
                waiting += [entry.path for entry in os.scandir(path)]
    return hash(frozenset(states))
