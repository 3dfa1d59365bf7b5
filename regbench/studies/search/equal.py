"""Gives every cell of a comparison the same number of trials: as many as were asked for, or as the time allows."""

import math
from collections.abc import Mapping

from regbench.config.keys import LENGTH
from regbench.errors import BadInput
from regbench.execution.pool import Pool
from regbench.progress import Bar, tell, working
from regbench.studies.search.asked import USUAL_BUDGET
from regbench.studies.search.cell import Cell
from regbench.studies.search.schedule import TRIALS_BEFORE_OTHERS, logged_trials, search
from regbench.studies.search.trial import seconds_a_run
from regbench.studies.study import Study
from regbench.wording import counted, duration

FEWEST_TRIALS, USUAL_TRIALS, MOST_TRIALS = 10, 18, 100
# Where the length is searched, a trial and a final run are about this many times as long as a usual run.
TRIAL_LENGTH, FINAL_LENGTH = 1.5, 2.0
FINALS_FOR_A_CELL = 1.7  # sets of final runs: a cell has its own, and most cells have a control too
SECONDS_TO_WRITE_A_RUN = 0.05


def search_equally(study: Study, pool: Pool, baselines: Mapping[Cell, Cell], costs: Mapping[Cell, float]) -> None:
    """Searches every cell with the same number of trials.

    `baselines` maps each other cell to the baseline that it starts from. `costs` has every cell's `scoring_cost`.
    """
    state, cells, logged = study.state, list(costs), logged_trials(study.manifest)
    on_cluster = study.manifest.launcher["kind"] == "slurm"  # where the wait in the queue cannot be foreseen
    budget = state["budget"] or (None if state["trials"] or on_cluster else USUAL_BUDGET)
    state.setdefault("limit", state["trials"] or (MOST_TRIALS if state["budget"] else USUAL_TRIALS))
    state.setdefault("lag", min(math.ceil(study.at_once / len(cells)), state["limit"] // 4))
    for cell in cells:
        cell.trials = {number: trial for number, trial in logged[cell.name].items() if number < state["limit"]}
        cell.lag = max(state["lag"], 1 if cell in baselines else 2)
    if budget and not any(cell.trials for cell in cells):
        _check_budget(study, pool, costs, budget)

    parents = {cell: (baseline, min(TRIALS_BEFORE_OTHERS, state["limit"])) for cell, baseline in baselines.items()}
    tell(f"Searching {counted(len(cells), 'cell')}, up to {study.at_once:,} trials at a time, in {study.folder}")
    with working("") as bar:
        clock = _Clock(study, pool, costs, budget, bar)
        search(study.manifest, pool, clock.limits, parents, clock.tick)


class _Clock:
    """Shows the time left, and lowers every cell's limit when another round of trials would overrun the budget."""

    def __init__(self, study: Study, pool: Pool, costs: Mapping[Cell, float], budget: float | None, bar: Bar) -> None:
        self.study, self.pool, self.costs, self.budget, self.bar = study, pool, costs, budget or math.inf, bar
        self.cells, self.limits = list(costs), dict.fromkeys(costs, study.state["limit"])
        self.done, self.seconds_left = -1, 0.0

    def tick(self) -> bool:
        done = sum(len(cell.trials) for cell in self.cells)
        if done != self.done:
            self.done = done
            self._plan_ahead()
            if done and done % len(self.cells) == 0:
                self.bar.log(f"{counted(done, 'trial')} done, about {duration(self.seconds_left)} left")
        elapsed, note = self.study.manifest.seconds, f"{counted(done, 'trial')}, {self.pool.running:,} running"
        self.bar.show(elapsed, elapsed + self.seconds_left or 1, note)
        return True

    def _plan_ahead(self) -> None:
        study, cells, available = self.study, self.cells, self.budget - self.study.manifest.seconds
        finals = sum(_seconds_for_finals(study, cell, cost) for cell, cost in self.costs.items()) / study.at_once
        level = max(FEWEST_TRIALS, *(cell.next_number for cell in cells))
        if level < study.state["limit"] and _seconds_to(level + 1, cells, study) + finals > available:
            self.limits.update(dict.fromkeys(cells, level))
            study.state["limit"] = level
            study.manifest.save()
        self.seconds_left = min(_seconds_to(study.state["limit"], cells, study) + finals, max(available, finals))


def _seconds_to(level: int, cells: list[Cell], study: Study) -> float:
    """Estimates the seconds until every cell has `level` trials. A cell with none is taken to be like the others."""
    means = {cell: sum(t.seconds for t in cell.trials.values()) / len(cell.trials) for cell in cells if cell.trials}
    usual = sum(means.values()) / max(len(means), 1)
    left = (means.get(cell, usual) * max(min(level, cell.settings) - len(cell.trials), 0) for cell in cells)
    return sum(left) / study.at_once


def _seconds_for_finals(study: Study, cell: Cell, scoring_cost: float) -> float:
    finished = [trial for trial in cell.trials.values() if trial.status == "finished"]
    best = max(finished, key=lambda trial: trial.merit or 0, default=None)
    return (
        FINALS_FOR_A_CELL * len(study.state["seeds"]) * seconds_a_seed(cell, best.seconds if best else 0, scoring_cost)
    )


def seconds_a_seed(cell: Cell, a_trial: float, scoring_cost: float) -> float:
    """Returns the time of one seed's final runs, given that of a trial with the same setting."""
    return a_trial * scoring_cost + (cell.folds or 1) * SECONDS_TO_WRITE_A_RUN


def _check_budget(study: Study, pool: Pool, costs: Mapping[Cell, float], budget: float) -> None:
    """Times a few steps of each cell, and refuses at once if a sound answer would take longer than there is."""
    a_trial, finals, seeds = 0.0, 0.0, len(study.state["seeds"])
    for cell, seconds in usual_seconds(pool, list(costs)).items():
        has_length = any(knob.key == LENGTH for knob in cell.knobs)
        a_trial += seconds * (TRIAL_LENGTH if has_length else 1) if cell.knobs else 0
        a_seed = seconds_a_seed(cell, seconds * (FINAL_LENGTH if has_length else 1), costs[cell])
        finals += FINALS_FOR_A_CELL * seeds * a_seed
    fewest = min(FEWEST_TRIALS, study.state["limit"])
    least, sound = (study.manifest.seconds + (n * a_trial + finals) / study.at_once for n in (fewest, USUAL_TRIALS))
    if least > budget:
        given = f"--budget {duration(budget)} is too short" if study.state["budget"] else "This needs over ten minutes"
        raise BadInput(
            f"{given}. A sound answer takes about {duration(sound)} here: {USUAL_TRIALS} trials and {seeds} seeds "
            f"for each of {len(costs)} cells. Ask for it with --budget {duration(sound)}, or give at least "
            f"{duration(least * 1.1)}. Fewer rows, less data (dataset.train_size=) or a set epochs= take less."
        )


def usual_seconds(pool: Pool, cells: list[Cell]) -> dict[Cell, float]:
    """Estimates the seconds of a trial of each cell at its usual settings, by timing a few steps.

    The estimate is zero if those steps fail.
    """
    runs = {id(config := cell.runs({}, 0)[0].config): (cell, config) for cell in cells}
    timed = pool.each(seconds_a_run, [config for _, config in runs.values()])
    seconds = {runs[id(config)][0]: 0.0 if isinstance(value, Exception) else value for config, value in timed}
    return {cell: seconds[cell] * (cell.folds or 1) for cell in cells}
