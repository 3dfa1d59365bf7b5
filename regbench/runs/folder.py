"""Makes and locks the folder of a run or a study. Each has its own, and one process at a time works in it."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from regbench.errors import BadInput
from regbench.files import PARTIAL, user_path
from regbench.models import MODEL
from regbench.runs.result import CHECKPOINT, CURVES, EVALUATION, EXAMPLES, LOG, RESULT

OUTPUTS = Path("outputs")
LOCK, HYDRA, JOB_LOGS = ".lock", ".hydra", ".submitit"
SAVED_CONFIG = f"{HYDRA}/config.yaml"
SWEEP, TUNING = "sweep.json", "tune.json"  # a study's manifest has one of these names
TRIALS = "trials.jsonl"
RUN_FILES = (RESULT, SAVED_CONFIG, MODEL, CHECKPOINT, CURVES, EXAMPLES, EVALUATION, LOG)
WRITTEN_IN_PLACE = (LOCK, HYDRA, JOB_LOGS, LOG, TRIALS)  # every other file is replaced whole, which follows no link

LONGEST_STUDY_LABEL = 30  # characters
LONGEST_NAME = 120  # bytes, well within any file system's limit
SECONDS_TO_DIE = 2  # the workers of a killed process outlive it by a moment


class Busy(BadInput):
    """Another process is working in the folder."""


def folder_name(label: str) -> str:
    """Turns a label into one path component that needs no quotes in a shell or in an override."""
    safe = re.sub(r"[^\w.,=+@-]+", "_", label).strip("_.-")
    return safe.encode(errors="ignore")[:LONGEST_NAME].decode(errors="ignore") or "run"


def study_label(label: str) -> str:
    """Shortens a study's label to its first few comma-separated parts.

    TensorBoard cuts a long run name short, and what tells the runs apart comes after this label.
    """
    parts = re.split(r",(?![^\[]*\])", label)  # not within a list
    while len(parts) > 1 and len(",".join(parts)) > LONGEST_STUDY_LABEL:
        parts.pop()
    return "sweep" if parts == ["baseline"] else ",".join(parts)


def check_free(wanted: str, names: Iterable[str] = RUN_FILES) -> None:
    """Refuses a folder that holds a run or a study, or any other file of the names that are about to be written."""
    folder = user_path(wanted)
    if not wanted.isprintable():
        raise BadInput(f"The folder {wanted!r} has a line break or a control character in its name. Choose another.")
    if any(os.path.lexists(folder / name) for name in (RESULT, SAVED_CONFIG, SWEEP, TUNING)):
        raise BadInput(
            f"{folder} already holds a run. Choose another folder, or finish that run with: regbench resume {folder}"
        )
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise BadInput(f"{folder} already holds {taken[0]}, which would be overwritten. Choose another folder.")
    for parent in folder.absolute().parents:
        if os.path.lexists(parent / RESULT) and os.path.lexists(parent / HYDRA):
            raise BadInput(f"{folder} is inside the run {parent}. Choose a folder beside it.")


@contextmanager
def new_folder(wanted: str | None, label: str, names: Iterable[str] = RUN_FILES) -> Iterator[Path]:
    """Makes the folder that the user named, or else a new one under outputs/, and holds its lock."""
    if wanted:
        check_free(wanted, names)
    folder = _make(wanted, f"{folder_name(label)}_{datetime.now():%Y-%m-%d_%H-%M-%S}")
    with working_in(folder):
        if wanted:
            check_free(wanted, names)  # another process may have been first
        yield folder


def give_up_folder(folder: Path) -> None:
    """Undoes `new_folder` for a study in which no work has begun. What the user had in it stays."""
    shutil.rmtree(folder / JOB_LOGS, ignore_errors=True)
    with suppress(OSError):
        for name in SWEEP, TUNING, LOCK:
            (folder / name).unlink(missing_ok=True)
        folder.rmdir()


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Locks the folder for the block, and removes partial files that a crash left.

    The operating system holds the lock, so a crash frees it and a copy of the folder is not locked.
    """
    check_no_links(folder / name for name in WRITTEN_IN_PLACE)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(SECONDS_TO_DIE)
    except Timeout:
        raise Busy(f"{folder} is still running. Let it finish, or stop it before you resume it.") from None
    except OSError as error:
        raise BadInput(f"{folder} cannot be written to: {error.strerror}.") from error
    try:
        for file in (*folder.iterdir(), *folder.glob(f"{HYDRA}/*")):
            if PARTIAL.fullmatch(file.name):  # a crash left it
                file.unlink()
        yield
    finally:
        lock.release()


def check_no_links(paths: Iterable[Path]) -> None:
    if links := [path for path in paths if path.is_symlink()]:
        raise BadInput(f"{links[0]} is a link, and going on would write to what is behind it. Put a copy in its place.")


def _make(wanted: str | None, stem: str) -> Path:
    for attempt in count(1):
        folder = user_path(wanted) if wanted else OUTPUTS / (stem if attempt == 1 else f"{stem}_{attempt}")
        try:
            folder.mkdir(parents=True, exist_ok=bool(wanted))
        except OSError as error:
            if wanted or not os.path.lexists(folder):
                raise BadInput(f"The folder {folder} cannot be made: {error.strerror}. Set hydra.run.dir=.") from error
        else:
            break
    return folder
