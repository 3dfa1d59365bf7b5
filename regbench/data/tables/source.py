"""`dataset=csv`: the user's table."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from regbench.data.examples import Examples, Inputs, Targets, given_splits
from regbench.data.leaks.groups import find_group, group_keys, is_numbered_category
from regbench.data.leaks.recoding import is_linear, recodes
from regbench.data.leaks.times import find_time
from regbench.data.leaks.unnamed import find_unnamed_group
from regbench.data.memo import remembered
from regbench.data.paths import existing
from regbench.data.source import Source
from regbench.data.tables import encoding
from regbench.data.tables.cells import FORMATS, Reading, Table
from regbench.data.tables.columns import TIME_NAME, Column, Values, declared_kind, kind_of
from regbench.data.tables.files import read_table
from regbench.data.tables.keys import TableKeys
from regbench.data.tables.roles import REASONS, by_description, chosen_roles, left_out, with_lone_counter
from regbench.data.tables.target import (
    possible_names,
    read_target,
    refuse_wild_targets,
    target_columns,
    without_missing_targets,
)
from regbench.data.tables.text import only_text, read_texts, with_free_text
from regbench.data.tables.values import numbered_dates, read_columns, read_times, row_fingerprints
from regbench.data.text import text_inputs
from regbench.errors import BadInput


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
            raise BadInput(f"dataset.path is empty: set it to your table. {FORMATS}")
        keys = TableKeys(**{key.name: getattr(self, key.name) for key in fields(TableKeys)})
        return remembered(paths.values(), _read, tuple(paths.items()), keys)


def _read(paths: Sequence[tuple[str, Path]], keys: TableKeys) -> Examples:
    tables, origins = _rows_with_targets([path for _, path in paths], keys)
    main, rows = tables[0], len(origins)
    columns = target_columns(main, keys.target)
    targets, notes = read_target(tables, keys.target, keys.task, keys.spelling, keys.missing_target == "label")
    if keys.outliers == "clip" and targets.task == "regression":
        refuse_wild_targets(tables, keys.target, targets.values)
    first = targets.one_by_one()[0]  # Groups and times are found by one target.
    own_targets = replace(first, values=first.values[: len(main)])

    usual = {name: _usual_role(main, name, keys) for name in main.columns if name not in columns}
    dates = {} if keys.legacy else numbered_dates(tables, usual)
    group, time = _group_and_time(main, usual, dates, own_targets, keys)
    if group:
        usual[group] = "group"
    if keys.text == "auto" and not keys.legacy and (only := only_text(main, usual, keys)):
        examples = _read(paths, replace(keys, text=only))  # Only a column that is named is read as it was written.
        return replace(examples, resolved=examples.resolved | {"text": only})
    groups = group_keys(tables, group) if group else None
    if time and time not in dates:
        dates[time] = read_times(tables, time, usual[time], keys)
    if text := _text_column(main, usual, keys):
        # As a category it has what the split needs: equal texts have one fingerprint.
        roles = {name: "beside text" if role not in REASONS else role for name, role in usual.items()}
        roles[text], texts = "category", read_texts(tables, text)
    else:
        numbered = [name for name in usual if name != group and not keys.legacy and is_numbered_category(main, name)]
        roles = chosen_roles(main, columns, usual | dict.fromkeys(numbered, "category"), vars(keys))
    notes_on_columns = left_out(with_free_text(main, roles))
    kept = {time, *(main.choose("keep", name) for name in keys.keep)}
    preparation = _preparation(main, columns, roles, keys)
    read, usual_values = read_columns(tables, roles, with_lone_counter(main, usual), keys)
    if not keys.legacy:
        _refuse_leak([(column, values) for column, values in read if column.name not in kept], len(read), targets)

    prints = row_fingerprints([values for _, values in read], rows)
    as_usual = keys.legacy or text or not usual_values or roles == usual
    split_keys = prints if as_usual else row_fingerprints(usual_values.values(), rows)
    dates = {name: np.asarray(values) for name, values in usual_values.items() if usual[name] == "date"} | dates
    if keys.time == "auto" and not group:
        own = slice(len(main))
        time = find_time({name: days[own] for name, days in dates.items()}, own_targets, split_keys[own])
    found = {"group": group or "none", "time": time or "none"}
    inputs = partial(_inputs, read, rows, keys, preparation, notes_on_columns)
    if text:
        preparation = {key: value for key, value in preparation.items() if key != "rules"}
        preparation |= {"text": text, "max_tokens": keys.max_tokens}
        inputs = partial(text_inputs, texts, preparation, notes_on_columns)
    return Examples(
        inputs=inputs,
        targets=targets,
        fingerprints=prints,
        split_keys=split_keys,
        given=given_splits(**{split: len(table) for (split, _), table in zip(paths, tables, strict=True)}),
        groups=groups,
        times=dates[time] if time else None,
        origins=origins,
        resolved={key: value for key, value in found.items() if getattr(keys, key) == "auto"},
        notes=(*(note for table in tables for note in table.notes), *notes, *_split_notes(keys, group, time, dates)),
    )


def _rows_with_targets(paths: Sequence[Path], keys: TableKeys) -> tuple[list[Table], np.ndarray]:
    """Returns the files' tables, and the place of each of their rows among all the rows of the files."""
    how = {name: getattr(keys, name) for name in ("header", "delimiter", "encoding", "decimal", "sheet", "legacy")}
    spelled = (
        *possible_names(keys.target),
        *keys.categorical,
        *filter(None, [keys.named("group"), keys.named("text")]),
    )
    tables: list[Table] = []
    origins, before = [], 0
    for path in paths:
        decimal = tables[0].decimal if tables else None
        table = read_table(
            path, Reading(**how, usual_decimal=decimal, expected=(*spelled, *keys.drop), as_text=spelled)
        )
        kept, rows = without_missing_targets(table, target_columns(table, keys.target), keys.missing_target)
        tables.append(kept)
        origins.append(before + rows)
        before += len(table)
    return tables, np.concatenate(origins)


def _group_and_time(
    table: Table, usual: Mapping[str, str], dates: Collection[str], targets: Targets, keys: TableKeys
) -> tuple[str | None, str | None]:
    """Returns the columns that the two keys name. Under `auto` the group is found here, and the time later."""
    group, time = (table.choose(key, name) if (name := keys.named(key)) else None for key in ("group", "time"))
    if taken := [name for name in (group, time) if name and name not in usual]:
        raise BadInput(f"{taken[0]!r} is the target, so it cannot also be dataset.group or dataset.time.")
    if keys.group == "auto" and not time:
        columns = [name for name in usual if usual[name] not in ("date", "time", "empty") and name not in dates]
        unnamed = [name for name in columns if not TIME_NAME.search(name)]
        group = find_group(table, columns, targets) or find_unnamed_group(table, unnamed, targets)
    return group, time


def _usual_role(table: Table, column: str, keys: TableKeys) -> str:
    """Returns what the column is taken for when no key names it."""
    declared = None if keys.legacy else declared_kind(table, column)
    return declared or kind_of(table, column)


def _text_column(table: Table, usual: Mapping[str, str], keys: TableKeys) -> str | None:
    if not (name := keys.named("text")):
        return None
    if (column := table.choose("text", name)) not in usual:
        raise BadInput(f"{column!r} is the target, so it cannot also be dataset.text.")
    if keys.keep or keys.categorical or keys.numeric:
        raise BadInput(f"dataset.text={name} is the only input, so dataset.keep, categorical and numeric cannot act.")
    return column


def _preparation(table: Table, targets: list[str], roles: Mapping[str, str], keys: TableKeys) -> dict[str, Any]:
    return {
        "source": "table",
        "target": targets if targets[1:] else targets[0],
        "identifier": next((name for name in roles if roles[name] == "identifier"), None),
        "columns_without_header": None if table.has_header else list(table.columns),
        "decimal": table.decimal,
        **{key: getattr(keys, key) for key in ("delimiter", "encoding", "case_sensitive", "missing_target", "legacy")},
        "rules": encoding.RULES,
    }


def _refuse_leak(read: Iterable[tuple[Column, Values]], inputs: int, targets: Targets) -> None:
    """Refuses a column that recodes the target. A target may rise steadily with time or with the only input, though."""
    each_target = targets.one_by_one()
    for column, values in read:
        by_order = inputs > 1 and column.kind == "number"
        if by_order and TIME_NAME.search(column.name):
            by_order = any(is_linear(np.asarray(values), target) for target in each_target)
        if any(recodes(values, target, by_order=by_order) for target in each_target):
            raise BadInput(
                f"The column {column.name!r} is the target in another form: their values pair off one to one, so a "
                "model would only copy it. Name it in dataset.drop or, if it is known before the target is, in "
                "dataset.keep."
            )


def _split_notes(keys: TableKeys, group: str | None, time: str | None, dates: Iterable[str]) -> list[str]:
    notes = []
    if group:
        notes.append(f"Rows with the same {group!r} share a split (dataset.group).")
    if time and group:
        notes.append(f"The groups with the latest mean {time!r} are held out, so the splits may overlap in time.")
    elif time:
        notes.append(f"Split by {time!r}: what is held out for dev and test is the latest (dataset.time).")
    elif keys.time == "auto" and (date := next(iter(dates), None)):
        notes.append(f"The split ignores the dates in {date!r}. To hold out the latest rows, name it in dataset.time.")
    return notes


def _inputs(
    read: Sequence[tuple[Column, Values]],
    rows: int,
    keys: TableKeys,
    preparation: dict[str, Any],
    left_out: Sequence[str],
    train: np.ndarray,
) -> Inputs:
    train, columns = np.sort(train), [values for _, values in read]
    steps = [encoding.fit(*pair, train, keys.max_categories, clip=keys.outliers == "clip") for pair in read]
    if not any(step["inputs"] for step in steps):
        raise BadInput("No category comes twice in train, so there is nothing to learn from. Give more rows.")
    made = {step["name"]: encoding.describe(step, values) for step, values in zip(steps, columns, strict=True)}
    return Inputs(
        encoding.encode(steps, columns, rows),
        preparation | {"columns": steps},
        categorical=encoding.categorical_inputs(steps),
        notes=(*by_description(made), *left_out, *encoding.outlier_notes(steps, columns)),
    )
