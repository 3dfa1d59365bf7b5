"""A file of any kind, or a DataFrame, as a `Table`."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from regbench.data.limits import check_values
from regbench.data.tables.cells import Cells, Reading, Table, Text, name_key
from regbench.data.tables.delimited import read_delimited
from regbench.data.tables.layout import TOP_ROWS, column_names, filled_rows, find_layout, without_total
from regbench.data.tables.numbers import decimal_style, plain_numbers
from regbench.data.targets import label_text
from regbench.errors import BadInput, suggest

PARQUET = (".parquet", ".parq", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(path: Path, reading: Reading) -> Table:
    suffix = path.suffix.lower()
    if not path.is_file() and suffix not in PARQUET:
        raise BadInput(f"{path} is not a file. Give a CSV, TSV, Parquet or Excel file; images take dataset=folder.")
    try:
        if suffix in PARQUET:
            return _read_parquet(path, reading)
        return without_total((_read_workbook if suffix in WORKBOOKS else read_delimited)(path, reading))
    except (OSError, pa.ArrowException) as error:
        raise BadInput(f"{path} cannot be read: {error}") from error


def from_frame(frame: Any, reading: Reading) -> Table:
    """Of a pandas DataFrame."""

    def cells(series: Any) -> pa.ChunkedArray:
        mixed = series.dtype == object
        array = pa.array(series.map(label_text, na_action="ignore") if mixed else series, from_pandas=True)
        return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])

    columns = (cells(series) for _, series in frame.items())
    return _typed_table("The DataFrame", list(map(str, frame.columns)), columns, len(frame), reading)


def _read_parquet(path: Path, reading: Reading) -> Table:
    from pyarrow.dataset import dataset

    file = dataset(path, format="parquet", partitioning="hive")
    names, rows = file.schema.names, file.count_rows()
    check_values(rows, len(names), f"Give a sample of {path}.")
    return _typed_table(str(path), names, _draining(file.to_table().columns), rows, reading)


def _draining(columns: list[pa.ChunkedArray]) -> Iterable[pa.ChunkedArray]:
    """Lets go of each column once it is converted."""
    while columns:
        yield columns.pop(0)


def _typed_table(
    file: str, names: Sequence[str], arrays: Iterable[pa.ChunkedArray], rows: int, reading: Reading
) -> Table:
    if not rows or not names:
        raise BadInput(f"{file} has no rows.")
    columns: dict[str, Cells] = {}
    notes = []
    for name, array in zip(column_names(names, file), arrays, strict=True):
        kind = array.type
        array = array.cast(pa.int64()) if pa.types.is_duration(kind) else array
        numeric = pa.types.is_integer(array.type) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        if pa.types.is_nested(kind) or pa.types.is_binary(kind) or isinstance(kind, pa.BaseExtensionType):
            notes.append(f"The column {name!r} is left out: it holds {kind}.")
        elif numeric and not _wanted_as_text(name, reading):
            columns[name] = array.cast(pa.float64(), safe=False).to_numpy()
        else:
            columns[name] = Text.of(array)
    if not columns:
        raise BadInput(f"{file} has no column of numbers, text or dates.")
    decimal = None if reading.decimal == "auto" else reading.decimal
    return Table(name=file, columns=columns, records=np.arange(rows), decimal=decimal, notes=tuple(notes))


def _wanted_as_text(name: str, reading: Reading) -> bool:
    return name_key(name) in map(name_key, reading.as_text)


def _read_workbook(path: Path, reading: Reading) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if reading.sheet is not None and reading.sheet not in names:
                raise BadInput(f"dataset.sheet={reading.sheet} is not in {path}. {suggest(reading.sheet, names)}")
            sheets = map(
                partial(book.get_sheet_by_name, load_merged_cells=False), [reading.sheet] if reading.sheet else names
            )
            sheet = max(sheets, key=lambda sheet: _promise(sheet.to_python(nrows=TOP_ROWS), reading))
            check_values(sheet.height, sheet.width, f"Give a sample of {path}.")
            rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise BadInput(f"{path} cannot be read as a workbook: {error}. Save it again, as Excel or CSV.") from error

    layout = find_layout([list(map(label_text, row)) for row in rows[:TOP_ROWS]], reading, str(path))
    typed = {cell for row in rows for cell in row if isinstance(cell, str)}
    decimal = decimal_style(typed) if reading.decimal == "auto" else reading.decimal

    def text(cell: object) -> str:
        """A true number is written as the numbers typed as text are, so that one reading suits both."""
        written = label_text(cell)
        if not isinstance(cell, float):
            return written
        written += "0" * (written[-4:-3] == ".")  # 1.2340 cannot be taken for thousands
        return written.replace(".", ",") if decimal == "comma" else written

    arrays = [pa.array(map(text, column), pa.string()) for column in zip(*rows[layout.first :], strict=True)]
    if not arrays or not (filled := filled_rows(arrays)).any():
        raise BadInput(f"{path} has a header and no rows.")
    columns: dict[str, Cells] = {}
    for name, array in zip(layout.names, arrays, strict=True):
        cells = array.filter(filled)
        numbers = None if _wanted_as_text(name, reading) else plain_numbers(cells, decimal)
        columns[name] = Text.of(pa.chunked_array([cells])) if numbers is None else numbers
    return Table(
        name=str(path),
        columns=columns,
        records=layout.first + np.flatnonzero(filled),
        has_header=layout.has_header,
        decimal=decimal,
        notes=layout.notes + ((f"{path}: the sheet {sheet.name!r} is used (dataset.sheet).",) if names[1:] else ()),
    )


def _promise(top: list[list[Any]], reading: Reading) -> tuple[bool, bool]:
    """Ranks a sheet: a table with an expected column name, then any table. Of equals, the first is taken."""
    cells = {name_key(cell) for row in top if len(row) > 1 for cell in row if isinstance(cell, str)}
    return not cells.isdisjoint(map(name_key, reading.expected)), len(top) > 1
