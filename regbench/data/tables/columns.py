"""What each column is (numbers, dates, categories or an identifier), and its values as that kind."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from xxhash import xxh3_64_intdigest

from regbench.data.tables.cells import GROUP_NAME, Table, Text, is_missing
from regbench.data.tables.dates import DATE, DATE_NAME, is_clock, numbered_days, read_clock, read_dates
from regbench.data.tables.numbers import FALSE, TRUE, parse, read_numbers
from regbench.data.targets import label_text

Kind = Literal["number", "date", "time", "category"]
SOME_VALUES, FEW_VALUES = 8, 20
MEASUREMENT = r"([a-z]{3} )?[^\pL\d]{0,3}(\d[\d,]*\.\d+|\d[\d.]*(,\d+)+)\D{0,8}"  # as in <0.5, (1,200) or USD 3.50
IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|idx|index|key|uuid|serial|row|rowid|rownames?|no\.?|nr\.?)$|^id[\W_]|^#$|^unnamed|^__index)|[a-z]I[Dd]$"
)
TIME_NAME = re.compile(r"year|month|week|day|hour|time|\bage", re.IGNORECASE)
PLAIN_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")
WHOLE_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.0+)?")


@dataclass(frozen=True)
class Spelling:
    """Which spellings are one category. Spacing and a final full stop never matter, and 3.0 is 3."""

    case_sensitive: bool = False
    by_value: bool = False  # 007 is 7, and 1.10 is 1.1

    def key(self, value: str) -> str:
        key = " ".join(unicodedata.normalize("NFKC", value).split())
        key = key.removesuffix(".") or key
        if (PLAIN_NUMBER if self.by_value else WHOLE_NUMBER).fullmatch(key):
            return label_text(float(key))
        return key if self.case_sensitive else key.casefold()


@dataclass(frozen=True)
class Categories:
    """A column's cells as categories."""

    keys: list[str]  # sorted; "" is a missing cell
    codes: np.ndarray
    spellings: list[str]  # the commonest for each key

    @classmethod
    def of(cls, values: list[str], codes: np.ndarray, spelling: Spelling) -> Self:
        folded = [spelling.key(value) for value in values]
        keys = sorted(set(folded))
        places = {key: place for place, key in enumerate(keys)}
        by_count = np.argsort(-np.bincount(codes, minlength=len(values)), kind="stable")[::-1]
        spellings = {folded[at]: values[at] for at in by_count.tolist()}
        tidy = [" ".join(unicodedata.normalize("NFC", spellings[key]).split()) for key in keys]
        return cls(keys, np.array([places[key] for key in folded], np.int32)[codes], tidy)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        keys = sorted({key for part in parts for key in part.keys})
        places = {key: place for place, key in enumerate(keys)}
        spellings = {key: word for part in parts[::-1] for key, word in zip(part.keys, part.spellings, strict=True)}
        codes = [np.array([places[key] for key in part.keys], np.int32)[part.codes] for part in parts]
        return cls(keys, np.concatenate(codes), [spellings[key] for key in keys])

    def hashes(self) -> np.ndarray:
        return np.array([xxh3_64_intdigest(key.encode()) for key in self.keys], np.uint64)[self.codes]


Values = np.ndarray | Categories


def read_categories(table: Table, column: str, spelling: Spelling) -> Categories:
    cells = table.as_written(column)
    if isinstance(cells, Text):
        return Categories.of(cells.values.to_pylist(), cells.codes, spelling)
    numbers, codes = np.unique(cells, return_inverse=True)
    return Categories.of(["" if np.isnan(one) else label_text(one) for one in numbers.tolist()], codes, spelling)


@dataclass(frozen=True)
class Column:
    """How to read one column, in the training file and in any other."""

    name: str
    kind: Kind
    unit: str = ""  # of numbers, as in "$" or "kg"
    dates: str = "auto"  # day_first or month_first, for dates that do not show which

    def read(self, table: Table, found: str, spelling: Spelling, remedy: str = "") -> tuple[Self, Values]:
        """Reads the table's column `found`. Returns this column, with the unit or date order seen, and the values."""
        if self.kind == "category":
            return self, read_categories(table, found, spelling)
        if self.kind == "time":
            return self, read_clock(table, found, remedy)
        if self.kind == "date":
            days, order = read_dates(table, found, self.dates, remedy)
            return replace(self, dates=order), days
        numbers, unit = read_numbers(table, found, remedy)
        if unit and self.unit and unit != self.unit:
            raise table.fault(found, ~np.isnan(numbers), f"The model knows this column in {self.unit}: convert it.")
        return replace(self, unit=unit), numbers


def declared_kind(table: Table, column: str) -> Kind | Literal["identifier"] | None:
    """Returns a column's kind if the file's types or its name and form settle it. If not, `kind_of` decides."""
    cells = table.columns[column]
    if is_missing(cells).all():
        return None
    if column in table.categorical:
        return "category"
    if isinstance(cells, Text):
        if is_clock(cells):
            return "time"
        return "identifier" if column in table.index and kind_of(table, column) != "date" else None
    if DATE_NAME.search(column) and not GROUP_NAME.search(column) and numbered_days(cells) is not None:
        return "date"
    return "identifier" if column in table.index and (cells % 1 == 0).all() else None


def kind_of(table: Table, column: str) -> Kind | Literal["empty", "identifier"]:
    """Returns a column's kind, judged by the column alone and never by the target.

    Numbers or dates with a few faults still count as such, so that reading them names the faults.
    """
    cells = table.columns[column]
    filled = len(cells) - np.count_nonzero(is_missing(cells))
    if not filled:
        return "empty"
    if not isinstance(cells, Text):
        return "identifier" if _numbers_identify(cells, column, table.has_header) else "number"
    distinct = np.count_nonzero(cells.filled)
    nearly_unique = 2 * distinct > filled and (distinct > FEW_VALUES or 2 < distinct == filled)
    if 2 * cells.count(cells.matching(DATE)) >= filled:
        return "date"
    if nearly_unique and IDENTIFIER_NAME.search(column):
        return "identifier"
    parsed = parse(cells, table.decimal)
    if not parsed.wrong.any():
        identify = _numbers_identify(parsed.numbers[cells.codes], column, table.has_header) and not parsed.unit
        return "identifier" if identify else "number"
    if _meant_as_numbers(cells, parsed.numeric, bool(nearly_unique)):
        return "number"
    return "identifier" if nearly_unique else "category"


def _meant_as_numbers(cells: Text, numeric: np.ndarray, nearly_unique: bool) -> bool:
    """Whether a column was meant to hold numbers, although only the values marked `numeric` look like them."""
    filled, distinct = cells.count(cells.filled), np.count_nonzero(cells.filled)
    measured = np.count_nonzero(cells.matching(MEASUREMENT))
    if measured > SOME_VALUES and 2 * measured > distinct:
        return True
    share, kinds = cells.count(numeric) / filled, np.count_nonzero(numeric)
    like_tickets = nearly_unique and share < 0.9 and distinct - kinds > FEW_VALUES  # 113803, PC 17599
    like_ordinals = distinct <= FEW_VALUES and 2 * cells.count(numeric & cells.matching(r".*\pL")) > filled  # 1st, 2nd
    mostly = share >= 0.5 or bool(kinds > SOME_VALUES and 2 * kinds > distinct)
    return mostly and not (like_tickets or like_ordinals)


def is_boolean(table: Table, column: str) -> bool:
    cells = table.columns[column]
    return isinstance(cells, Text) and bool(cells.matching("|".join(TRUE + FALSE)).any())


def _numbers_identify(numbers: np.ndarray, name: str, has_header: bool) -> bool:
    """Whether these are whole numbers that count the rows off, or that are nearly unique under a name such as `id`."""
    if len(numbers) < 3 or not np.isfinite(numbers).all() or (numbers != numbers.round()).any():
        return False
    named = bool(IDENTIFIER_NAME.search(name)) or (has_header and name == "column_1")
    gaps = len(numbers) // 2 if len(numbers) > FEW_VALUES else 0  # where rows were deleted
    counting = np.ptp(numbers) < len(numbers) + gaps and not TIME_NAME.search(name)
    if not (named or counting):
        return False
    distinct = len(np.unique(numbers))
    return 2 * distinct > len(numbers) if named else distinct == len(numbers)
