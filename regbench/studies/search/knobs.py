"""A knob is a key that is searched, with the values that it may take."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from regbench.errors import BadInput
from regbench.settings import convert

SCALES = ("linear", "log", "times")
ROUND_NUMBERS = (1, 1.5, 2, 3, 5, 7)  # in each power of ten, so that a chosen value reads well
LINEAR_STEPS = 8
POWERS_BEYOND = 3  # by how many powers of ten a range may widen at each end


class Span(NamedTuple):
    """A range as a file states it. `times` multiplies the key's usual value, on a log scale."""

    scale: str
    low: float
    high: float
    widens: bool = True  # the search may go past its ends


@dataclass(frozen=True)
class Knob:
    key: str
    values: list[float]  # rising, about evenly on their scale
    first: int  # the search begins between these two places in `values`, and widens where its best is at an end
    last: int
    usual: int  # the place of what `regbench train` would use, or of the nearest to it

    def place_of(self, value: float) -> int:
        return min(range(len(self.values)), key=lambda place: abs(self.values[place] - value))


def read_span(key: str, stated: Any, widens: bool) -> Span:
    if isinstance(stated, dict) and len(stated) == 1:
        ((scale, ends),) = stated.items()
        ends = convert(key, ends, list[float])
        if scale in SCALES and len(ends) == 2 and ends[0] < ends[1] and (scale == "linear" or ends[0] > 0):
            return Span(scale, ends[0], ends[1], widens)
    raise BadInput(
        f"The range of {key} is {stated}. Write {{linear: [LOW, HIGH]}} with LOW below HIGH or, with ends above 0, "
        "log or times for linear."
    )


def make_knob(key: str, span: Span, usual: Any, is_allowed: Callable[[float], bool] = lambda value: True) -> Knob:
    """Builds the knob that searches a key over `span`.

    `usual` is the key's value in a plain run. If that is a whole number, so are all the values.
    """
    if type(usual) not in (int, float) or (span.scale == "times" and usual <= 0):
        raise BadInput(f"{key} has a range, but its value {usual} is not a number that such a range can vary.")
    low, high = (_rounded(end * usual) if span.scale == "times" else end for end in (span.low, span.high))
    if span.scale == "linear":
        steps = range(-LINEAR_STEPS, 2 * LINEAR_STEPS + 1)
        numbers = [_rounded(low + step * (high - low) / LINEAR_STEPS, (high - low) / 100) for step in steps]
    else:
        powers = range(math.floor(math.log10(low)) - POWERS_BEYOND, math.ceil(math.log10(high)) + POWERS_BEYOND)
        numbers = [float(f"{number}e{power}") for power in powers for number in ROUND_NUMBERS]
    inside = [low, high, min(max(usual, low), high), *(number for number in numbers if low < number < high)]
    beyond = [number for number in numbers if number > 0 and not low <= number <= high] if span.widens else []
    exact = (lambda number: max(round(number), 1)) if isinstance(usual, int) else float
    values = [value for value in sorted(set(map(exact, inside + beyond))) if is_allowed(value)]
    places = [place for place, value in enumerate(values) if exact(low) <= value <= exact(high)]
    if not places:
        raise BadInput(f"The range of {key}, from {low:g} to {high:g}, holds no value that the key takes.")
    return Knob(key, values, places[0], places[-1], min(places, key=lambda place: abs(values[place] - usual)))


def listed_knob(key: str, values: list[float]) -> Knob:
    """Builds the knob of a key whose values the user has listed."""
    return Knob(key, sorted(values), 0, len(values) - 1, (len(values) - 1) // 2)


def _rounded(value: float, precision: float | None = None) -> float:
    """Rounds to two significant digits, or to the decimal place of `precision`."""
    return float(f"{value:.2g}") if precision is None else round(value, -math.ceil(math.log10(precision)))
