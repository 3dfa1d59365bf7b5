"""Finds the runs under some paths. A damaged file is named, and the rest are still read."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from regbench.errors import MALFORMED, BadInput
from regbench.progress import silent, working
from regbench.report.runs import Run, read_run
from regbench.runs.folder import SWEEP
from regbench.runs.result import RESULT

RUNS_READ_AT_ONCE = 300  # too quickly for a progress bar


class Discovery(NamedTuple):
    runs: list[Run]
    not_started: dict[Path, int]  # by sweep
    problems: list[str]


def find_runs(paths: Sequence[Path]) -> Discovery:
    files: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise BadInput(f"{path} does not exist. Give the folder of a run or a sweep, or one above them.")
        under = dict(_walk(path.parent if path.name == RESULT else path))
        if not any(file.name == RESULT for file in under):
            raise BadInput(f"{path} holds no runs (no {RESULT} is under it). `regbench train` leaves them in outputs.")
        files = under | files
    folders = [file.parent for file in files.values() if file.name == RESULT]
    found = Discovery([], {}, [])
    with (working if len(folders) > RUNS_READ_AT_ONCE else silent)("Reading runs", len(folders)) as advance:
        for folder in folders:
            try:
                found.runs.append(read_run(folder, found.problems))
            except BadInput as error:
                found.problems.append(str(error))
            advance(1)
    if not found.runs:
        first, *others = found.problems
        raise BadInput(first + (f" Nor can {len(others)} more be read." if others else ""))
    for file in files.values():
        if file.name == SWEEP and (count := _not_started(file, found.problems)):
            found.not_started[file.parent] = count
    return found


def _walk(top: Path) -> Iterator[tuple[Path, Path]]:
    """Each record of a run or sweep: where it really is, and the way that it was reached."""
    visited = set()
    for folder, subfolders, files in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from ((Path(real, name), Path(folder, name)) for name in (RESULT, SWEEP) if name in files)


def _not_started(sweep: Path, problems: list[str]) -> int:
    try:
        planned = json.loads(sweep.read_bytes())["runs"]
        return sum(not (sweep.parent / run["folder"] / RESULT).exists() for run in planned)
    except (OSError, *MALFORMED):
        problems.append(f"{sweep} is damaged, so runs that never started cannot be counted.")
        return 0
