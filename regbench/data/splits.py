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
MOST_CHAINED = 10  # groups
# A stratified order is balanced enough while there are this many units for each row. Deciles matter less than classes.
ENOUGH_UNITS = {"classes": 0.98, "deciles": 0.5}


class Division(NamedTuple):
    train: np.ndarray
    dev: np.ndarray
    test: np.ndarray
    outside_test: np.ndarray  # what is train or dev in any fold
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Splitter:
    train_size: Literal["all"] | Size
    dev_size: Auto | Size
    test_size: Auto | Size
    split_seed: Natural
    folds: Annotated[int, Range(2)] | None
    fold: Natural
    overlap: Literal["drop", "keep"] = "drop"
    legacy: bool = False

    def __post_init__(self) -> None:
        if self.folds is None and self.fold:
            raise BadInput(f"dataset.fold={self.fold} needs the number of folds: add dataset.folds=5, say.")
        if self.folds is not None and self.fold >= self.folds:
            raise BadInput(f"dataset.fold={self.fold} will not do: {self.folds} folds are 0 to {self.folds - 1}.")

    def divide(self, examples: Examples) -> Division:
        """Returns the rows of each split, in file order. Train has all that may be trained on, before `train_size`."""
        train, dev, test = (np.flatnonzero(examples.given == split) for split in (TRAIN, DEV, TEST))
        if self.folds:
            train, dev = np.union1d(train, dev), dev[:0]
        dev = self.sample("dev_size", examples, dev) if len(dev) else dev
        test = self.sample("test_size", examples, test) if len(test) else test
        notes: tuple[str, ...] = ()
        outside = np.concatenate([train, dev])
        if not len(dev) or not len(test):
            train, dev, test, notes = self._hold_out(examples, train, dev, test)
        division = Division(np.sort(train), np.sort(dev), np.sort(test), outside[~np.isin(outside, test)], notes)
        return self._without_overlap(examples, division) if self.overlap == "drop" else division

    def _hold_out(
        self, examples: Examples, pool: np.ndarray, dev: np.ndarray, test: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[str, ...]]:
        """Takes dev and test from `pool` where they are empty. Returns train, dev, test and notes for the user."""
        stratum, timed = np.zeros(len(examples.given), np.int64), examples.times is not None
        stratum[pool] = strata(examples.targets, pool)
        queue, unit, notes = self._queue(examples, pool, stratum[pool])
        enough = ENOUGH_UNITS["classes" if examples.targets.classes else "deciles"] * len(pool)
        balance = not timed and not self.legacy and (len(queue.ends) < enough or bool(examples.targets.labels))
        balanced_by = examples.targets.values if examples.targets.labels else stratum

        def cut(queue: Queue, count: int, keep_units: int = 1) -> tuple[np.ndarray, Queue]:
            if balance:
                queue = queue.balanced(balanced_by[queue.rows], count, keep_units, self.split_seed)
            return queue.cut(count, keep_units)

        parts = 1 if len(dev) else 2  # how many parts the rows outside test must fill
        if self.folds:
            parts = self.folds + 1 if timed else self.folds  # The earliest part is never dev.
        if len(queue.ends) < parts + (not len(test)):
            wanted = f"dataset.folds={self.folds} folds and test" if self.folds else "train, dev and test"
            raise BadInput(" ".join([f"There are only {len(queue.ends)} {unit}: too few to fill {wanted}.", *notes]))
        if not len(test):
            test, queue = cut(queue, self._held_out("test_size", len(pool), len(pool)), parts)
        if self.folds:
            folds = []
            for left in range(parts - 1, 0, -1):
                fold, queue = cut(queue, round(len(queue.rows) / (left + 1)), left)
                folds.append(fold)
            folds.append(queue.rows)
            if timed:
                *folds, dev = folds[::-1][: self.fold + 2]
            else:
                dev = folds.pop(self.fold)
            return np.concatenate(folds), dev, test, notes
        if not len(dev):
            dev, queue = cut(queue, self._held_out("dev_size", len(pool), len(queue.rows)))
        return queue.rows, dev, test, notes

    def _queue(self, examples: Examples, rows: np.ndarray, stratum: np.ndarray) -> tuple[Queue, str, tuple[str, ...]]:
        """Returns the queue of these rows, what its units are called, and notes."""
        if examples.times is not None and examples.groups is None:
            times = examples.times[rows]
            return Queue.latest_first(rows, times, times), "distinct times (dataset.time)", ()
        units, notes = _units(examples, rows, self.legacy)
        name = "distinct examples" if examples.groups is None else "separate groups (dataset.group)"
        if examples.times is not None:
            return Queue.latest_first(rows, units, examples.times[rows]), name, notes
        return Queue.of(rows, units, stratum, self.split_seed, HELD_OUT_SHARE * len(rows)), name, notes

    def _without_overlap(self, examples: Examples, division: Division) -> Division:
        """Leaves out of train what a given dev or test repeats, and out of dev what a given test repeats."""
        prints, given = examples.fingerprints, examples.given
        if not given.any() or _repeats_are_samples(np.unique(prints, return_counts=True)[1]):
            return division
        copies = np.isin(prints, prints[given == TEST]) & (given != TEST)
        if not self.folds:
            copies |= np.isin(prints, prints[given == DEV]) & (given == TRAIN)
        if not copies.any():
            return division
        train, dev, outside = (rows[~copies[rows]] for rows in (division.train, division.dev, division.outside_test))
        for name, left, rows in ("train", train, division.train), ("dev", dev, division.dev):
            if 2 * len(left) < len(rows):
                raise BadInput(
                    f"{len(rows) - len(left):,} of the {len(rows):,} {name} examples come again in another split, "
                    "which would flatter its figures. Give splits that are apart or, if this is meant, set "
                    "dataset.overlap=keep."
                )
        note = f"Examples left out because the given dev or test repeats them (dataset.overlap): {copies.sum():,}."
        return Division(train, dev, division.test, outside, (*division.notes, note))

    def sample(self, key: str, examples: Examples, rows: np.ndarray) -> np.ndarray:
        """Returns as many of `rows` as the key asks for.

        Samples are stratified, and a larger one holds each smaller.
        """
        count = self.count(key, len(rows))
        if count > len(rows):
            raise BadInput(f"dataset.{key}={count} is too many: that split has {len(rows):,} examples.")
        draw = draws(distinct(examples.keys[rows]), self.split_seed, key)
        order = stratified_order(draw, strata(examples.targets, rows), one_of_each_first=True)
        return rows[order[:count]]

    def count(self, key: str, available: int) -> int:
        """Returns how many of the available examples a size key asks for.

        A sample of one example is of no use, so 1 means all of them, as in `train_size=0.25,0.5,1`.
        """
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


def _repeats_are_samples(counts: np.ndarray) -> bool:
    """Whether repeats are so common that they are separate samples, and not copies.

    `counts` says how often each distinct example comes.
    """
    rows = counts.sum()
    return bool(len(counts) < min(FEWEST_DISTINCT, rows / 2) or counts.max() > max(HELD_OUT_SHARE * rows, 10))


def _units(examples: Examples, rows: np.ndarray, legacy: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    """Returns a key for each row, equal for rows that must share a split, and notes for the user."""
    keys = examples.keys[rows]
    counts = np.unique(keys, return_counts=True)[1]
    notes: tuple[str, ...] = ()
    if _repeats_are_samples(counts):
        keys = distinct(keys)
        notes = (
            f"Only {len(counts):,} of {len(rows):,} examples are distinct, so identical ones may differ in split.",
        )
    elif repeats := len(rows) - len(counts):
        notes = (f"Examples that repeat another's inputs, and so share its split: {repeats:,}.",)
    if examples.groups is None:
        return keys, notes
    groups = examples.groups[rows]
    units = _joined(groups, keys)
    sizes, count = np.unique(units, return_counts=True)[1], len(np.unique(groups))
    if not legacy and count - len(sizes) > MOST_CHAINED and sizes.max() > HELD_OUT_SHARE * len(rows):
        return groups, ()  # Matches that chain many groups together are chance rather than copies.
    if len(sizes) < count:
        notes += (f"Groups that hold identical examples count as one, which makes {len(sizes):,} of the {count:,}.",)
    return units, notes


def _joined(groups: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """Returns the groups, with those that hold identical rows made one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    names, group = np.unique(groups, return_inverse=True)
    _, first, twin = np.unique(twins, return_index=True, return_inverse=True)
    links = coo_array((np.ones(len(group), bool), (group, group[first][twin])), shape=(len(names), len(names)))
    component = connected_components(links, directed=False)[1]
    return names[np.unique(component, return_index=True)[1]][component[group]]
