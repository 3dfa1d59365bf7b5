"""The numbers that a sweep varies, and their places on an axis."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from regbench.config.keys import stack_name
from regbench.report.groups import Group
from regbench.report.labels import as_overrides, as_typed, is_number

MOST_TICKS = 10
LETTERS_ACROSS = 55  # how many fit along a panel's axis
# Ratios of the largest value to the smallest. Below the first an axis is linear, and from the second it is logarithmic.
NARROW_RANGE, WIDE_RANGE = 8, 30

Series = dict[str, list[Group]]  # by what the groups share


def size_of(value: Any) -> float | None:
    """Returns a number itself, the sum of a list of numbers such as widths, or None for anything else."""
    parts = value if isinstance(value, tuple) else (value,)
    return sum(parts) if parts and all(map(is_number, parts)) else None


def swept_values(groups: Sequence[Group], name: str) -> list[Any]:
    """Returns the values that the groups give `name`, in rising order, or an empty list unless all have a size.

    Null, for "all" or "off", is left out.
    """
    values = {value for group in groups if (value := group.shown.get(name)) is not None}
    return [] if None in map(size_of, values) else sorted(values, key=lambda value: (size_of(value), str(value)))


def series_along(groups: Sequence[Group], names: Sequence[str]) -> Series:
    """Returns the groups that set all of `names`, keyed by their other settings, with the best first."""
    stacks_differ = len({group.stack for group in groups}) > 1
    series = defaultdict(list)
    for group in groups:
        if all(group.shown.get(name) is not None for name in names):
            words = as_overrides({name: value for name, value in group.shown.items() if name not in names})
            if stacks_differ or not words:
                words.insert(0, stack_name(group.stack))
            series[" ".join(words)].append(group)
    return dict(series)


def varying_series(groups: Sequence[Group], names: Sequence[str]) -> Series:
    """Returns the series in which each of `names` has more than one value."""
    return {
        label: members
        for label, members in series_along(groups, names).items()
        if all(len({group.shown[name] for group in members}) > 1 for name in names)
    }


def positions(values: Sequence[float]) -> list[float]:
    """Returns the place of each rising value on an axis.

    The scale is logarithmic if the range is wide or that spaces the values more evenly, and 0 is then a step below.
    """
    positive = np.array([value for value in values if value > 0], float)
    if len(positive) < 2 or min(values) < 0 or positive[-1] < NARROW_RANGE * positive[0]:
        return list(values)
    logs = np.log10(positive)
    steps, log_steps = np.diff(values), np.diff(logs)
    is_more_even = steps.max() * log_steps.min() <= log_steps.max() * steps.min() * 1.001
    if is_more_even and positive[-1] < WIDE_RANGE * positive[0]:
        return list(values)
    zero = float(logs[0] - max(np.median(log_steps), (logs[-1] - logs[0]) / MOST_TICKS))
    return [zero for value in values if value == 0] + logs.tolist()


def spaced(places: dict[Any, float], letters: int = LETTERS_ACROSS) -> list[Any]:
    """Picks the values to tick so that their labels do not collide. `places` maps rising values to their places."""
    first, *others = places
    letter = (max(places.values()) - places[first]) / letters
    kept = [first]
    for value in others:
        if places[value] - places[kept[-1]] >= letter * (len(tick(value) + tick(kept[-1])) / 2 + 0.5):
            kept.append(value)
    return kept


def tick(value: Any) -> str:
    if not isinstance(value, float):
        return as_typed(value)
    digits, _, exponent = f"{value:.2e}".partition("e")
    return f"{float(digits):g}e{int(exponent)}" if 0 < value < 0.001 else f"{value:.4g}"
