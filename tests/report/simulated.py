"""Runs whose true quality is known, written as `regbench train` writes them.

A model gets an example right if its skill, plus four kinds of luck, is above zero: the example's (the same for every
model), the stack's with that example (the same for every seed), the run's, and the run's with that example.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from regbench.runs.result import CURVES, EXAMPLES, FORMAT, RESULT

CLASSES = 3
EPOCHS = 10


@dataclass
class World:
    folder: Path
    sizes: dict[str, int] = field(default_factory=lambda: {"dev": 200, "test": 300})
    stack_luck: float = 0.2
    seed_luck: float = 0.02
    noise: float = 0.3
    written: int = 0

    def runs(self, reg: dict | None = None, seeds: Any = range(3), **options: Any) -> list[Path]:
        return [self.run(reg, seed, **options) for seed in seeds]

    def run(
        self,
        reg: dict | None = None,
        seed: int = 0,
        skill: float = 1.0,
        test_skill: float | None = None,
        status: str = "finished",
        classes: tuple[str, ...] = ("a", "b", "c"),
        untyped: dict | None = None,
        **typed: Any,
    ) -> Path:
        """`typed` are overrides with __ for the dot; `untyped` are values that nobody typed, as `auto` gives."""
        reg, typed = reg or {}, {key.replace("__", "."): value for key, value in typed.items()}
        typed |= {f"reg.{name}.{key}": value for name, node in reg.items() for key, value in node.items()}
        config = _config(reg, {**typed, **(untyped or {}), "seed": seed})
        data = config["dataset"]
        source = f"{data['choice']}/{data['split_seed']}/{data['label_noise']}"
        idle = [name for name, node in reg.items() if 0 in node.values()]
        stack = {name: node for name, node in sorted(reg.items()) if name not in idle}
        arrays, metrics = {}, {}
        for split, size in self.sizes.items():
            if split == "dev" and config["refit"]:
                continue
            rows = np.arange(size) + (data["fold"] * size if split == "dev" else 0)
            own = skill if split == "dev" or test_skill is None else test_skill
            examples = self._examples(f"{source}/{split}/{rows[0]}", f"{stack}", seed, own, size)
            arrays |= {f"{split}_{name}": values for name, values in {"row": rows, **examples}.items()}
            metrics[split] = _metrics(examples)
        metrics["train"] = {**metrics["test"], "accuracy": 0.97, "loss": 0.1}
        overrides = [f"{key}={json.dumps(value).replace(' ', '').strip(chr(34))}" for key, value in typed.items()]
        result = {
            "format": FORMAT,
            "status": status,
            "error": None if status in ("finished", "interrupted") else "the loss became NaN",
            "name": config["name"],
            "overrides": [f"+reg={'+'.join(reg) or 'none'}", *overrides, f"seed={seed}"],
            "metric": config["metric"],
            "idle": idle,
            "epochs_run": EPOCHS,
            "selected_epoch": EPOCHS,
            "seconds": 3.0 + seed,
            "parameters": 1000,
            "metrics": metrics if status == "finished" else {},
            "data": {"task": "classification", "classes": classes, "sizes": self.sizes, "source_hash": _hash(source)},
            "config": config,
            "environment": {"data_hash": _hash(source, data["fold"], data["train_size"], data.get("edition"))},
        }
        folder = self.folder / f"run{self.written}"
        self.written += 1
        folder.mkdir(parents=True)
        (folder / RESULT).write_text(json.dumps(result))
        if status == "finished":
            np.savez_compressed(folder / EXAMPLES, **arrays)
            (folder / CURVES).write_text(json.dumps(_curves(metrics, skill)))
        return folder

    def _examples(self, split: str, stack: str, seed: int, skill: float, size: int) -> dict[str, np.ndarray]:
        data, own, run = _draws(split), _draws(split, stack), _draws(split, stack, seed)
        target = data.integers(CLASSES, size=size)
        margin = skill + data.normal(size=size) + self.stack_luck * own.normal(size=size)
        margin += self.seed_luck * _draws(stack, seed).normal() + self.noise * run.normal(size=size)
        right = 1 / (1 + np.exp(-3 * margin))
        return {
            "target": target,
            "prediction": np.where(margin > 0, target, (target + 1) % CLASSES),
            "confidence": np.maximum(right, 1 - right).astype(np.float32),
            "loss": -np.log(right).astype(np.float32),
        }


def _draws(*names: Any) -> np.random.Generator:
    return np.random.default_rng(int(_hash(*names), 16))


def _hash(*names: Any) -> str:
    return f"{xxh3_64_intdigest(repr(names).encode()):016x}"


def _config(reg: dict, values: dict[str, Any]) -> dict[str, Any]:
    dataset = {"choice": "fashion_small", "label_noise": 0.0, "split_seed": 0, "train_size": None}
    config: dict[str, Any] = {
        "dataset": {**dataset, "folds": None, "fold": 0},
        "model": {"choice": "cnn", "widths": [32, 64]},
        "norm": {"choice": "batch"},
        "optimizer": {"choice": "sgd", "lr": 0.05},
        "reg": {name: {"_target_": f"somewhere.{name}"} for name in reg},
    } | {"epochs": EPOCHS, "name": "derived", "metric": "accuracy", "refit": False, "threads": 1, "workers": "auto"}
    for key, value in values.items():
        *parents, last = key.split(".")
        node = config
        for parent in parents:
            node = node[parent]
        if isinstance(node.get(last), dict):
            node, last = node[last], "choice"
        node[last] = value
    return config


def _metrics(examples: dict[str, np.ndarray]) -> dict[str, float]:
    right = examples["prediction"] == examples["target"]
    return {
        "loss": float(examples["loss"].mean()),
        "accuracy": float(right.mean()),
        "balanced_accuracy": float(np.mean([right[examples["target"] == k].mean() for k in range(CLASSES)])),
        "ece": float(abs(examples["confidence"].mean() - right.mean())),
    }


def _curves(metrics: dict[str, dict[str, float]], skill: float) -> dict[str, list[float]]:
    left = np.linspace(1, 0, EPOCHS) ** 3
    curves = {f"accuracy/{split}": scores["accuracy"] - 0.3 * left for split, scores in metrics.items()}
    curves |= {f"loss/{split}": scores["loss"] + left for split, scores in metrics.items()}
    return {tag: curve.tolist() for tag, curve in {**curves, "weights/sparsity": (1 - left) * skill / 4}.items()}
