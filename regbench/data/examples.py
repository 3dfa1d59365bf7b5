"""What a source reads, before it is split."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from xxhash import xxh3_64_intdigest

from regbench.data.lazy.store import LazyStore
from regbench.data.schema import Kind, TaskName

if TYPE_CHECKING:
    from regbench.data.text import Texts

TRAIN, DEV, TEST = range(3)
CHUNK_VALUES = 1 << 19  # small enough to stay in the processor's cache


@dataclass(frozen=True)
class Inputs:
    store: np.ndarray  # (examples, *schema.shape): bytes or float32, or int32 for ids
    preparation: dict[str, Any]  # JSON-plain: how the store was made of the user's files
    pixels: bool = False
    categorical: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    vocabulary: int = 0
    padding: int | None = None
    lazy: LazyStore | None = None  # if there is one, it has the examples, and `store` has only a few of them
    texts: "Texts | None" = None  # what the ids were made of

    @property
    def kind(self) -> Kind:
        by_rank: dict[int, Kind] = {2: "rows", 3: "signals", 4: "images"}
        return "tokens" if self.vocabulary else by_rank[self.store.ndim]


@dataclass(frozen=True)
class Targets:
    values: np.ndarray  # int64 class numbers (n,), or float32 (n, outputs)
    classes: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # name the outputs of a multi-label task, whose values are 0 or 1

    @property
    def task(self) -> TaskName:
        return "classification" if self.classes else "multilabel" if self.labels else "regression"

    def one_by_one(self) -> list["Targets"]:
        """Returns each output as a target of its own. A label becomes two classes."""
        if self.labels:
            return [Targets(column.astype(np.int64), ("0", "1")) for column in self.values.T]
        return [self] if self.classes else [Targets(column[:, None]) for column in self.values.T]


@dataclass(frozen=True, kw_only=True)
class Examples:
    inputs: Inputs | Callable[[np.ndarray], Inputs]  # a table's inputs depend on which rows are train
    targets: Targets
    fingerprints: np.ndarray
    given: np.ndarray  # TRAIN, DEV or TEST for each example; a split that is not given is taken from TRAIN
    groups: np.ndarray | None = None  # int64; examples with one value stay in one split
    times: np.ndarray | None = None  # when each example happened, if dev and test are to be the latest
    split_keys: np.ndarray | None = None  # int64 hashes that decide the split, if the fingerprints should not
    origins: np.ndarray | None = None  # each example's row in the user's files, if some rows were left out
    resolved: dict[str, Any] = field(default_factory=dict)  # what keys that were `auto` came to
    notes: tuple[str, ...] = ()

    @property
    def keys(self) -> np.ndarray:
        return self.fingerprints if self.split_keys is None else self.split_keys


def given_splits(train: int, dev: int = 0, test: int = 0) -> np.ndarray:
    return np.repeat(np.array([TRAIN, DEV, TEST], np.int8), [train, dev, test])


def fingerprints(store: np.ndarray) -> np.ndarray:
    """Returns a 64-bit hash of each example's bytes."""
    flat = np.asarray(store).reshape(len(store), -1)
    return np.fromiter(map(xxh3_64_intdigest, flat), np.uint64, len(flat)).view(np.int64)  # type: ignore[arg-type]


def chunks(store: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yields copies of these rows, a few at a time, so that a store on disk is never in memory at once."""
    step = max(1, CHUNK_VALUES // store[0].size)
    return (store.take(rows[start : start + step], axis=0) for start in range(0, len(rows), step))
