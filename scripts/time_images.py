"""Times each image regularizer on several sizes of image, and gives that time as a share of `cnn`'s training steps.

python scripts/time_images.py
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from torch import Tensor
from torch.nn.functional import interpolate

from regbench.config.catalogue import Catalogue
from regbench.config.request import expand
from regbench.preview import input_methods
from regbench.training.loop import train_epoch
from regbench.training.prepare import prepare
from regbench.training.state import State

SETS = [(1, 28, 4000), (3, 32, 2000), (3, 64, 512), (3, 224, 64)]  # channels, side, images


def state_of(*overrides: str) -> State:
    return State(prepare(expand(["device=cpu", *overrides]).runs[0].config))


def seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def write_set(path: Path, grey: Tensor, channels: int, side: int, count: int) -> None:
    chosen = np.random.default_rng(0).integers(len(grey), size=(count + 20, channels))
    images = interpolate(grey[chosen, 0], side, mode="bilinear").numpy()
    parts = {"train": images[:count], "dev": images[-20:-10], "test": images[-10:]}
    labels = {f"y_{name}": np.arange(len(part)) % 10 for name, part in parts.items()}
    np.savez(path, **{f"x_{name}": part for name, part in parts.items()}, **labels)


def main(folder: Path) -> None:
    grey = state_of().splits["train"].stored()
    cells: dict[str, list[str]] = {"images/s": [], "cnn": []}
    for channels, side, count in SETS:
        write_set(path := folder / f"{side}.npz", grey, channels, side, count)
        run = ["dataset=npz", f"dataset.path={path}"]
        plain = state_of(*run)
        epoch = seconds(partial(train_epoch, plain, lambda batch: None))
        images = plain.splits["train"].stored()
        cells["images/s"].append(f"{channels}x{side}x{side}")
        cells["cnn"].append(f"{len(images) / epoch:,.0f}")
        for name in input_methods(Catalogue()):
            if (stack := state_of(*run, f"+reg={name}").stack).takes_images:
                taken = seconds(partial(stack.images, images.clone()))
                cells.setdefault(name, []).append(f"{len(images) / taken:,.0f} ({taken / epoch:.1%})")
    for name, row in cells.items():
        print(f"{name:<16}" + "".join(f"{cell:>20}" for cell in row))


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(temporary))
