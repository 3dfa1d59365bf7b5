"""Numbers as people write them: 1,234.5 or 1.234,5, $12, 3 kg, yes and no."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regbench.data.tables.cells import MISSING, Table, Text, flags, is_among

NO_NUMBER = (*MISSING, "-", "--", "–", "—", ".", "..", "none", "missing", "n.a.")  # these could be names of categories
TRUE, FALSE = ("true", "yes"), ("false", "no")
SPACE = "[ \xa0\u202f\u2009'’]"
CURRENCY = "[$€£¥₹₩₽]"
MARKS = {"point": (".", ","), "comma": (",", ".")}  # between whole and fraction, and between thousands
WRITTEN = {
    style: rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:[{group}]|{SPACE})\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    r"(?:e[+-]?\d+)?"
    for style, (mark, group) in MARKS.items()
}
WITH_UNIT = (
    rf"^(?P<sign>[+-]?)(?P<currency>{CURRENCY}?)\s*(?P<digits>[+-]?[.,]?\d(?:[\d.,]|{SPACE}\d)*(?:[eE][+-]?\d+)?)"
    rf"(?:\s|{SPACE})*(?P<unit>(?:[\pL%°$€£¥₹₩₽][\pL%°/²³.]{{0,9}})?)$"
)
FIRST_TRIED = 512
EMPTY, NULL = pa.scalar(""), pa.scalar(None, pa.string())
LARGEST = float(np.finfo(np.float32).max)


def decimal_style(cells: Iterable[str]) -> str | None:
    """Returns the decimal mark of a file, if these cells of it leave no doubt."""
    point, comma = (re.compile(WRITTEN[style], re.IGNORECASE) for style in MARKS)
    readings = {(bool(point.fullmatch(cell)), bool(comma.fullmatch(cell))) for cell in cells}
    styles = [style for style, only in zip(MARKS, [(True, False), (False, True)], strict=True) if only in readings]
    return styles[0] if len(styles) == 1 else None


def plain_numbers(cells: pa.Array, decimal: str | None) -> np.ndarray | None:
    """Quickly converts cells that are all plain numbers. Returns None if they need a closer look, as `Text`."""
    if decimal == "comma":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        return _cast(cells, pc.equal(cells, EMPTY))
    cells = pc.ascii_trim_whitespace(cells)
    with suppress(pa.ArrowInvalid):
        return _cast(cells, is_among(cells, MISSING))
    return None


def _cast(cells: pa.Array, missing: pa.Array) -> np.ndarray:
    cells = pc.if_else(missing, NULL, cells) if missing.true_count else cells
    if len(cells) > FIRST_TRIED:
        cells[:FIRST_TRIED].cast(pa.float64())  # A cast that fails is slow, so a few cells go first.
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


class Parsed(NamedTuple):
    """What each distinct value of a text column is as a number."""

    numbers: np.ndarray  # NaN where it is none
    wrong: np.ndarray  # neither a number nor missing
    numeric: np.ndarray  # looks like a number, though perhaps in another style or unit than the rest
    unclear: np.ndarray  # the two decimal marks give different numbers, and nothing tells which is meant
    unit: str


def parse(text: Text, decimal: str | None) -> Parsed:
    empty = flags(is_among(text.values, NO_NUMBER))
    true, false = flags(is_among(text.values, TRUE)), flags(is_among(text.values, FALSE))
    if (true | false)[~empty].all():
        return Parsed(np.where(empty, np.nan, true), np.zeros_like(empty), ~empty, np.zeros_like(empty), "")

    parts = pc.extract_regex(pc.replace_substring(text.values, "−", "-"), WITH_UNIT)
    sign, currency, digits, suffix = (part.fill_null("").cast(pa.string()) for part in parts.flatten())
    written = Text(pc.binary_join_element_wise(sign, digits, ""), text.codes)
    fits = {style: written.matching(pattern) for style, pattern in WRITTEN.items()}
    numeric = fits["point"] | fits["comma"]
    units = pc.binary_join_element_wise(currency, suffix, "")
    # A currency or unit counts when most cells have it: one "12k" among plain numbers is a fault.
    unit = max(pc.unique(units).to_pylist()[:20], key=lambda one: text.count(numeric & flags(pc.equal(units, one))))
    in_unit = flags(pc.is_in(units, pa.array(["", unit])))
    readings = {style: _read(written.values, fits[style] & in_unit, style) for style in MARKS}

    counts = {style: text.count(fits[style]) for style in MARKS}
    tied = counts["point"] == counts["comma"]
    numbers = readings[(decimal or "point") if tied else max(counts, key=counts.__getitem__)]
    unclear = fits["point"] & fits["comma"] & in_unit & (readings["point"] != readings["comma"])
    unclear &= tied and decimal is None and bool(text.matching(".*,.*").any())
    infinite = text.matching("[+-]?(inf|infinity|∞)")
    numbers[infinite] = np.inf
    return Parsed(numbers, np.isnan(numbers) & ~empty, numeric | infinite, unclear, unit)


def _read(written: pa.Array, chosen: np.ndarray, style: str) -> np.ndarray:
    mark, group = MARKS[style]
    bare = pc.replace_substring_regex(pc.if_else(chosen, written, None), f"[{group}+]|{SPACE}", "")
    return pc.replace_substring(bare, mark, ".").cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def read_numbers(table: Table, column: str, remedy: str = "") -> tuple[np.ndarray, str]:
    """Returns a column as finite numbers or NaN, and its unit. `remedy` ends the message about a faulty cell."""
    numbers, unit = table.columns[column], ""
    if isinstance(numbers, Text):
        codes, parsed = numbers.codes, parse(numbers, table.decimal)
        if parsed.wrong.any():
            raise table.fault(
                column, parsed.wrong[codes], f"It is a column of numbers: mend or empty the cell{remedy}."
            )
        if parsed.unclear.any():
            problem = (
                "Its mark may part thousands or decimals: set dataset.decimal=point or comma, or write it as 1234.5."
            )
            raise table.fault(column, parsed.unclear[codes], problem)
        numbers, unit = parsed.numbers[codes], parsed.unit
    if (huge := np.abs(numbers) > LARGEST).any():
        raise table.fault(column, huge, f"A number must be finite and below {LARGEST:.1e}: mend or empty the cell.")
    return numbers, unit
