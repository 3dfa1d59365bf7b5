"""Keeps a study's workers busy with the trials of many cells, and logs each one."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields

from regbench.config.keys import stack_name
from regbench.errors import BadInput
from regbench.execution.launch import in_words
from regbench.execution.pool import Pool
from regbench.progress import tell
from regbench.runs.folder import TRIALS
from regbench.studies.manifest import Manifest
from regbench.studies.search.cell import Cell
from regbench.studies.search.trial import Order, Trial, run_trial

TRIALS_BEFORE_OTHERS = 7  # the other stacks start from the best of this many trials of their baseline

Parents = Mapping[Cell, tuple[Cell, int]]  # the cell whose best each one starts from, among how many of its trials


def logged_trials(manifest: Manifest) -> defaultdict[str, dict[int, Trial]]:
    """Returns the logged trials, by cell and number. Failed ones are left out, so that they are tried again."""
    trials: defaultdict[str, dict[int, Trial]] = defaultdict(dict)
    for line in manifest.logged():
        try:
            trial = Trial(**{field.name: line[field.name] for field in fields(Trial)})
            trial.setting = {key: value for key, value in trial.setting.items() if not isinstance(value, bool)}
        except (KeyError, TypeError, AttributeError, IndexError) as error:
            raise BadInput(f"{manifest.folder / TRIALS} is damaged: it is not what regbench writes.") from error
        if trial.status != "failed":
            trials[trial.cell][trial.number] = trial
    return trials


def search(
    manifest: Manifest, pool: Pool, limits: Mapping[Cell, int], parents: Parents, tick: Callable[[], bool]
) -> None:
    """Runs trials until each cell has as many as `limits` says.

    `tick` is called several times a second. It may lower the limits, or return False to stop at once.
    """
    cells, errors = {cell.name: cell for cell in limits}, set()
    has_news = True
    while tick():
        while has_news and pool.running < pool.size and (order := _next_order(limits, parents)):
            cells[order.trial.cell].running[order.trial.number] = order.trial
            pool.submit(run_trial, order)
        if not pool.running:
            return
        has_news = False
        for order, outcome in pool.ended():
            cell, has_news = cells[order.trial.cell], True
            trial = cell.running.pop(order.trial.number)
            if isinstance(outcome, Trial):
                trial = outcome
            else:
                trial.error = in_words(outcome)
            cell.trials[trial.number] = trial
            manifest.log(asdict(trial) | {"setting": dict.fromkeys(cell.spec.stack, True) | trial.setting})
            if trial.error and trial.error not in errors:
                errors.add(trial.error)
                tell(f"A trial of {stack_name(cell.spec.stack)} failed. {trial.error}", trouble=True)
    pool.abandon()
    for cell in limits:
        cell.running.clear()


def _next_order(limits: Mapping[Cell, int], parents: Parents) -> Order | None:
    """Returns the next trial to start, or None if no cell can start one now.

    The cell that has had the fewest trials goes first, so that all have had about as many at any moment.
    """
    for cell in sorted(limits, key=lambda cell: cell.next_number):
        if cell.next_number >= min(limits[cell], cell.settings):
            continue
        start = None
        if cell in parents:
            parent, among = parents[cell]
            if not parent.trials.keys() >= set(range(min(among, parent.settings))):
                continue
            start = best.setting if (best := parent.best(among)) else {}
        if order := cell.propose(start):
            return order
    return None
