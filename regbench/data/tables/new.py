"""Another table, through the preparation that a run saved."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from regbench.data.schema import Schema
from regbench.data.tables.cells import Reading, Table, Text
from regbench.data.tables.columns import Categories, Column, category_key, read_categories
from regbench.data.tables.encoding import encode
from regbench.data.tables.files import read_table
from regbench.data.tables.numbers import read_numbers
from regbench.data.tables.target import target_numbers
from regbench.errors import BadInput


def reading(schema: Schema) -> Reading:
    saved = schema.preparation
    steps = saved.get("columns", ())
    return Reading(
        header=False if saved.get("columns_without_header") else "auto",
        delimiter="space" if saved.get("delimiter") == "space" else "auto",
        encoding=saved.get("encoding", "auto"),
        usual_decimal=saved.get("decimal"),
        expected=tuple(step["name"] for step in steps),
        as_text=tuple(filter(None, [saved.get("identifier")])),
    )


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
        table = replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))
    return replace(table, decimal=table.decimal or schema.preparation.get("decimal"))


def inputs(schema: Schema, table: Table) -> tuple[np.ndarray, tuple[str, ...]]:
    """With them come notes for the user."""
    saved = schema.preparation
    if "columns" not in saved:  # trained on arrays, which have no names
        if len(table.columns) != schema.shape[0]:
            raise BadInput(f"{table.name} has {len(table.columns)} columns, and this model takes {schema.shape[0]}.")
        return np.stack([_complete(table, name) for name in table.columns], axis=1, dtype=np.float32), ()
    columns, notes = [], []
    for step, found in zip(saved["columns"], table.require([step["name"] for step in saved["columns"]]), strict=True):
        column = Column(step["name"], step["kind"], step.get("unit", ""), step.get("dates", "auto"))
        columns.append(values := column.read(table, found, saved["case_sensitive"])[1])
        if isinstance(values, Categories) and (unknown := sorted(set(values.keys) - {"", *step["categories"]})):
            notes.append(
                f"Values of {found!r} that the model has no category for: {len(unknown):,}, such as {unknown[0]!r}."
            )
    return encode(saved["columns"], columns, len(table)), tuple(notes)


def _complete(table: Table, name: str) -> np.ndarray:
    numbers = read_numbers(table, name)[0]
    if (missing := np.isnan(numbers)).any():
        raise table.fault(name, missing, "This model was trained on arrays, and needs every value.")
    return numbers


def names(schema: Schema, table: Table) -> tuple[Sequence[str | int], str]:
    """Each row's identifier, where the training file had such a column and this one has it too; else its number."""
    identifier = schema.preparation.get("identifier")
    if identifier and (found := table.find(identifier)) and isinstance(cells := table.columns[found], Text):
        return cells.values.take(cells.codes).to_pylist(), found
    return range(1, len(table) + 1), "row"


def targets(schema: Schema, table: Table) -> np.ndarray | None:
    saved = schema.preparation
    if "target" not in saved or not (found := table.find(saved["target"])):
        return None
    if not schema.classes:
        return target_numbers(table, found).astype(np.float32)[:, None]
    known = {category_key(name, saved["case_sensitive"]): number for number, name in enumerate(schema.classes)}
    labels = read_categories(table, found, saved["case_sensitive"])
    numbers = np.array([known.get(key, -1) for key in labels.keys])[labels.codes]
    if (numbers < 0).any():
        raise table.fault(
            found, numbers < 0, f"It must be one of this model's classes: {', '.join(schema.classes[:40])}."
        )
    return numbers
