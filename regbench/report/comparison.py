"""Reads what `compare` or `ablate` left: each row at its chosen settings, judged on test."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from regbench.config.keys import override_key, regularizer_of
from regbench.errors import MALFORMED, BadInput
from regbench.report.ablation import Ablation
from regbench.report.discovery import has_ended
from regbench.report.groups import Group, SearchResult
from regbench.report.labels import as_overrides, stack_label
from regbench.report.runs import read_run
from regbench.report.sections import Missing, Report, Section, choose_metric, data_name, ranked
from regbench.report.standings import judge_against_the_best
from regbench.report.verdicts import Comparison, allow_for_their_number, compare
from regbench.runs.folder import SWEEP, TRIALS
from regbench.runs.identity import PLACES
from regbench.wording import plain

Record = dict[str, Any]  # one cell's entry in the study's manifest


@dataclass
class _Column:
    folder: Path
    records: list[Record]
    groups: dict[frozenset[str], Group]  # by stack, for the cells that have runs
    is_ablation: bool


def comparison_report(folders: Sequence[Path], metric: str | None, every_metric: bool) -> Report:
    """Builds one report from the comparisons in these folders, with their columns side by side."""
    found, columns, folder = Report([], is_comparison=True), [], folders[0]
    try:
        for folder in folders:
            columns += _read_columns(folder, found.problems)
        if metric:
            choose_metric([group for column in columns for group in column.groups.values()], metric)
        asked = []
        for column in columns:
            folder = column.folder
            comparisons = _comparisons(column, found.problems, every_metric)
            _add_section(found, column, comparisons)
            asked += comparisons
    except BadInput:
        raise
    except (OSError, *MALFORMED) as error:
        raise BadInput(f"{folder / SWEEP} or {TRIALS} is damaged: it is not the JSON that regbench writes.") from error
    if not found.sections:
        reasons = [*found.problems, *(each.why for column in found.empty_columns for each in column.missing.values())]
        raise BadInput(f"{folder} holds no finished cell. {next(iter(reasons), '')}".strip())
    allow_for_their_number(asked)
    judge_against_the_best(found)
    _name_columns(found.sections)
    return found


def _read_columns(folder: Path, problems: list[str]) -> list[_Column]:
    state, trials = json.loads((folder / SWEEP).read_bytes())["state"], _read_trials(folder)
    columns: dict[str, _Column] = {}
    for record in filter(has_ended, [*state["earlier"], *state["cells"]]):  # an earlier command may have been stopped
        column = columns.setdefault(record["column"], _Column(folder, [], {}, bool(state["ablation"])))
        column.records.append(record)
        if group := _read_group(folder, record.get("runs", []), problems):
            column.groups[group.stack] = group
            if record["knobs"]:
                own = trials.get(record["name"], [])[: record["trials"]]
                group.search = SearchResult(dict(record["chosen"]), list(record["edges"]), own, record["exhausted"])
    return list(columns.values())


def _read_trials(folder: Path) -> dict[str, list[dict[str, Any]]]:
    """Reads the logged trials, keyed by cell.

    A trial that was tried again counts once, and a line that a crash cut short is skipped.
    """
    log = (folder / TRIALS).read_bytes() if (folder / TRIALS).is_file() else b""
    by_cell: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
    for trial in map(json.loads, log.rpartition(b"\n")[0].splitlines()):
        by_cell[trial["cell"]][trial["number"]] = trial
    return {cell: [trial for _, trial in sorted(trials.items())] for cell, trials in by_cell.items()}


def _read_group(folder: Path, names: list[str], problems: list[str]) -> Group | None:
    runs = []
    for name in names:
        try:
            runs.append(read_run(folder / name, problems))
        except BadInput as error:
            problems.append(str(error))
    return Group(runs, runs[0].result["metric"]) if runs else None


def _comparisons(column: _Column, problems: list[str], every_metric: bool) -> list[Comparison]:
    """Compares each pair of rows that the manifest lists for this column, and attaches the pair's control."""
    comparisons = []
    for record in column.records:
        for question in record["against"]:
            group, baseline = (column.groups.get(frozenset(side["stack"])) for side in (record, question))
            if not (group and baseline):
                continue
            (comparison,) = compare([(group, baseline)], every_metric, "test")
            own, other = (_read_group(column.folder, names, problems) for names in question["control"])
            if own and other:
                own.metric = other.metric = group.metric
                (comparison.control,) = compare([(own, other)], judged_on="test")
            comparisons.append(comparison)
    return comparisons


def _add_section(found: Report, column: _Column, comparisons: list[Comparison]) -> None:
    records = {frozenset(record["stack"]): record for record in column.records}
    base, heading = frozenset.intersection(*records), plain(column.records[-1]["heading"])
    missing = {stack_label(stack, base): _missing(records[stack]) for stack in records if stack not in column.groups}
    for stack, group in column.groups.items():
        group.label = stack_label(stack, base)
    groups = ranked(column.groups.values())
    if not groups:
        found.empty_columns.append(Section("", "", [], heading, missing))
        return
    section = Section(data_name(groups[0]), groups[0].metric, groups, heading, missing)
    if column.is_ablation and column.groups.keys() >= {base, frozenset.union(*records)}:
        section.ablation = Ablation.of(base, column.groups, comparisons)
    found.sections.append(section)
    found.add([each for each in comparisons if each.baseline.stack == base])


def _missing(record: Record) -> Missing:
    if "refusal" not in record:
        return Missing("unreadable", "Its runs cannot be read.")
    why = plain(record["refusal"])
    if "template" not in record:  # it was refused before any trial
        return Missing("does not fit", why)
    return Missing("diverged" if "diverged" in why else "failed", why)


def _name_columns(sections: list[Section]) -> None:
    """Renames the columns by the overrides typed for them, if their headings do not tell them apart.

    That can happen where different commands made the columns.
    """
    headings = {section.column for section in sections}
    if len(headings) == len(sections) and "" not in headings:
        return
    firsts = [section.groups[0] for section in sections]
    each_typed = [set(map(override_key, group.attempts[0].result["overrides"])) for group in firsts]
    typed = set[str]().union(*each_typed)
    fixed = []
    for group in firsts:
        searched = group.search.chosen if group.search else {}
        fixed.append({key: group.settings.get(key) for key in typed if key not in searched and not regularizer_of(key)})
    keys = [key for key in sorted(typed - set(PLACES)) if len({each.get(key) for each in fixed}) > 1]
    taken: list[tuple[str, str]] = []
    for section, own, settings in zip(sections, each_typed, fixed, strict=True):
        shown = {key: settings[key] for key in keys if key in own and settings.get(key) is not None}
        name = plain(",".join(as_overrides(shown)))
        taken.append((section.data, name))
        repeats = taken.count(taken[-1])
        section.column = name if repeats == 1 else f"{name},version={repeats}".lstrip(",")
