"""Seeded orders of examples. They follow from the examples' content, so neither the order of a file's rows nor a
library's random stream moves a split."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from xxhash import xxh3_64_intdigest

from regbench.data.examples import Targets

REGRESSION_STRATA = 10
MOST_BALANCED, MOST_ROUNDS, SWAPS_TRIED = 100, 200, 256  # strata; rounds of swaps; swaps in a round
SPARE_ROWS, SPARE_SHARE = 1.5, 0.02  # by how much a split may miss its due of a stratum


def draws(keys: np.ndarray, seed: int, purpose: str) -> np.ndarray:
    """Returns a uniform 64-bit number for each key: SplitMix64's output function (Steele, Lea and Flood, 2014)."""
    mixed = keys.view(np.uint64) + np.uint64(xxh3_64_intdigest(f"{purpose} {seed}".encode()))
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> 31)


def distinct(keys: np.ndarray) -> np.ndarray:
    """Returns the keys, with each repeat changed so that twins get draws of their own."""
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return keys
    repeats = np.empty_like(keys)
    repeats[np.argsort(keys, kind="stable")] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return keys + repeats


def strata(targets: Targets, rows: np.ndarray) -> np.ndarray:
    """Returns each row's stratum: its class, its rarest label, or its decile of a regression's first output."""
    if targets.classes:
        return targets.values[rows]
    if targets.labels:
        flags = targets.values[rows] > 0
        return np.where(flags.any(1), 1 + flags[:, np.argsort(flags.sum(0), kind="stable")].argmax(1), 0)
    values = targets.values[rows, 0]
    return np.searchsorted(np.quantile(values, np.linspace(0, 1, REGRESSION_STRATA + 1)[1:-1]), values)


def stratified_order(
    draw: np.ndarray, stratum: np.ndarray, sizes: np.ndarray | None = None, *, one_of_each_first: bool = False
) -> np.ndarray:
    """Returns an order in which every stretch holds each stratum in its proportion. `sizes` weighs the items."""
    order = np.argsort(draw)
    narrow = stratum.astype(np.min_scalar_type(stratum.max()))  # numpy sorts narrow numbers by radix
    order = order[np.argsort(narrow[order], kind="stable")]
    weights, stratum = np.ones(len(order)) if sizes is None else sizes[order], stratum[order]
    totals = np.bincount(stratum, weights)
    before = np.cumsum(weights) - weights - (np.cumsum(totals) - totals)[stratum]
    place = (before + weights / 2) / totals[stratum]
    if one_of_each_first:
        place[before == 0] = 0
        return order[np.argsort(place, kind="stable")]
    return order[np.lexsort((draw[order], place))]  # or among strata of one size, the first would always lead


@dataclass(frozen=True)
class Queue:
    """Rows in the order in which they are held out, which may be cut only between units.

    A unit is a set of rows that must share a split."""

    rows: np.ndarray
    ends: np.ndarray  # where each unit ends

    @classmethod
    def of(cls, rows: np.ndarray, units: np.ndarray, stratum: np.ndarray, seed: int, largest: float) -> Self:
        """Makes a stratified queue. `units` names each row's unit, which counts toward the rarest stratum in it.

        Units of more than `largest` rows go last, where they neither swamp a small split nor cut it short.
        """
        keys, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
        by_rarity = np.argsort(np.bincount(stratum), kind="stable")
        rarest = np.full(len(keys), len(by_rarity))
        np.minimum.at(rarest, unit, np.argsort(by_rarity)[stratum])
        large = sizes > largest
        order = stratified_order(draws(keys, seed, "split"), by_rarity[rarest] + large * len(by_rarity), sizes)
        order = order[np.argsort(large[order], kind="stable")]
        return cls._ordered(rows, unit, order)

    @classmethod
    def latest_first(cls, rows: np.ndarray, units: np.ndarray, times: np.ndarray) -> Self:
        """Makes a queue with the latest units first.

        A unit's time is the mean of its rows'. Rows with no time count as the earliest.
        """
        unit, sizes = np.unique(units, return_inverse=True, return_counts=True)[1:]
        order = np.argsort(-np.bincount(unit, np.where(np.isnan(times), -np.inf, times)) / sizes, kind="stable")
        return cls._ordered(rows, unit, order)

    @classmethod
    def _ordered(cls, rows: np.ndarray, unit: np.ndarray, order: np.ndarray) -> Self:
        """Makes a queue with the units in this order. `unit` numbers each row's unit; `order` lists those numbers."""
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        return cls(rows[np.argsort(place[unit])], np.cumsum(np.bincount(unit)[order]))

    def balanced(self, stratum: np.ndarray, count: int, keep_units: int, seed: int) -> Self:
        """Returns the queue with units swapped across the cut at `count` rows, to give each stratum its share in front.

        A stratified order is not enough where units are large or hold several strata. `stratum` may also have a column
        of 0 or 1 for each label, of which a row has any number.
        """
        from scipy.sparse import csr_array

        if stratum.max() >= MOST_BALANCED:
            return self
        if stratum.ndim == 2:  # One more column counts the rows themselves.
            rows, columns = np.column_stack([stratum > 0, np.ones(len(stratum), bool)]).nonzero()
        else:
            rows, columns = np.arange(len(stratum)), stratum
        order, front = np.arange(len(self.ends)), self._units_in(count, keep_units)
        unit = np.repeat(order, np.diff(self.ends, prepend=0))
        held = csr_array((np.ones(len(rows)), (unit[rows], columns)))
        due = np.bincount(columns) * count / len(stratum)
        excess, spare = held[:front].sum(axis=0) - due, np.maximum(SPARE_ROWS, SPARE_SHARE * due)
        for attempt in range(MOST_ROUNDS):
            if (np.abs(excess) <= spare).all():
                break
            random = (draws(np.arange(2 * SWAPS_TRIED), seed, f"swap {attempt}") >> 1).astype(np.int64)
            leaving, joining = random[::2] % front, front + random[1::2] % (len(order) - front)
            after = excess + (held[order[joining]] - held[order[leaving]]).toarray()
            best = np.square(after / spare).sum(axis=1).argmin()
            if np.square(after[best] / spare).sum() < np.square(excess / spare).sum():
                swap, excess = [leaving[best], joining[best]], after[best]
                order[swap] = order[swap[::-1]]
        return self._ordered(self.rows, unit, order)

    def _units_in(self, count: int, keep_units: int) -> int:
        return 1 + int(np.abs(self.ends[: len(self.ends) - keep_units] - count).argmin())

    def cut(self, count: int, keep_units: int = 1) -> tuple[np.ndarray, Self]:
        """Returns the rows of the leading units (at least one) that come nearest to `count`, and the rest."""
        units = self._units_in(count, keep_units)
        end = self.ends[units - 1]
        return self.rows[:end], type(self)(self.rows[end:], self.ends[units:] - end)
