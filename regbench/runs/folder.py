"""Where a run or sweep goes. No two ever share a folder."""

import os
import re
import shutil
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from regbench.errors import BadInput
from regbench.files import user_path
from regbench.runs.result import RESULT

_exists = os.path.exists  # Path.exists raises for a name that is too long

OUTPUTS = Path("outputs")
LOCK = ".lock"
SWEEP, TUNING = "sweep.json", "tune.json"  # each marks its kind of folder
LOG, TRIALS = "train.log", "trials.jsonl"  # these grow in place; every other file is replaced whole
LONGEST_SWEEP_LABEL = 30  # characters
LONGEST_NAME = 120  # bytes, well within any file system's limit


def folder_name(label: str) -> str:
    """One path component that needs no quotes in a shell or in an override."""
    safe = re.sub(r"[^\w.,=+@-]+", "_", label).strip("_.-")
    return safe.encode()[:LONGEST_NAME].decode(errors="ignore") or "run"


def sweep_label(label: str) -> str:
    """Its first few whole parts. TensorBoard cuts a long run name short, and what differs comes after this."""
    parts = re.split(r",(?![^\[]*\])", label)  # not within a list
    while len(parts) > 1 and len(",".join(parts)) > LONGEST_SWEEP_LABEL:
        parts.pop()
    return "sweep" if parts == ["baseline"] else ",".join(parts)


def claim_folder(wanted: str | None, label: str) -> Path:
    """Makes the folder that the user named, or else a new one under outputs/. Making `.hydra` in it is the claim."""
    stem = f"{folder_name(label)}_{datetime.now():%Y-%m-%d_%H-%M-%S}"
    for attempt in count(1):
        folder = user_path(wanted) if wanted else OUTPUTS / (stem if attempt == 1 else f"{stem}_{attempt}")
        if wanted:
            check_free(wanted)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".hydra").mkdir()
        except OSError as error:
            if not _exists(folder / ".hydra"):
                raise BadInput(f"The folder {folder} cannot be made: {error.strerror}. Set hydra.run.dir=.") from error
        else:
            return folder
    raise AssertionError


def give_up_folder(folder: Path) -> None:
    """Undoes the claim on a folder in which nothing has run. What the user had in it stays."""
    for name in ".hydra", ".submitit":
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in LOCK, SWEEP, TUNING, TRIALS:
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def check_free(wanted: str) -> None:
    folder = user_path(wanted)
    if any(_exists(folder / name) for name in (".hydra", RESULT, "model.pt")):
        resumable = any(_exists(folder / name) for name in (RESULT, SWEEP, TUNING))
        advice = f", or finish that run with: regbench resume {folder}" if resumable else "."
        raise BadInput(f"{folder} already holds a run. Choose another folder{advice}")
    for parent in folder.absolute().parents:
        if _exists(parent / RESULT) and _exists(parent / ".hydra"):
            raise BadInput(f"{folder} is inside the run {parent}. Choose a folder beside it.")


def distinct_names(labels: list[str]) -> list[str]:
    """Folder names for the runs of one sweep, distinct on file systems that ignore letter case too."""
    names: dict[str, str] = {}
    for number, label in enumerate(labels):
        name = folder_name(label)
        while name.lower() in names:
            name = f"{name}_{number}"
        names[name.lower()] = name
    return list(names.values())
