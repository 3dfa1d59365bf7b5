"""Prepares a new table in the way that a run prepared its training table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from regbench.data import text
from regbench.data.schema import Schema
from regbench.data.tables.cells import Reading, Table, Text
from regbench.data.tables.columns import Categories, Column, Spelling
from regbench.data.tables.encoding import encode, outlier_notes
from regbench.data.tables.files import read_table
from regbench.data.tables.numbers import read_numbers
from regbench.data.tables.target import read_labels, several_numbers, target_numbers, without_missing_targets
from regbench.data.tables.text import read_texts
from regbench.data.targets import check_flags
from regbench.errors import BadInput


def reading(schema: Schema) -> Reading:
    saved = schema.preparation
    steps = saved.get("columns", ())
    texts = [saved["text"]] if "text" in saved else []
    spelled = [saved.get("identifier"), *_target_names(schema), *texts]
    spelled += [step["name"] for step in steps if "categories" in step]
    return Reading(
        header=False if saved.get("columns_without_header") else "auto",
        delimiter="space" if saved.get("delimiter") == "space" else "auto",
        encoding=saved.get("encoding", "auto"),
        usual_decimal=saved.get("decimal"),
        expected=(*texts, *(step["name"] for step in steps)),
        as_text=(*filter(None, spelled), *_places_without_header(schema, spelled)),
        legacy=bool(steps) and saved.get("legacy", True),
    )


def _target_names(schema: Schema) -> list[str]:
    target = schema.preparation.get("target", [])
    return [target] if isinstance(target, str) else target


def _target_columns(schema: Schema, table: Table) -> list[str]:
    """Returns the table's target columns, or [] if it has none. Refuses a table that has only some of them."""
    names = _target_names(schema)
    return table.require(names) if any(map(table.find, names)) else []


def _places_without_header(schema: Schema, columns: Sequence[str | None]) -> list[str]:
    """Returns what these columns are called in a file with no header and no target, where later ones move left."""
    names = schema.preparation.get("columns_without_header") or []
    inputs_alone = [name for name in names if name not in _target_names(schema)]
    return [f"column_{inputs_alone.index(column) + 1}" for column in columns if column in inputs_alone]


def read(schema: Schema, path: Path) -> Table:
    table = read_table(path, reading(schema))
    if names := schema.preparation.get("columns_without_header"):
        inputs_alone = [name for name in names if name not in _target_names(schema)]
        if len(table.columns) not in (len(names), len(inputs_alone)):
            raise BadInput(
                f"{path} has {len(table.columns)} columns. The training file had no header, so this one needs "
                f"its {len(names)} columns in the same order, with or without the target."
            )
        names = names if len(names) == len(table.columns) else inputs_alone
        renamed = dict(zip(table.columns, names, strict=True))
        columns = {renamed[name]: cells for name, cells in table.columns.items()}
        table = replace(table, columns=columns, written={renamed[name]: one for name, one in table.written.items()})
    return replace(table, decimal=table.decimal or schema.preparation.get("decimal"))


def inputs(schema: Schema, table: Table) -> tuple[np.ndarray, tuple[str, ...]]:
    """Returns the model's inputs for a table's rows, and notes for the user."""
    saved = schema.preparation
    if "text" in saved:
        return text.encode(read_texts([table], saved["text"]), saved, schema.padding)
    if schema.kind != "rows":
        raise BadInput(f"{table.name} is a table, and this model takes {schema.kind} as arrays, such as an npz file.")
    if "columns" not in saved:  # trained on arrays, which have no names
        if len(table.columns) != schema.shape[0]:
            raise BadInput(f"{table.name} has {len(table.columns)} columns, and this model takes {schema.shape[0]}.")
        return np.stack([_complete(table, name) for name in table.columns], axis=1, dtype=np.float32), ()
    columns, notes = [], []
    for step, found in zip(saved["columns"], table.require([step["name"] for step in saved["columns"]]), strict=True):
        column = Column(step["name"], step["kind"], step.get("unit", ""), step.get("dates", "auto"))
        values = column.read(table, found, _spelling(schema))[1]
        if isinstance(values, Categories):
            values = _respelt(values, step["categories"]) if table.typed else values
            if unknown := sorted(set(values.keys) - {"", *step["categories"]}):
                notes.append(
                    f"Values of {found!r} that the model has no category for: {len(unknown):,}, such as {unknown[0]!r}."
                )
        columns.append(values)
    return encode(saved["columns"], columns, len(table)), (*notes, *outlier_notes(saved["columns"], columns))


def _spelling(schema: Schema) -> Spelling:
    return Spelling(schema.preparation["case_sensitive"], by_value=schema.preparation.get("legacy", True))


def _respelt(values: Categories, known: Sequence[str]) -> Categories:
    """Restores the known spelling of codes that a DataFrame holds as numbers: 7 becomes 007, unless 7 is known too."""
    by_value = {Spelling(True, by_value=True).key(key): key for key in known} | {key: key for key in known}
    return replace(values, keys=[by_value.get(key, key) for key in values.keys])


def _complete(table: Table, name: str) -> np.ndarray:
    numbers = read_numbers(table, name)[0]
    if (missing := np.isnan(numbers)).any():
        raise table.fault(name, missing, "This model was trained on arrays, and needs every value.")
    return numbers


def names(schema: Schema, table: Table) -> tuple[Sequence[str | int], str]:
    """Returns a name for each row, and the heading for those names.

    The name is the row's identifier if both this file and the training file have that column, and else its number.
    """
    identifier = schema.preparation.get("identifier")
    if identifier and (found := table.find(identifier)) and isinstance(cells := table.as_written(found), Text):
        return cells.values.take(cells.codes).to_pylist(), found
    return range(1, len(table) + 1), "row"


def with_targets(schema: Schema, table: Table) -> Table:
    """Returns the table without the rows whose target is missing, since those cannot be scored."""
    if not (columns := _target_columns(schema, table)):
        return table
    marks = schema.preparation.get("missing_target") == "label"
    return without_missing_targets(table, columns, "label" if marks else "drop")[0]


def targets(schema: Schema, table: Table) -> np.ndarray | None:
    if not (columns := _target_columns(schema, table)):
        return None
    if not schema.classes:
        values = several_numbers(table, columns) if columns[1:] else target_numbers(table, columns[0])[:, None]
        if schema.labels:
            check_flags(values, columns, table.name)
        return values.astype(np.float32)
    saved, found = schema.preparation, columns[0]
    known = {_spelling(schema).key(name): number for number, name in enumerate(schema.classes)}
    labels = read_labels(table, found, _spelling(schema), saved.get("missing_target") == "label")
    if table.typed:
        labels = _respelt(labels, list(known))
    elif not set(labels.keys) <= known.keys():  # A class that was read as a number may be written as +1 or 0.50.
        by_value = read_labels(replace(table, written={}), found, _spelling(schema), False)
        labels = by_value if set(by_value.keys) <= known.keys() else labels
    numbers = np.array([known.get(key, -1) for key in labels.keys])[labels.codes]
    if (numbers < 0).any():
        raise table.fault(
            found, numbers < 0, f"It must be one of this model's classes: {', '.join(schema.classes[:40])}."
        )
    return numbers
