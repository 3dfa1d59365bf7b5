"""Rows that belong together, such as one customer's, and so must share a split."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from regbench.data.examples import Targets
from regbench.data.leaks.recoding import recodes
from regbench.data.tables.cells import GROUP_NAME, Table, Text, is_missing
from regbench.data.tables.columns import Spelling, read_categories

FEWEST_GROUPS = 30  # An identifier with fewer values is a category.
LEAST_REPEATED = 0.02  # of rows; fewer repeats are slips in a column that names each row
CODE = r"[\pL#]+[-_ ]?\d+"
TOKEN = r"[\da-f]{8}(-?[\da-f]{4}){2}[\da-f-]*|\S+@\S+\.\w+"  # a UUID, a hash or an address
MOST_COMPARED = 8  # identifiers


def find_group(table: Table, columns: Sequence[str], targets: Targets) -> str | None:
    """Returns the identifier column whose values repeat, if there is one.

    Of several, it takes one that lies within no other, as orders do within customers, and whose rows are most alike.
    """
    found: dict[str, np.ndarray] = {}
    for column in columns:
        if len(found) < MOST_COMPARED and is_identifier(table, column) and _repeats(table, column):
            found[column] = np.unique(group_keys([table], column), return_inverse=True)[1]
    if targets.classes:  # An identifier of the class itself is a leak of another kind.
        found = {name: codes for name, codes in found.items() if not recodes(codes, targets, by_order=False)}
    outer = [name for name, codes in found.items() if not any(_within(codes, other) for other in found.values())]
    return min(outer, key=lambda name: _unlikeness(found[name], targets), default=None)


def is_identifier(table: Table, column: str) -> bool:
    cells = table.columns[column]
    if GROUP_NAME.search(column) or column in table.index:
        return isinstance(cells, Text) or not (cells % 1 > 0).any()
    if not isinstance(cells, Text) or len(cells.values) < FEWEST_GROUPS:
        return False
    if column.casefold() == "name":
        return 2 * len(cells.values) <= len(cells)
    if cells.matching(CODE)[cells.filled].all():
        return len(pc.unique(pc.replace_substring_regex(cells.values.filter(cells.filled), r"\d+$", ""))) == 1
    return bool(cells.matching(TOKEN)[cells.filled].all())


def is_numbered_category(table: Table, column: str) -> bool:
    """Whether a column is a numeric identifier with few values, such as a shop's number, whose order means nothing."""
    cells = table.columns[column]
    if isinstance(cells, Text) or not is_identifier(table, column):
        return False
    return 2 < len(np.unique(cells[~np.isnan(cells)])) < min(FEWEST_GROUPS, len(cells) / 2)


def group_keys(tables: Sequence[Table], column: str) -> np.ndarray:
    """Returns a key for each row's group. A row without a group is a group of its own."""
    parts: list[np.ndarray] = []
    for table in tables:
        keys = np.arange(len(table)) + sum(map(len, parts))
        if found := table.find(column):
            hashes = read_categories(table, found, Spelling(by_value=True)).hashes().view(np.int64)
            keys = np.where(is_missing(table.columns[found]), keys, hashes)
            if parts and (shared := np.isin(keys, np.concatenate(parts))).any():
                raise table.fault(
                    found,
                    shared,
                    f"dataset.group={column} must not straddle splits, but another file has it too. If the model is "
                    "meant for the very ones that it trains on, set dataset.group=none.",
                )
        parts.append(keys)
    return np.concatenate(parts)


def _repeats(table: Table, column: str) -> bool:
    cells = table.columns[column]
    if not isinstance(cells, Text) and np.fmax.reduce(np.abs(cells)) > 2**53:  # Floats cannot tell these apart.
        cells = table.as_written(column)
    values = (cells.codes if isinstance(cells, Text) else cells)[~is_missing(cells)]
    count = len(np.unique(values))
    return count >= FEWEST_GROUPS and len(values) - count >= LEAST_REPEATED * len(table)


def _within(inner: np.ndarray, outer: np.ndarray) -> bool:
    return bool(inner.max() > outer.max() and len(np.unique(inner * (outer.max() + 1) + outer)) == inner.max() + 1)


def _unlikeness(codes: np.ndarray, targets: Targets) -> float:
    """Returns the mean difference between a row's target and that of the next row of its group."""
    order = np.argsort(codes, kind="stable")
    steps = np.diff(targets.values[order].ravel())[np.diff(codes[order]) == 0]
    return float(np.mean(steps != 0 if targets.classes else np.abs(steps)))
