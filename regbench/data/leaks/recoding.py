"""Whether a column is the target under other names."""

import numpy as np

from regbench.data.examples import Targets
from regbench.data.tables.columns import Categories, Values

FEWEST_ROWS = 20  # With fewer, a column may match the target by chance.
FIRST_TRIED = 200  # rows, which rule out nearly every column
LEAST_KEPT_APART = 0.9  # the share of an amount's values that stay distinct when it is converted and rounded


def recodes(values: Values, targets: Targets, *, by_order: bool) -> bool:
    """Whether its values and the target's pair off one to one. Any amounts that never repeat do, so for those it
    takes `by_order`, and that the column rises or falls strictly with the target."""
    truth = targets.values.ravel()
    if isinstance(values, Categories):
        cells, missing = values.codes, values.codes == (0 if values.keys[0] == "" else -1)
    else:
        cells, missing = values, np.isnan(values)
    if missing.any() and _pairs_off(np.where(missing, np.inf, cells), truth):  # An empty cell may stand for a class.
        return True
    if 2 * missing.sum() > len(cells):
        return False
    if missing.any():
        cells, truth = cells[~missing], truth[~missing]
    if targets.classes or isinstance(values, Categories):
        return _pairs_off(cells, truth)
    return by_order and _same_order(cells, truth)


def _pairs_off(cells: np.ndarray, truth: np.ndarray) -> bool:
    for rows in slice(FIRST_TRIED), slice(None):
        ours, theirs = (np.unique(one[rows], return_inverse=True)[1] for one in (cells, truth))
        if ours.max() != theirs.max() or len(np.unique(ours * (theirs.max() + 1) + theirs)) > ours.max() + 1:
            return False
    return len(cells) >= max(FEWEST_ROWS, 2 * (ours.max() + 1)) and ours.max() > 0


def _same_order(cells: np.ndarray, truth: np.ndarray) -> bool:
    for rows in slice(FIRST_TRIED), slice(None):
        signed = cells[rows], -cells[rows]
        if not any((np.diff(one[np.lexsort((one, truth[rows]))]) >= 0).all() for one in signed):
            return False
    fewer, more = sorted(len(np.unique(one)) for one in (cells, truth))
    return len(cells) >= FEWEST_ROWS and fewer >= LEAST_KEPT_APART * more
