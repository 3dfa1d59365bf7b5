"""Reads the items of torch Datasets into arrays, and checks each one.

An item's random draws follow from a seed and its row, so they do not depend on which process reads it.
"""

import math
import os
import sys
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import psutil
import torch
from torch.utils.data import DataLoader

from regbench.errors import BadInput, refusing
from regbench.randomness import derive_seed, seed_globals, seeded
from regbench.settings import Auto

MOST_WORKERS = 8  # under `auto`
BLOCK_ITEMS, BLOCK_VALUES = 128, 2**21  # the most that one process reads at a time


class Block(NamedTuple):
    inputs: np.ndarray
    targets: np.ndarray


class Items:
    """The items of the Datasets for train, dev and test, which are numbered through as rows."""

    def __init__(self, datasets: Mapping[str, Any], workers: int | Auto) -> None:
        self.datasets, self.workers, self.names = datasets, workers, list(datasets)
        self.starts = [0, *accumulate(map(len, datasets.values()))]
        self.random = True  # Each item is seeded until the items are known not to be random.
        self.process = os.getpid()
        with repeatable():
            self.first = self._as_arrays(0, self._item(0, seed=0))

    def __len__(self) -> int:
        return self.starts[-1]

    def rows_of(self, split: str) -> np.ndarray:
        place = self.names.index(split)
        return np.arange(self.starts[place], self.starts[place + 1])

    def read(self, rows: np.ndarray, seed: int = 0) -> Block:
        """Reads these rows in this process."""
        if self.process != os.getpid() and sys.platform == "linux":
            self.process = os.getpid()
            _reopen_files()
        with repeatable():
            given = [(row, self._item(row, seed)) for row in rows.tolist()]
        inputs, targets = [], []
        for row, pair in given:
            item = self._as_arrays(row, pair)
            self._check_alike(row, item)
            inputs.append(item.inputs)
            targets.append(item.targets)
        block = Block(np.array(inputs, order="C"), np.array(targets))
        for name, values in zip(("input", "target"), block, strict=True):
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                row = rows[np.argwhere(~np.isfinite(values))[0, 0]]
                raise BadInput(f"The {name} of {self.name(row)} holds NaN or infinity: every value must be finite.")
        return block

    def blocks_of(self, rows: np.ndarray) -> list[np.ndarray]:
        size = min(max(BLOCK_VALUES // self.first.inputs.size, 1), BLOCK_ITEMS)
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def load(self, blocks: Sequence[np.ndarray], seed: int = 0, ahead: int = 0) -> Iterator[Block]:
        """Yields each block of rows in turn. The workers, if there are any, keep at least `ahead` blocks ready."""
        workers = min(self._usual_workers() if self.workers == "auto" else self.workers, len(blocks) - 1)
        # Without a generator of its own, a loader would draw from the one that dropout uses.
        options: dict[str, Any] = {"num_workers": workers, "generator": torch.Generator()}
        if workers:
            options["prefetch_factor"] = max(math.ceil(ahead / workers), 2)
            options["multiprocessing_context"] = "fork" if sys.platform == "linux" else None
        for found in DataLoader(_Reader(self, blocks, seed), batch_size=None, collate_fn=_unchanged, **options):
            if isinstance(found, BadInput):
                raise found
            yield Block(found[0].numpy(), found[1])

    def _usual_workers(self) -> int:
        """Returns a worker for each thread that the process may use. Workers that must be spawned start too slowly."""
        threads = min(torch.get_num_threads(), MOST_WORKERS)
        return threads if threads > 1 and sys.platform == "linux" else 0

    def _item(self, row: int, seed: int) -> Any:
        if self.random:
            seed_globals(derive_seed(seed, "item", row))
        place = bisect_right(self.starts, row) - 1
        try:
            return self.datasets[self.names[place]][row - self.starts[place]]
        except Exception:  # Entering `refusing` for every item would be slow.
            with refusing(f"Reading {self.name(row)} fails"):
                raise

    def _as_arrays(self, row: int, item: Any) -> Block:
        if not isinstance(item, tuple | list) or len(item) != 2:
            length = f" of {len(item)}" if isinstance(item, tuple | list) else ""
            found = f"{self.name(row)} is {_shown(item)}{length}"
            raise BadInput(f"Each item must be a pair of (input, target), and {found}.")
        try:
            inputs, target = _as_array(item[0]), _as_array(item[1])
        except Exception:  # A PIL image is decoded only now.
            with refusing(f"Reading {self.name(row)} fails"):
                raise
        if isinstance(item[0], str):
            raise BadInput(f"The input of {self.name(row)} is a str. Give texts as dataset=(texts, labels).")
        if inputs.dtype.kind not in "biuf" or inputs.ndim > 3 or not inputs.size:
            raise BadInput(
                f"The input of {self.name(row)} is {_shown(item[0])}. "
                "It must be a PIL image, or one tensor or array of numbers with up to three dimensions."
            )
        if target.dtype.kind not in "biufU" or target.ndim > 1 or not target.size:
            raise BadInput(
                f"The target of {self.name(row)} is {_shown(item[1])}. "
                "It must be a label, a number or a row of numbers."
            )
        return Block(inputs.astype(np.float32, copy=False) if inputs.dtype.kind == "f" else inputs, target)

    def _check_alike(self, row: int, item: Block) -> None:
        (x, y), (first_x, first_y) = item, self.first
        if x.shape != first_x.shape or x.dtype != first_x.dtype:
            name, ours, theirs, advice = "input", x, first_x, "Resize, pad or convert them all alike."
        elif y.shape != first_y.shape or (y.dtype.kind == "U") != (first_y.dtype.kind == "U"):
            name, ours, theirs, advice = "target", y, first_y, "Give them all in one form."
        else:
            return
        raise BadInput(
            f"The {name} of {self.name(row)} is {_shown(ours)}, and that of {self.name(0)} is {_shown(theirs)}. "
            + advice
        )

    def name(self, row: int) -> str:
        place = bisect_right(self.starts, row) - 1
        split = f"{self.names[place]} " if len(self.names) > 1 else ""
        return f"item {row - self.starts[place]} of the {split}Dataset"


class _Reader(torch.utils.data.Dataset[Any]):
    """What a loader's workers run. Bad input is returned, since a loader would wrap its message in a traceback."""

    def __init__(self, items: Items, blocks: Sequence[np.ndarray], seed: int) -> None:
        self.items, self.blocks, self.seed = items, blocks, seed

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, np.ndarray] | BadInput:
        try:
            inputs, targets = self.items.read(self.blocks[index], self.seed)
        except BadInput as error:
            return error
        return torch.from_numpy(inputs), targets  # a tensor comes back through shared memory

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the reader with cloudpickle, since a spawned worker cannot import a notebook's classes."""
        return _reader_from, (cloudpickle.dumps((self.items, self.blocks, self.seed)),)


def _reader_from(pickled: bytes) -> _Reader:
    return _Reader(*cloudpickle.loads(pickled))


def _unchanged(found: Any) -> Any:
    return found


@contextmanager
def repeatable() -> Iterator[None]:
    """Seeds the global generators and keeps torch to one thread, as in a loader's worker. Restores both afterwards."""
    threads = torch.get_num_threads()
    if threads > 1:
        torch.set_num_threads(1)
    try:
        with seeded(0, "items"):
            yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)


def _reopen_files() -> None:
    """Reopens the files that this forked process has open for reading.

    Forked processes share their place in each open file, so a Dataset that keeps one open would read wrong bytes.
    """
    for file in psutil.Process().open_files():
        if file.mode == "r":
            with suppress(OSError), Path(file.path).open("rb", buffering=0) as own:
                own.seek(file.position)
                os.dup2(own.fileno(), file.fd, inheritable=False)


def _as_array(value: Any) -> np.ndarray:
    """Converts a tensor, a PIL image or a plain value to an array, of objects if it is not numbers or text."""
    if isinstance(value, torch.Tensor):
        try:
            return value.numpy()
        except (TypeError, RuntimeError):  # it is on a GPU, needs a gradient, is sparse or is bfloat16
            value = value.detach().cpu().to_dense()
            return (value.float() if value.is_floating_point() else value).numpy()
    if hasattr(value, "getbands"):  # a PIL image
        from regbench.data.images import decoding

        if decoding.kind_of(value) != "bytes":
            return decoding.deep_values(value)
        channels = 1 if value.mode in decoding.GREY_MODES else 3
        return decoding.to_array(value, (channels, value.height, value.width), "crop")
    try:
        return np.asarray(value)
    except ValueError:  # parts of several shapes
        return np.empty(0, object)


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray | torch.Tensor):
        return f"{value.dtype} of shape {tuple(value.shape)}"
    return f"a {type(value).__name__}"
