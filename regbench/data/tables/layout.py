"""From rows of text to a table: where it starts, what its columns are called, and which of them are numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regbench.data.limits import MOST_COLUMNS, check_values
from regbench.data.tables.cells import PADDING, Reading, Table, Text, flags, name_key
from regbench.data.tables.numbers import WRITTEN, decimal_style, plain_numbers
from regbench.errors import BadInput

TOP_ROWS = 200
AROUND_CELLS = PADDING + '"'
NUMBER = re.compile("|".join(WRITTEN.values()), re.IGNORECASE)
YEAR = re.compile(r"(19|20)\d\d")

Blocks = Iterable[tuple[Sequence[pa.Array], np.ndarray]]  # for each block of rows, its columns and the rows' numbers


class Layout(NamedTuple):
    names: list[str]
    first: int  # the first row of data
    has_header: bool
    decimal: str | None
    notes: tuple[str, ...]


def find_layout(top: list[list[str]], reading: Reading, file: str) -> Layout:
    rows = [[cell.strip(AROUND_CELLS) for cell in row] for row in top]
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise BadInput(f"{file} is empty.")
    start, has_header = _named_row(rows, reading.expected), True
    if start is None or reading.header is False:
        width = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count).most_common(1)[0][0]
        usual = np.median([count for row, count in zip(rows, filled, strict=True) if count and len(row) == width])
        start = next(at for at, row in enumerate(rows) if len(row) == width and 2 * filled[at] > usual)
        has_header = _is_header(rows[start], rows[start + 1 :]) if reading.header == "auto" else reading.header
    check_columns(len(rows[start]), file)
    names = column_names(rows[start] if has_header else [""] * len(rows[start]), file)
    first = start + has_header
    shown = decimal_style({cell for row in rows[first:] for cell in row})
    above = sum(map(bool, filled[:start]))
    notes: tuple[str, ...] = (f"Lines above the table in {file}, left out: {above}.",) if above else ()
    if not has_header:
        notes += (f"{file} has no header, so its columns are column_1 to column_{len(names)}.",)
    return Layout(names, first, has_header, shown if reading.decimal == "auto" else reading.decimal, notes)


def check_columns(count: int, file: str) -> None:
    if count > MOST_COLUMNS:
        raise BadInput(f"{file} has {count:,} columns, and the limit is {MOST_COLUMNS:,}.")


def _named_row(rows: list[list[str]], expected: Sequence[str]) -> int | None:
    """Returns the number of the header row, found as the one with the most expected names, or None.

    A title may hold such a name too, so the fuller row wins a tie.
    """
    wanted = {name_key(name) for name in expected if not NUMBER.fullmatch(name)} - {"first", "last", ""}
    scores = [(len(wanted.intersection(map(name_key, row))), sum(map(bool, row))) for row in rows[:30]]
    best = max(range(len(scores)), key=scores.__getitem__)
    marks = {at: cell for at, cell in enumerate(rows[best]) if name_key(cell) in wanted}
    again = any(row != rows[best] and row[at : at + 1] == [cell] for row in rows[best:] for at, cell in marks.items())
    return best if marks and not again else None  # a word that comes again in its column is a value


def _is_header(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row is a header. As a rule, names are not numbers, and do not come again in their columns."""
    numbers = [cell for cell in row if NUMBER.fullmatch(cell)]
    if numbers[1:] and numbers == [str(number) for number in range(len(numbers))] and row not in below:
        return len(numbers) > 2 or len(numbers) < len(row)  # as pandas names the columns of an array
    if numbers[1:] and all(map(YEAR.fullmatch, numbers)) and below:  # years are names, unless years lie below them
        at = row.index(numbers[0])
        return not any(YEAR.fullmatch(cell) for later in below for cell in later[at : at + 1])
    again = (cell and cell == other for later in below if later != row for cell, other in zip(row, later, strict=False))
    return not numbers and not any(again)


def column_names(cells: Sequence[str], file: str) -> list[str]:
    tidy = (" ".join(unicodedata.normalize("NFC", cell).strip(PADDING).split()) for cell in cells)
    names = [name or f"column_{number}" for number, name in enumerate(tidy, 1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise BadInput(f"{file} has {count} columns named {name!r}. Give each a name of its own.")
    return names


def gather(blocks: Callable[[], Blocks], layout: Layout, reading: Reading, file: str) -> Table:
    """Builds a `Table` from blocks of text.

    Numbers are converted block by block, so that a file's text is never in memory at once.
    """
    numbers = {name: pa.BufferOutputStream() for name in layout.names}  # Joining blocks would need room for two.
    spelled = reading.spelled(layout.names)
    texts: dict[str, list[pa.Array]] = {name: [] for name in spelled}
    records: list[np.ndarray] = []
    for columns, rows in _filled(blocks()):
        check_values(sum(map(len, records)) + len(rows), len(columns), f"Give a sample of {file}.")
        for name, cells in zip(layout.names, columns, strict=True):
            if name in numbers and (values := plain_numbers(cells, layout.decimal)) is not None:
                numbers[name].write(values.data)
            elif numbers.pop(name, None) is not None and not records:
                texts[name] = []
            if name in texts:
                texts[name].append(cells)
        records.append(rows)
    if not records:
        raise BadInput(f"{file} has a header and no rows.")
    if late := {at: name for at, name in enumerate(layout.names) if name not in numbers and name not in texts}:
        for columns, _ in _filled(blocks()):  # These columns began with numbers, whose spelling was not kept.
            for at, name in late.items():
                texts.setdefault(name, []).append(columns[at])
    written = {name: pa.chunked_array(texts[name]) for name in spelled}
    made = {
        name: np.frombuffer(numbers[name].getvalue()) if name in numbers else Text.of(pa.chunked_array(texts.pop(name)))
        for name in layout.names
    }
    pa.default_memory_pool().release_unused()
    table = Table(name=file, columns=made, written=written, records=np.concatenate(records), notes=layout.notes)
    return replace(table, has_header=layout.has_header, decimal=layout.decimal)


def _filled(blocks: Blocks) -> Blocks:
    """Yields the blocks without their empty rows. The first column settles nearly all of them."""
    for columns, rows in blocks:
        filled = np.zeros(len(rows), bool)
        for cells in columns:
            if not filled.all():
                filled |= flags(pc.not_equal(pc.utf8_trim(cells, PADDING), ""))
        if filled.any():
            yield columns if filled.all() else [cells.filter(filled) for cells in columns], rows[filled]


def without_total(table: Table) -> Table:
    """Leaves out a last row of sums, as a spreadsheet adds."""
    for cells in table.columns.values():
        if isinstance(cells, Text) and len(table) > 1:
            word = cells.values[cells.codes[-1]].as_py()
            total = re.fullmatch(r"(grand )?totals?:?|sum:?", word, re.IGNORECASE)
            if total and np.count_nonzero(cells.codes == cells.codes[-1]) == 1:
                return table.subset(np.arange(len(table) - 1), f"The last row of {table.name}, {word!r}, is left out.")
    return table
