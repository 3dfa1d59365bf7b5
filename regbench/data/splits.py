"""Which examples are train, dev and test."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np

from regbench.data.examples import DEV, TEST, TRAIN, Examples
from regbench.data.ordering import Queue, distinct, draws, strata, stratified_order
from regbench.errors import BadInput
from regbench.settings import Auto, Count, Natural, Range

Size = Count | Annotated[float, Range(0, 1, open_low=True, open_high=True)]
HELD_OUT_SHARE, MOST_HELD_OUT = 0.15, 20_000  # what `auto` gives to each of dev and test
FEWEST_DISTINCT = 100  # with fewer, and most rows repeats, a repeat is another sample and not a copy


class Division(NamedTuple):
    train: np.ndarray
    dev: np.ndarray
    test: np.ndarray
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Splitter:
    train_size: Literal["all"] | Size
    dev_size: Auto | Size
    test_size: Auto | Size
    split_seed: Natural
    folds: Annotated[int, Range(2)] | None
    fold: Natural

    def __post_init__(self) -> None:
        if self.folds is None and self.fold:
            raise BadInput(f"dataset.fold={self.fold} needs the number of folds: add dataset.folds=5, say.")
        if self.folds is not None and self.fold >= self.folds:
            raise BadInput(f"dataset.fold={self.fold} will not do: {self.folds} folds are 0 to {self.folds - 1}.")

    def divide(self, examples: Examples) -> Division:
        """Rows for each split: all that may be trained on, before `train_size`, and dev and test in file order."""
        train, dev, test = (np.flatnonzero(examples.given == split) for split in (TRAIN, DEV, TEST))
        if self.folds:
            train, dev = np.union1d(train, dev), dev[:0]
        dev = self.sample("dev_size", examples, dev) if len(dev) else dev
        test = self.sample("test_size", examples, test) if len(test) else test
        if len(dev) and len(test):
            return Division(train, np.sort(dev), np.sort(test), ())

        units, notes = _units(examples, train)
        queue = Queue.of(train, units, strata(examples.targets, train), self.split_seed, HELD_OUT_SHARE * len(train))
        parts = self.folds or (1 if len(dev) else 2)  # that the rows outside test must fill
        if len(queue.ends) < parts + (not len(test)):
            unit = "distinct examples" if examples.groups is None else "separate groups (dataset.group)"
            wanted = f"dataset.folds={self.folds} folds and test" if self.folds else "train, dev and test"
            raise BadInput(" ".join([f"There are only {len(queue.ends)} {unit}: too few to fill {wanted}.", *notes]))
        if not len(test):
            test, queue = queue.cut(self._held_out("test_size", len(train), len(train)), parts)
        if self.folds:
            folds = []
            for left in range(self.folds - 1, 0, -1):
                fold, queue = queue.cut(round(len(queue.rows) / (left + 1)), left)
                folds.append(fold)
            folds.append(queue.rows)
            dev = folds.pop(self.fold)
            return Division(np.sort(np.concatenate(folds)), np.sort(dev), np.sort(test), notes)
        if not len(dev):
            dev, queue = queue.cut(self._held_out("dev_size", len(train), len(queue.rows)))
        return Division(np.sort(queue.rows), np.sort(dev), np.sort(test), notes)

    def sample(self, key: str, examples: Examples, rows: np.ndarray) -> np.ndarray:
        """As many of `rows` as the key asks for. Samples are stratified, and a larger one holds each smaller one."""
        count = self.count(key, len(rows))
        if count > len(rows):
            raise BadInput(f"dataset.{key}={count} is too many: that split has {len(rows):,} examples.")
        draw = draws(distinct(examples.fingerprints[rows]), self.split_seed, key)
        order = stratified_order(draw, strata(examples.targets, rows), one_of_each_first=True)
        return rows[order[:count]]

    def count(self, key: str, available: int) -> int:
        """A sample of one example is of no use, so 1 is the whole share, as in `train_size=0.25,0.5,1`."""
        size = getattr(self, key)
        return available if size in ("all", "auto", 1) else _count(size, available)

    def _held_out(self, key: str, total: int, left: int) -> int:
        size = getattr(self, key)
        count = min(_count(HELD_OUT_SHARE, total), MOST_HELD_OUT) if size == "auto" else _count(size, total)
        if count >= left:
            raise BadInput(
                f"dataset.{key}={size} leaves nothing to train on: it asks for {count:,} of the {left:,} examples "
                "that are left. Give a smaller count, or a share such as 0.15."
            )
        return count


def _count(size: float, total: int) -> int:
    return max(1, round(size * total)) if size < 1 else int(size)


def _units(examples: Examples, rows: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """A key for each row, equal for rows that must share a split; and what the user should know of it."""
    keys = examples.fingerprints[rows]
    ordered = np.sort(keys)
    kinds = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
    notes: tuple[str, ...] = ()
    if kinds < len(rows):
        commonest = np.unique(ordered, return_counts=True)[1].max()
        if kinds < min(FEWEST_DISTINCT, len(rows) / 2) or commonest > max(HELD_OUT_SHARE * len(rows), 10):
            keys = distinct(keys)
            notes = (f"Only {kinds:,} of {len(rows):,} examples are distinct, so identical ones may differ in split.",)
        else:
            notes = (f"Examples that repeat another's inputs, and so share its split: {len(rows) - kinds:,}.",)
    if examples.groups is None:
        return keys, notes
    units = _joined(examples.groups[rows], keys)
    if (joined := len(np.unique(units))) < (groups := len(np.unique(examples.groups[rows]))):
        notes += (f"Groups that hold identical examples count as one, which makes {joined:,} of the {groups:,}.",)
    return units, notes


def _joined(groups: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """The groups, with those that hold identical rows made one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    names, group = np.unique(groups, return_inverse=True)
    _, first, twin = np.unique(twins, return_index=True, return_inverse=True)
    links = coo_array((np.ones(len(group), bool), (group, group[first][twin])), shape=(len(names), len(names)))
    component = connected_components(links, directed=False)[1]
    return names[np.unique(component, return_index=True)[1]][component[group]]
