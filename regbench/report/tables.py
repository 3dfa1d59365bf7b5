"""The report's columns as text, for every format that people read."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from regbench.config.keys import regularizer_of, stack_name
from regbench.report.groups import Group
from regbench.report.labels import as_overrides, as_typed
from regbench.report.sections import Report, Section
from regbench.report.statistics import Estimate
from regbench.report.verdicts import Comparison
from regbench.wording import duration, plain

SHARES = ("accuracy", "ece", "f1", "auc", "precision", "sparsity")  # shown in percent
NAMES = {
    "ece": "ECE",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "auc": "AUC",
    "f1": "F1",
    "macro_f1": "macro-F1",
    "top5_accuracy": "top-5",
}
EDGE = "†"  # after a chosen value that is at the edge of its range


@dataclass
class Column:
    title: str
    cells: list[str]
    values: list[float | None] | None = None  # what a column of numbers sorts by
    verdicts: list[str] | None = None  # what each cell is coloured by


@dataclass
class Table:
    title: str
    labels: Column
    blocks: list[list[Column]]  # a narrow terminal keeps each block's columns together
    note: str = ""  # goes under the table

    def __post_init__(self) -> None:
        filled = ([column for column in block if any(column.cells)] for block in self.blocks)
        self.blocks = [block for block in filled if block]

    @property
    def columns(self) -> list[Column]:
        return [self.labels, *(column for block in self.blocks for column in block)]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))

    def add_row(self, label: str, cells: dict[str, str]) -> None:
        """Appends a row of text. `cells` is keyed by the titles of the columns."""
        for column in self.columns:
            column.cells.append(label if column is self.labels else cells.get(column.title, ""))
            if column.values is not None:
                column.values.append(None)
            if column.verdicts is not None:
                column.verdicts.append("")


def metric_name(metric: str) -> str:
    return " ".join(NAMES.get(word, word.replace("_", " ")) for word in plain(metric).split())


def scale_of(metric: str) -> int:
    return 100 if re.split("[ _/]", metric)[-1] in SHARES else 1


def with_unit(metric: str) -> str:
    return metric_name(metric) + (" (%)" if scale_of(metric) > 1 else "")


def section_table(found: Report, section: Section, detailed: bool = False, with_chosen: bool = True) -> Table:
    """Builds a section's main table. `detailed` shows loss, calibration and the like for test as well as dev."""
    groups, metric = section.groups, section.metric
    splits = ["dev" if any(group.score("dev") for group in groups) else "test"]
    if detailed:
        splits = ["dev", "test"]
    others = [
        number_column(f"{split} {metric_name(other)}", [group.score(split, other) for group in groups], other)
        for other in ("loss", "ece", "r2", "robust_accuracy")
        for split in splits
        if other != metric
    ]
    return Table(
        f"{', '.join(subject(section))}: {with_unit(metric)}, best on dev first",
        Column("group", [group.label for group in groups]),
        [
            score_columns(groups, metric),
            baseline_columns(found, section),
            chosen_columns(groups) if with_chosen else [],
            [*others, _gaps(groups, metric), _times(groups)],
        ],
    )


def evaluation_tables(groups: Sequence[Group]) -> list[Table]:
    """Returns one table of what `regbench eval` found, or none if no run was evaluated."""
    groups = [group for group in groups if any(run.evaluation for run in group.runs)]
    titles = dict.fromkeys(title for group in groups for run in group.runs for title in run.evaluation)
    blocks = [[_evaluation_column(groups, title)] for title in titles]
    labels = Column("group", [group.label for group in groups])
    return [Table("From regbench eval, on test", labels, blocks)] if groups else []


def subject(section: Section) -> list[str]:
    """Returns the words that name a section in a title.

    They are its data, its model and stack where the labels do not name them, and whatever else names its column.
    """
    models = {group.settings.get("model.name") or group.settings.get("model") for group in section.groups}
    stacks = {stack_name(group.stack) if group.shown else "none" for group in section.groups}
    shared = [section.data, *(next(iter(each)) for each in (models, stacks) if len(each) == 1)]
    words = [plain(each) for each in shared if each not in (None, "none", "")]
    overrides = re.split(r",(?=[\w.]+=)", section.column) if section.column else []
    return words + [override for override in overrides if override.partition("=")[2] not in words]


def chosen_columns(groups: Sequence[Group]) -> list[Column]:
    """Returns a column of chosen values for each key that was searched. The regularizers' keys share one."""
    rows = []
    for group in groups:
        values = chosen_values(group)
        strengths = {key: value for key, value in values.items() if regularizer_of(key)}
        owners = set(map(regularizer_of, strengths))
        row = {plain(key.rpartition(".")[2]): value for key, value in values.items() if key not in strengths}
        # A strength is named with its regularizer only where the row has several.
        named = {key.split(".", 1 if len(owners) > 1 else 2)[-1]: value for key, value in strengths.items()}
        rows.append(row | {"strength": plain(" ".join(as_overrides(named)))})
    titles = sorted(dict.fromkeys(title for row in rows for title in row), key=lambda title: title == "strength")
    return [Column(title, [row.get(title, "") for row in rows]) for title in titles]


def chosen_values(group: Group) -> dict[str, str]:
    """Returns what the group's search picked, by key, with a mark on each value at the edge of its range."""
    if not group.search:
        return {}
    marks = dict.fromkeys(group.search.edges, EDGE)
    return {key: plain(as_typed(value)) + marks.get(key, "") for key, value in group.search.chosen.items()}


def score_columns(groups: Sequence[Group], metric: str) -> list[Column]:
    counts = [f"{len(g.runs)}/{len(g.attempts)}" if not g.is_complete else str(len(g.runs)) for g in groups]
    scores = number_columns({split: [group.score(split) for group in groups] for split in ("dev", "test")}, metric)
    return [Column("n", counts, [len(group.runs) for group in groups]), *scores]


def baseline_columns(found: Report, section: Section) -> list[Column]:
    """Returns the columns that set each group against its baseline: Δ dev, Δ test and the verdict."""
    dev, test, verdicts = difference_columns([found.comparisons.get(group) for group in section.groups], section.metric)
    words = [
        "baseline" if found.is_baseline(g) else cell for g, cell in zip(section.groups, verdicts.cells, strict=True)
    ]
    return [dev, test, _verdict_column(words)]


def difference_columns(comparisons: Sequence[Comparison | None], metric: str) -> list[Column]:
    gains = {f"Δ {split}": [c.difference(split) if c else None for c in comparisons] for split in ("dev", "test")}
    verdicts = _verdict_column([each.words if each else "" for each in comparisons])
    return [*number_columns(gains, metric, sign="+"), verdicts]


def _verdict_column(words: list[str]) -> Column:
    return Column("verdict", words, verdicts=list(words))


def number_columns(estimates: dict[str, list[Estimate | None]], metric: str, sign: str = "") -> list[Column]:
    """Formats columns of estimates, all with the same number of decimals."""
    show = formatter([each for column in estimates.values() for each in column if each], metric, sign)
    return [
        Column(title, [show(each) if each else "" for each in column], _means(column))
        for title, column in estimates.items()
    ]


def number_column(title: str, estimates: list[Estimate | None], metric: str) -> Column:
    return number_columns({title: estimates}, metric)[0]


def formatter(estimates: Sequence[Estimate], metric: str, sign: str = "") -> Callable[[Estimate], str]:
    """Returns a function that formats an estimate, with decimals that suit these estimates.

    A percentage gets one decimal, a typical value three digits, and a typical difference (with `sign`) two.
    There is one more where the intervals would round to nothing.
    """
    scale = scale_of(metric)
    typical = median([max(abs(each.mean), each.ci95 or 0) for each in estimates] or [0])
    digits = 2 if sign else 3
    decimals = 1 if scale > 1 else max(0, digits - 1 - math.floor(math.log10(typical or 1)))
    if (widths := [each.ci95 * scale for each in estimates if each.ci95]) and median(widths) < 2 * 10**-decimals:
        decimals += 1

    def number(value: float, sign: str = "") -> str:
        plain_digits = decimals <= 6 and abs(value) < max(1e4, 100 * typical)
        return f"{value:{sign}z.{decimals}f}" if plain_digits else f"{value:{sign}.1e}"

    return lambda each: number(each.mean * scale, sign) + ("" if each.ci95 is None else f"±{number(each.ci95 * scale)}")


def _means(estimates: Iterable[Estimate | None]) -> list[float | None]:
    return [each.mean if each else None for each in estimates]


def _gaps(groups: Sequence[Group], metric: str) -> Column:
    show = formatter([dev for group in groups if (dev := group.score("dev"))], metric)
    gaps = _means(group.estimate(lambda run: run.gap(metric)) for group in groups)
    return Column("gap", ["" if gap is None else show(Estimate(gap, 1)) for gap in gaps], gaps)


def _times(groups: Sequence[Group]) -> Column:
    seconds = _means(group.seconds for group in groups)
    return Column("time", ["" if each is None else duration(each) for each in seconds], seconds)


def _evaluation_column(groups: Sequence[Group], title: str) -> Column:
    """Builds a column of one evaluated figure. Where only some runs were evaluated, a cell says how many."""
    estimates = [group.evaluated(title) for group in groups]
    column = number_column(with_unit(title), estimates, title)
    column.cells = [
        f"{cell} (n={estimate.n})" if estimate and estimate.n < len(group.runs) else cell
        for cell, estimate, group in zip(column.cells, estimates, groups, strict=True)
    ]
    return column
