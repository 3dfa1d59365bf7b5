"""Writes a run's folder as it trains."""

import platform
import time
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from regbench.config.keys import stack_name
from regbench.config.own_code import own_code
from regbench.config.request import RunSpec
from regbench.config.stored import as_stored
from regbench.files import replacing, write_json
from regbench.models import MODEL, saved
from regbench.regularizers.base import Batch
from regbench.regularizers.plan import Plan
from regbench.runs.code import git_commit, hash_of_target
from regbench.runs.events import Events
from regbench.runs.folder import HYDRA
from regbench.runs.identity import file_hashes, settings_of
from regbench.runs.result import CURVES, EXAMPLES, FORMAT, LOG, Result, Status, write_result
from regbench.training.figures import Figures, of_split
from regbench.training.state import State

VERSION = version("regbench")


class Record:
    def __init__(self, folder: Path, spec: RunSpec, plan: Plan) -> None:
        self.folder, self.spec, self.plan, self.started = folder, spec, plan, time.monotonic()
        self.result = unfinished_result(spec, plan)
        self.history: list[Figures] = []

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def begin(self) -> None:
        """Writes the run's first files: its Hydra config, an unfinished result and the start of its log.

        config.yaml is written last in its folder, since with it the run can be resumed.
        """
        spec, hydra = self.spec, self.folder / HYDRA
        hydra.mkdir(exist_ok=True)
        files = {"hydra": spec.hydra_yaml, "overrides": _yaml(spec.overrides), "config": _yaml(as_stored(spec.config))}
        if not (hydra / "config.yaml").exists():
            for name, text in files.items():
                with replacing(hydra / f"{name}.yaml") as file:
                    file.write(text.encode(errors="backslashreplace"))
        write_result(self.folder, self.result)
        self.log(f"regbench train {' '.join(spec.overrides)}", *self.plan.data.notes)

    def follow(self, history: list[Figures], seconds: float) -> Events:
        """Starts the curves after the epochs in `history`, which took `seconds`. Training goes on to extend it."""
        self.history, self.started = history, self.started - seconds
        self.events = Events(self.folder if self.spec.keeps_model else None, len(history) + 1 if history else 0)
        if history:
            self.log(f"resumed after epoch {len(history)}")
        else:
            folder = self.folder.resolve()
            self.events.hparams(_hparams(self.plan.config), row=f"{folder.name} in {folder.parent.name}")
            self.events.overlays(list(dict.fromkeys(["loss", self.plan.task.metrics[0], self.plan.metric])))
        return self.events

    def log(self, *lines: str) -> None:
        with (self.folder / LOG).open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(f"{datetime.now():%Y-%m-%d %H:%M:%S} {line}\n" for line in lines)

    def epoch(self, figures: Figures, first_batch: Batch | None) -> None:
        if first_batch:
            self.events.picture("batch", _picture(first_batch, self.plan), step=1)
        self.events.scalars(figures, len(self.history))
        shown = {tag: value for tag, value in figures.items() if tag.startswith(("loss/", f"{self.plan.metric}/"))}
        self.log(f"epoch {len(self.history)}: " + ", ".join(f"{tag} {value:.4g}" for tag, value in shown.items()))

    def selected_model(self, state: State) -> None:
        plan, data = self.plan, self.plan.data
        _, figures, judged = state.selected()
        if self.spec.keeps_model:
            seen = np.concatenate([data.train.fingerprints, data.seen_before, *(r.examples_seen() for r in plan.stack)])
            model = saved.Saved(state.task.schema, state.plain_weights(), seen)
            saved.save(self.folder / MODEL, model, plan.parts.architecture, plan.parts.norm, data.source_hash)
        arrays: dict[str, Any] = {
            f"{split}_{name}": values.astype(np.int32) if values.dtype == np.int64 else values
            for split in data.splits.keys() - {"train"}
            for name, values in {"row": data.splits[split].origins, **plan.task.to_store(judged[split])}.items()
        }
        arrays |= {
            f"{name}_group": split.groups
            for name, split in data.splits.items()
            if name != "train" and split.groups is not None
        }
        with replacing(self.folder / EXAMPLES) as file:
            np.savez_compressed(file, **dict(sorted(arrays.items())))
        self.result["metrics"] = {split: of_split(figures, split) for split in data.splits}
        self.result["selected_epoch"] = state.selected_epoch
        if (threshold := state.task.threshold) is not None and threshold != plan.task.threshold:
            self.result["threshold"] = threshold

    def end(self, status: Status, error: str | None = None) -> Result:
        """Writes the curves and the final result, and returns the result.

        result.json is written last, so a run that says it finished has all its files.
        """
        history = self.history
        result: Result = self.result | {"status": status, "error": error, "epochs_run": len(history)}
        result["seconds"] = round(self.seconds, 3)
        try:
            self.log(f"{status}: {error}" if error else status)
            tags = dict.fromkeys(tag for figures in history for tag in figures)
            write_json(self.folder / CURVES, {tag: [figures.get(tag) for figures in history] for tag in tags})
            write_result(self.folder, result)
        except OSError as refusal:  # the folder still says `interrupted`
            return result | {"status": "failed", "error": why_unwritten(refusal), "metrics": {}}
        return result


def why_unwritten(error: OSError) -> str:
    return f"Its folder cannot be written to: {error.strerror}. Make room, and try again."


def unfinished_result(spec: RunSpec, plan: Plan) -> Result:
    """Returns a run's result as it stands before training, which is enough for its identity."""
    data, config = plan.data, plan.config
    code = {key: hash_of_target(key, target) for key, target in own_code(config).items()}
    return {
        "format": FORMAT,
        "status": "interrupted",
        "error": None,
        "name": config["name"] or spec.label,
        "overrides": spec.overrides,
        "metric": plan.metric,
        "higher_is_better": plan.task.higher_is_better(plan.metric),
        "epochs_run": 0,
        "selected_epoch": None,
        "seconds": 0.0,
        "parameters": sum(parameter.numel() for parameter in plan.model.parameters()),
        "idle": plan.idle,
        "metrics": {},
        "data": {
            "task": data.schema.task,
            "classes": list(data.schema.classes or data.schema.labels),
            "sizes": {name: len(split) for name, split in data.splits.items()},
            "source_hash": data.source_hash,
        },
        "config": config,
        "environment": {
            "versions": {
                "regbench": VERSION,
                "python": platform.python_version(),
                "torch": str(torch.__version__),
                "numpy": np.__version__,
            },
            "hardware": torch.cuda.get_device_name(plan.device) if plan.device.type == "cuda" else platform.machine(),
            **{key: config[key] for key in ("device", "precision", "threads")},
            "data_hash": data.hash,
            "names_hash": data.names_hash,
            "file_hashes": file_hashes(config),
            "code_hashes": code,
            "git_commit": git_commit(Path.cwd()),
        },
    }


def _picture(batch: Batch, plan: Plan) -> np.ndarray:
    """Returns a few of the batch's inputs as images in [0, 1]. Inputs that are not images make one image together."""
    inputs, schema = batch.inputs[:64].detach(), plan.data.schema
    if schema.kind == "tokens":
        inputs = inputs / schema.vocabulary
    elif not schema.pixels:  # black and white are three standard deviations from the mean
        inputs = (inputs - plan.model.mean) / plan.model.std / 6 + 0.5
    return (inputs if schema.kind == "images" else inputs.flatten(1)[None, None, :, :512]).cpu().numpy()


def _hparams(config: dict[str, Any]) -> dict[str, Any]:
    values = {key: list(value) if isinstance(value, tuple) else value for key, value in settings_of(config).items()}
    shown = {key: value for key, value in values.items() if value != "auto" and not key.endswith("._target_")}
    return shown | {"reg": stack_name(config["reg"])}


def _yaml(content: Any) -> str:
    return yaml.dump(content, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)
