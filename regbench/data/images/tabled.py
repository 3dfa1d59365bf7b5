"""Images whose labels are in tables: which tables count, and the labels and splits that they give."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regbench.data.examples import DEV, TEST, TRAIN, Targets
from regbench.data.images.label_table import LABEL_WORDS, LabelTable, Row
from regbench.data.images.labels import Labelled, from_folders, words_in
from regbench.data.images.listing import Tree
from regbench.data.images.lookup import Images, is_container
from regbench.data.targets import describe, make_targets, several_targets
from regbench.errors import BadInput

SPLITS = {"train": TRAIN, "dev": DEV, "test": TEST}


class Rows(NamedTuple):
    rows: list[Row]
    target: str | list[str]  # the column or columns, or `auto` for one-hot columns
    group: str | None
    notes: tuple[str, ...]
    tables: tuple[str, ...]


def read_rows(
    tree: Tree, paths: Sequence[Path], target: str | list[str], group: str | None, wanted: bool
) -> Rows | None:
    """Reads the labelled rows from the tables that name a folder's images.

    Returns None if no table names them or, unless a table is `wanted`, if their folders are the classes.
    """
    images, folders_may_do = Images(tree), not wanted and _has_class_folders(tree)
    tables = []
    for path in paths:
        try:
            tables.append(LabelTable(path, images))
        except BadInput:
            if len(paths) == 1 and not folders_may_do:
                raise
    if not (tables := [table for table in tables if table.names_images]):
        return None
    if folders_may_do:
        _check_agreement(tables, images)
        return None
    main = _main_table(tables)
    if not (targets := main.target_columns(target)):
        raise BadInput(
            f"It is not clear which column of {main.path} holds the labels. Set dataset.target to one of: "
            f"{', '.join(name for name in main.columns if name != main.file_column) or '(it has no other)'}. "
            "Several, as in [a,b], are a multi-label task."
        )
    one_hot = target == "auto"
    group = main.group_column(group, targets, one_hot)
    rows, used = main.rows(targets, one_hot, group), [main]
    for table in tables:
        if table is not main and table.split in ("dev", "test") and set(targets) <= table.columns.keys():
            held_out = table.rows(targets, one_hot, group)
            if len({row.label for row in held_out}) > 1:  # one label throughout is a placeholder
                rows += held_out
                used.append(table)
    notes = [f"The labels are from {', '.join(table.path.name for table in used)} (dataset.labels)."]
    if skipped := sum(len(table.table) for table in used) - len(rows):
        notes.append(f"Rows with no label, or whose image is not there, left out: {skipped:,}.")
    if group:
        notes.append(f"Images with one {group} stay in one split (dataset.group).")
    column = targets[0] if len(targets) == 1 else "auto" if one_hot else targets
    return Rows(_once_each(rows, main.path), column, group, tuple(notes), tuple(str(table.path) for table in used))


def from_tables(
    tree: Tree, paths: Sequence[Path], target: str | list[str], group: str | None, task: str, wanted: bool
) -> Labelled | None:
    if (found := read_rows(tree, paths, target, group, wanted)) is None:
        return None
    files, labels, splits, identifiers = map(list, zip(*found.rows, strict=True))
    where = f"the labels of {tree.path}"
    if isinstance(found.target, list):
        targets = several_targets(np.array(labels, float), found.target, task, where)
        note = describe(targets, ", ".join(found.target))
    else:
        targets = _targets(labels, task, where)
        note = describe(
            targets, "label" if found.target == "auto" else found.target, task == "auto" and labels[0].isdigit()
        )
    given = np.array([SPLITS[split] for split in splits], np.int8)
    if TRAIN not in given:
        given[:] = TRAIN
    own_group = [identifier or file for identifier, file in zip(identifiers, files, strict=True)]
    groups = np.unique(own_group, return_inverse=True)[1] if found.group else None
    return Labelled(files, targets, given, (note, *found.notes), groups, found.target, found.tables)


def _has_class_folders(tree: Tree) -> bool:
    try:
        classes = from_folders(tree).targets.classes
    except BadInput:
        return False
    return not all(map(is_container, classes))


def _check_agreement(tables: list[LabelTable], images: Images) -> None:
    """Refuses a table whose column of labels gives the images of one class folder several labels."""
    for table in tables:
        targets = table.target_columns("auto")
        if len(targets) != 1 or set(LABEL_WORDS).isdisjoint(words_in(targets[0])):
            continue
        labels_in = defaultdict(set)
        for name, label in zip(table.columns[table.file_column], table.columns[targets[0]], strict=True):
            if label and len(files := images.named(name)) == 1:
                labels_in[tuple(images.folders[files[0]])].add(label)
        if any(len(labels) > 1 for labels in labels_in.values()):
            raise BadInput(
                f"The column {targets[0]!r} of {table.path} labels the images otherwise than their folders do. "
                "Set dataset.labels=table or dataset.labels=folders."
            )


def _main_table(tables: list[LabelTable]) -> LabelTable:
    tables = [table for table in tables if table.split in (None, "train")] or tables
    tables = [table for table in tables if len(table.columns) > 1] or tables
    named = [table for table in tables if table.split == "train" or "label" in table.path.name.lower()] or tables
    if len(named) > 1:
        raise BadInput(f"{named[0].path} and {named[1].path} both name the images. Give one as dataset.labels_path.")
    return named[0]


def _once_each(rows: list[Row], table: Path) -> list[Row]:
    if not rows:
        raise BadInput(f"No row of {table} has both a label and an image that is there.")
    first: dict[str, Row] = {}
    for row in rows:
        earlier = first.setdefault(row.file, row)
        if (earlier.label, earlier.split) != (row.label, row.split):
            raise BadInput(
                f"{row.file} is listed as {earlier.label!r} in {earlier.split} and as {row.label!r} in {row.split}. "
                "Keep one row for each image."
            )
    return list(first.values())


def _targets(labels: list[str], task: str, where: str) -> Targets:
    """Makes targets of a table's labels. Numbers may be amounts; as classes they keep their spelling, as in 007."""
    numbers = np.array([np.nan])
    with suppress(ValueError):
        numbers = np.array(labels, float)
    if np.isfinite(numbers).all():
        targets = make_targets(numbers, task, where, any_numbering=True)
        if not targets.classes or set(targets.classes) == set(labels):
            return targets
    return make_targets(np.array(labels), task, where)
