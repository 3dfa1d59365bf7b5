"""One run as a report sees it. Any of its files may be damaged."""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from regbench.errors import MALFORMED
from regbench.runs.identity import Identity, group_identity, settings_of
from regbench.runs.result import CURVES, EVALUATION, EVALUATION_FORMAT, EXAMPLES, Result, read_result
from regbench.tasks.metrics import METRICS, Metric, higher_is_better, stored_metric

SPLITS = ("train", "dev", "test")
LEADING = ("accuracy", "f1", "rmse")  # each task measures attacks and corruptions by one of these


@dataclass(eq=False)
class Run:
    folder: Path
    result: Result
    settings: dict[str, Any]  # the config, by the dotted keys that a user would type
    scores: dict[str, dict[str, float]]  # split, then metric
    evaluation: dict[str, float]  # what `regbench eval` found, by the title of its column
    problems: list[str]  # shared by all the runs of a report, since most files are read only when needed

    @property
    def finished(self) -> bool:
        return self.result["status"] == "finished"

    @property
    def seed(self) -> int:
        return self.settings["seed"]

    @property
    def fold(self) -> int:
        return self.settings.get("dataset.fold") or 0

    @property
    def data_hash(self) -> str:
        return str(self.result["environment"].get("data_hash"))

    @cached_property
    def identity(self) -> Identity:
        return group_identity(self.result)

    def higher_is_better(self, metric: str) -> bool:
        return bool(self.result["higher_is_better"]) if metric == self.result["metric"] else higher_is_better(metric)

    def known_metric(self, name: str) -> Metric | None:
        """Returns the named metric if its intervals can be made from this run's examples, or else None."""
        is_own = name == self.result["metric"] and name not in METRICS
        return stored_metric(self.higher_is_better(name)) if is_own else METRICS.get(name)

    def gap(self, metric: str) -> float | None:
        """Returns by how much train is better than dev."""
        train, dev = self.scores["train"].get(metric), self.scores["dev"].get(metric)
        if train is None or dev is None:
            return None
        return train - dev if self.higher_is_better(metric) else dev - train

    @cached_property
    def curves(self) -> dict[str, np.ndarray]:
        path = self.folder / CURVES
        try:
            return {tag: np.array(values, float).ravel() for tag, values in json.loads(path.read_bytes()).items()}
        except (OSError, *MALFORMED):
            self.problems.append(f"{path} is missing or damaged, so that run has no curves.")
            return {}

    def at_selected_epoch(self, tag: str) -> float | None:
        curve = self.curves.get(tag, np.empty(0))[: self.result["selected_epoch"]]
        return float(curve[-1]) if len(curve) and np.isfinite(curve[-1]) else None

    def examples(
        self, splits: Sequence[str], fields: Sequence[str], optional: Sequence[str] = ()
    ) -> dict[str, dict[str, np.ndarray]] | None:
        """Reads each example's result, by split and then field. They are large, so they are not cached."""
        path = self.folder / EXAMPLES
        try:
            with path.open("rb") as file, np.load(file) as saved:
                examples = {}
                for split in splits:
                    present = [field for field in optional if f"{split}_{field}" in saved]
                    examples[split] = {field: saved[f"{split}_{field}"] for field in (*fields, *present)}
            if all(len({len(array) for array in arrays.values()}) == 1 for arrays in examples.values()):
                return examples
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error, *MALFORMED):
            pass
        self.problems.append(f"{path} is missing or damaged.")
        return None


def read_run(folder: Path, problems: list[str]) -> Run:
    result = read_result(folder)
    scores = {split: _numbers(result["metrics"].get(split, {})) for split in SPLITS}
    evaluation = _read_evaluation(folder / EVALUATION, problems)
    return Run(folder, result, settings_of(result["config"]), scores, evaluation, problems)


def _numbers(values: dict[str, Any]) -> dict[str, float]:
    return {name: value for name, value in values.items() if isinstance(value, int | float) and math.isfinite(value)}


def _read_evaluation(path: Path, problems: list[str]) -> dict[str, float]:
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] <= EVALUATION_FORMAT:
            return _numbers(dict(_evaluation_columns(saved)))
        problems.append(
            f"{path} has format {saved['format']}, and this regbench reads up to {EVALUATION_FORMAT}. Upgrade it."
        )
    except FileNotFoundError:
        pass
    except (OSError, *MALFORMED):
        problems.append(f"{path} is damaged. Delete it and run `regbench eval` again.")
    return {}


def _evaluation_columns(saved: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yields a column title and a value for each figure in eval.json.

    Each title ends with its metric, which sets the unit.
    """
    for metric in ("top5_accuracy", "macro_f1", "auc"):
        yield metric, saved.get("clean", {}).get(metric)
    yield "temperature", saved.get("calibrated", {}).get("temperature")
    for metric in ("loss", "ece"):
        yield f"calibrated {metric}", saved.get("calibrated", {}).get(metric)
    for attack in saved.get("attacks", []):
        steps = f"-{attack['steps']}" if attack["method"] == "pgd" else ""
        restarts = f"×{attack['restarts']}" if attack.get("restarts", 1) > 1 else ""
        for metric in LEADING:
            name = f"{attack['method']}{steps}{restarts} {attack['norm']} eps={attack['eps']:.4g}"
            yield f"{name} {metric}", attack.get(metric)
    for metric in LEADING:
        yield f"corrupted {metric}", saved.get("corruptions", {}).get(metric)
