"""A store whose inputs are read from a torch Dataset each time that they are needed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from regbench.data.lazy.items import Items

SAMPLED_VALUES, FEWEST_SAMPLED = 2**25, 8


@dataclass(frozen=True)
class LazyStore:
    items: Items
    convert: Callable[[np.ndarray], np.ndarray]  # turns the items' inputs into their stored form
    held: np.ndarray  # the inputs of the last rows, kept in memory as drawn with seed 0, which scoring uses

    @property
    def nbytes(self) -> int:
        return self.held.nbytes

    def take(self, parts: Sequence[np.ndarray], seed: int = 0) -> Iterator[np.ndarray]:
        """Yields the inputs for each array of rows in turn. While one is in use, the loader's workers read the next."""
        first_held = len(self.items) - len(self.held)
        if seed == 0 and all(rows.min() >= first_held for rows in parts):
            yield from (self.convert(self.held[rows - first_held]) for rows in parts)
            return
        blocks = [self.items.blocks_of(rows) for rows in parts]
        loaded = self.items.load(list(chain(*blocks)), seed, ahead=len(blocks[0]))
        for rows, own in zip(parts, blocks, strict=True):
            yield joined((self.convert(block.inputs) for block in islice(loaded, len(own))), len(rows))


def joined(arrays: Iterable[np.ndarray], length: int) -> np.ndarray:
    """Joins arrays as `np.concatenate` does, but holds only one of them in memory at a time."""
    whole, start = np.empty(0), 0
    for array in arrays:
        if not start:
            whole = np.empty((length, *array.shape[1:]), array.dtype)
        whole[start : start + len(array)] = array
        start += len(array)
    return whole


def at_hand(store: np.ndarray | LazyStore, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns an array of inputs and the rows of it to take statistics of. A lazy store gives a fixed sample."""
    if not isinstance(store, LazyStore):
        return store, rows
    count = min(max(SAMPLED_VALUES // store.items.first.inputs.size, FEWEST_SAMPLED), len(rows))
    (inputs,) = store.take([np.sort(np.random.default_rng(0).choice(rows, count, replace=False))])
    return inputs, np.arange(count)
