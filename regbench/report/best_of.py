"""Reads a sweep as a comparison: each stack takes its best swept values on dev, and is judged on test."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from regbench.config.keys import LENGTH, RATE, regularizer_of
from regbench.errors import BadInput, suggest
from regbench.report.groups import Group, SearchResult
from regbench.report.labels import as_overrides, is_number, stack_label
from regbench.report.sections import Report, Section, ranked
from regbench.report.standings import judge_against_the_best
from regbench.report.verdicts import Comparison, allow_for_their_number, compare
from regbench.wording import plain

Cell = list[Group]  # one row in one column, at each setting that was tried, the best first


def at_best_of(sweep: Report, names: Sequence[str], every_metric: bool) -> Report:
    """Returns the sweep as a comparison, with each stack at its best values of the named keys.

    `names` are swept keys, or their last words.
    """
    swept = {key for group in sweep.groups for key in group.telling if not key.startswith("dataset")}
    keys = set()
    for name in names:
        matches = {key for key in swept if f".{key}".endswith(f".{name}")}
        if not matches:
            advice = suggest(name, sorted(swept)) if swept else "Sweep one, as in optimizer.lr=0.003,0.01,0.03."
            raise BadInput(f"--best-of {name} is not a key of the training that these runs vary. {advice}")
        keys |= matches
    found = _at_best(sweep, sweep.sections, keys, every_metric)
    if not any(section.best for section in found.sections):
        raise BadInput("--best-of picks on dev, and no group here has finished all its runs with a dev split.")
    return found


def at_best_rates(sweep: Report, every_metric: bool) -> Report | None:
    """Compares the stacks at their best learning rate, length and strengths.

    Returns None unless the rate was swept and some stack has a baseline.
    """
    sections = [section for section in sweep.sections if _sweeps_the_rate(section)]
    keys = {
        key
        for section in sections
        for group in section.groups
        for key in group.telling
        if key in (RATE, LENGTH) or (regularizer_of(key) and is_number(group.settings.get(key)))
    }
    found = _at_best(sweep, sections, keys, every_metric)
    found.sections = [each for each in found.sections if any(group in found.comparisons for group in each.groups)]
    return found if found.sections else None


def _sweeps_the_rate(section: Section) -> bool:
    rates = defaultdict(set)
    for group in section.groups:
        if RATE in group.telling and group.score("dev"):
            rates[group.data, group.acting].add(group.settings[RATE])
    return any(len(values) > 1 for values in rates.values())


def _at_best(sweep: Report, sections: Sequence[Section], keys: Collection[str], every_metric: bool) -> Report:
    found = replace(sweep, sections=[], baselines={}, comparisons={}, at_best=[], is_comparison=True, whole=sweep)
    extra_tries = []
    for section in sections:
        base = frozenset.intersection(*(group.acting for group in section.groups))
        for (_, heading), rows in sorted(_cells(section, base, keys).items()):
            chosen = {label: _chosen(cell, label, keys) for label, cell in rows.items()}
            found.sections.append(Section(section.data, section.metric, ranked(chosen.values()), heading))
            bare = stack_label(base, base)
            for label, group in chosen.items():
                if label != bare and bare in rows and group.runs:
                    (comparison,) = compare([(group, chosen[bare])], every_metric, "test")
                    comparison.control = _control(rows[label], rows[bare], keys)
                    found.add([comparison])
                    fewer, more = sorted([len(rows[label]), len(rows[bare])])
                    extra_tries.append(math.ceil(more / fewer))
    # Test is scored on the very runs that dev picked, so the side with more settings had more chances of lucky seeds.
    allow_for_their_number(list(found.comparisons.values()), extra_tries)
    judge_against_the_best(found)
    return found


def _cells(section: Section, base: frozenset[str], keys: Collection[str]) -> dict[tuple[str, str], dict[str, Cell]]:
    """Sorts a section's groups into cells, keyed by data and column and then by row.

    The values of `keys` vary within a cell. Other keys of a row's own regularizers make rows, and the rest columns.
    """
    cells: dict[tuple[str, str], dict[str, Cell]] = defaultdict(lambda: defaultdict(list))
    for group in sorted(section.groups, key=lambda group: not group.is_complete):
        across, down = {}, {}
        for key, (name, value) in zip(group.telling, group.shown.items(), strict=True):
            if key not in keys and regularizer_of(key) in (None, *base):
                across[name] = value
            elif key not in keys and regularizer_of(key) in group.acting:
                down[name] = value
        label = plain(" ".join([stack_label(group.acting, base), *as_overrides(down)]))
        cells[group.data, plain(",".join(as_overrides(across)))][label].append(group)
    return cells


def _setting(group: Group, keys: Collection[str]) -> dict[str, Any]:
    return {
        key: value
        for key, value in group.settings.items()
        if key in keys and regularizer_of(key) in (None, *group.acting)
    }


def _chosen(cell: Cell, label: str, keys: Collection[str]) -> Group:
    """Returns the cell's best group, with all the cell's groups recorded as the trials of its search."""
    trials: list[dict[str, Any]] = []
    for group in cell:
        dev = group.score("dev") if group.is_complete else None
        trials.append({"setting": _setting(group, keys), "dev": dev.mean if dev else None})
    chosen, edges = _setting(cell[0], keys), []
    for key, value in chosen.items():
        tried = {trial["setting"].get(key) for trial in trials}
        if len(tried) > 1 and all(map(is_number, tried)) and value in (min(tried), max(tried)):
            edges.append(key)
    search = SearchResult(chosen, edges, trials, is_exhausted=True, is_grid=True) if chosen else None
    return replace(cell[0], label=label, search=search, telling=[], shown={})


def _control(cell: Cell, baseline: Cell, keys: Collection[str]) -> Comparison | None:
    """Compares both sides at the settings of the one that is ahead on dev, if the sweep has run them there."""
    ahead = _setting(ranked([cell[0], baseline[0]])[0], keys)
    shared = {key: ahead[key] for key in _setting(cell[0], keys).keys() & _setting(baseline[0], keys).keys()}
    own, other = (
        next((group for group in side if shared.items() <= group.settings.items()), None) for side in (cell, baseline)
    )
    return compare([(own, other)], judged_on="test")[0] if own and other else None
