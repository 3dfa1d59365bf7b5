"""`sweep.json`: all of a sweep's runs, written before the first starts, so that `resume` needs no config files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from regbench.config.launchers import KINDS, Launcher
from regbench.config.request import RunSpec
from regbench.errors import BadInput, check_format
from regbench.files import replacing
from regbench.runs.folder import SWEEP, distinct_names
from regbench.sweeps.runner import Task

FORMAT = 1
KINDS_OF_KEYS = dict.fromkeys(["dataset", "model", "norm", "optimizer", "schedule", "reg"], dict) | {"device": str}


@dataclass
class Manifest:
    folder: Path
    launcher: Launcher = field(default_factory=lambda: {"kind": "workers"})
    threads: int = 1  # the most that `threads=auto` gives a run
    ablation: bool = False  # whose table it ends with
    tasks: list[Task] = field(default_factory=list)
    data_hashes: list[str] = field(default_factory=list)

    def add(self, specs: Sequence[RunSpec], data_hashes: Sequence[str]) -> list[Task]:
        """Gives each run a folder, and saves the list."""
        known = len(self.tasks)
        names = distinct_names([*(task.folder.name for task in self.tasks), *(spec.label for spec in specs)])[known:]
        self.tasks += [Task(spec, self.folder / name) for spec, name in zip(specs, names, strict=True)]
        self.data_hashes += data_hashes
        self._write()
        return self.tasks[known:]

    def _write(self) -> None:
        texts: dict[str, int] = {}  # thousands of runs share a few of these
        runs = [
            {"folder": folder.name, "data_hash": data_hash, **vars(spec)}
            | {"hydra_yaml": texts.setdefault(spec.hydra_yaml, len(texts))}
            for (spec, folder), data_hash in zip(self.tasks, self.data_hashes, strict=True)
        ]
        content = {"format": FORMAT, "threads": self.threads, "launcher": self.launcher, "ablation": self.ablation}
        try:
            with replacing(self.folder / SWEEP) as file:
                file.write(json.dumps(content | {"hydra_yaml": list(texts), "runs": runs}).encode())
        except OSError as error:
            raise BadInput(f"{self.folder} cannot be written to: {error.strerror}.") from error


def read_manifest(folder: Path) -> Manifest:
    try:
        saved = json.loads((folder / SWEEP).read_bytes())
        check_format(folder / SWEEP, saved["format"], FORMAT)
        manifest = Manifest(folder, dict(saved["launcher"]), max(int(saved["threads"]), 1), bool(saved.get("ablation")))
        if manifest.launcher["kind"] not in KINDS.values():
            raise ValueError(manifest.launcher)
        for run in saved["runs"]:
            if Path(name := run["folder"]).name != name or name.startswith(".") or not name:
                raise ValueError(name)
            if not all(isinstance(run["config"][key], kind) for key, kind in KINDS_OF_KEYS.items()):
                raise ValueError(name)
            spec = RunSpec(dict(run["config"]), run["overrides"], run["label"], saved["hydra_yaml"][run["hydra_yaml"]])
            manifest.tasks.append(Task(spec, folder / name))
            manifest.data_hashes.append(run["data_hash"])
    except BadInput:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise BadInput(f"{folder / SWEEP} is damaged: it is not the JSON that a sweep writes.") from error
    return manifest
