"""CSV and its kin. chardet finds the encoding, CleverCSV the delimiter, and Arrow parses a block at a time."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import chardet
import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from regbench.data.tables.cells import FORMATS, PADDING, Reading, Table, Text
from regbench.data.tables.layout import TOP_ROWS, check_columns, find_layout, gather
from regbench.data.tables.numbers import decimal_style
from regbench.errors import BadInput
from regbench.progress import silent, working

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
HEAD_BYTES, SAMPLE_BYTES, BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN = 1 << 24, 1 << 14, 1 << 21, 1 << 12
LINE_END = r"\r\n|\r|\n"
OTHER_FORMAT = re.compile(r'\s*(<\?xml|<!doctype|<html|\[?\s*\{\s*"|%PDF|[+-]?[\d.]+( \d+:[\d.e+-]+){2})', re.I)
WORD = re.compile(r'"[^"]*"|\S+')


def read_delimited(path: Path, open_bytes: Callable[[], Any], reading: Reading) -> Table:
    head, encoding = open_bytes().read(HEAD_BYTES), reading.encoding
    if encoding == "auto":
        found = chardet.detect(head, max_bytes=HEAD_BYTES, include_encodings=ENCODINGS, no_match_encoding="utf-8")
        encoding = (found["encoding"] or "").replace("ascii", "utf-8")
    try:
        sample = head[:SAMPLE_BYTES].decode(encoding, errors="ignore") if encoding else ""
    except LookupError:
        raise BadInput(f"dataset.encoding={encoding} is unknown. Examples: utf-8, cp1251, shift_jis.") from None
    if not encoding or (reading.delimiter == "auto" and OTHER_FORMAT.match(sample)):
        raise BadInput(f"{path} is in a format that is not read. {FORMATS}")
    lines = sample.replace("\0", "").splitlines()
    lines = lines[:-1] if len(lines) > 2 else lines  # The last one may be cut short.
    delimiter = DELIMITERS.get(reading.delimiter) or _delimiter(lines)
    quote = "'" if not reading.legacy and _single_quoted(sample, delimiter) else '"'
    file = _File(path, open_bytes, encoding, delimiter, quote)
    try:
        if not reading.legacy and reading.delimiter in ("auto", "space") and _aligned(lines, delimiter):
            tight = "\n".join(" ".join(WORD.findall(line)) for line in file.text().splitlines()).encode()
            file, head = _File(path, lambda: pa.BufferReader(tight), "utf-8", " ", quote), tight[:HEAD_BYTES]
        return file.read(head, reading)
    except (UnicodeError, pa.ArrowInvalid) as error:
        raise BadInput(
            f"{path} cannot be read as a table in {encoding}: {error}. Save it as UTF-8, or set dataset.encoding."
        ) from error


def _delimiter(lines: list[str]) -> str:
    dialect = clevercsv.Sniffer().sniff("\n".join(lines), delimiters=[",", ";", "\t", "|"]) if any(lines) else None
    return (dialect and dialect.delimiter) or ","


def _single_quoted(sample: str, delimiter: str) -> bool:
    """Whether cells stand in single quotes. A cell that merely starts with an apostrophe does not."""
    start, end = rf"(?<![^\r\n\ufeff{delimiter}])", rf"(?![^\r\n{delimiter}])"
    rest, quoted = re.subn(rf"{start}'(?:[^'\r\n]|'')*+'{end}", "", sample)
    return quoted > 0 and not re.search(rf"""{start}['"].*[\r\n]""", rest)


def _aligned(lines: list[str], delimiter: str) -> bool:
    """Whether runs of spaces part the cells. The first quarter of the lines may be a title."""
    below = [line for line in lines[len(lines) // 4 :] if line.strip()]
    widths = {len(WORD.findall(line)) for line in below}
    if len(widths) != 1 or 1 in widths:
        return False
    if delimiter == " ":
        return any(line.startswith(" ") or "  " in line for line in below)
    most = max(re.sub('"[^"]*"', "", line).count(delimiter) for line in below)
    return most == 0 or (delimiter == "\t" and 2 * (most + 1) < min(widths) and all("  " in line for line in below))


@dataclass(frozen=True)
class _File:
    path: Path
    open_bytes: Callable[[], Any]
    encoding: str
    delimiter: str
    quote: str

    def text(self) -> str:
        return self.open_bytes().read().decode(self.encoding)

    def read(self, head: bytes, reading: Reading) -> Table:
        layout = find_layout(top := self._top(head), reading, str(self.path))
        if layout.first == len(top):
            raise BadInput(f"{self.path} has a header and no rows.")
        if self.delimiter == ";":
            layout = layout._replace(decimal=layout.decimal or reading.usual_decimal)
        with (working if self.path.stat().st_size > BLOCK_BYTES else silent)(f"Reading {self.path.name}", None):
            table = gather(lambda: self._blocks(layout.first, len(layout.names)), layout, reading, str(self.path))
        if self.delimiter == ";" and not layout.decimal:  # A late 1,5 shows that the 1.234 above it was thousands.
            texts = (one.values[:TOP_ROWS].to_pylist() for one in table.columns.values() if isinstance(one, Text))
            if decimal_style(chain.from_iterable(texts)) == "comma":
                return self.read(head, replace(reading, decimal="comma"))
        texts = (one.values for one in table.columns.values() if isinstance(one, Text))
        if any(pc.any(pc.match_substring_regex(one, LINE_END)).as_py() for one in texts):
            self._line_of(1)  # Arrow does not say that an open quote has swallowed the rows after it.
        if self.encoding.lower() == "windows-1252" and reading.encoding == "auto":
            table = replace(table, notes=(*table.notes, f"{self.path} is read as Windows-1252 (dataset.encoding)."))
        return replace(table, locate=lambda record: f"line {self._line_of(record + 1)}")

    def _parse(self, source: Any, encoding: str, width: int, skip: int, odd: list[Any]) -> Iterator[pa.RecordBatch]:
        """Returns batches of the rows that have this width, as text. The other rows are added to `odd`."""

        def set_aside(row: Any) -> str:
            odd.append(row)
            return "skip"

        names, block = list(map(str, range(width))), max(BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN * width)
        return csv.open_csv(
            source,
            csv.ReadOptions(
                use_threads=False, block_size=block, column_names=names, skip_rows_after_names=skip, encoding=encoding
            ),
            csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=self.quote,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    def _top(self, head: bytes) -> list[list[str]]:
        """Returns the first rows, whatever their widths.

        A title has another width than the table, and Arrow reads one width at a time.
        """
        lines = re.split(LINE_END, head.decode(self.encoding, errors="ignore"), maxsplit=TOP_ROWS)[:TOP_ROWS]
        top = ("\n".join(lines) + "\n").encode()
        odd: list[Any] = []
        count = sum(map(len, self._parse(pa.BufferReader(top), "utf-8", 1, 0, odd))) + len(odd)
        rows: dict[int, list[str]] = {}
        for width in {1, *(row.actual_columns for row in odd)}:
            check_columns(width, str(self.path))
            others: list[Any] = []
            blocks = self._parse(pa.BufferReader(top), "utf-8", width, 0, others)
            cells = [row for block in blocks for row in np.column_stack(block.columns).tolist()]
            numbers = np.setdiff1d(np.arange(count), [row.number - 1 for row in others])
            rows |= dict(zip(numbers.tolist(), cells, strict=True))
        return [rows[number] for number in range(count)]

    def _blocks(self, first: int, width: int) -> Iterator[tuple[list[pa.Array], np.ndarray]]:
        """Yields each block's columns, with the numbers of its rows."""
        odd: list[Any] = []
        encoding = self.encoding.lower().removesuffix("-sig")  # Arrow skips the mark itself, and is fastest on UTF-8.
        for block in self._parse(self.open_bytes(), encoding, width, first, odd):
            self._refuse_ragged(odd, width)
            skipped = [row.number - 1 for row in odd]
            numbers = np.setdiff1d(first + np.arange(len(block) + len(odd)), skipped, assume_unique=True)
            yield block.columns, numbers[: len(block)]
            first += len(block) + len(odd)
            odd.clear()
        self._refuse_ragged(odd, width)

    def _refuse_ragged(self, odd: list[Any], width: int) -> None:
        for row in odd:
            if row.text.strip(PADDING + self.delimiter + '"`'):
                raise BadInput(
                    f"{self.path}, line {self._line_of(row.number)}: this row has {row.actual_columns} cells where "
                    f"the table has {width} columns. Mend or remove it; a cell that holds {self.delimiter!r} needs "
                    "quotes around it."
                )

    def _line_of(self, row: int) -> int:
        """Returns the line on which a row starts, since a quoted cell may hold line ends. Refuses a quote left open."""
        text, quote, ends = re.sub(LINE_END, "\n", self.text()), self.quote, rf"\n{self.delimiter}"
        quoted = rf"(?<![^{ends}\ufeff]){quote}(?:[^{quote}]++|{quote}{quote})*+(?P<closed>{quote}(?![^{ends}]))?"
        line, inside, counted = 1, 0, 0
        for cell in re.finditer(quoted, text):
            if "\n" in cell[0]:
                line, counted = line + text.count("\n", counted, cell.start()), cell.start()
                if not cell["closed"]:
                    raise BadInput(f"{self.path}, line {line}: a quote is left open. Close or remove it.")
                if line - inside < row:
                    inside += cell[0].count("\n")
        return row + inside
