"""Whether a column is the target under other names."""

import warnings

import numpy as np

from regbench.data.examples import Targets
from regbench.data.tables.columns import Categories, Values

FEWEST_ROWS = 20  # With fewer, a column may match the target by chance.
FIRST_TRIED = 200  # rows, which rule out nearly every column
LINEAR = 1 - 1e-6  # a correlation
LEAST_KEPT_APART = 0.9  # the share of an amount's values that stay distinct when it is converted and rounded


def recodes(values: Values, targets: Targets, *, by_order: bool) -> bool:
    """Whether a column's values and the target's pair off one to one.

    Any two amounts that never repeat do so. They count only with `by_order`, and if they sort the rows alike.
    """
    truth = targets.values.ravel()
    if isinstance(values, Categories):
        cells, missing = values.codes, values.codes == (0 if values.keys[0] == "" else -1)
    else:
        cells, missing = values, np.isnan(values)
    if targets.classes and missing.any() and _pairs_off(np.where(missing, np.inf, cells), truth):
        return True  # An empty cell stands for one of the classes.
    if 2 * missing.sum() > len(cells):
        return False
    if missing.any():
        cells, truth = cells[~missing], truth[~missing]
    if targets.classes or isinstance(values, Categories):
        return _pairs_off(cells, truth)
    return by_order and _same_order(cells, truth)


def is_linear(values: np.ndarray, targets: Targets) -> bool:
    """Whether the target is these numbers in another unit, up to rounding."""
    known = ~np.isnan(values)
    with warnings.catch_warnings(action="ignore"):  # A constant column has no correlation.
        return bool(abs(np.corrcoef(values[known], targets.values.ravel()[known])[0, 1]) > LINEAR)


def _pairs_off(cells: np.ndarray, truth: np.ndarray) -> bool:
    for rows in slice(FIRST_TRIED), slice(None):
        ours, theirs = cells[rows].tolist(), truth[rows].tolist()
        if not (count := len(set(ours))) == len(set(theirs)) == len(set(zip(ours, theirs, strict=True))):
            return False
    return count > 1 and len(cells) >= max(FEWEST_ROWS, 2 * count)


def _same_order(cells: np.ndarray, truth: np.ndarray) -> bool:
    for rows in slice(FIRST_TRIED), slice(None):
        signed = cells[rows], -cells[rows]
        if not any((np.diff(one[np.lexsort((one, truth[rows]))]) >= 0).all() for one in signed):
            return False
    fewer, more = sorted(len(np.unique(one)) for one in (cells, truth))
    return len(cells) >= FEWEST_ROWS and fewer >= LEAST_KEPT_APART * more
