"""The leaders and the baseline on fresh seeds, so that a lucky trial does not win; then the winner's own run."""

import math
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from regbench.models.saved import MODEL
from regbench.runs.result import SETTLED
from regbench.sweeps.runner import Ending, Task, finish, result_so_far, run_tasks
from regbench.sweeps.workers import Workers
from regbench.tune.budget import FEWEST_SEEDS, SECONDS_TO_REPORT, choose_finalists, run_seconds
from regbench.tune.journal import Journal
from regbench.tune.search import TuneWatcher
from regbench.tune.trial import merit

FINALISTS, BEST = "finalists", "best"
MOST_SEEDS, MOST_SEEDS_WITH_FOLDS = 10, 5


def run_finals(journal: Journal, workers: Workers, watcher: TuneWatcher) -> dict[Path, Ending]:
    """Under a budget, they get as many seeds as the time that is left allows."""
    trials = [journal.trials[number] for number in journal.finalists.values()]
    expected = [run_seconds(journal, trial) for trial in trials]
    at_once, folds = workers.layout.workers, len(journal.space.fold_numbers)
    seconds: list[float] = []

    def one_more_seed() -> bool:
        if journal.budget is None:
            return journal.seeds < choose_finalists(journal, at_once)[1]
        a_run = fmean(seconds if len(seconds) >= len(expected) * folds - at_once > 0 else expected)
        runs = len(expected) * folds + workers.running - workers.progress
        needed = math.ceil(runs / at_once) * a_run + a_run * max(expected) / fmean(expected) + SECONDS_TO_REPORT
        most = MOST_SEEDS_WITH_FOLDS if folds > 1 else MOST_SEEDS
        return journal.seeds < FEWEST_SEEDS or (journal.seeds < most and journal.seconds + needed < journal.budget)

    def tasks() -> Iterator[Task]:
        for seed in range(1, journal.seeds + 1):
            yield from _tasks(journal, seed)
        while one_more_seed():
            journal.seeds += 1
            journal.save()
            yield from _tasks(journal, journal.seeds)

    class Timing(TuneWatcher):
        tick = staticmethod(watcher.tick)

        def ended(self, task: Task, ending: Ending) -> None:
            seconds.append(ending.seconds)
            watcher.ended(task, ending)

    return run_tasks(workers, tasks(), Timing(), _finish_lightly)


def choose_winner(journal: Journal) -> str | None:
    """By dev alone, among those whose every run finished. The baseline wins a tie."""
    merits: dict[str, list[float]] = {name: [] for name in journal.finalists}
    for task in (task for seed in range(1, journal.seeds + 1) for task in _tasks(journal, seed)):
        result = result_so_far(task.folder)
        dev = result["metrics"].get("dev") if result else None
        sound = dev and dev["loss"] is not None
        merits[task.folder.parent.name].append(merit(dev, journal.space.metric) if dev and sound else -math.inf)
    best = max(merits, key=lambda name: sum(merits[name]))
    return best if math.isfinite(sum(merits[best])) else None


def best_task(journal: Journal) -> Task:
    assert journal.winner
    return Task(journal.space.run(journal.setting_of(journal.winner), {}), journal.folder / BEST)


def _tasks(journal: Journal, seed: int) -> Iterator[Task]:
    for name in journal.finalists:
        for fold in journal.space.fold_numbers:
            spec = journal.space.scored_run(journal.setting_of(name), seed, fold)
            run = f"seed={spec.config['seed']}" + ("" if fold is None else f",fold={fold}")
            yield Task(spec, journal.folder / FINALISTS / name / run)


def _finish_lightly(task: Task) -> Ending:
    """Keeps what `regbench report` reads, and nothing that would crowd TensorBoard or the disk."""
    ending = finish(task)
    if ending.status in SETTLED:
        for file in [*task.folder.glob("events.out.*"), *task.folder.glob(MODEL)]:
            file.unlink()
    return ending
