"""Writes a run's folder as it trains."""

import platform
import time
from contextlib import ExitStack
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from regbench.config.compose import flatten
from regbench.config.request import RunSpec
from regbench.files import replacing, write_json
from regbench.models import saved
from regbench.regularizers.base import Batch
from regbench.runs.events import Events
from regbench.runs.folder import LOG
from regbench.runs.inputs import file_hashes
from regbench.runs.result import CURVES, EXAMPLES, FORMAT, RESULT, Result, Status, read_result
from regbench.training.figures import Figures, of_split
from regbench.training.job import Job
from regbench.training.state import State

VERSION = version("regbench")


class Record:
    def __init__(self, folder: Path, spec: RunSpec, job: Job) -> None:
        self.folder, self.spec, self.job, self.started = folder, spec, job, time.monotonic()
        self.result = _unfinished_result(spec, job)
        self.history: list[Figures] = []
        self._open_files = ExitStack()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def open(self) -> None:
        spec, hydra = self.spec, self.folder / ".hydra"
        hydra.mkdir(parents=True, exist_ok=True)
        configs = {"config": _yaml(spec.config), "overrides": _yaml(spec.overrides), "hydra": spec.hydra_yaml}
        for name, text in configs.items():
            if not (hydra / f"{name}.yaml").exists():
                with replacing(hydra / f"{name}.yaml") as file:
                    file.write(text.encode())
        write_json(self.folder / RESULT, self.result)
        self.log(f"regbench train {' '.join(spec.overrides)}", *self.job.plan.data.notes)

    def follow(self, history: list[Figures], seconds: float) -> None:
        """Starts the curves after the epochs in `history`, which took `seconds`. Training goes on to extend it."""
        self.history, self.started = history, self.started - seconds
        self.events = Events(self.folder, len(history) + 1 if history else 0)
        self._open_files.callback(self.events.close)
        if history:
            self.log(f"resumed after epoch {len(history)}")
        else:
            folder = self.folder.resolve()
            self.events.hparams(_hparams(self.job.config), row=f"{folder.name} in {folder.parent.name}")
            self.events.overlays(["loss", "accuracy" if self.job.plan.data.schema.classes else "rmse"])

    def log(self, *lines: str) -> None:
        with (self.folder / LOG).open("a", encoding="utf-8") as file:
            file.writelines(f"{datetime.now():%Y-%m-%d %H:%M:%S} {line}\n" for line in lines)

    def first_batch(self, batch: Batch) -> None:
        inputs, schema = batch.inputs[:64].detach(), self.job.plan.data.schema
        if not schema.pixels:  # black and white are three standard deviations from the mean
            inputs = (inputs - self.job.plan.model.mean) / self.job.plan.model.std / 6 + 0.5
        images = inputs if schema.kind == "images" else inputs[None, None, :, :512]
        self.events.picture("batch", images.cpu().numpy(), step=1)

    def epoch(self, epoch: int, figures: Figures) -> None:
        self.events.scalars(figures, epoch)
        shown = {tag: value for tag, value in figures.items() if tag.startswith(("loss/", f"{self.result['metric']}/"))}
        self.log(f"epoch {epoch}: " + ", ".join(f"{tag} {value:.4g}" for tag, value in shown.items()))

    def selected_model(self, state: State) -> None:
        plan = self.job.plan
        network, figures, examples = state.selected()
        seen = np.concatenate([plan.data.train.fingerprints, *(reg.examples_seen() for reg in plan.stack)])
        model = saved.TrainedModel(network, plan.data.schema, seen)
        saved.save(self.folder / saved.MODEL, model, self.job.architecture, self.job.norm, plan.data.source_hash)
        arrays: dict[str, Any] = {
            f"{split}_{name}": values.astype(np.int32) if values.dtype == np.int64 else values
            for split in plan.data.splits.keys() - {"train"}
            for name, values in {"row": plan.data.splits[split].origins, **examples[split]}.items()
        }
        with replacing(self.folder / EXAMPLES) as file:
            np.savez_compressed(file, **dict(sorted(arrays.items())))
        self.result["metrics"] = {split: of_split(figures, split) for split in plan.data.splits}
        self.result["selected_epoch"] = state.selected_epoch

    def close(self, status: Status, error: str | None = None) -> Result:
        """result.json is written last, so a run that says it finished has all its files."""
        history = self.history
        ending: Result = self.result | {"status": status, "error": error, "epochs_run": len(history)}
        ending["seconds"] = round(self.seconds, 3)
        try:
            self._open_files.close()
            self.log(f"{status}: {error}" if error else status)
            tags = dict.fromkeys(tag for figures in history for tag in figures)
            write_json(self.folder / CURVES, {tag: [figures.get(tag) for figures in history] for tag in tags})
            write_json(self.folder / RESULT, ending)
        except OSError as refusal:  # the folder still says `interrupted`
            return ending | {"status": "failed", "error": why_unwritten(refusal), "metrics": {}}
        return ending


def record_failure(folder: Path, spec: RunSpec, job: Job, error: str) -> None:
    """For a run that could not say so itself, as when its process was killed."""
    folder.mkdir(parents=True, exist_ok=True)
    result = read_result(folder) if (folder / RESULT).exists() else _unfinished_result(spec, job)
    write_json(folder / RESULT, result | {"status": "failed", "error": error})


def why_unwritten(error: OSError) -> str:
    return f"Its folder cannot be written to: {error.strerror}. Make room, and resume it."


def _unfinished_result(spec: RunSpec, job: Job) -> Result:
    plan, data = job.plan, job.plan.data
    return {
        "format": FORMAT,
        "status": "interrupted",
        "error": None,
        "name": job.config["name"] or spec.label,
        "overrides": spec.overrides,
        "metric": plan.metric,
        "epochs_run": 0,
        "selected_epoch": None,
        "seconds": 0.0,
        "parameters": sum(parameter.numel() for parameter in plan.model.parameters()),
        "idle": job.idle,
        "metrics": {},
        "data": {
            "task": data.schema.task,
            "classes": list(data.schema.classes),
            "sizes": {name: len(split) for name, split in data.splits.items()},
            "source_hash": data.source_hash,
        },
        "config": job.config,
        "environment": {
            "versions": {
                "regbench": VERSION,
                "python": platform.python_version(),
                "torch": str(torch.__version__),
                "numpy": np.__version__,
            },
            "hardware": torch.cuda.get_device_name(plan.device) if plan.device.type == "cuda" else platform.machine(),
            **{key: job.config[key] for key in ("device", "precision", "threads")},
            "data_hash": data.hash,
            "file_hashes": file_hashes(job.config),
        },
    }


def _hparams(config: dict[str, Any]) -> dict[str, Any]:
    values = {key.removesuffix(".choice"): value for key, value in flatten(config) if not key.endswith("._target_")}
    return {key: value for key, value in values.items() if value != "auto"} | {"reg": "+".join(config["reg"]) or "none"}


def _yaml(content: Any) -> str:
    return yaml.dump(content, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)
