"""`dataset=csv`: the user's table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

from regbench.data.examples import Examples, Inputs, given_splits
from regbench.data.memo import remembered
from regbench.data.ordering import draws
from regbench.data.paths import existing
from regbench.data.source import Source
from regbench.data.tables import encoding
from regbench.data.tables.cells import MOST_NAMED, Reading, Table, is_missing
from regbench.data.tables.columns import IDENTIFIER_NAME, Categories, Column, Values, kind_of, read_categories
from regbench.data.tables.files import read_table
from regbench.data.tables.target import read_target
from regbench.errors import BadInput
from regbench.settings import Auto, Count


@dataclass(frozen=True, kw_only=True)
class TableKeys:
    """The keys that decide what is read. The others only divide it."""

    task: Literal["auto", "classification", "regression"]
    target: str
    group: str | None
    drop: list[str]
    categorical: list[str]
    numeric: list[str]
    max_categories: Count
    missing_target: Literal["refuse", "drop"]
    case_sensitive: bool
    header: Auto | bool
    delimiter: Literal["auto", "comma", "semicolon", "tab", "pipe", "space"]
    encoding: str
    decimal: Literal["auto", "point", "comma"]
    dates: Literal["auto", "day_first", "month_first"]
    sheet: str | None

    def __hash__(self) -> int:
        return hash(repr(self))


@dataclass(frozen=True, kw_only=True)
class Csv(Source, TableKeys):
    path: str
    dev_path: str | None
    test_path: str | None

    def read(self) -> Examples:
        named = {"train": "path", "dev": "dev_path", "test": "test_path"}
        paths = {
            split: existing(f"dataset.{key}=", text) for split, key in named.items() if (text := getattr(self, key))
        }
        if "train" not in paths:
            raise BadInput("dataset.path is empty: set it to a CSV, TSV, Parquet or Excel file.")
        keys = TableKeys(**{field.name: getattr(self, field.name) for field in fields(TableKeys)})
        return remembered(paths.values(), _read, tuple(paths.items()), keys)


def _read(paths: Iterable[tuple[str, Path]], keys: TableKeys) -> Examples:
    tables: dict[str, Table] = {}
    for split, path in paths:
        tables[split] = _with_targets(path, keys, tables["train"].decimal if tables else None)
    parts = list(tables.values())
    main = parts[0]
    target = main.choose("target", keys.target)
    group = main.choose("group", keys.group) if keys.group else None
    columns, left_out = _input_columns(main, keys, target, group)
    names = list(main.columns)
    targets, target_notes = read_target(parts, keys.target, keys.task, keys.case_sensitive)
    groups = _groups(parts, group) if group else None
    read = [_read_column(column, parts, keys.case_sensitive) for column in columns]
    rows = sum(map(len, parts))
    preparation = {
        "source": "table",
        "target": target,
        "identifier": next(iter(left_out.get("identifier", ())), None),
        "columns_without_header": None if main.has_header else names,
        "delimiter": keys.delimiter,
        "encoding": keys.encoding,
        "decimal": main.decimal,
        "case_sensitive": keys.case_sensitive,
        "rules": encoding.RULES,
    }

    def inputs(train: np.ndarray) -> Inputs:
        train = np.sort(train)
        steps = [encoding.fit(column, values, train, keys.max_categories) for column, values in read]
        if not any(step["inputs"] for step in steps):
            raise BadInput("No category comes twice in train, so there is nothing to learn from. Give more rows.")
        store = encoding.encode(steps, [values for _, values in read], rows)
        alike = defaultdict(list)
        for step, (_, values) in zip(steps, read, strict=True):
            alike[encoding.describe(step, values)].append(step["name"])
        notes = [f"{made}: {_listed(names)}." for made, names in alike.items()]
        notes += [f"Left out, {REASONS[reason]}: {_listed(names)}." for reason, names in left_out.items()]
        categorical = encoding.categorical_inputs(steps)
        return Inputs(store, preparation | {"columns": steps}, categorical=categorical, notes=tuple(notes))

    return Examples(
        inputs=inputs,
        targets=targets,
        fingerprints=_fingerprints([values for _, values in read], rows),
        given=given_splits(**{split: len(table) for split, table in tables.items()}),
        groups=groups,
        notes=tuple(note for table in parts for note in table.notes) + target_notes,
    )


REASONS = {
    "identifier": "as they only identify a row (dataset.numeric or dataset.categorical keeps one)",
    "empty": "as they are empty",
    "drop": "by dataset.drop",
    "group": "as dataset.group",
}


def _with_targets(path: Path, keys: TableKeys, usual_decimal: str | None) -> Table:
    how = {name: getattr(keys, name) for name in ("header", "delimiter", "encoding", "decimal", "sheet")}
    as_text = (*keys.categorical, *filter(None, [keys.group]))
    expected = (keys.target, *keys.drop, *as_text)
    table = read_table(path, Reading(**how, usual_decimal=usual_decimal, expected=expected, as_text=as_text))
    target = table.choose("target", keys.target)
    missing = is_missing(table.columns[target])
    if not missing.any():
        return table
    if missing.all() or keys.missing_target == "refuse":
        remedy = "fill them in" if missing.all() else "fill it in, or set dataset.missing_target=drop to skip such rows"
        raise table.fault(target, missing, f"The target is missing: {remedy}.")
    return table.subset(np.flatnonzero(~missing), f"Rows of {path} with no target, left out: {missing.sum():,}.")


def _input_columns(
    table: Table, keys: TableKeys, target: str, group: str | None
) -> tuple[list[Column], dict[str, list[str]]]:
    chosen = {name: "group" for name in [group] if name}
    for key, kind in ("categorical", "category"), ("numeric", "number"), ("drop", "drop"):
        chosen |= {table.choose(key, name): kind for name in getattr(keys, key)}
    if target in chosen:
        raise BadInput(
            f"{target!r} is the target, so it cannot also be in dataset.group, drop, categorical or numeric. "
            "dataset.task says what kind of target it is."
        )
    columns, left_out = [], defaultdict(list)
    for name in table.columns:
        if name != target:
            kind = chosen.get(name) or kind_of(table, name)
            if kind in REASONS:
                left_out[kind].append(name)
            else:
                columns.append(Column(name, kind, dates=keys.dates))  # type: ignore[arg-type]
    counters = [name for name in left_out.get("identifier", ()) if isinstance(table.columns[name], np.ndarray)]
    if not columns and len(counters) == 1 and not IDENTIFIER_NAME.search(counters[0]):  # x = 1, 2, 3 is the input
        return [Column(counters[0], "number")], {}
    if not columns:
        why = "".join(f" Left out, {REASONS[reason]}: {_listed(names)}." for reason, names in left_out.items())
        hint = why or " If its cells are not parted by commas, semicolons or tabs, set dataset.delimiter."
        raise BadInput(f"{table.name} has no column to learn from besides the target {target!r}.{hint}")
    return columns, dict(left_out)


def _read_column(column: Column, tables: Sequence[Table], case_sensitive: bool) -> tuple[Column, Values]:
    remedy = ", or name the column in dataset.categorical or dataset.drop"
    column, values = column.read(tables[0], column.name, case_sensitive, remedy)
    parts = [values] + [column.read(one, one.require([column.name])[0], case_sensitive)[1] for one in tables[1:]]
    del tables[0].columns[column.name]  # so that a large table is not held twice
    pa.default_memory_pool().release_unused()
    if isinstance(values, Categories):
        return column, Categories.joined(parts) if tables[1:] else values  # type: ignore[arg-type]
    return column, np.concatenate(parts, dtype=np.float32 if column.kind == "number" else np.float64)  # type: ignore[arg-type]


def _groups(tables: Sequence[Table], name: str) -> np.ndarray:
    """A key for each row's group. A row without a group is a group of its own."""
    parts: list[np.ndarray] = []
    for table in tables:
        [found] = table.require([name])
        keys, missing = read_categories(table, found, False).hashes().view(np.int64), is_missing(table.columns[found])
        keys[missing] = np.flatnonzero(missing) + sum(len(part) for part in parts)
        if parts and (shared := np.isin(keys, np.concatenate(parts))).any():
            raise table.fault(
                found, shared, f"dataset.group={name} must not straddle splits, but another file has it too."
            )
        parts.append(keys)
    return np.concatenate(parts)


def _fingerprints(columns: Sequence[Values], rows: int) -> np.ndarray:
    """A hash of each row's values, whatever the file's format and whatever is later fitted to train."""
    prints = np.zeros(rows, np.uint64)
    for values in columns:
        if isinstance(values, Categories):
            bits = values.hashes()
        else:  # adding 0 makes -0 and 0 alike
            bits = np.where(np.isnan(values), np.inf, values + 0).astype(np.float64).view(np.uint64)
        prints = draws(prints ^ bits, 0, "row")
    return prints.view(np.int64)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
