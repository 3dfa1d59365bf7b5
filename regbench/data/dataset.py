"""A data set that is ready to train on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from regbench.data.lazy.store import LazyStore, at_hand
from regbench.data.schema import Schema

if TYPE_CHECKING:
    from regbench.data.text import Texts


@dataclass(frozen=True)
class Split:
    """Some rows of a store that the splits share, so that splitting copies no inputs and a store may stay on disk."""

    store: Tensor | LazyStore  # bytes or float32, (examples, *schema.shape)
    rows: Tensor  # int64: where this split's examples are in the store
    targets: Tensor  # int64 class numbers (n,), or float32 (n, outputs) in the target's units or 0 and 1
    fingerprints: np.ndarray  # int64 hashes of the examples' content, the same whatever the source or split
    groups: np.ndarray | None = None  # int64 for each example, where examples come in groups
    file_rows: np.ndarray | None = None  # where the examples are in the user's files, if the store leaves rows out

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def origins(self) -> np.ndarray:
        """Each example's place in the user's data, from 0."""
        return self.rows.numpy() if self.file_rows is None else self.file_rows

    def stored(self, positions: Tensor | slice = slice(None)) -> Tensor:
        """Returns a copy of these examples' inputs, as they are stored."""
        return next(self.in_turn([positions]))

    def in_turn(self, parts: Sequence[Tensor | slice], seed: int = 0) -> Iterator[Tensor]:
        """Yields the stored inputs of each part. A lazy store reads ahead, and its random transforms follow `seed`."""
        if isinstance(self.store, LazyStore):
            return map(torch.from_numpy, self.store.take([self.rows[part].numpy() for part in parts], seed))
        return (self.store.index_select(0, self.rows[part]) for part in parts)

    def at_hand(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns an array of inputs and the rows of it to take statistics of. A lazy store gives a fixed sample."""
        return at_hand(self.store if isinstance(self.store, LazyStore) else self.store.numpy(), self.rows.numpy())

    def subset(self, positions: np.ndarray) -> Self:
        each = {name: values for name, values in vars(self).items() if name != "store" and values is not None}
        return replace(self, **{name: values[positions] for name, values in each.items()})


@dataclass(frozen=True, kw_only=True)
class Dataset:
    schema: Schema
    train: Split
    dev: Split | None  # None when the run refits on train and dev together
    test: Split
    hash: str  # of every split's inputs and targets
    source_hash: str  # of the examples and the test split alone: all the folds of one k-fold share it
    # fingerprints of the examples that the starting weights have already seen
    seen_before: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    names_hash: str = ""  # of the classes' and the inputs' names, which `hash` leaves out
    held_out: np.ndarray  # fingerprints that are found in dev or test and nowhere else in the source
    metric: str  # what `metric=auto` means here
    on_disk: bool = False  # the store is mapped from a file or read lazily, and may be larger than memory
    class_weights: Tensor | None = None  # for the training loss; their mean over train examples is 1
    notes: tuple[str, ...] = ()  # for the user: what was made of their columns or files
    nominal_size: int | None = None  # about len(train), but equal for all folds and under refit, so defaults are too
    resolved: dict[str, Any] = field(default_factory=dict)  # what keys of `dataset` that were `auto` came to
    texts: "Texts | None" = None  # one for each row of the store, where its ids were made of texts

    @property
    def splits(self) -> dict[str, Split]:
        named = {"train": self.train, "dev": self.dev, "test": self.test}
        return {name: split for name, split in named.items() if split is not None}

    def tokenized_as(self, schema: Schema) -> Self:
        """Returns the same texts in the same splits, with the ids of a model that has a vocabulary of its own."""
        from regbench.data.text import CUT, encode

        assert self.texts is not None
        ids, cut = encode(self.texts, schema.preparation, schema.padding)
        store, notes = torch.from_numpy(ids), [note for note in self.notes if not note.startswith(CUT)]
        splits: dict[str, Any] = {name: replace(split, store=store) for name, split in self.splits.items()}
        return replace(self, **splits, schema=replace(schema, shape=ids.shape[1:]), notes=(*notes, *cut))


def as_raw(stored: Tensor) -> Tensor:
    """Converts stored inputs to what a model takes: bytes become floats in [0, 1]."""
    return stored.float().div_(255) if stored.dtype == torch.uint8 else stored


def as_bytes(pixels: Tensor) -> Tensor:
    return pixels if pixels.dtype == torch.uint8 else pixels.mul(255).round_().to(torch.uint8)
