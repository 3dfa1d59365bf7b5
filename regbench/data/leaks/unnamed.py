"""Finds a column of whole numbers that identifies groups of rows although its name does not say so."""

from collections.abc import Sequence

import numpy as np

from regbench.data.examples import Targets
from regbench.data.leaks.groups import FEWEST_GROUPS
from regbench.data.tables.cells import Table, Text

ROWS_TRIED = 20_000  # These rule out nearly every column, so that few are sorted whole.
# How much the targets of rows with one value may differ, as a share of how much those of neighbouring values do.
ALIKE, NEARLY_EQUAL = 0.5, 0.1


def find_unnamed_group(table: Table, columns: Sequence[str], targets: Targets) -> str | None:
    """Returns the column whose rows have alike targets where its values are equal, and not where they are only near.

    An amount, such as an age, fails that test. A category that is written as a number may pass it, so either the
    targets must be nearly equal, or another column must describe each group, as an income does a customer.
    """
    truth, found = targets.values.ravel(), {}
    cells = {name: one.codes if isinstance(one := table.columns[name], Text) else one for name in columns}
    for name in columns:
        tried = cells[name][:ROWS_TRIED]
        if isinstance(table.columns[name], Text) or not (tried == tried.round()).all():
            continue
        if _spread_within(tried, truth[:ROWS_TRIED], bool(targets.classes)) >= ALIKE:
            continue
        _, first, codes = np.unique(cells[name], return_index=True, return_inverse=True)
        if not FEWEST_GROUPS <= len(first) <= len(table) / 2:
            continue
        others = (one for other, one in cells.items() if other != name and (one[1:] != one[:-1]).any())
        are_fixed = [np.array_equal(one, one[first][codes], equal_nan=True) for one in others]
        spread = _spread_within(cells[name], truth, bool(targets.classes))
        if not all(are_fixed) and spread < (ALIKE if any(are_fixed) else NEARLY_EQUAL):
            found[name] = spread
    return min(found, key=found.__getitem__, default=None)


def _spread_within(values: np.ndarray, truth: np.ndarray, are_classes: bool) -> float:
    """Returns the targets' mean difference within a value over that between one value and the next."""
    shuffled = np.random.default_rng(0).permutation(len(values))
    order = shuffled[np.argsort(values[shuffled], kind="stable")]
    steps, is_within = np.diff(truth[order]), np.diff(values[order]) == 0
    steps = steps != 0 if are_classes else np.abs(steps)
    within, between = steps[is_within], steps[~is_within]
    if len(within) < FEWEST_GROUPS or np.count_nonzero(between) < FEWEST_GROUPS / 3:
        return np.inf
    return float(within.mean() / between.mean())
