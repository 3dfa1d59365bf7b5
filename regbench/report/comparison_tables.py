"""A comparison's tables: one of all the methods in all the columns, and then one for each column."""

from collections import Counter
from statistics import fmean

from regbench.report.groups import Group
from regbench.report.sections import Report, Section
from regbench.report.standings import standing
from regbench.report.tables import (
    Column,
    Table,
    baseline_columns,
    chosen_columns,
    formatter,
    score_columns,
    subject,
    with_unit,
)


def overview_tables(found: Report) -> list[Table]:
    """Returns one table with methods down and columns across, or none unless the comparison has several columns."""
    sections = [*found.sections, *found.empty_columns]
    if not found.is_comparison or len(sections) < 2:
        return []
    words = {section: [*subject(section), with_unit(section.metric)] for section in found.sections}
    first, *others = words.values()
    shared = [word for word in first if all(word in other for other in others)] if others else first[-1:]
    labels, columns = _methods(sections), []
    for section in sections:
        heading = ", ".join(word for word in words.get(section, subject(section)) if word not in shared)
        columns.append([_overview_column(found, section, heading, labels)])
    title = "Each method at its best, on test" + (f": {', '.join(shared)}" if shared else "")
    note = "Only clear verdicts against the baseline are marked."
    return [Table(title, Column("method", labels), columns, note)]


def column_table(found: Report, section: Section) -> Table:
    groups, metric = section.groups, section.metric
    count, dev, test = score_columns(groups, metric)
    _, gains, verdicts = baseline_columns(found, section)
    verdicts.cells = [cell or _status(group) for cell, group in zip(verdicts.cells, groups, strict=True)]
    has_overview = len(found.sections) + len(found.empty_columns) > 1
    scores = [dev] if has_overview else [dev, test]
    if not all(group.is_complete for group in groups):
        scores.insert(0, count)
    table = Table(
        f"{', '.join(subject(section))}: {with_unit(metric)}, each method at its best on dev",
        Column("method", [group.label for group in groups]),
        [[*scores, gains, verdicts], [_relative_times(found, groups)], chosen_columns(groups)],
        standing(section),
    )
    if not has_overview:
        for label, missing in section.missing.items():
            table.add_row(label, {test.title: missing.mark})
    return table


def _methods(sections: list[Section]) -> list[str]:
    """Returns the labels of the methods in all the columns, ordered by their mean rank on dev."""
    places: dict[str, list[float]] = {}
    for section in sections:
        for place, group in enumerate(section.groups):
            places.setdefault(group.label, []).append(place / max(len(section.groups) - 1, 1))
    never_run = [label for section in sections for label in section.missing if label not in places]
    return [*sorted(places, key=lambda label: fmean(places[label])), *dict.fromkeys(never_run)]


def _overview_column(found: Report, section: Section, heading: str, labels: list[str]) -> Column:
    scores = {group: score for group in section.groups if (score := group.score("test"))}
    show = formatter(list(scores.values()), section.metric)
    cells = {label: missing.mark for label, missing in section.missing.items()}
    verdicts = {}
    for group in section.groups:
        comparison = found.comparisons.get(group)
        if comparison and comparison.verdict in ("helps", "hurts"):
            verdicts[group.label] = str(comparison.verdict)
        parts = [show(scores[group]) if group in scores else "", verdicts.get(group.label), _status(group)]
        cells[group.label] = " ".join(filter(None, parts))
    return Column(
        heading, [cells.get(label, "-") for label in labels], verdicts=[verdicts.get(label, "") for label in labels]
    )


def _status(group: Group) -> str:
    """Says what became of the group's unfinished runs, or returns "" if there are none."""
    statuses = Counter(run.result["status"] for run in group.attempts if not run.finished)
    if not statuses:
        return ""
    ((status, _),) = statuses.most_common(1)
    return f"({statuses.total()} {status})" if group.runs else status


def _relative_times(found: Report, groups: list[Group]) -> Column:
    ratios = [found.relative_time(group) for group in groups]
    return Column("time", ["" if ratio is None else f"{ratio:.1f}×" for ratio in ratios], ratios)
