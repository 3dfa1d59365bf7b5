"""A table as it was read: named columns of numbers or of text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regbench.errors import BadInput, UnknownColumn, suggest

SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING = ("", "?", "na", "n/a", "nan", "nat", "null", "<na>", "\\n", *SPREADSHEET_ERRORS)
PADDING = " \t\r\n\0\x1a\xa0\u202f\u200b\u3000\ufeff"
FORMATS = "A table is CSV or other delimited text, JSON Lines, JSON, ARFF, Parquet, or an Excel or ODS workbook."
GROUP_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|pid|uuid|guid)$|^id[\W_]|^((cust(omer)?|client|patient|u?subj(ect)?|participant|person|user|"
    r"speaker|author|shop|store|e-?mail)([\W_]*(id|number|num|no|nr|code|key|name|ref))?|mrn|"
    r"(policy|loan|order|account|member|student|employee|"
    r"household|family|session|device|machine|serial)[\W_]*(id|number|num|no|nr|key|ref))\W*$)|[a-z]I[Dd]$"
)
MOST_SHOWN = 60  # characters of a cell, in a message
MOST_NAMED = 12  # columns


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a file. `auto` is worked out from the file."""

    header: Literal["auto"] | bool = "auto"
    delimiter: str = "auto"
    encoding: str = "auto"
    decimal: str = "auto"
    usual_decimal: str | None = None  # the training file's, for a file of semicolons that does not show its own
    sheet: str | None = None
    expected: tuple[str, ...] = ()  # names that mark the header row
    as_text: tuple[str, ...] = ()  # columns whose spelling matters, as in the identifier 007
    legacy: bool = False  # as `dataset.legacy`

    def spelled(self, names: Sequence[str]) -> set[str]:
        """Returns those of a file's columns that must also be kept as they were written."""
        ends = {"first": names[0], "last": names[-1], "-1": names[-1]}
        keys = {name_key(form) for name in self.as_text for form in (name, f"column_{name}", ends.get(name, name))}
        return {name for name in names if name_key(name) in keys or GROUP_NAME.search(name)}


@dataclass(frozen=True)
class Text:
    """A column of text. Each distinct value is held, and later parsed, once."""

    values: pa.Array  # without padding; "" is a missing cell
    codes: np.ndarray  # each cell's place in `values`

    @classmethod
    def of(cls, cells: pa.ChunkedArray, missing: Sequence[str] = MISSING) -> Self:
        raw = cells.cast(pa.large_string()).fill_null("").combine_chunks().dictionary_encode()
        values = pc.utf8_trim(raw.dictionary, PADDING)
        values = pc.replace_substring_regex(values, '^"([^"]*)"$', r"\1")  # quoted, after a stray space
        tidy = pc.if_else(is_among(values, missing), "", values).dictionary_encode()
        return cls(tidy.dictionary, tidy.indices.to_numpy()[raw.indices.to_numpy()])

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> Self:
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return type(self)(self.values.take(used), codes.astype(np.int32))

    @cached_property
    def filled(self) -> np.ndarray:
        return flags(pc.not_equal(self.values, ""))

    def count(self, chosen: np.ndarray) -> int:
        """Counts the cells that hold the chosen values."""
        return int(np.count_nonzero(chosen[self.codes]))

    def matching(self, pattern: str) -> np.ndarray:
        return flags(pc.match_substring_regex(self.values, f"^(?:{pattern})$", ignore_case=True))


Cells = np.ndarray | Text  # numbers are float64, and NaN where missing


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str  # for messages
    columns: dict[str, Cells]
    written: dict[str, pa.ChunkedArray]  # some of the columns again, with their spelling
    records: np.ndarray  # the number that `locate` takes for each row
    locate: Callable[[int], str] = field(default=lambda record: f"row {record + 1}")
    has_header: bool = True
    decimal: str | None = None  # "point" or "comma", where the file shows which
    notes: tuple[str, ...] = ()
    typed: bool = False  # Numbers were stored as numbers, and so have no spelling.
    index: tuple[str, ...] = ()  # the columns that were a DataFrame's index
    categorical: tuple[str, ...] = ()  # the columns that the file declares to be categories

    def __len__(self) -> int:
        return len(self.records)

    def subset(self, rows: np.ndarray, note: str) -> Self:
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        written = {name: cells.take(rows) for name, cells in self.written.items()}
        return replace(self, columns=columns, written=written, records=self.records[rows], notes=(*self.notes, note))

    def as_written(self, column: str) -> Cells:
        return Text.of(self.written[column]) if column in self.written else self.columns[column]

    def find(self, name: str) -> str | None:
        """Returns the column of this name, or else the only one that differs from it in case, spaces or underscores."""
        if name in self.columns:
            return name
        return self._by_key.get(name_key(name))

    @cached_property
    def _by_key(self) -> dict[str, str]:
        counts = Counter(map(name_key, self.columns))
        return {name_key(name): name for name in self.columns if counts[name_key(name)] == 1}

    def choose(self, key: str, name: str) -> str:
        """Returns the column that the user means by `dataset.KEY=name`."""
        names = list(self.columns)
        ends = {"first": names[0], "last": names[-1], "-1": names[-1]}
        if found := self.find(name) or ends.get(name) or (not self.has_header and self.find(f"column_{name}")):
            return found
        absent = f"dataset.{key}={name} is not a column of {self.name}"
        if len(names) == 1:
            raise UnknownColumn(
                f"{absent}, which reads as the single column {names[0][:MOST_SHOWN]!r}. Set dataset.delimiter to "
                f"comma, semicolon, tab, pipe or space. {FORMATS}"
            )
        if self.has_header:
            raise UnknownColumn(f"{absent}. {suggest(name, names)}")
        raise UnknownColumn(
            f"{absent}, which seems to have no header. Its columns are column_1 to column_{len(names)}, or first and "
            "last. If it has a header, set dataset.header=true."
        )

    def require(self, names: Sequence[str]) -> list[str]:
        """Returns this table's names for these columns of the training file, and refuses a table that lacks one."""
        if not (absent := [name for name in names if not self.find(name)]):
            return [self.find(name) or name for name in names]
        spare = self.columns.keys() - map(self.find, names)
        hint = suggest(absent[0], sorted(spare)) if spare else ""
        listed = ", ".join(map(repr, absent[:MOST_NAMED])) + (", …" if absent[MOST_NAMED:] else "")
        cause = hint if hint.startswith("Did") else "" if self.has_header else "It seems to have no header: add one."
        raise UnknownColumn(f"{self.name} has no column {listed}, which the model needs. {cause}".strip())

    def fault(self, column: str, wrong: np.ndarray, problem: str) -> BadInput:
        """Returns an error about the first of the cells marked as `wrong`."""
        row, cells, count = int(wrong.argmax()), self.columns[column], np.count_nonzero(wrong)
        value = cells.values[cells.codes[row]].as_py() if isinstance(cells, Text) else float(cells[row])
        shown = "nothing, or a mark such as NA or ?" if value == "" or value != value else repr(value)[:MOST_SHOWN]
        more = f" (the first of {count:,} such cells)" if count > 1 else ""
        place = self.locate(int(self.records[row]))
        return BadInput(f"{self.name}, {place}: the column {column!r} holds {shown}{more}. {problem}")


def name_key(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", "").split())


def is_among(values: pa.Array, words: Iterable[str]) -> pa.Array:
    return pc.is_in(pc.ascii_lower(values), pa.array(words, values.type))


def flags(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


def is_missing(cells: Cells) -> np.ndarray:
    return ~cells.filled[cells.codes] if isinstance(cells, Text) else np.isnan(cells)
