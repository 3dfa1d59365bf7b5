"""From typed columns to the numbers that a model takes. What is learned from train is kept as plain JSON."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from regbench.data.limits import check_values
from regbench.data.outliers import median, usual_range
from regbench.data.tables.columns import Categories, Column, Values
from regbench.data.tables.numbers import LARGEST

Step = dict[str, Any]
FEWEST_SEEN = 2  # a category seen once in train could only be memorised
CLIP_REACHES, WILD_REACHES = 3, 10  # in units of how far train's usual values reach from their median
FEWEST_GAPS = 10  # in train, for a missing number to be worth an input of its own
CYCLES = {"year": 365.2425, "week": 7, "day": 1}
BLOCK_VALUES = 1 << 20
RULES = {
    "inputs": "The model takes the `inputs` of each entry of `columns`, in that order. It standardizes them itself.",
    "number": "The value, with true and yes as 1, false and no as 0, and `fill` where it is missing.",
    "valid": "Where it is given, a value outside this range counts as missing.",
    "clip": "Where it is given, the column's first input is then brought into this range. Cycles take the value as is.",
    "time": "The share of the day that has passed, or `fill`; then its `cycles`, as for a date.",
    "date": "Days since 1970-01-01 UTC, or `fill`; then for each period in `cycles`, sin and cos of 2π days / period.",
    "flag_missing": "Where true, one more input follows: 1 if the value was missing, else 0.",
    "category": "1 for the matching entry of `categories` and 0 for the others. Values are trimmed, and put in lower "
    'case unless `case_sensitive`; "" is a missing value; any other value gives all zeros. 3.0 is 3, but 007 is not '
    "7 and 1.10 is not 1.1, unless `legacy` is true or absent.",
}


def fit(column: Column, values: Values, train: np.ndarray, most_categories: int, clip: bool) -> Step:
    step: Step = {"name": column.name, "kind": column.kind}
    if isinstance(values, Categories):
        counts = np.bincount(values.codes[train], minlength=len(values.keys))
        commonest = np.argsort(-counts, kind="stable")[:most_categories]
        names = [values.keys[at] for at in np.sort(commonest[counts[commonest] >= FEWEST_SEEN])]
        return step | {"categories": names, "inputs": [f"{column.name}={name}" for name in names]}
    known = np.sort(values[train])
    known = known[: np.searchsorted(known, np.nan)]
    if clip and len(known) and column.kind != "time":
        centre, reach = usual_range(known)
        step["clip"] = _around(centre, CLIP_REACHES * reach)
        if column.kind == "number":
            low, high = step["valid"] = _around(centre, WILD_REACHES * reach)
            known = known[(known >= low) & (known <= high)]
    inputs = [column.name]
    if column.kind == "date":
        span = np.ptp(known) if len(known) else 0
        # A cycle tells something new if the dates go round it, and do not all fall on one point of it.
        cycles = {name: days for name, days in CYCLES.items() if span > days and np.ptp(known % days) > 0}
        step |= {"dates": column.dates, "cycles": list(cycles.values())}
    elif column.kind == "time":
        cycles, step["cycles"] = {"day": 1}, [1]
    else:
        cycles = {}
        step |= {"unit": column.unit, "binary": bool(((known == 0) | (known == 1)).all())}
    inputs += [f"{column.name} ({wave} of {name})" for name in cycles for wave in ("sin", "cos")]
    if flagged := len(train) - len(known) >= FEWEST_GAPS:
        inputs.append(f"{column.name} (missing)")
    return step | {"fill": median(known) if len(known) else 0.0, "flag_missing": flagged, "inputs": inputs}


def _around(centre: float, distance: float) -> list[float]:
    return [max(centre - distance, -LARGEST), min(centre + distance, LARGEST)]


def categorical_inputs(steps: Sequence[Step]) -> tuple[int, ...]:
    marks: list[bool] = []
    for step in steps:
        marks += [step["kind"] == "category" or step.get("binary", False)] * len(step["inputs"])
        if step.get("flag_missing"):
            marks[-1] = True
    return tuple(np.flatnonzero(marks).tolist())


def encode(steps: Sequence[Step], columns: Sequence[Values], rows: int) -> np.ndarray:
    width = sum(len(step["inputs"]) for step in steps)
    check_values(rows, width, "Use fewer rows, lower dataset.max_categories, or name columns in dataset.drop.")
    store = np.empty((rows, width), np.float32)
    places = [_places(step, values) for step, values in zip(steps, columns, strict=True)]
    height = max(1024, BLOCK_VALUES // max(1, width))
    for start in range(0, rows, height):  # in blocks, since writing whole columns of a row-major array is slow
        part, at = slice(start, start + height), 0
        block = np.zeros((width, len(store[part])), np.float32)
        for step, values in zip(steps, places, strict=True):
            _write(step, values[part], block[at : at + len(step["inputs"])])
            at += len(step["inputs"])
        store[part] = block.T
    return store


def _places(step: Step, values: Values) -> np.ndarray:
    """Returns numbers unchanged, and for categories each cell's place among the known ones, or -1."""
    if not isinstance(values, Categories):
        return values
    known = {name: place for place, name in enumerate(step["categories"])}
    return np.array([known.get(key, -1) for key in values.keys], np.int32)[values.codes]


def _write(step: Step, values: np.ndarray, inputs: np.ndarray) -> None:
    if step["kind"] == "category":
        known = np.flatnonzero(values >= 0)
        inputs[values[known], known] = 1
        return
    missing = np.isnan(values) | outside(step, "valid", values)
    filled = np.where(missing, step["fill"], values)
    inputs[0] = filled.clip(*step["clip"]) if "clip" in step else filled
    for number, period in enumerate(step.get("cycles", ())):
        angle = 2 * np.pi * (filled % period) / period
        inputs[1 + 2 * number], inputs[2 + 2 * number] = np.sin(angle), np.cos(angle)
    if step["flag_missing"]:
        inputs[-1] = missing


def outside(step: Step, limit: str, values: np.ndarray) -> np.ndarray:
    low, high = step.get(limit, (-np.inf, np.inf))
    return (values < low) | (values > high)


def outlier_notes(steps: Sequence[Step], columns: Sequence[Values]) -> tuple[str, ...]:
    pairs = zip(steps, columns, strict=True)
    far = {step["name"]: outside(step, "clip", one).sum() for step, one in pairs if isinstance(one, np.ndarray)}
    if not any(far.values()):
        return ()
    return (
        f"Cells far outside train's usual values, clipped or taken as missing (dataset.outliers): "
        f"{sum(far.values()):,}, most of them in {max(far, key=far.__getitem__)!r}.",
    )


def describe(step: Step, values: Values) -> str:
    """Says what was made of a column, in words that are the same for columns that were treated alike."""
    if isinstance(values, Categories):
        rest = "; rarer ones are ignored" if len(values.keys) > len(step["categories"]) else ""
        return f"Categories ({len(step['categories'])}{rest})"
    kind = "Yes or no" if step.get("binary") else {"date": "Dates", "time": "Times", "number": "Numbers"}[step["kind"]]
    unit = f" in {step['unit']}" if step.get("unit") else ""
    return kind + unit + (", with train's median where missing" if np.isnan(values).any() else "")
