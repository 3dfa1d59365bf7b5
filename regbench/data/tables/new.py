"""Another table, through the preparation that a run saved."""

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
from regbench.data.tables.target import read_labels, target_numbers, without_missing_targets
from regbench.data.tables.text import read_texts
from regbench.errors import BadInput


def reading(schema: Schema) -> Reading:
    saved = schema.preparation
    steps = saved.get("columns", ())
    texts = [saved["text"]] if "text" in saved else []
    spelled = [saved.get("identifier"), saved.get("target"), *texts]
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


def _places_without_header(schema: Schema, columns: Sequence[str | None]) -> list[str]:
    """In a file that lacks both the header and the target, later columns are one place to the left."""
    names = schema.preparation.get("columns_without_header") or []
    return [f"column_{names.index(column)}" for column in columns if column in names]


def read(schema: Schema, path: Path) -> Table:
    table = read_table(path, reading(schema))
    if names := schema.preparation.get("columns_without_header"):
        inputs_alone = [name for name in names if name != schema.preparation["target"]]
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
    """With them come notes for the user."""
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
    """A DataFrame holds the code 007 as the number 7, which stands for it where no known code is 7."""
    by_value = {Spelling(True, by_value=True).key(key): key for key in known} | {key: key for key in known}
    return replace(values, keys=[by_value.get(key, key) for key in values.keys])


def _complete(table: Table, name: str) -> np.ndarray:
    numbers = read_numbers(table, name)[0]
    if (missing := np.isnan(numbers)).any():
        raise table.fault(name, missing, "This model was trained on arrays, and needs every value.")
    return numbers


def names(schema: Schema, table: Table) -> tuple[Sequence[str | int], str]:
    """Each row's identifier, where the training file had such a column and this one has it too; else its number."""
    identifier = schema.preparation.get("identifier")
    if identifier and (found := table.find(identifier)) and isinstance(cells := table.as_written(found), Text):
        return cells.values.take(cells.codes).to_pylist(), found
    return range(1, len(table) + 1), "row"


def with_targets(schema: Schema, table: Table) -> Table:
    """The rows that can be scored."""
    saved = schema.preparation
    if "target" not in saved or not (found := table.find(saved["target"])):
        return table
    return without_missing_targets(table, found, "label" if saved.get("missing_target") == "label" else "drop")[0]


def targets(schema: Schema, table: Table) -> np.ndarray | None:
    saved = schema.preparation
    if "target" not in saved or not (found := table.find(saved["target"])):
        return None
    if not schema.classes:
        return target_numbers(table, found).astype(np.float32)[:, None]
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
