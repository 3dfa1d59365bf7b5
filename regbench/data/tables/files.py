"""Reads a file of any supported kind, or a DataFrame, into a `Table`."""

import io
import json
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa

from regbench.data.limits import check_values
from regbench.data.tables.cells import FORMATS, Cells, Reading, Table, Text, name_key
from regbench.data.tables.delimited import read_delimited
from regbench.data.tables.layout import TOP_ROWS, column_names, find_layout, gather, without_total
from regbench.data.tables.numbers import decimal_style
from regbench.data.targets import label_text
from regbench.errors import BadInput, suggest

PARQUET = (".parquet", ".parq", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
RECORDS = (".json", ".jsonl", ".ndjson", ".arff")
PACKINGS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
FOREIGN = (".libsvm", ".svm", ".svmlight", ".xml", ".html", ".yaml", ".sql", ".tar", ".xz", ".7z", ".feather", ".pkl")


def read_table(path: Path, reading: Reading) -> Table:
    if not path.is_file() and path.suffix.lower() not in PARQUET:
        raise BadInput(f"{path} is not a file. {FORMATS} Images take dataset=folder.")
    try:
        suffix, open_bytes = _unpacked(path)
        if suffix in FOREIGN:
            raise BadInput(f"{path} is in a format that is not read. {FORMATS}")
        if suffix in PARQUET:
            return _read_parquet(path, reading)
        if suffix in RECORDS and reading.delimiter == "auto":
            text = open_bytes().read().decode("utf-8-sig" if reading.encoding == "auto" else reading.encoding)
            return from_frame(_read_arff(text) if suffix == ".arff" else _read_json(text), reading, str(path))
        table = _read_workbook(path, reading) if suffix in WORKBOOKS else read_delimited(path, open_bytes, reading)
        return without_total(table)
    except BadInput:
        raise
    except (OSError, ValueError, LookupError, RuntimeError, BadZipFile, zlib.error, pa.ArrowException) as error:
        raise BadInput(f"{path} cannot be read: {error}") from error


def _unpacked(path: Path) -> tuple[str, Callable[[], Any]]:
    """Returns the ending that tells the format, and a function that opens the file's unpacked bytes."""
    if path.suffix.lower() != ".zip":
        packing = PACKINGS.get(path.suffix.lower())
        return Path(path.stem if packing else path).suffix.lower(), lambda: pa.input_stream(path, packing)
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not Path(name).name.startswith(".")]
    if len(names) != 1 or names[0].lower().endswith(PARQUET + WORKBOOKS):
        raise BadInput(f"{path} must hold one table in a text format, and no other file. Unpack it.")
    return Path(names[0]).suffix.lower(), lambda: ZipFile(path).open(names[0])


def _read_json(text: str) -> Any:
    import pandas as pd

    lines = filter(str.strip, io.StringIO(text))
    records = json.loads(text) if text.lstrip().startswith("[") else list(map(json.loads, lines))
    if not records or not all(isinstance(record, dict) for record in records):
        raise ValueError("it must hold an object for each row: all in one list or each on its own line.")
    return pd.json_normalize(records)


def _read_arff(text: str) -> Any:
    import arff
    import pandas as pd

    try:
        content = arff.loads(text)
    except arff.ArffException as error:
        raise ValueError(error) from error
    frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    return frame.astype({name: "category" for name, kind in content["attributes"] if isinstance(kind, list)})


def from_frame(frame: Any, reading: Reading, name: str = "The DataFrame") -> Table:
    """Makes a `Table` of a pandas DataFrame. A column of Python objects may mix types, so it is taken as text."""
    frame = frame.set_axis(column_names(list(map(str, frame.columns)), name), axis=1)
    mixed = [column for column in frame if frame[column].dtype in (object, "category")]
    frame = frame.assign(**{column: frame[column].map(label_text, na_action="ignore") for column in mixed})
    return _typed_table(name, pa.Table.from_pandas(frame, nthreads=1), reading)


def _read_parquet(path: Path, reading: Reading) -> Table:
    from pyarrow.dataset import dataset

    file = dataset(path, format="parquet", partitioning="hive")
    check_values(file.count_rows(), len(file.schema), f"Give a sample of {path}.")
    return _typed_table(str(path), file.to_table(), reading)


def _typed_table(file: str, typed: pa.Table, reading: Reading) -> Table:
    rows = len(typed)
    pandas = {} if reading.legacy else typed.schema.pandas_metadata or {}
    if not rows or not typed.num_columns:
        raise BadInput(f"{file} has no rows.")
    tidy = dict(zip(typed.column_names, column_names(typed.column_names, file), strict=True))
    index = [tidy[name] for name in pandas.get("index_columns", ()) if isinstance(name, str) and name in tidy]
    described = {tidy.get(one["field_name"], ""): one for one in pandas.get("columns", ())}
    categorical = tuple(name for name, one in described.items() if one["pandas_type"] == "categorical")
    arrays: dict[str, Any] = dict.fromkeys(index) | dict(zip(tidy.values(), typed.columns, strict=True))
    del typed  # Then each column's memory is freed once it is converted.
    columns: dict[str, Cells] = {}
    written, notes = {}, []
    spelled = reading.spelled(list(arrays))
    for name in list(arrays):
        array = arrays.pop(name)
        if name in described and described[name]["numpy_type"].startswith("period"):
            array = _first_days(array, described[name]["numpy_type"])
        if name in index and name.startswith("__index") and not pa.types.is_temporal(array.type):
            continue  # An index without a name only numbers the rows.
        if pa.types.is_nested(kind := array.type) or pa.types.is_binary(kind) or isinstance(kind, pa.BaseExtensionType):
            notes.append(f"The column {name!r} is left out: it holds {kind}.")
        else:
            array = array.cast(pa.int64()) if pa.types.is_duration(kind) else array
            numeric = pa.types.is_integer(array.type) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
            columns[name] = array.cast(pa.float64(), safe=False).to_numpy() if numeric else Text.of(array)
            if name in spelled:
                written[name] = array
    if not columns:
        raise BadInput(f"{file} has no column of numbers, text or dates.")
    table = Table(name=file, columns=columns, written=written, records=np.arange(rows), notes=tuple(notes), typed=True)
    decimal = None if reading.decimal == "auto" else reading.decimal
    return replace(table, decimal=decimal, index=tuple(index), categorical=categorical)


def _first_days(periods: pa.ChunkedArray, dtype: str) -> pa.ChunkedArray:
    """Returns the start of each of pandas' periods, such as months, which it stores as whole numbers."""
    import pandas as pd

    ordinals = periods.cast(pa.int64()).fill_null(np.iinfo(np.int64).min).to_numpy()
    return pa.chunked_array([pa.array(pd.arrays.PeriodArray(ordinals, dtype=dtype).to_timestamp().to_numpy())])


def _read_workbook(path: Path, reading: Reading) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if reading.sheet is not None and reading.sheet not in names:
                raise BadInput(f"dataset.sheet={reading.sheet} is not in {path}. {suggest(reading.sheet, names)}")
            chosen = [reading.sheet] if reading.sheet else names
            sheet = _table_sheet([book.get_sheet_by_name(name, load_merged_cells=False) for name in chosen], reading)
            check_values(sheet.height, sheet.width, f"Give a sample of {path}.")
            rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise BadInput(f"{path} cannot be read as a workbook: {error}. Save it again, as Excel or CSV.") from error

    layout = find_layout([list(map(label_text, row)) for row in rows[:TOP_ROWS]], reading, str(path))
    typed = {cell for row in rows for cell in row if isinstance(cell, str)}
    decimal = decimal_style(typed) if reading.decimal == "auto" else reading.decimal
    arrays = [_as_text(column, decimal) for column in zip(*rows[layout.first :], strict=True)]
    notes = (f"{path}: the sheet {sheet.name!r} is used (dataset.sheet).",) if names[1:] else ()
    layout = layout._replace(decimal=decimal, notes=layout.notes + notes)
    return gather(lambda: [(arrays, np.arange(layout.first, len(rows)))], layout, reading, str(path))


def _as_text(column: Sequence[object], decimal: str | None) -> pa.Array:
    """Converts a sheet's column to text.

    Cells that hold real numbers are written in the style of numbers typed as text, so that one reading suits both.
    """
    mixed = any(isinstance(cell, str) and re.search(r"[.,]\d", cell) for cell in column)

    def number(value: float) -> str:
        written = label_text(value)
        if mixed and written[-4:-3] == ".":
            written += "0"  # Then 1.234 cannot be taken for thousands.
        return written.replace(".", ",") if decimal == "comma" else written

    return pa.array([number(cell) if isinstance(cell, float) else label_text(cell) for cell in column], pa.string())


def _table_sheet(sheets: list[Any], reading: Reading) -> Any:
    """Returns the first sheet that has an expected column name, and is not much smaller than another that has one."""
    tops = [sheet.to_python(nrows=TOP_ROWS) for sheet in sheets]
    words = [{name_key(cell) for row in top if len(row) > 1 for cell in row if isinstance(cell, str)} for top in tops]
    named = np.array([not found.isdisjoint(map(name_key, reading.expected)) for found in words])
    sizes = np.array([sum(cell != "" for row in top for cell in row) for top in tops])
    large = [len(top) > 1 for top in tops] if reading.legacy else 2 * sizes > sizes[named == named.max()].max()
    return sheets[max(range(len(sheets)), key=lambda at: (named[at], large[at]))]
