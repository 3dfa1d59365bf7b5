"""Labels or numbers, as a user wrote them, made into targets."""

from collections.abc import Sequence

import numpy as np

from regbench.data.examples import Targets
from regbench.errors import BadInput

MOST_NUMBERED_CLASSES = 20  # whole numbers with more values than this are measurements, in a table
MOST_CLASSES = 25_000
MOST_SHOWN = 10
LEAST_FLAGS = 0.95  # If more than this share of several targets is 0 or 1, the rest are slips.
EXAMPLES_PER_CLASS = 5  # on average; with fewer, whole numbers are measurements


def label_text(value: object) -> str:
    """Returns a label's name. 3, 3.0 and b"3" are one label."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def make_targets(values: np.ndarray, task: str, where: str, *, any_numbering: bool = False) -> Targets:
    """Makes classes, labels or amounts of `values`: text, booleans or finite numbers, (n,) or (n, outputs).

    `where` names them in messages. With `any_numbering`, whole numbers that have no gaps, or that each come often, are
    classes however many there are, as in an array of labels.
    """
    numeric = values.dtype.kind in "iuf"
    if values.ndim == 2:
        return several_targets(values, [str(number) for number in range(values.shape[1])], task, where)
    labels, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
    if task == "regression" and values.dtype.kind == "U":
        raise BadInput(f"dataset.task=regression needs numbers, but {where} holds {label_text(labels[0])!r}.")
    amounts = task == "auto" and numeric and not _number_classes(labels, counts, any_numbering)
    if len(labels) > 1 and (task == "regression" or amounts):
        return Targets(values.astype(np.float32)[:, None])
    remedy = ", or set dataset.task=regression if the values are amounts" if numeric else ""
    return class_targets(tuple(map(label_text, labels.tolist())), numbers, where, remedy)


def several_targets(values: np.ndarray, names: Sequence[str], task: str, where: str) -> Targets:
    """Makes targets of several columns. Columns of 0 or 1 are labels; other numbers are a regression's outputs."""
    if task == "classification" or values.dtype.kind == "U":
        raise BadInput(
            f"There are {len(names)} values for each example in {where}, and a class is one. "
            "Several must be 0 or 1 (dataset.task=multilabel), or amounts."
        )
    is_flag = (values == 0) | (values == 1)
    meant_as_labels = is_flag.all(axis=0).any() and is_flag.mean() > LEAST_FLAGS
    if task == "regression" or (task == "auto" and not meant_as_labels):
        return Targets(values.astype(np.float32))
    check_flags(values, names, where, ", or set dataset.task=regression if the values are amounts")
    if not values.any() or values.all():
        raise BadInput(f"Every label of every example in {where} is {values.flat[0]:g}, so there is nothing to learn.")
    return Targets(values.astype(np.float32), labels=tuple(names))


def check_flags(values: np.ndarray, names: Sequence[str], where: str, remedy: str = "") -> None:
    if (wrong := (values != 0) & (values != 1)).any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        raise BadInput(
            f"The label {names[column]!r} of {where} is {values[row, column]:g} in example {row + 1:,}. "
            f"Each label must be 0 or 1: mend it{remedy}."
        )


def class_targets(classes: tuple[str, ...], numbers: np.ndarray, where: str, remedy: str = "") -> Targets:
    if len(classes) == 1:
        raise BadInput(f"There is one class only, {classes[0]!r}, in {where}: at least two are needed.")
    if len(classes) > MOST_CLASSES:
        raise BadInput(f"There are {len(classes):,} classes in {where}, and the limit is {MOST_CLASSES:,}.")
    if lonely := [classes[index] for index in np.flatnonzero(np.bincount(numbers) == 1)]:
        others = f" (as have {len(lonely) - 1:,} more classes)" if lonely[1:] else ""
        raise BadInput(
            f"The class {lonely[0]!r} of {where} has one example only{others}, so it cannot be both learned and "
            f"scored. Add examples, merge it with another class or remove it{remedy}."
        )
    return Targets(numbers.astype(np.int64), classes)


def positive_class(targets: Targets, rows: np.ndarray | slice = slice(None)) -> int | None:
    """Returns the rarer of two classes in these rows, or the second if they tie. Other tasks get None."""
    return int(targets.values[rows].mean() <= 0.5) if len(targets.classes) == 2 else None


def describe(targets: Targets, name: str, guessed: bool = False) -> str:
    """Returns a note on the target for the user. `guessed` says that its numbers could have meant the other task."""
    if targets.labels:
        each = f"{len(targets.labels):,} labels, of which an example has {targets.values.sum(1).mean():.2g} on average"
        return f"Target {name}: multi-label, {each}."
    if not targets.classes:
        whole = guessed and targets.values.shape[1] == 1 and (targets.values % 1 == 0).all()
        other = " For labels, set dataset.task=classification." if whole else ""
        return f"Target {name}: regression.{other}"
    shown = ", ".join(targets.classes[:MOST_SHOWN]) + (", …" if targets.classes[MOST_SHOWN:] else "")
    other = " For amounts, set dataset.task=regression." if guessed and targets.classes[2:] else ""
    return f"Target {name}: classification, {len(targets.classes):,} classes ({shown}).{other}"


def _number_classes(labels: np.ndarray, counts: np.ndarray, any_numbering: bool) -> bool:
    if len(labels) == 2:
        return True
    examples = counts.sum()
    gapless = float(labels[-1]) - float(labels[0]) == len(labels) - 1 and examples >= 2 * len(labels)
    few = len(labels) <= MOST_NUMBERED_CLASSES and examples >= EXAMPLES_PER_CLASS * len(labels)
    numbered = any_numbering and (gapless or counts.min() >= EXAMPLES_PER_CLASS)
    return bool((labels % 1 == 0).all() and (few or numbered))
