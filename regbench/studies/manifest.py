"""A study's record of itself. With it `resume` needs no config files, and a later command knows what is there."""

import json
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from regbench.config.launchers import KINDS, Launcher
from regbench.config.request import RunSpec
from regbench.config.stored import as_stored, from_stored
from regbench.errors import MALFORMED, BadInput, check_format
from regbench.files import replacing
from regbench.runs.folder import SWEEP, TRIALS, TUNING, check_no_links, folder_name
from regbench.studies.migration import from_format_1, with_cells

FORMAT = 2
KINDS_OF_KEYS = dict.fromkeys(["dataset", "model", "norm", "optimizer", "schedule", "reg"], dict) | {"device": str}

Kind = Literal["sweep", "experiment", "comparison", "tuning", "policy search"]


@dataclass
class Listed:
    """A run of a study, or a template that its runs are made from."""

    spec: RunSpec
    folder: str = ""  # under the study's
    identity: str = ""  # the run's identity and regbench's version, by which a run that is asked for again is found
    inputs: dict[str, str] = field(default_factory=dict)  # the hashes of the data and the files that it began with


@dataclass
class Manifest:
    folder: Path
    kind: Kind
    launcher: Launcher
    state: dict[str, Any] = field(default_factory=dict)  # what this kind of study was asked, and has decided
    templates: list[Listed] = field(default_factory=list)
    runs: list[Listed] = field(default_factory=list)
    threads: int | None = None  # the most that `threads=auto` gives a run, which must hold to the study's end
    started: float = field(default_factory=time.monotonic)  # by the monotonic clock, as if never interrupted

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def new_folders(self, labels: Iterable[str], within: str = "") -> list[str]:
        """Returns an unused folder name for each label. Two runs' names never differ in letter case alone."""
        taken, names = {run.folder.lower() for run in self.runs}, []
        for number, label in enumerate(labels, len(self.runs)):
            name = within + folder_name(label)
            while name.lower() in taken or os.path.lexists(self.folder / name):
                name = f"{name}_{number}"
            taken.add(name.lower())
            names.append(name)
        return names

    def save(self) -> None:
        texts: dict[str, int] = {}  # thousands of runs share a few of these

        def stored(listed: Listed) -> dict[str, Any]:
            spec = vars(listed.spec) | {"config": as_stored(listed.spec.config)}
            spec["hydra_yaml"] = texts.setdefault(listed.spec.hydra_yaml, len(texts))
            return {"folder": listed.folder, "identity": listed.identity, "inputs": listed.inputs, **spec}

        content = {"format": FORMAT, **{key: vars(self)[key] for key in ("kind", "launcher", "threads", "state")}}
        content |= {"templates": list(map(stored, self.templates)), "runs": list(map(stored, self.runs))}
        content |= {"seconds": self.seconds, "hydra_yaml": list(texts)}
        try:
            with replacing(self.folder / (TUNING if self.kind == "tuning" else SWEEP)) as file:
                file.write(json.dumps(content).encode())
        except OSError as error:
            raise BadInput(
                f"{self.folder} cannot be written to: {error.strerror}. Make room, and try again."
            ) from error

    def log(self, line: dict[str, Any]) -> None:
        """Adds a line to trials.jsonl, for work that leaves no folder."""
        with (self.folder / TRIALS).open("a", encoding="utf-8") as file:
            file.write(json.dumps(line | {"ended": round(self.seconds, 3)}) + "\n")

    def logged(self) -> list[dict[str, Any]]:
        """Reads the lines of trials.jsonl, except one that a crash cut short."""
        path = self.folder / TRIALS
        whole = (path.read_bytes() if path.exists() else b"").rpartition(b"\n")[0]
        try:
            return list(with_cells(dict(json.loads(line)) for line in whole.splitlines()))
        except MALFORMED as error:
            raise BadInput(f"{path} is damaged: it is not what regbench writes.") from error

    def trials(self) -> dict[str, list[dict[str, Any]]]:
        """Returns the logged trials by cell. One that was tried again counts once."""
        by_cell: dict[str, dict[int, dict[str, Any]]] = {}
        for line in self.logged():
            by_cell.setdefault(line["cell"], {})[line["number"]] = line
        return {cell: list(lines.values()) for cell, lines in by_cell.items()}

    def mend_log(self) -> None:
        """Removes a last line of the log that a crash cut short. Call it before work goes on."""
        path = self.folder / TRIALS
        if path.exists():
            os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


def manifest_file(folder: Path) -> Path | None:
    return next((folder / name for name in (TUNING, SWEEP) if os.path.isfile(folder / name)), None)  # noqa: PTH113


def read_manifest(file: Path) -> Manifest:
    folder = file.parent
    try:
        saved = json.loads(file.read_bytes())
        check_format(file, saved["format"], FORMAT)
        saved = from_format_1(saved, file) if saved["format"] == 1 else saved
        templates, runs = ([_listed(each, saved) for each in saved[key]] for key in ("templates", "runs"))
        threads = saved["threads"] and max(int(saved["threads"]), 1)
        manifest = Manifest(
            folder, saved["kind"], dict(saved["launcher"]), dict(saved["state"]), templates, runs, threads
        )
        if manifest.launcher["kind"] not in KINDS.values() or manifest.kind not in get_args(Kind):
            raise ValueError(manifest.kind)
        for run in runs:
            check_inside(folder, run.folder)
        return replace(manifest, started=time.monotonic() - saved["seconds"])
    except BadInput:
        raise
    except (OSError, *MALFORMED) as error:
        raise BadInput(f"{file} is damaged: it is not the JSON that regbench writes.") from error


def check_inside(folder: Path, name: str) -> None:
    """Refuses a run's folder that is not under the study's, or that is reached through a link."""
    parts = name.split("/")
    if not all(part and Path(part).name == part and not part.startswith(".") for part in parts):
        raise BadInput(f"The record in {folder} is damaged: {name!r} is not a folder under it.")
    check_no_links(folder.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1))


def _listed(run: dict[str, Any], saved: dict[str, Any]) -> Listed:
    config = from_stored(run["config"], saved["format"])
    if not all(isinstance(config[key], kind) for key, kind in KINDS_OF_KEYS.items()):
        raise ValueError(config)
    overrides, hydra_yaml = list(map(str, run["overrides"])), str(saved["hydra_yaml"][run["hydra_yaml"]])
    spec = RunSpec(config, overrides, str(run["label"]), hydra_yaml, run.get("keeps_model") is not False)
    return Listed(spec, run.get("folder", ""), run.get("identity", ""), dict(run["inputs"]))
