"""The report of `compare` or `ablate`: each row at its chosen settings, judged on test."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from regbench.config.keys import override_key, stack_name
from regbench.errors import MALFORMED, BadInput
from regbench.report.ablation import Ablation
from regbench.report.groups import Group, SearchResult
from regbench.report.labels import as_overrides
from regbench.report.runs import read_run
from regbench.report.sections import Report, Section, choose_metric, data_name, ranked
from regbench.report.verdicts import Comparison, allow_for_their_number, compare
from regbench.runs.folder import SWEEP, TRIALS
from regbench.runs.identity import PLACES
from regbench.wording import plain

Record = dict[str, Any]  # of one cell, in the study's manifest


def comparison_state(folder: Path) -> dict[str, Any] | None:
    """What the manifest says of the cells, if the folder holds a comparison that has come to its end."""
    try:
        manifest = json.loads((folder / SWEEP).read_bytes())
        state = manifest["state"]
        is_over = all("runs" in record or "refusal" in record for record in state["cells"])
    except (OSError, *MALFORMED):
        return None
    return state if manifest["kind"] == "comparison" and is_over else None


def comparison_report(folder: Path, state: dict[str, Any], metric: str | None, every_metric: bool) -> Report:
    found = Report([], 0, {}, [])
    try:
        columns = defaultdict(list)
        for record in [*state["earlier"], *state["cells"]]:
            if "runs" in record or "refusal" in record:  # one of an earlier command may never have finished
                columns[record["column"]].append(record)
        trials = _trials(folder)
        cells = {
            column: {frozenset(r["stack"]): (r, group) for r in records if (group := _row(folder, r, trials, found))}
            for column, records in columns.items()
        }
        if metric:
            choose_metric([group for rows in cells.values() for _, group in rows.values()], metric)
        asked = []
        for column, rows in cells.items():
            if rows:
                comparisons = list(_comparisons(folder, rows, found, every_metric))
                found.sections.append(_section(columns[column], rows, comparisons, found, bool(state["ablation"])))
                asked += comparisons
    except BadInput:
        raise
    except MALFORMED as error:
        raise BadInput(f"{folder / SWEEP} is damaged: it is not the JSON that regbench writes.") from error
    if not found.sections:
        raise BadInput(f"{folder} holds no finished cell. {next(iter(found.problems), '')}".strip())
    allow_for_their_number(asked, [1] * len(asked))
    _name_columns(found.sections)
    return found


def _trials(folder: Path) -> dict[str, list[dict[str, Any]]]:
    lines = (folder / TRIALS).read_bytes().rpartition(b"\n")[0].splitlines() if (folder / TRIALS).is_file() else []
    by_cell: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
    for trial in map(json.loads, lines):
        by_cell[trial["cell"]][trial["number"]] = trial
    return {cell: [trial for _, trial in sorted(trials.items())] for cell, trials in by_cell.items()}


def _group(folder: Path, names: list[str], found: Report) -> Group | None:
    runs = []
    for name in names:
        try:
            runs.append(read_run(folder / name, found.problems))
        except BadInput as error:
            found.problems.append(str(error))
    return Group(runs, runs[0].result["metric"]) if runs else None


def _row(folder: Path, record: Record, trials: dict[str, list[dict[str, Any]]], found: Report) -> Group | None:
    group = _group(folder, record.get("runs", []), found)
    if group:
        own = trials.get(record["name"], [])[: record["trials"]]
        keys = [knob["key"] for knob in record["knobs"]]
        group.search = SearchResult(dict(record["chosen"]), record["edges"], own, record["exhausted"]) if keys else None
    return group


def _comparisons(
    folder: Path, rows: dict[frozenset[str], tuple[Record, Group]], found: Report, every_metric: bool
) -> list[Comparison]:
    comparisons = []
    for record, group in rows.values():
        for question in record["against"]:
            if frozenset(question["stack"]) in rows:
                (comparison,) = compare([(group, rows[frozenset(question["stack"])][1])], every_metric, "test")
                own, other = (_group(folder, names, found) for names in question["control"])
                if own and other:
                    own.metric = other.metric = group.metric
                    (comparison.control,) = compare([(own, other)])
                comparisons.append(comparison)
    return comparisons


def _section(
    records: list[Record],
    rows: dict[frozenset[str], tuple[Record, Group]],
    comparisons: list[Comparison],
    found: Report,
    is_ablation: bool,
) -> Section:
    base, groups = frozenset.intersection(*(frozenset(r["stack"]) for r in records)), [g for _, g in rows.values()]

    def label(stack: frozenset[str]) -> str:
        return plain(f"+{stack_name(stack - base)}" if base and stack != base else stack_name(stack))

    for group in groups:
        group.label = label(group.stack)
    section = Section(data_name(groups[0]), groups[0].metric, ranked(groups), plain(records[-1]["heading"]))
    section.missing = {label(frozenset(r["stack"])): plain(r["refusal"]) for r in records if "refusal" in r}
    for each in comparisons:
        if each.baseline.stack == base:
            found.comparisons[each.group] = each
            found.baselines |= dict.fromkeys([each.group, each.baseline], each.baseline)
    if is_ablation and not section.missing:
        section.ablation = Ablation.of(base, {group.stack: group for group in groups}, comparisons)
    return section


def _name_columns(sections: list[Section]) -> None:
    """A column is named by what was typed differently for it. An earlier command's heading may not say that."""
    if len({section.column for section in sections}) == len(sections) and all(
        s.column for s in sections[1:] + sections[:1]
    ):
        return
    firsts = [section.groups[0] for section in sections]
    typed = {override_key(word) for group in firsts for word in group.attempts[0].result["overrides"]}
    searched = {key for section in sections for group in section.groups if group.search for key in group.search.chosen}
    keys = [
        key for key in sorted(typed - searched - {"reg", *PLACES}) if len({g.settings.get(key) for g in firsts}) > 1
    ]
    for number, (section, group) in enumerate(zip(sections, firsts, strict=True), 1):
        section.column = plain(",".join(as_overrides({key: group.settings.get(key) for key in keys})))
        if [other.column for other in sections[: number - 1]].count(section.column):
            section.column += f" ({number})"
