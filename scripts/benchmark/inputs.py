"""Writes the benchmark's data. It runs in a process of its own, so that the timer holds no memory or threads.

usage: inputs.py WORK NAME CIFAR [OVERRIDES]
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from regbench.config.request import expand
from regbench.data.dataset import Dataset
from regbench.data.loading import load_data

IMAGE_SETS = {"cifar": (32, 1024), "64px": (64, 2048), "224px": (224, 512)}  # side, train images
TABLES = {"rows_1k": 1000, "rows_200k": 200_000}


def dataset(overrides: list[str]) -> Dataset:
    return load_data(expand(overrides).runs[0].config["dataset"], refit=False)


def write_images(path: Path, cifar: Dataset, side: int, count: int) -> None:
    arrays = {}
    for name, split in cifar.splits.items():
        part = slice(count if name == "train" else count // 8)
        arrays[f"x_{name}"] = F.interpolate(split.stored(part), side, mode="bilinear").numpy()
        arrays[f"y_{name}"] = split.targets[part].numpy()
    np.savez(path, **arrays)


def write_table(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 50)).astype(np.float32)
    np.savez(path, x=x, y=(np.tanh(x @ rng.normal(size=(50, 8)) / 5) @ rng.normal(size=(8, 4))).argmax(1))


def write_for_peers(path: Path, data: Dataset) -> None:
    arrays = {"mean": data.schema.mean, "std": data.schema.std, "shape": data.schema.shape}
    for name, split in data.splits.items():
        inputs = split.stored()
        arrays[f"x_{name}"] = (inputs.permute(0, 2, 3, 1).squeeze(3) if inputs.dtype == torch.uint8 else inputs).numpy()
        arrays[f"y_{name}"] = split.targets.numpy()
    np.savez(path, **arrays)


if __name__ == "__main__":
    work, name, cifar, *overrides = sys.argv[1:]
    if name in IMAGE_SETS:
        write_images(Path(work, f"{name}.npz"), dataset(cifar.split()), *IMAGE_SETS[name])
    if name in TABLES:
        write_table(Path(work, f"{name}.npz"), TABLES[name])
    write_for_peers(Path(work, f"{name}.peer.npz"), dataset(overrides))
