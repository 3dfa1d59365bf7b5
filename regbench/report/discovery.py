"""Finds the runs and the comparisons under some paths. A damaged file is named, and the rest are still read."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from regbench.errors import MALFORMED, BadInput
from regbench.progress import silent, working
from regbench.report.runs import Run, read_run
from regbench.runs.folder import SWEEP, TUNING
from regbench.runs.result import RESULT
from regbench.wording import command

RUNS_READ_AT_ONCE = 300  # this many are read too quickly to need a progress bar


@dataclass
class Discovery:
    runs: list[Run] = field(default_factory=list)
    comparisons: list[Path] = field(default_factory=list)  # their runs are not among `runs`
    not_started: dict[Path, int] = field(default_factory=dict)  # by sweep
    left_out: list[str] = field(default_factory=list)  # a sentence for each study whose runs were passed over
    problems: list[str] = field(default_factory=list)


def find_runs(paths: Sequence[Path]) -> Discovery:
    found, reached = Discovery(), dict[str, Path]()
    for path in map(Path, paths):
        if not path.exists():
            raise BadInput(f"{path} does not exist. Give the folder of a run or a sweep, or one above them.")
        under = _walk(path.parent if path.name == RESULT else path)
        if not under:
            raise BadInput(f"{path} holds no runs (no {RESULT} is under it). `regbench train` leaves them in outputs.")
        reached = under | reached
    folders = []
    for file in reached.values():
        if file.name == RESULT:
            folders.append(file.parent)
        elif file.name == TUNING:
            found.left_out.append(f"A tuning is left out. To see it: {command('regbench', 'report', file.parent)}")
        else:
            _note_study(file.parent, found)
    with (working if len(folders) > RUNS_READ_AT_ONCE else silent)("Reading runs", len(folders)) as advance:
        for folder in folders:
            try:
                found.runs.append(read_run(folder, found.problems))
            except BadInput as error:
                found.problems.append(str(error))
            advance(1)
    if not found.runs and not found.comparisons:
        first, *others = found.problems or found.left_out or [f"No run has started in {paths[0]}."]
        raise BadInput(first + (f" Nor can {len(others)} more be read." if others else ""))
    return found


def _walk(top: Path) -> dict[str, Path]:
    """Finds the file that marks each run and each study under `top`, keyed by its folder's real path.

    It does not look into a comparison, nor a tuning below `top`. Read as a plain sweep, their runs would mislead.
    """
    visited, marks = set(), {}
    for folder, subfolders, files in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if TUNING in files and Path(folder) != top:
            marks[real] = Path(folder, TUNING)
            subfolders.clear()
        elif SWEEP in files:
            marks[real] = Path(folder, SWEEP)
            if _manifest(Path(folder)).get("kind") == "comparison":
                subfolders.clear()
        elif RESULT in files:
            marks[real] = Path(folder, RESULT)
    return marks


def _manifest(folder: Path) -> dict[str, Any]:
    """Reads a study's manifest, or returns an empty one if it is unreadable."""
    try:
        return dict(json.loads((folder / SWEEP).read_bytes()))
    except (OSError, *MALFORMED):
        return {}


def _note_study(folder: Path, found: Discovery) -> None:
    manifest = _manifest(folder)
    try:
        if manifest.get("kind") != "comparison":
            if count := sum(not (folder / run["folder"] / RESULT).exists() for run in manifest["runs"]):
                found.not_started[folder] = count
        elif all(map(has_ended, manifest["state"]["cells"])):
            found.comparisons.append(folder)
        else:
            resume = command("regbench", "resume", folder)
            found.left_out.append(f"The comparison in {folder} has not finished. To go on: {resume}")
    except MALFORMED:
        found.problems.append(f"{folder / SWEEP} is damaged, so runs that never started cannot be counted.")


def has_ended(cell: dict[str, Any]) -> bool:
    """Whether a comparison's cell has had its final runs, or will have none."""
    return "runs" in cell or "refusal" in cell
