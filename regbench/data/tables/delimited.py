"""CSV and its kin. chardet finds the encoding, CleverCSV the delimiter, and Arrow parses a block at a time."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import chardet
import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from regbench.data.limits import check_values
from regbench.data.tables.cells import PADDING, Cells, Reading, Table, Text, name_key
from regbench.data.tables.layout import TOP_ROWS, Layout, filled_rows, find_layout
from regbench.data.tables.numbers import decimal_style, plain_numbers
from regbench.errors import BadInput
from regbench.progress import silent, working

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
ENCODING_SAMPLE, DELIMITER_SAMPLE = 1 << 24, 1 << 14
BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN, LONGEST_CELL = 1 << 21, 1 << 12, 1 << 22


def read_delimited(path: Path, reading: Reading) -> Table:
    with pa.input_stream(path) as stream:  # which unpacks .gz and the like
        head = stream.read(ENCODING_SAMPLE)
    encoding = reading.encoding
    if encoding == "auto":
        found = chardet.detect(head, max_bytes=ENCODING_SAMPLE, include_encodings=ENCODINGS, no_match_encoding="utf-8")
        if not (encoding := (found["encoding"] or "").replace("ascii", "utf-8")):
            raise BadInput(f"{path} is not text. A table is a CSV, TSV, Parquet or Excel file, named as such.")
    try:
        sample = head[:DELIMITER_SAMPLE].decode(encoding, errors="ignore")
    except LookupError:
        raise BadInput(f"dataset.encoding={encoding} is unknown. Examples: utf-8, cp1251, shift_jis.") from None
    try:
        return _File(path, encoding, DELIMITERS.get(reading.delimiter) or _delimiter(sample)).read(reading)
    except (UnicodeError, pa.ArrowInvalid, csv.Error) as error:
        raise BadInput(
            f"{path} cannot be read as a table in {encoding}: {error}. Save it as UTF-8, or set dataset.encoding."
        ) from error


def _delimiter(sample: str) -> str:
    lines = sample.replace("\0", "").splitlines()
    whole = "\n".join(lines[:-1] if len(lines) > 2 else lines)
    dialect = clevercsv.Sniffer().sniff(whole, delimiters=[",", ";", "\t", "|"]) if whole else None
    return (dialect and dialect.delimiter) or ","


@dataclass(frozen=True)
class _File:
    path: Path
    encoding: str
    delimiter: str

    def read(self, reading: Reading) -> Table:
        top = list(islice(self._rows(), TOP_ROWS))
        layout = find_layout([cells for _, cells in top], reading, str(self.path))
        if layout.first == len(top):
            raise BadInput(f"{self.path} has a header and no rows.")
        if self.delimiter == ";":
            layout = layout._replace(decimal=layout.decimal or reading.usual_decimal)
        start = top[layout.first][0]
        textual = set(map(name_key, reading.as_text))
        is_text = [name_key(name) in textual for name in layout.names]
        while not (result := self._columns(layout, start, is_text)):
            pass  # text turned up late in a column of numbers, which is now marked to be read as text
        columns, records = result
        if self.delimiter == ";" and not layout.decimal:  # a late 1,5 shows that the 1.234 above it was thousands
            texts = (one.values[:TOP_ROWS].to_pylist() for one in columns if isinstance(one, Text))
            if decimal_style(chain.from_iterable(texts)) == "comma":
                return self.read(replace(reading, decimal="comma"))
        if any(isinstance(one, Text) and pc.any(pc.match_substring(one.values, "\n")).as_py() for one in columns):
            self._refuse_open_quote()
        western = self.encoding.lower() == "windows-1252" and reading.encoding == "auto"
        return Table(
            name=str(self.path),
            columns=dict(zip(layout.names, columns, strict=True)),
            records=records,
            locate=lambda record: self._locate(record, start, len(layout.names)),
            has_header=layout.has_header,
            decimal=layout.decimal,
            notes=layout.notes + ((f"{self.path} is read as Windows-1252 (dataset.encoding).",) if western else ()),
        )

    def _columns(self, layout: Layout, start: int, is_text: list[bool]) -> tuple[list[Cells], np.ndarray] | None:
        """Numbers are converted block by block, so that the file's text is never in memory at once."""
        values = [pa.BufferOutputStream() for _ in is_text]  # joining blocks at the end would need room for two
        texts: list[list[pa.Array]] = [[] for _ in is_text]
        kept, rows = [], 0
        with (working if self.path.stat().st_size > BLOCK_BYTES else silent)(f"Reading {self.path.name}", None):
            for batch in self._batches(start, len(is_text)):
                check_values(rows := rows + len(batch), len(is_text), f"Give a sample of {self.path}.")
                kept.append(filled := filled_rows(batch.columns))
                for at, cells in enumerate((batch if filled.all() else batch.filter(filled)).columns):
                    if is_text[at] or (numbers := plain_numbers(cells, layout.decimal)) is None:
                        is_text[at] = True
                        texts[at].append(cells.dictionary_encode())
                    else:
                        values[at].write(numbers.data)
        if any(text and numbers.tell() for text, numbers in zip(texts, values, strict=True)):
            return None
        if not any(filled.any() for filled in kept):
            raise BadInput(f"{self.path} has a header and no rows.")
        pairs = zip(texts, (numbers.getvalue() for numbers in values), strict=True)
        columns = [Text.of(pa.chunked_array(text)) if text else np.frombuffer(numbers) for text, numbers in pairs]
        pa.default_memory_pool().release_unused()
        return columns, np.flatnonzero(np.concatenate(kept))

    def _batches(self, start: int, width: int) -> Iterator[pa.RecordBatch]:
        names = list(map(str, range(width)))
        block = max(BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN * width)
        encoding = self.encoding.lower().removesuffix("-sig")  # Arrow skips the mark itself, and UTF-8 is its fast path
        try:
            yield from arrow_csv.open_csv(
                self.path,
                arrow_csv.ReadOptions(column_names=names, skip_rows=start - 1, block_size=block, encoding=encoding),
                arrow_csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "skip" if self._is_blank(row.text) else "error",
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            self._refuse_ragged(start, width)
            raise

    def _is_blank(self, text: str) -> bool:
        return not text.strip(PADDING + self.delimiter + "`")

    def _rows(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each row with the line that it starts on. This is the slow way, for the first rows and for messages."""
        csv.field_size_limit(LONGEST_CELL)
        with io.TextIOWrapper(pa.input_stream(self.path), self.encoding) as text:
            reader, line = csv.reader(text, delimiter=self.delimiter, strict=strict), 1
            try:
                for cells in reader:
                    yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                raise BadInput(
                    f"{self.path}, line {line}: a quote is left open ({error}). Close or remove it."
                ) from None

    def _locate(self, record: int, start: int, width: int) -> str:
        lines = (line for line, cells in self._rows() if line >= start and len(cells) == width)
        return f"line {next(islice(lines, record, None))}"

    def _refuse_open_quote(self) -> None:
        """An open quote swallows the rows after it, and Arrow would not say so."""
        for _ in self._rows(strict=True):
            pass

    def _refuse_ragged(self, start: int, width: int) -> None:
        for line, cells in self._rows():
            if line >= start and len(cells) != width and not self._is_blank("".join(cells)):
                raise BadInput(
                    f"{self.path}, line {line}: this row has {len(cells)} cells where the table has {width} columns. "
                    f"Mend or remove it; a cell that holds {self.delimiter!r} needs quotes around it."
                )
