"""Images whose labels are in a table, beside their file names."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regbench.data.examples import DEV, TEST, TRAIN, Targets
from regbench.data.images.labels import SPLIT_NAMES, Labelled, from_folders, split_in, words_in
from regbench.data.images.listing import EXTENSIONS, Tree
from regbench.data.images.lookup import Images, is_container, split_of_folder
from regbench.data.leaks.groups import FEWEST_GROUPS
from regbench.data.tables.cells import Reading, Table, Text
from regbench.data.tables.files import read_table
from regbench.data.tables.numbers import read_numbers
from regbench.data.tables.target import target_columns
from regbench.data.targets import describe, label_text, make_targets, several_targets
from regbench.errors import BadInput

LABEL_WORDS = ("label", "labels", "target", "class", "category", "diagnosis", "dx", "y")  # the likeliest first
FILE_WORDS = {"file", "filename", "path", "image", "img", "id", "name"}
SPLITS = {"train": TRAIN, "dev": DEV, "test": TEST}
ROWS_TRIED = 200


class Row(NamedTuple):
    file: str
    label: str | tuple[str, ...]  # several, where dataset.target lists columns
    split: str
    group: str


class LabelTable:
    def __init__(self, path: Path, images: Images) -> None:
        self.path, self.images = path, images
        self.table: Table = read_table(path, Reading(as_text=tuple(read_table(path, Reading()).columns)))
        self.columns = {name: _texts(self.table.as_written(name)) for name in self.table.columns}
        self.file_column = max(self.columns, key=self._promise)
        self.names_images = self._promise(self.file_column)[0] > 0
        in_subfolder = path.parent.parent == images.root
        self.split = split_in(path.name) or (split_of_folder(path.parent.name) if in_subfolder else None)

    def _promise(self, column: str) -> tuple[int, bool, bool]:
        """Ranks a column as the one of file names."""
        cells = self.columns[column]
        tried = set(cells[:: 1 + len(cells) // ROWS_TRIED])
        found = [cell for cell in tried if self.images.named(cell)]
        with_extension = any(cell.lower().endswith(EXTENSIONS) for cell in found)
        named_so = not FILE_WORDS.isdisjoint(words_in(column))
        mostly_distinct = 2 * len(set(cells)) > len(cells)
        return len(found) if with_extension or mostly_distinct else 0, with_extension, named_so

    def target_columns(self, target: str | list[str]) -> list[str]:
        """Those that are named, or else one of labels or several one-hot ones. It is empty where there is doubt."""
        if target != "auto":
            return target_columns(self.table, target)
        others = [name for name in self.columns if name != self.file_column and not self._holds_splits(name)]
        for word in LABEL_WORDS:
            if named := [name for name in others if words_in(name) == [word]]:
                return named[:1]
        flags = [name for name in others if set(self.columns[name]) <= {"0", "1", "0.0", "1.0"}]
        if len(flags) > 1 and (np.array([self.columns[name] for name in flags], float).sum(axis=0) == 1).all():
            return flags
        likely = [name for name in others if not set(LABEL_WORDS).isdisjoint(words_in(name))] or others
        return likely if len(likely) == 1 else []

    def group_column(self, group: str | None, targets: list[str], one_hot: bool) -> str | None:
        """`auto` takes an identifier whose values repeat, such as a patient's."""
        if group != "auto":
            return None if group in (None, "none") else self.table.choose("group", str(group))
        for name, cells in self.columns.items():
            is_identifier = words_in(name)[-1:] in (["id"], ["patient"], ["subject"])
            if is_identifier and name not in (self.file_column, *targets):
                values, labels = len(set(cells)), self._labels(targets, one_hot)
                recodes_target = values == len(set(labels)) == len(set(zip(cells, labels, strict=True)))
                if FEWEST_GROUPS <= values < len(cells) and not recodes_target:
                    return name
        return None

    def rows(self, targets: list[str], one_hot: bool, group: str | None) -> list[Row]:
        """Those that have a label and name an image that is there."""
        blank = [""] * len(self.table)
        splits = next((self.columns[name] for name in self.columns if self._holds_splits(name)), blank)
        labels = self._labels(targets, one_hot)
        columns = (self.columns[self.file_column], labels, splits, self.columns.get(group or "", blank))
        rows = []
        for name, label, written_split, identifier in zip(*columns, strict=True):
            split = SPLIT_NAMES.get(written_split.lower(), self.split)
            if label and all(label) and (file := self._file(name, split or "train")):
                rows.append(Row(file, label, split or self.images.split_of(file) or "train", identifier))
        return rows

    def _labels(self, targets: list[str], one_hot: bool) -> Sequence[str | tuple[str, ...]]:
        if len(targets) == 1:
            return self.columns[targets[0]]
        if not one_hot:
            numbers = [_texts(read_numbers(self.table, name)[0]) for name in targets]
            return list(zip(*numbers, strict=True))
        return [targets[place] for place in np.array([self.columns[name] for name in targets], float).argmax(axis=0)]

    def _holds_splits(self, column: str) -> bool:
        values = {cell.lower() for cell in set(self.columns[column])}
        return values <= SPLIT_NAMES.keys() and len(values) > 1

    def _file(self, name: str, split: str) -> str | None:
        files = self.images.named(name)
        if len(files) > 1:  # as where train/ and test/ each have a 1.png
            files = [file for file in files if self.images.split_of(file) == split] or files
        if len(files) > 1:
            raise BadInput(f"{name!r} in {self.path} may be {files[0]} or {files[1]}. Write its folder there too.")
        return files[0] if files else None


class Rows(NamedTuple):
    rows: list[Row]
    target: str | list[str]  # the column or columns, or `auto` for one-hot columns
    group: str | None
    notes: tuple[str, ...]
    tables: tuple[str, ...]


def read_rows(
    tree: Tree, paths: Sequence[Path], target: str | list[str], group: str | None, wanted: bool
) -> Rows | None:
    """None if no table names the images or, unless a table is `wanted`, if their folders are the classes."""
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


def _texts(cells: Text | np.ndarray) -> list[str]:
    if isinstance(cells, Text):
        return list(cells.values.take(cells.codes).to_pylist())
    return ["" if np.isnan(number) else label_text(number) for number in cells.tolist()]


def _has_class_folders(tree: Tree) -> bool:
    try:
        classes = from_folders(tree).targets.classes
    except BadInput:
        return False
    return not all(map(is_container, classes))


def _check_agreement(tables: list[LabelTable], images: Images) -> None:
    """Class folders win over a table, unless it gives one folder's images several labels under a label's name."""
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
    """Numbers may be amounts. As classes they keep their spelling, so that 007 stays 007."""
    numbers = np.array([np.nan])
    with suppress(ValueError):
        numbers = np.array(labels, float)
    if np.isfinite(numbers).all():
        targets = make_targets(numbers, task, where, any_numbering=True)
        if not targets.classes or set(targets.classes) == set(labels):
            return targets
    return make_targets(np.array(labels), task, where)
