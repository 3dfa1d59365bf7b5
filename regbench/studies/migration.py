"""Gives the sweeps, experiments and tunings of release 0.1.0 the form of today's manifest."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from regbench.config.keys import stack_name
from regbench.runs.folder import TRIALS, TUNING
from regbench.studies.search.knobs import Span, make_knob

EXPERIMENT = "study.json"


def from_format_1(saved: dict[str, Any], file: Path) -> dict[str, Any]:
    """Converts a format 1 manifest to the current form. Its configs and its `format` stay at format 1."""
    return _tuning(saved, file.parent) if file.name == TUNING else _sweep(saved, file.parent)


def with_cells(lines: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yields the lines of trials.jsonl, giving those of format 1 a cell and a number within it.

    Format 1 numbered the trials of all stacks together, and scored some midway.
    """
    counts = Counter[str]()
    for line in lines:
        if "setting" in line and "cell" not in line:
            cell = stack_name(name for name, value in line["setting"].items() if value is True)
            merit = line["merits"][-1] if line["status"] == "finished" else None
            line |= {"cell": cell, "number": counts[cell], "merit": merit, "merits": []}
            counts[cell] += 1
        yield line


def _sweep(saved: dict[str, Any], folder: Path) -> dict[str, Any]:
    runs = [run | {"inputs": {"data_hash": run["data_hash"]}} for run in saved["runs"]]
    kind, state = "sweep", {"ablation": bool(saved.get("ablation"))}
    if (folder / EXPERIMENT).is_file():
        kind, state = "experiment", json.loads((folder / EXPERIMENT).read_bytes())
    return saved | {"kind": kind, "state": state, "templates": [], "runs": runs, "seconds": 0}


def _tuning(saved: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Converts a format 1 tuning. The tuning keeps its ranges, so the length of training is not searched."""
    space, log = saved["space"], folder / TRIALS
    lines = log.read_bytes().rpartition(b"\n")[0].splitlines() if log.exists() else []
    settings = {
        trial["number"]: {key: value for key, value in trial["setting"].items() if value is not False}
        for trial in map(json.loads, lines)
    }
    knobs = [
        make_knob(key, Span("log" if is_log else "linear", low, high, widens=False), usual)
        for key, (low, high, is_log, usual) in space["spans"].items()
    ]
    state = {key: space[key] for key in ("base", "candidates", "folds", "metric", "scoring_cost")}
    state |= {"knobs": [vars(knob) for knob in knobs], "budget": saved["budget"], "trials": saved["most_trials"]}
    state["finalists"] = {name: settings[number] for name, number in saved["finalists"].items()}
    state |= {"seeds": max(saved["seeds"], 2), "winner": saved["winner"]}
    inputs = {"data_hash": space["data_hash"], **space.get("file_hashes", {})}
    template = space["spec"] | {"hydra_yaml": 0, "inputs": inputs}
    listed = {"templates": [template], "runs": [], "hydra_yaml": [space["spec"]["hydra_yaml"]]}
    return saved | listed | {"kind": "tuning", "launcher": {"kind": "workers"}, "state": state}
