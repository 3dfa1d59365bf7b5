"""Labels or numbers, as a user wrote them, made into targets."""

import numpy as np

from regbench.data.examples import Targets
from regbench.errors import BadInput

MOST_NUMBERED_CLASSES = 20  # whole numbers with more values than this are measurements, in a table
MOST_CLASSES = 100_000
EXAMPLES_PER_CLASS = 5  # on average; with fewer, whole numbers are measurements


def label_text(value: object) -> str:
    """A label's name. 3, 3.0 and b"3" are one label."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def make_targets(values: np.ndarray, task: str, where: str, *, any_numbering: bool = False) -> Targets:
    """`values` holds text, booleans or finite numbers, (n,) or (n, outputs). `where` names them in messages.

    With `any_numbering`, whole numbers without gaps are classes however many there are, as in an array of labels."""
    numeric = values.dtype.kind in "iuf"
    if values.ndim == 2:
        if task == "classification" or not numeric:
            raise BadInput(f"{where} has {values.shape[1]} values for each example; classification needs one label.")
        return Targets(values.astype(np.float32))
    labels, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(labels) == 1:
        raise BadInput(f"{where} has one value only, {label_text(labels.tolist()[0])!r}: there is nothing to learn.")
    if task == "regression" and values.dtype.kind not in "iufb":
        raise BadInput(f"dataset.task=regression needs numbers, but {where} holds {label_text(labels[0])!r}.")
    if task == "regression" or (task == "auto" and numeric and not _number_classes(labels, len(values), any_numbering)):
        return Targets(values.astype(np.float32)[:, None])
    classes = tuple(map(label_text, labels.tolist()))
    if len(classes) > MOST_CLASSES:
        raise BadInput(f"{where} has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}.")
    if lonely := [classes[index] for index in np.flatnonzero(counts == 1)]:
        others = f" (as have {len(lonely) - 1:,} more classes)" if lonely[1:] else ""
        remedy = ", or set dataset.task=regression if the values are amounts" if numeric else ""
        raise BadInput(
            f"The class {lonely[0]!r} of {where} has one example only{others}, so it cannot be both learned and "
            f"scored. Add examples, merge it with another class or remove it{remedy}."
        )
    return Targets(numbers.astype(np.int64), classes)


def _number_classes(labels: np.ndarray, examples: int, any_numbering: bool) -> bool:
    if len(labels) == 2:
        return True
    gapless = any_numbering and float(labels[-1]) - float(labels[0]) == len(labels) - 1
    few = len(labels) <= MOST_NUMBERED_CLASSES and examples >= EXAMPLES_PER_CLASS * len(labels)
    return bool((labels % 1 == 0).all()) and (few or (gapless and examples >= 2 * len(labels)))
