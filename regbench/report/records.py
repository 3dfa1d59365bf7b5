"""The report for programs and spreadsheets: every figure, unrounded and in its own unit."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from regbench.config.keys import stack_name
from regbench.report.commands import settling_command, train_commands
from regbench.report.groups import Group
from regbench.report.labels import as_typed
from regbench.report.runs import SPLITS
from regbench.report.sections import Report, Section
from regbench.report.statistics import Estimate
from regbench.report.verdicts import Comparison
from regbench.spreadsheets import inert
from regbench.wording import plain


def report_record(found: Report) -> dict[str, Any]:
    unfinished: list[dict[str, Any]] = [
        {"folder": str(run.folder), "status": run.result["status"], "error": run.result["error"]}
        for run in found.attempts
        if not run.finished
    ] + [{"folder": str(sweep), "status": "not_started", "runs": count} for sweep, count in found.not_started.items()]
    return {
        "groups": _group_records(found),
        "at_best": [record for report in found.at_best for record in _group_records(report)],
        "missing": [
            {"label": label, "column": section.column, "status": missing.mark, "why": missing.why}
            for section in [*found.sections, *found.empty_columns]
            for label, missing in section.missing.items()
        ],
        "compare": settling_command(found),
        "statuses": dict(found.statuses),
        "repeats": found.repeats,
        "unfinished": unfinished,
        "left_out": found.left_out,
        "problems": list(dict.fromkeys(found.problems)),
    }


def _group_records(found: Report) -> list[dict[str, Any]]:
    tuned = {side for each in found.all_comparisons if each.is_tuned for side in (each.group, each.baseline)}
    return [
        _group_record(found, section, group, group in tuned) for section in found.sections for group in section.groups
    ]


def _group_record(found: Report, section: Section, group: Group, is_tuned: bool) -> dict[str, Any]:
    comparison, search = found.comparisons.get(group), group.search
    titles = dict.fromkeys(title for run in group.runs for title in run.evaluation)
    is_best = group is section.best
    return {
        "label": group.label,
        "data": section.data,
        "column": section.column,
        "metric": group.metric,
        "stack": stack_name(group.stack),
        "settings": group.shown,
        "n": len(group.runs),
        "not_finished": len(group.attempts) - len(group.runs),
        **score_record(group),
        "gap": _figures(group.estimate(lambda run: run.gap(group.metric))),
        "seconds": _figures(group.seconds),
        "relative_time": found.relative_time(group),
        "tuned": is_tuned,
        "trials": len(search.trials) if search else 0,
        "chosen": search.chosen if search else {},
        "edges": tuple(search.edges) if search else (),
        "is_best": is_best,
        "behind_best": False if is_best else section.is_behind.get(group),
        "is_baseline": found.is_baseline(group),
        "vs_baseline": comparison and comparison_record(comparison),
        "eval": {title: _figures(group.evaluated(title)) for title in titles},
        "command": " && ".join(train_commands([group])),
        "runs": [str(run.folder) for run in group.runs],
    }


def score_record(group: Group) -> dict[str, Any]:
    metrics = {split: dict.fromkeys(name for run in group.runs for name in run.scores[split]) for split in SPLITS}
    return {split: {name: _figures(group.score(split, name)) for name in names} for split, names in metrics.items()}


def comparison_record(comparison: Comparison) -> dict[str, Any]:
    paired = comparison.difference("dev") or comparison.difference("test")
    return {
        "baseline": comparison.baseline.label,
        "seeds": paired.n if paired else 0,
        **{split: {name: _figures(e) for name, e in by.items()} for split, by in comparison.differences.items()},
        "p": comparison.p,
        "verdict": comparison.verdict,
        "judged_on": comparison.judged_on,
        "tuned": comparison.is_tuned,
        "control": _figures(comparison.control.difference(comparison.judged_on)) if comparison.control else None,
        "fails_control": comparison.fails_control,
        "test_contradicts": comparison.test_contradicts,
    }


def _figures(estimate: Estimate | None) -> dict[str, float | None] | None:
    return None if estimate is None else {"mean": estimate.mean, "std": estimate.std, "ci95": estimate.ci95}


def as_rows(records: list[dict[str, Any]]) -> tuple[list[str], list[dict[str, Any]]]:
    """Flattens records into column names and one row for each record, joining nested keys with dots."""
    rows = [dict(_cells(record)) for record in records]
    keys = dict.fromkeys(key for row in rows for key in row)
    return sorted(keys, key=lambda key: list(records[0]).index(key.partition(".")[0])), rows


def as_csv(records: list[dict[str, Any]]) -> str:
    columns, rows = as_rows(records)
    output = io.StringIO()
    writer = csv.DictWriter(output, columns, lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {key: cell if type(cell) in (int, float) else inert(plain(as_typed(cell))) for key, cell in row.items()}
        )
    return output.getvalue()


def _cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{plain(key)}.")
        elif isinstance(value, str | tuple | int | float):
            yield prefix + key, value
