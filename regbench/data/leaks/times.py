"""Whether a column of dates says when rows happened, so that a row's neighbours in time give its target away."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from regbench.data.examples import Targets
from regbench.data.tables.cells import Table
from regbench.data.tables.dates import UNIX_SECONDS, numbered_days

BIRTH = re.compile(r"birth|born|(^|[\W_])dob($|[\W_])", re.IGNORECASE)
UNIX_NAME = re.compile(r"time|epoch|unix|created|updated|when|(^|[\W_])(t|ts|dt)$", re.IGNORECASE)
# The parts of a date, by their columns' names, in days. Every month counts as 31, which keeps the order.
UNITS = {"year|yr": 372, "month|mo|mnth": 31, "day|day_?of_?month": 1, "hour|hr": 1 / 24}
STRETCHES, SHORTEST_STRETCH = 9, 50  # the shortest is in distinct dates
STANDARD_ERRORS, LEAST_CORRELATION = 3.5, 0.1
MOST_CLASSES = 3
SMOOTH = 1e-8  # A trend that leaves less than this share of the variance explains everything.


def dates_in_numbers(table: Table, inputs: Collection[str]) -> dict[str, np.ndarray]:
    """Returns the days of each column of Unix time, and those of a column of years that has its months beside it."""
    numbers = {name: cells for name, cells in table.columns.items() if name in inputs and isinstance(cells, np.ndarray)}
    found = {
        name: days
        for name, cells in numbers.items()
        if UNIX_NAME.search(name) and np.fmin.reduce(cells) > UNIX_SECONDS[0]
        if (days := numbered_days(cells)) is not None
    }
    parts = {unit: name for name in numbers for unit in UNITS if re.fullmatch(unit, name, re.IGNORECASE)}
    year, month, *_ = UNITS
    if year in parts and month in parts:
        found[parts[year]] = np.sum([numbers[name].astype(float) * UNITS[unit] for unit, name in parts.items()], 0)
    return found


def find_time(dates: Mapping[str, np.ndarray], targets: Targets, keys: np.ndarray) -> str | None:
    """Returns the date column in which near rows have the most alike targets, if any shows such a likeness.

    `keys` order the rows of one date.
    """
    scores = {name: _evidence(days, targets, keys) for name, days in dates.items() if not BIRTH.search(name)}
    return max((name for name in scores if scores[name] > 1), key=scores.__getitem__, default=None)


def _evidence(days: np.ndarray, targets: Targets, keys: np.ndarray) -> float:
    """Returns a score that is above 1 if rows that are near in time have alike targets.

    It also tries means over dates and over periods, which show a likeness that single rows are too noisy to show.
    """
    if 2 * np.isnan(days).sum() > len(days):
        return 0
    order = np.lexsort((keys, days))[: np.count_nonzero(~np.isnan(days))]
    days, values = days[order], targets.values[order]
    if targets.classes:
        commonest = np.argsort(-np.bincount(values), kind="stable")[: min(MOST_CLASSES, len(targets.classes) - 1)]
        series = [(values == label).astype(float) for label in commonest]
    else:
        series = [values[:, 0].clip(*np.quantile(values, [0.01, 0.99])).astype(float)]
    date = np.unique(days, return_inverse=True)[1]
    period = date * min(date[-1] + 1, STRETCHES * SHORTEST_STRETCH) // (date[-1] + 1)
    scales = np.arange(len(days)), date, period
    return max(_likeness(_means(days, scale), _means(one, scale)) for one in series for scale in scales)


def _means(values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    return np.bincount(bins, values) / np.bincount(bins)


def _likeness(days: np.ndarray, values: np.ndarray) -> float:
    """Returns how strongly neighbouring values correlate once a trend is removed, over what chance could give.

    The trend is a parabola in each stretch of time. The median over the stretches ignores a single step, such as the
    one at the age of retirement.
    """
    correlations = []
    count = np.clip((1 + np.count_nonzero(np.diff(days) > 0)) // SHORTEST_STRETCH, 1, STRETCHES)
    for when, what in zip(np.array_split(days, count), np.array_split(values, count), strict=True):
        powers = np.vander((when - when.mean()) / (np.ptp(when) or 1), 3)
        rest = what - powers @ np.linalg.lstsq(powers, what)[0]
        rough = np.ptp(what) > 0 and rest.var() > SMOOTH * values.var()
        correlations.append(rest[1:] @ rest[:-1] / (rest @ rest) if rough else 0)
    typical = sorted(correlations)[(len(correlations) - 1) // 2]
    return float(typical / max(LEAST_CORRELATION, STANDARD_ERRORS / np.sqrt(len(days))))
