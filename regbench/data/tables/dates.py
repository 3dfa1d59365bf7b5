"""Dates and times as people write them, as days since 1970 or since midnight."""

import re
import warnings

import numpy as np
import pyarrow.compute as pc

from regbench.data.tables.cells import Table, Text, flags, is_among
from regbench.data.tables.numbers import NO_NUMBER

MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
TIME = r"([ t,]+\d{1,2}:\d\d.*)?"
YEAR_LAST = rf"(\d{{1,2}}/\d{{1,2}}/(\d\d)?\d\d|\d{{1,2}}[.-]\d{{1,2}}[.-]\d{{4}}|\d\d\.\d\d\.\d\d){TIME}"
YEAR_FIRST = rf"(\d{{4}}[/.-]\d{{1,2}}[/.-]\d{{1,2}}|(19|20)\d\d-(0\d|1[0-2])){TIME}"
WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
NAMED_MONTH = rf"{WEEKDAY}(\d{{1,2}}[ -]{MONTH}[ ,-]+(\d\d)?\d\d|{MONTH} (\d{{1,2}},? )?\d{{4}}){TIME}"
DATE = "|".join([YEAR_LAST, YEAR_FIRST, NAMED_MONTH])
CLOCK = r"(?P<hour>\d\d?)[:.](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]?)(?:\.?m\.?)?"
DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datetime|timestamp|datum|fecha)($|[\W_])|^day$|ed_(at|on)$)|Date")
# The forms of a date as one number. Each has a range, how many make a day, and the number for 1970-01-01.
SPREADSHEET_DAYS, UNIX_SECONDS, UNIX_MILLISECONDS = (1e4, 8e4, 1, 25569), (1e8, 5e9, 86400, 0), (1e11, 5e12, 864e5, 0)


def is_clock(text: Text) -> bool:
    """Whether a column holds times of day.

    18.00.00 is a time of day and 18.01.20 a date. A column whose values could all be dates holds dates.
    """
    with_colon, dotted = text.matching(CLOCK) & text.matching(".*:.*"), text.matching(r"([01]?\d|2[0-4])(\.[0-5]\d){2}")
    dates = text.matching(r"(0[1-9]|1[0-2])\.(0[1-9]|[12]\d|3[01])\.\d\d|(1[3-9]|2\d)\.(0[1-9]|1[0-2])\.\d\d")
    return text.count(with_colon | dotted) >= 0.9 * text.count(text.filled) and bool((dates < text.filled).any())


def read_clock(table: Table, column: str, remedy: str = "") -> np.ndarray:
    """Reads times of day as shares of a day, which is also how spreadsheets store them."""
    text = table.columns[column]
    if not isinstance(text, Text):
        if (wrong := (text < 0) | (text > 1)).any():
            raise table.fault(column, wrong, "It is a column of times: write them as 18:30.")
        return text
    if (wrong := ~flags(is_among(text.values, NO_NUMBER)) & ~text.matching(CLOCK)).any():
        raise table.fault(column, wrong[text.codes], f"It is a column of times: mend or empty the cell{remedy}.")
    *parts, half = pc.extract_regex(pc.ascii_lower(text.values), f"^{CLOCK}$").flatten()
    hour, minute, second = (flags(pc.utf8_lpad(part, 1, "0").cast("float64")) for part in parts)
    hour = np.where(flags(half) == "", hour, hour % 12 + 12 * (flags(half) == "p"))
    return ((hour + minute / 60 + second / 3600) / 24)[text.codes]


def numbered_days(numbers: np.ndarray) -> np.ndarray | None:
    """Returns days since 1970 if the numbers are all dates of one form: 20240131, a spreadsheet's 45322, Unix time."""
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if 18e6 < low <= high < 22e6:
        values, codes = np.unique(numbers, return_inverse=True)
        days = _days(np.char.mod("%.0f", values), day_first=False)
        return days[codes] if (np.isnan(days) == np.isnan(values)).all() else None
    for least, most, per_day, start in SPREADSHEET_DAYS, UNIX_SECONDS, UNIX_MILLISECONDS:
        if least < low <= high < most:
            return numbers / per_day - start
    return numbers if np.isnan(low) else None


def read_dates(table: Table, column: str, order: str, remedy: str = "") -> tuple[np.ndarray, str]:
    """Reads a column of dates. Returns the days since 1970, NaN where missing, and the order of day and month.

    The order is `day_first` or `month_first` if the column shows which, and otherwise `order`.
    """
    text = table.columns[column]
    if not isinstance(text, Text):
        if (numbered := numbered_days(text)) is None:
            raise table.fault(column, ~np.isnan(text), "It is a column of dates: write them as 2024-01-31.")
        return numbered, order
    filled = ~flags(is_among(text.values, NO_NUMBER))
    values, days = text.values.to_numpy(zero_copy_only=False), np.full(len(filled), np.nan)
    year_last = text.matching(YEAR_LAST)
    others = text.matching(DATE) & ~year_last
    days[others] = _days(values[others], day_first=False)
    if year_last.any():
        parts = text.values.filter(year_last).to_pandas().str.extract(r"(\d+)\D(\d+)").astype(int).to_numpy()
        shown = [name for name, most in zip(("day_first", "month_first"), parts.max(axis=0), strict=True) if most > 12]
        if len(shown) == 1:
            order = shown[0]
        elif len(shown) == 2 or (order == "auto" and (parts[:, 0] != parts[:, 1]).any()):
            doubtful = year_last.copy()
            doubtful[year_last] = parts[:, 1] > 12 if shown else parts[:, 0] != parts[:, 1]
            problem = "Other dates have the day first" if shown else "Set dataset.dates=day_first or month_first"
            raise table.fault(
                column, doubtful[text.codes], f"{problem}; dates written as 2024-01-31 need no such choice."
            )
        days[year_last] = _days(values[year_last], day_first=order == "day_first")
    if (wrong := filled & np.isnan(days)).any():
        raise table.fault(column, wrong[text.codes], f"It is a column of dates: mend or empty the cell{remedy}.")
    return days[text.codes], order


def _days(values: np.ndarray, day_first: bool) -> np.ndarray:
    import pandas as pd

    def read(texts: np.ndarray, form: str | None) -> np.ndarray:
        dates = pd.to_datetime(texts, format=form, dayfirst=day_first, errors="coerce", utc=True)
        # In microseconds, since nanoseconds end in 2262 and databases write 9999-12-31 for "never".
        return (dates.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")

    with warnings.catch_warnings(action="ignore"):  # pandas warns when it finds no one format
        days = read(values, None)
    if (left := np.isnan(days)).any():  # in other formats than the first, which pandas must then take one by one
        days[left] = read(values[left], "mixed")
    return days
