"""How near a training step comes to the CPU's matrix peak, for the models whose convolutions are all the work."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from regbench.config.request import expand
from regbench.training.loop import train_epoch
from regbench.training.prepare import prepare
from regbench.training.state import State

from timing import heading, row

RUNS = [
    (32, "model=resnet18"),
    (32, "model=resnet18 norm=group"),
    (32, "model=preact_resnet18"),
    (32, "model=wrn"),
    (32, "model=wrn norm=group"),
    (224, "model=resnet18 batch_size=32"),
]


def speed(work: Callable[[], object]) -> float:
    """In GFLOP/s: the best of three, after a first that counts the operations."""
    with FlopCounterMode(display=False) as counter:
        work()
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return counter.get_total_flops() / min(seconds) / 1e9


def measure(side: int, overrides: str, path: Path) -> None:
    images = np.random.default_rng(0).integers(0, 256, (300, 3, side, side), np.uint8)
    np.savez(path, x=images, y=np.arange(len(images)) % 10)
    data = ["dataset=npz", f"dataset.path={path}", "dataset.dev_size=10", "dataset.test_size=10", "device=cpu"]
    size = f"dataset.train_size={256 if side == 32 else 64}"
    state = State(prepare(expand([*data, size, *overrides.split()]).runs[0].config))
    matrix = torch.randn(4096, 4096).to(state.plan.precision)
    peak, reached = speed(lambda: matrix @ matrix), speed(lambda: train_epoch(state, lambda batch: None))
    row(f"`{overrides}`, {side} px", f"{reached:,.0f}", f"{peak:,.0f}", f"**{reached / peak:.0%}**")


if __name__ == "__main__":
    heading("training", "GFLOP/s", "matrix peak", "share")
    with tempfile.TemporaryDirectory() as work:
        for side, overrides in RUNS:
            measure(side, overrides, Path(work, f"{side}.npz"))
