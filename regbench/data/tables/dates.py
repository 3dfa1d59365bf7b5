"""Dates as people write them, as days since 1970."""

import warnings

import numpy as np

from regbench.data.tables.cells import Table, Text, flags, is_among
from regbench.data.tables.numbers import NO_NUMBER

MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
TIME = r"([ t,]+\d{1,2}:\d\d.*)?"
YEAR_LAST = rf"(\d{{1,2}}/\d{{1,2}}/(\d\d)?\d\d|\d{{1,2}}[.-]\d{{1,2}}[.-]\d{{4}}|\d\d\.\d\d\.\d\d){TIME}"
YEAR_FIRST = rf"(\d{{4}}[/.-]\d{{1,2}}[/.-]\d{{1,2}}|(19|20)\d\d-(0\d|1[0-2])){TIME}"
WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
NAMED_MONTH = rf"{WEEKDAY}(\d{{1,2}}[ -]{MONTH}[ ,-]+(\d\d)?\d\d|{MONTH} (\d{{1,2}},? )?\d{{4}}){TIME}"
DATE = "|".join([YEAR_LAST, YEAR_FIRST, NAMED_MONTH])


def read_dates(table: Table, column: str, order: str, remedy: str = "") -> tuple[np.ndarray, str]:
    """The days, NaN where missing; and `day_first` or `month_first` if the column shows which, or else `order`."""
    text = table.columns[column]
    if not isinstance(text, Text):
        if not np.isnan(text).all():
            raise table.fault(column, ~np.isnan(text), "It is a column of dates: write them as 2024-01-31.")
        return text, order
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
