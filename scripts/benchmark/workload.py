"""One run, as every peer is told of it. This imports no framework, so that each peer pays only for its own."""

import json
import math
import sys
from dataclasses import dataclass

import numpy as np

BATCH_FOR_SCORING = 250


@dataclass
class Workload:
    data: str  # an .npz of the very splits that regbench trains on
    model: str = "cnn"
    widths: tuple[int, int] = (32, 64)  # of `cnn`
    norm: str = "batch"
    epochs: int = 20
    batch_size: int = 128
    lr: float = 0.05
    seed: int = 0
    weight_decay: float = 0
    dropout: float = 0
    mixup: float = 0
    smoothing: float = 0
    augment: bool = False
    extra: str = ""  # adversarial, trades, sam or distill
    dev_only: bool = False  # as a trial of a search is scored
    # The peer's own flags.
    bf16: bool = False
    loader_workers: int = 0
    threads: int = 0
    limit: int | None = None  # examples of each split, for the short trials that choose those flags


def read_workloads() -> list[Workload]:
    """A peer's one argument is a JSON list of runs. For each it prints the accuracy, and its last epoch's seconds."""
    return [Workload(**keys) for keys in json.loads(sys.argv[1])]


def standardized_splits(file: str, limit: int | None) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Images have their channels last. `sample` is the part of train that is scored."""
    with np.load(file) as arrays:
        scale = np.float32(255 if len(arrays["shape"]) > 1 else 1)
        mean, std = (np.float32(arrays[name]) * scale for name in ("mean", "std"))
        splits = {}
        for name in "train", "dev", "test":
            x = arrays[f"x_{name}"][:limit]
            splits[name] = ((x[..., None] if x.ndim == 3 else x) - mean) / std, arrays[f"y_{name}"][:limit]
    x, y = splits["train"]
    size = len(splits["dev"][1])
    return splits | {"sample": (x[:size], y[:size])}


def rate_factor(step: int, steps: int) -> float:
    """A linear warm-up over a tenth of the steps, then a cosine."""
    warmup = max(steps // 10, 1)
    if step < warmup:
        return (step + 1) / warmup
    return (1 + math.cos(math.pi * (step - warmup) / max(steps - warmup, 1))) / 2
