"""One table that names images: which of its columns hold the files, the labels, the splits and the groups."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regbench.data.images.labels import SPLIT_NAMES, split_in, words_in
from regbench.data.images.listing import EXTENSIONS
from regbench.data.images.lookup import Images, split_of_folder
from regbench.data.leaks.groups import FEWEST_GROUPS
from regbench.data.tables.cells import Reading, Table, Text
from regbench.data.tables.files import read_table
from regbench.data.tables.numbers import read_numbers
from regbench.data.tables.target import target_columns
from regbench.data.targets import label_text
from regbench.errors import BadInput

LABEL_WORDS = ("label", "labels", "target", "class", "category", "diagnosis", "dx", "y")  # the likeliest first
FILE_WORDS = {"file", "filename", "path", "image", "img", "id", "name"}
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
        """Returns a sort key for how likely a column is to hold the images' file names."""
        cells = self.columns[column]
        tried = set(cells[:: 1 + len(cells) // ROWS_TRIED])
        found = [cell for cell in tried if self.images.named(cell)]
        with_extension = any(cell.lower().endswith(EXTENSIONS) for cell in found)
        named_so = not FILE_WORDS.isdisjoint(words_in(column))
        mostly_distinct = 2 * len(set(cells)) > len(cells)
        return len(found) if with_extension or mostly_distinct else 0, with_extension, named_so

    def target_columns(self, target: str | list[str]) -> list[str]:
        """Returns the columns that `target` names or, for `auto`, one column of labels or several one-hot ones.

        The list is empty where there is doubt.
        """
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
        """Returns the column of groups, if any. `auto` takes an identifier whose values repeat, such as a patient's."""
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
        """Returns the rows that have a label and name an image that exists."""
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


def _texts(cells: Text | np.ndarray) -> list[str]:
    if isinstance(cells, Text):
        return list(cells.values.take(cells.codes).to_pylist())
    return ["" if np.isnan(number) else label_text(number) for number in cells.tolist()]
