"""How far do the settings that `regbench compare` chose fall short of a dense grid's?

usage: python scripts/check_search.py COMPARISON_FOLDER CACHE_FILE

For each cell it trains a grid over the same ranges, on the search's own seed, and takes the best on dev. Both choices
then run on ten fresh seeds. The figures are kept in CACHE_FILE, so it can be stopped and started again.
"""

import json
import sys
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np

from regbench.config.keys import LENGTH, RATE
from regbench.runs.folder import SWEEP
from regbench.studies.manifest import read_manifest
from regbench.studies.search.cell import SEED_OF_TRIALS, Cell
from regbench.studies.search.knobs import Knob
from regbench.training.loop import Diverged, train
from regbench.training.prepare import prepare
from regbench.training.state import State

POINTS = {RATE: 7, LENGTH: 5}  # and 4 for a strength
FRESH_SEEDS = range(100, 110)


class Figures:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.known = dict(map(json.loads, file.read_text().splitlines())) if file.exists() else {}

    def of(self, cell: Cell, setting: dict, seed: int, split: str) -> float:
        """The mean over the folds, with higher for better."""
        key = json.dumps([cell.spec.label, sorted(cell.spec.stack), sorted(setting.items()), seed])
        if key not in self.known:
            self.known[key] = fmean(_figure(run.config, split) for run in cell.runs(setting, seed))
            with self.file.open("a") as file:
                file.write(json.dumps([key, self.known[key]]) + "\n")
        return self.known[key]


def _figure(config: dict, split: str) -> float:
    plan = prepare(config)
    state = State(plan, dev_only=True)
    try:
        list(train(state))
    except Diverged:
        return -np.inf
    figure = state.scorer.figures(state.selected()[0], state.splits[split])[plan.metric]
    return float(np.nan_to_num(figure if plan.task.higher_is_better(plan.metric) else -figure, nan=-np.inf))


def grid_of(knobs: list[Knob]) -> list[dict]:
    places = (np.unique(np.linspace(knob.first, knob.last, POINTS.get(knob.key, 4)).round()) for knob in knobs)
    axes = [[knob.values[int(place)] for place in own] for knob, own in zip(knobs, places, strict=True)]
    return [dict(zip((knob.key for knob in knobs), values, strict=True)) for values in product(*axes)]


def main(folder: str, cache: str) -> None:
    manifest, figures = read_manifest(Path(folder, SWEEP)), Figures(Path(cache))
    trials, shortfalls, searched, gridded = manifest.trials(), [], 0, 0
    for record in manifest.state["cells"]:
        knobs = [Knob(**knob) for knob in record["knobs"]]
        cell = Cell(record["name"], manifest.templates[record["template"]].spec, knobs, record["folds"])
        grid = grid_of(knobs)
        on_dev = [figures.of(cell, setting, SEED_OF_TRIALS, "dev") for setting in grid]
        choices = {"search": record["chosen"], "grid": grid[int(np.argmax(on_dev))]}
        on_test = {how: fmean(figures.of(cell, s, seed, "test") for seed in FRESH_SEEDS) for how, s in choices.items()}
        shortfalls.append(on_test["grid"] - on_test["search"])
        searched += sum(trial["setting"].get(LENGTH, 1) for trial in trials[record["name"]])
        gridded += sum(setting.get(LENGTH, 1) for setting in grid)
        shown = (f"{how} {abs(on_test[how]):.4f} at {list(setting.values())}" for how, setting in choices.items())
        print(f"{'+'.join(record['stack']) or 'none':<18}", *shown, sep="  ", flush=True)
    print(f"The search falls short by {fmean(shortfalls):.4f} on average, for {searched / gridded:.0%} of the epochs.")


if __name__ == "__main__":
    main(*sys.argv[1:])
