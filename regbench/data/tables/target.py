"""A table's target column, as classes or as numbers; or several, as labels or as numbers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regbench.data.examples import Targets
from regbench.data.outliers import usual_range
from regbench.data.tables.cells import Table, Text, is_missing
from regbench.data.tables.columns import FEW_VALUES, Categories, Spelling, is_boolean, kind_of, read_categories
from regbench.data.tables.numbers import parse, read_numbers
from regbench.data.targets import EXAMPLES_PER_CLASS, class_targets, describe, make_targets, several_targets
from regbench.errors import BadInput

WORD_MARKS = "na|n/a|nat|null"  # marks of a missing cell that could also be labels
USUAL_MARKED_SHARE = 0.2  # of rows; a mark that is commoner may well be a class
WILD_GAP = 100  # A target is wild only beyond a wider gap than an input, since it cannot be mended.


def possible_names(target: str | list[str]) -> list[str]:
    """Returns the columns that `dataset.target` may mean. What reads as a list may also be one name with brackets."""
    return [target] if isinstance(target, str) else [f"[{','.join(target)}]", *target]


def target_columns(table: Table, target: str | list[str]) -> list[str]:
    whole, *listed = possible_names(target)
    if not listed or table.find(whole):
        return [table.choose("target", whole)]
    columns = [table.choose("target", name) for name in listed]
    if repeated := [column for column, count in Counter(columns).items() if count > 1]:
        raise BadInput(f"dataset.target names the column {repeated[0]!r} twice. Name each once.")
    return columns


def without_missing_targets(table: Table, columns: Sequence[str], missing_target: str) -> tuple[Table, np.ndarray]:
    """Returns the table of the rows that have every target, and which rows those are."""
    if columns[1:] and missing_target == "label":
        raise BadInput("dataset.missing_target=label makes a class, which several target columns do not have.")
    missing = np.logical_or.reduce([_missing_targets(table, column, missing_target) for column in columns])
    if missing.all():
        raise BadInput(f"Every row of {table.name} lacks one of its targets. If an empty cell means no, write 0 there.")
    lacking = "an empty target" if columns[1:] else "no target"
    rows, note = np.flatnonzero(~missing), f"Rows of {table.name} with {lacking}, left out: {missing.sum():,}."
    return table.subset(rows, note) if missing.any() else table, rows


def _missing_targets(table: Table, column: str, missing_target: str) -> np.ndarray:
    missing = is_missing(cells := table.columns[column])
    if missing_target == "label":
        missing = is_missing(_with_marks(table, column))
    elif isinstance(cells, Text) and _holds_numbers(table, column, "auto"):
        parsed = parse(cells, table.decimal)
        # Among a few numbers, "-" or "none" may be a class.
        if missing_target == "drop" or np.count_nonzero(parsed.numeric) > FEW_VALUES:
            missing = (np.isnan(parsed.numbers) & ~parsed.wrong)[cells.codes]
    elif isinstance(cells, Text) and missing_target == "auto" and missing.any():
        _refuse_doubtful_mark(table, column, cells)
    if missing.all():
        raise table.fault(column, missing, "The target is missing in every row: fill it in.")
    if missing.any() and missing_target == "refuse":
        raise table.fault(column, missing, "The target is missing: fill it in, or set dataset.missing_target=drop.")
    return missing


def _with_marks(table: Table, column: str) -> Text:
    return Text.of(table.written[column], missing=("",))


def _refuse_doubtful_mark(table: Table, column: str, labels: Text) -> None:
    """Refuses a mark such as NA among the labels where it might be a class and not a missing value.

    That is so beside codes such as EU, beside cells that are truly empty, or when the mark is common.
    """
    written = _with_marks(table, column)
    marked = written.matching(WORD_MARKS)
    beside_codes = all(
        len(label) == 2 or (len(label) < 5 and label.isupper()) for label in labels.values.to_pylist() if label
    )
    doubtful = beside_codes or not written.filled.all() or written.count(marked) > USUAL_MARKED_SHARE * len(table)
    if marked.any() and doubtful and not is_boolean(table, column):
        raise replace(table, columns={column: written}).fault(
            column,
            marked[written.codes],
            "If that is a class, set dataset.missing_target=label. If it means that the target is missing, "
            "dataset.missing_target=drop leaves those rows out.",
        )


def read_target(
    tables: Sequence[Table], target: str | list[str], task: str, spelling: Spelling, marks: bool
) -> tuple[Targets, tuple[str, ...]]:
    """Returns the targets of all the tables, and notes for the user.

    The first table decides whether the target holds numbers. With `marks`, NA is a label.
    """
    columns = [target_columns(table, target) for table in tables]
    if columns[0][1:]:
        values = np.concatenate([several_numbers(*pair) for pair in zip(tables, columns, strict=True)])
        targets = several_targets(values, columns[0], task, f"dataset.target in {tables[0].name}")
        return targets, (describe(targets, f"{columns[0][0]} and {len(columns[0]) - 1:,} more"),)
    found = [(table, names[0]) for table, names in zip(tables, columns, strict=True)]
    main, column = found[0]
    where = f"the target {column!r} in {main.name}"
    if task == "auto" and column in main.categorical:
        task = "classification"
    numeric = _holds_numbers(main, column, task) and not (marks and is_missing(main.columns[column]).any())
    if task == "regression" or (numeric and (spelling.by_value or not _holds_codes(main, column, task))):
        targets = make_targets(np.concatenate([target_numbers(*pair) for pair in found]), task, where)
        return targets, (describe(targets, column, guessed=task == "auto"),)
    labels = Categories.joined([read_labels(*pair, spelling, marks) for pair in found])
    targets = class_targets(tuple(labels.spellings), labels.codes, where)
    notes = [describe(targets, column, guessed=numeric and task == "auto")]
    by_case = replace(spelling, case_sensitive=True)
    if len(read_categories(main, column, by_case).keys) > len(read_categories(main, column, spelling).keys):
        notes.append("Labels that differ only in case are one class; dataset.case_sensitive=true parts them.")
    return targets, tuple(notes)


def read_labels(table: Table, column: str, spelling: Spelling, marks: bool) -> Categories:
    if marks:
        table = replace(table, columns={column: _with_marks(table, column)}, written={})
    return read_categories(table, column, spelling)


def several_numbers(table: Table, columns: Sequence[str]) -> np.ndarray:
    remedy = ", since each of several targets must be 0 or 1, or an amount"
    return np.stack([target_numbers(table, column, remedy) for column in columns], axis=1, dtype=np.float32)


def target_numbers(
    table: Table, column: str, remedy: str = "; a target of labels takes dataset.task=classification"
) -> np.ndarray:
    numbers = read_numbers(table, column, remedy)[0]
    if (missing := np.isnan(numbers)).any():
        problem = "The target is missing: fill it in, or train with dataset.missing_target=drop, or =label for a class."
        raise table.fault(column, missing, problem)
    return numbers


def refuse_wild_targets(tables: Sequence[Table], target: str | list[str], values: np.ndarray) -> None:
    for output, amounts in enumerate(values.T):
        _refuse_wild(tables, [target_columns(table, target)[output] for table in tables], amounts)


def _refuse_wild(tables: Sequence[Table], columns: Sequence[str], values: np.ndarray) -> None:
    centre, reach = usual_range(np.sort(values[: len(tables[0])]), WILD_GAP)
    wild = np.abs(values - centre) > WILD_GAP * reach
    parts = np.split(wild, np.cumsum([len(table) for table in tables[:-1]]))
    for table, column, part in zip(tables, columns, parts, strict=True):
        if part.any():
            raise table.fault(
                column,
                part,
                f"The other targets lie within {reach:.3g} of {centre:.3g}, so this would swamp every figure. Mend or "
                "empty the cell or, if it is right, set dataset.outliers=keep.",
            )


def _holds_numbers(table: Table, column: str, task: str) -> bool:
    cells = table.columns[column]
    if not isinstance(cells, Text):
        return True
    if is_boolean(table, column):
        return False
    parsed = parse(cells, table.decimal)
    if not np.isnan(parsed.numbers).any():
        return not parsed.unit or len(cells.values) > FEW_VALUES  # A few, such as "4 stars", are labels.
    return task == "auto" and bool(parsed.numeric.any()) and kind_of(table, column) == "number"


def _holds_codes(table: Table, column: str, task: str) -> bool:
    """Whether the numbers are labels that would lose something as numbers, as 007 and 1.10 do."""
    numbers = target_numbers(table, column)
    values = np.unique(numbers)
    classes = task == "classification" or len(values) == 2
    if not classes and len(numbers) < EXAMPLES_PER_CLASS * len(values):
        return False
    written = _with_marks(table, column)
    if written.matching(r"0\d+|\d{16,}").any():  # A leading zero, or more digits than a float holds.
        return True
    has_trailing_zeros = written.matching(r"\d+[.,]\d*[1-9]0+").any() and (values % 1).any()
    spellings = {Spelling().key(value) for value in written.values.to_pylist()}
    zeros_tell_apart = len(values) < len(spellings) <= 5 * FEW_VALUES
    return bool(has_trailing_zeros and (classes or zeros_tell_apart))
