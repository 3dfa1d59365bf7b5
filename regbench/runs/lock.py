"""One process at a time works in a folder. The system holds the lock, so a crash frees it and a copy has none."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from regbench.errors import BadInput
from regbench.runs.folder import LOCK, LOG, TRIALS

SECONDS_TO_DIE = 2  # the workers of a killed process outlive it by a moment


class Busy(BadInput):
    pass


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    for link in filter(Path.is_symlink, (folder / LOG, folder / TRIALS)):
        raise BadInput(f"{link} is a link, and going on would write to the file behind it. Put a copy in its place.")
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(SECONDS_TO_DIE)
    except Timeout:
        raise Busy(f"{folder} is still running. Let it finish, or stop it before you resume it.") from None
    except OSError as error:
        raise BadInput(f"{folder} cannot be written to: {error.strerror}.") from error
    try:
        for left_by_a_crash in (*folder.glob(".*.partial"), *folder.glob(".hydra/.*.partial")):
            left_by_a_crash.unlink()
        yield
    finally:
        lock.release()
