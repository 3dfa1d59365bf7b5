"""Reads each column's values through the train, dev and test files."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from regbench.data.leaks.times import dates_in_numbers
from regbench.data.ordering import draws
from regbench.data.tables.cells import Table
from regbench.data.tables.columns import Categories, Column, Values
from regbench.data.tables.keys import TableKeys
from regbench.data.tables.numbers import read_numbers
from regbench.data.tables.roles import REASONS
from regbench.errors import BadInput


def read_columns(
    tables: Sequence[Table], roles: Mapping[str, str], usual: Mapping[str, str], keys: TableKeys
) -> tuple[list[tuple[Column, Values]], dict[str, Values]]:
    """Returns the input columns with their values, and the values that decide the split.

    The split goes by the columns that would be inputs if the user had chosen none.
    """
    read, usual_values = [], {}
    for name, role in roles.items():
        if role not in REASONS:
            read.append(_read_column(tables, name, role, keys))
        if usual[name] not in REASONS:
            try:
                _, values = read[-1] if usual[name] == role else _read_column(tables, name, usual[name], keys)
                usual_values[name] = values
            except BadInput:
                continue  # The user has had to drop or retype this column, so the split does without it.
        del tables[0].columns[name]  # Then a large table is not held twice.
        pa.default_memory_pool().release_unused()
    return read, usual_values


def _read_column(tables: Sequence[Table], name: str, kind: Any, keys: TableKeys) -> tuple[Column, Values]:
    remedy = ", or name the column in dataset.categorical or dataset.drop"
    column, values = Column(name, kind, dates=keys.dates).read(tables[0], name, keys.spelling, remedy)
    parts: list[Any] = [values] + [column.read(one, one.require([name])[0], keys.spelling)[1] for one in tables[1:]]
    if isinstance(values, Categories):
        return column, Categories.joined(parts) if tables[1:] else values
    return column, np.concatenate(parts, dtype=np.float32 if kind == "number" else np.float64)


def numbered_dates(tables: Sequence[Table], inputs: Collection[str]) -> dict[str, np.ndarray]:
    """Returns the dates that every file has as plain numbers, by column."""
    each = [dates_in_numbers(table, inputs) for table in tables]
    shared = [name for name in each[0] if all(name in found for found in each)]
    return {name: np.concatenate([found[name] for found in each]) for name in shared}


def read_times(tables: Sequence[Table], name: str, kind: str, keys: TableKeys) -> np.ndarray:
    if kind in ("date", "time"):
        return np.asarray(_read_column(tables, name, kind, keys)[1])
    remedy = ", since dataset.time takes dates or numbers"
    return np.concatenate([read_numbers(table, table.require([name])[0], remedy)[0] for table in tables])


def row_fingerprints(columns: Iterable[Values], rows: int) -> np.ndarray:
    """Returns a hash of each row's values, whatever the file's format and whatever is later fitted to train."""
    prints = np.zeros(rows, np.uint64)
    for values in columns:
        if isinstance(values, Categories):
            bits = values.hashes()
        else:  # Adding 0 makes -0 and 0 alike.
            bits = np.where(np.isnan(values), np.inf, values + 0).astype(np.float64).view(np.uint64)
        prints = draws(prints ^ bits, 0, "row")
    return prints.view(np.int64)
