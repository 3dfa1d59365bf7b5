"""A table's target column, as classes or as numbers."""

from collections.abc import Sequence

import numpy as np

from regbench.data.examples import Targets
from regbench.data.tables.cells import Table, Text
from regbench.data.tables.columns import FEW_VALUES, Categories, is_boolean, kind_of, read_categories
from regbench.data.tables.numbers import parse, read_numbers
from regbench.data.targets import class_targets, describe, make_targets


def read_target(tables: Sequence[Table], name: str, task: str, case_sensitive: bool) -> tuple[Targets, tuple[str, ...]]:
    """The first table decides whether it holds numbers. With the targets come notes for the user."""
    found = [(table, table.choose("target", name)) for table in tables]
    main, column = found[0]
    where = f"the target {column!r} in {main.name}"
    if task == "regression" or _holds_numbers(main, column, task):
        targets = make_targets(np.concatenate([target_numbers(*pair) for pair in found]), task, where)
        return targets, (describe(targets, column, guessed=task == "auto"),)
    labels = Categories.joined([read_categories(*pair, case_sensitive) for pair in found])
    targets = class_targets(tuple(labels.spellings), labels.codes, where)
    notes = (describe(targets, column),)
    if len(read_categories(main, column, True).keys) > len(read_categories(main, column, case_sensitive).keys):
        return targets, (
            *notes,
            "Labels that differ only in case are one class; dataset.case_sensitive=true parts them.",
        )
    return targets, notes


def target_numbers(table: Table, column: str) -> np.ndarray:
    numbers = read_numbers(table, column, "; a target of labels takes dataset.task=classification")[0]
    if (missing := np.isnan(numbers)).any():
        raise table.fault(column, missing, "The target is missing: fill it in, or remove the row.")
    return numbers


def _holds_numbers(table: Table, column: str, task: str) -> bool:
    cells = table.columns[column]
    if not isinstance(cells, Text):
        return True
    if is_boolean(table, column):
        return False
    parsed = parse(cells, table.decimal)
    if not np.isnan(parsed.numbers).any():
        return not parsed.unit or len(cells.values) > FEW_VALUES  # else labels, such as "4 stars"
    return task == "auto" and bool(parsed.numeric.any()) and kind_of(table, column) == "number"
