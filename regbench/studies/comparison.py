"""A fair comparison: every row gets the same search on dev, and then its chosen settings run on fresh seeds.

A search has luck of its own, so two rows may differ only because one found a better learning rate. Each pair is
therefore also run at equal settings, as a control, and a verdict must hold there too.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from regbench.config.keys import flatten, stack_name
from regbench.config.launchers import chosen_launcher
from regbench.config.request import RunSpec, describe
from regbench.config.stacks import Row
from regbench.errors import BadInput
from regbench.execution.checks import check_runs
from regbench.progress import tell
from regbench.studies.cells import Record, lay_out, name_cells
from regbench.studies.grid import Grid
from regbench.studies.search.asked import Asked
from regbench.studies.search.cell import Cell
from regbench.studies.search.equal import search_equally
from regbench.studies.search.knobs import Knob
from regbench.studies.search.trial import Setting, mean_merit
from regbench.studies.study import Study, listing, open_study
from regbench.studies.sweep import start_sweep

CONTROLS = "controls"


def start_comparison(grid: Grid, asked: Asked) -> Path:
    launcher = chosen_launcher(grid.request.composition.hydra)
    records, specs = lay_out(grid, asked, launcher)
    searches = any(knob["key"] not in grid.listed for record in records for knob in record.get("knobs", []))
    if grid.is_ablation and not searches and len(specs) == len(records):
        return start_sweep(replace(grid.request, runs=grid.plain_runs()), ablation=True)
    checked = check_runs(specs, launcher)
    templates = [listing(spec, result) for spec, result in zip(specs, checked.results, strict=True)]
    name_cells(records, templates)
    tell(*checked.notes)
    with open_study("comparison", grid.request.folder, grid.request.label, launcher, [CONTROLS]) as study:
        before, places = study.state, {(record["column"], *record["stack"]) for record in records}
        earlier = [*before.get("earlier", []), *before.get("cells", [])]
        # A comparison only grows. With fewer trials, the baseline would lose the best that it has already found.
        trials = None if asked.budget and not asked.trials else max(asked.trials or 0, before.get("limit", 0)) or None
        study.manifest.templates = templates
        study.manifest.state = {
            "ablation": grid.is_ablation,
            "seeds": list(dict.fromkeys([*before.get("seeds", []), *grid.seeds])),
            "trials": trials,
            "budget": asked.budget,
            "cells": records,
            "earlier": [record for record in earlier if (record["column"], *record["stack"]) not in places],
        }
        try:
            carry_on(study)
        except BadInput:
            if earlier:  # a refusal, such as of too short a budget, must not cost the earlier answer
                study.manifest.state = before
                study.manifest.save()
            raise
        return study.folder


def carry_on(study: Study) -> None:
    records = [record for record in study.state["cells"] if "template" in record]
    checked, by_name = study.check_listed(study.manifest.templates), dict[str, Cell]()
    for record in records:
        spec, knobs = study.manifest.templates[record["template"]].spec, [Knob(**knob) for knob in record["knobs"]]
        by_name.setdefault(record["name"], Cell(record["name"], spec, knobs, record["folds"]))
    cells = {(record["column"], frozenset(record["stack"])): by_name[record["name"]] for record in records}
    pool = study.pool(checked.demand)
    if not all("found" in record for record in records):
        baselines = {column: cell for (column, _), cell in reversed(cells.items())}  # Each is its column's first.
        parents = {cell: baselines[column] for (column, _), cell in cells.items() if cell is not baselines[column]}
        costs = {by_name[record["name"]]: record["scoring_cost"] for record in records}
        search_equally(study, pool, parents, costs)
        for record in records:
            record |= _outcome(by_name[record["name"]])
        study.manifest.save()
    found = {place: record for place, record in zip(cells, records, strict=True) if record["found"] is not None}
    _Finals(study, found, cells).run()


def _outcome(cell: Cell) -> Record:
    """Returns what a cell's search found, as keys for its record."""
    effort = {"trials": len(cell.trials), "exhausted": len(cell.trials) == cell.settings}
    if best := cell.best():
        return {**effort, "found": best.setting, "edges": cell.edges(best.setting)}
    errors = (trial.error for trial in cell.trials.values() if trial.error)
    return {**effort, "found": None, "edges": [], "refusal": next(errors, "Every trial diverged.")}


class _Finals:
    """A comparison's final runs, on fresh seeds. Only dev decides which of them are trained."""

    def __init__(
        self, study: Study, records: dict[tuple[str, Row], Record], cells: dict[tuple[str, Row], Cell]
    ) -> None:
        self.study, self.records, self.cells = study, records, cells
        self.runs: dict[tuple[Cell, str], list[str]] = {}  # the folders of each cell's runs at each setting
        self.settings: dict[Cell, list[Setting]] = {cell: [] for cell in cells.values()}

    def run(self) -> None:
        self._train([(self.cells[place], record["found"]) for place, record in self.records.items()])
        checks = list(self._checks())
        self._train([side for _, sides in checks for side in sides], within=f"{CONTROLS}/")
        for question, sides in checks:
            question["control"] = [self.runs[cell, repr(setting)] for cell, setting in sides]
        for place, record in self.records.items():  # a control may have shown a setting that is better still
            cell = self.cells[place]
            chosen = max(self.settings[cell], key=lambda setting: self._merit(cell, setting))
            record |= {"chosen": chosen, "runs": self.runs[cell, repr(chosen)]}
            record["edges"] = [key for key in record["edges"] if chosen[key] == record["found"][key]]
        self.study.manifest.save()

    def _checks(self) -> Iterator[tuple[dict[str, Any], list[tuple[Cell, Setting]]]]:
        """Yields each pair's entry in the manifest, with the two sides of its control.

        Both cells take the settings of the one that is ahead on dev, as far as they share keys.
        """
        for (column, row), record in self.records.items():
            for question in record["against"]:
                if (other := (column, frozenset(question["stack"]))) in self.records:
                    sides = [(self.cells[place], self.records[place]["found"]) for place in ((column, row), other)]
                    _, ahead = max(sides, key=lambda side: self._merit(*side))
                    yield question, [(cell, {key: ahead.get(key, own[key]) for key in own}) for cell, own in sides]

    def _train(self, wanted: list[tuple[Cell, Setting]], within: str = "") -> None:
        new = {(cell, repr(setting)): setting for cell, setting in wanted if (cell, repr(setting)) not in self.runs}
        specs = {key: self._specs(key[0], setting) for key, setting in new.items()}
        longest_first = sorted(specs, key=lambda key: -key[0].seconds(new[key]))  # so that the workers end together
        folders = iter(self.study.train([spec for key in longest_first for spec in specs[key]], within=within))
        for key in longest_first:
            self.runs[key] = [next(folders).relative_to(self.study.folder).as_posix() for _ in specs[key]]
        for (cell, _), setting in new.items():
            self.settings[cell].append(setting)

    def _specs(self, cell: Cell, setting: Setting) -> list[RunSpec]:
        specs = []
        for run in (run for seed in self.study.state["seeds"] for run in cell.runs(setting, int(seed))):
            values = dict(flatten(run.config))
            shown = setting | {key: values[key] for key in ["seed", *(["dataset.fold"] if cell.folds else [])]}
            label = ",".join(filter(None, [cell.spec.label, stack_name(run.stack), describe(shown, shown)]))
            specs.append(replace(run, label=label))
        return specs

    def _merit(self, cell: Cell, setting: Setting) -> float:
        return mean_merit([self.study.folder / name for name in self.runs[cell, repr(setting)]])
