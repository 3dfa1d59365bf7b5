"""A trial trains one setting in a worker and scores it on dev alone. It writes nothing."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median, pstdev
from typing import Any, Literal, NamedTuple

from regbench.config.keys import Config
from regbench.progress import Bar, working
from regbench.regularizers.base import Batch
from regbench.regularizers.plan import Plan
from regbench.runs.result import result_so_far
from regbench.training.figures import Figures, of_split
from regbench.training.loop import Diverged, train
from regbench.training.prepare import prepare
from regbench.training.state import State

TIE_BREAK = 1e-6
BLOWN_UP = 2  # times the first epoch's training loss
FOLDS_BEFORE_PRUNING = 2
STEPS_UNTIMED, SECONDS_TIMED = 2, 0.25

Setting = dict[str, Any]  # each searched key's value


@dataclass
class Trial:
    cell: str
    number: int  # its place among its cell's trials
    setting: Setting
    status: Literal["finished", "pruned", "diverged", "failed"] = "failed"
    dev: float | None = None  # in the run's metric, if it finished
    merit: float | None = None  # the same with higher for better; for a pruned trial, an estimate
    merits: list[float] = field(default_factory=list)  # of each fold
    seconds: float = 0.0
    error: str | None = None


class Order(NamedTuple):
    trial: Trial
    configs: list[Config]  # one for each fold
    rival: list[float]  # the merits of the best trial so far, if there is one


def merit(dev: Figures, metric: str, higher_is_better: bool) -> float:
    """Returns the dev metric, signed so that higher is better.

    The loss settles the ties that accuracy on few examples leaves.
    """
    return (dev[metric] if higher_is_better else -dev[metric]) - TIE_BREAK * math.tanh(dev["loss"])


def mean_merit(folders: list[Path]) -> float:
    """Returns the mean merit of these runs on dev, or minus infinity unless all of them finished."""
    merits = []
    for result in map(result_so_far, folders):
        dev = result["metrics"].get("dev") if result else None
        if not (result and dev) or None in (dev["loss"], dev[result["metric"]]):
            return float("-inf")
        merits.append(merit(dev, result["metric"], result["higher_is_better"]))
    return fmean(merits)


def run_trial(order: Order) -> Trial:
    trial, started, figures = order.trial, time.monotonic(), []
    try:
        with working("") as bar:
            for fold, config in enumerate(order.configs):
                plan = prepare(config)
                dev = dev_figures(plan, _FoldBar(bar, fold, len(order.configs)))
                figures.append(dev[plan.metric])
                trial.merits.append(merit(dev, plan.metric, plan.task.higher_is_better(plan.metric)))
                if shortfall := _hopeless_shortfall(trial.merits, order.rival):
                    trial.status, trial.merit = "pruned", fmean(order.rival) - shortfall
                    break
            else:
                trial.status, trial.dev, trial.merit = "finished", fmean(figures), fmean(trial.merits)
    except Diverged:
        trial.status = "diverged"
    trial.seconds = round(time.monotonic() - started, 3)
    return trial


def dev_figures(plan: Plan, bar: Bar) -> Figures:
    """Trains the plan and returns its dev figures. The plan's model then has the selected weights.

    It is never cut short for a poor dev figure, since strong regularizers start slowly: only if its loss blows up.
    """
    state = State(plan, dev_only=True)
    for figures in train(state):
        bar.show(state.epoch, plan.epochs)
        first, now = state.history[0]["objective/train"], figures["objective/train"]
        if state.epoch > plan.epochs / 2 and now > BLOWN_UP * first > 0 and not plan.windows:
            raise Diverged(state.epoch)
    dev = of_split(state.selected()[1], "dev")
    if not math.isfinite(dev["loss"] + dev[plan.metric]):
        raise Diverged(state.epoch)
    return dev


def seconds_a_run(config: Config) -> float:
    """Estimates how long a run takes by timing a few steps."""
    state, times = State(prepare(config), dev_only=True), []

    def on_step(batch: Batch) -> None:
        times.append(time.monotonic())
        if len(times) > STEPS_UNTIMED + 1 and times[-1] - times[STEPS_UNTIMED] > SECONDS_TIMED:
            raise TimeoutError

    with suppress(TimeoutError, Diverged):
        list(train(state, on_step))
    return median([later - earlier for earlier, later in pairwise(times)] or [0]) * state.plan.steps


def _hopeless_shortfall(merits: list[float], rival: list[float]) -> float | None:
    """Returns by how much a trial trails its rival, if that is enough to prune it, or else None.

    It must trail on every fold so far by more than the rival's folds differ.
    """
    shortfalls = [theirs - ours for theirs, ours in zip(rival, merits, strict=False)]
    if FOLDS_BEFORE_PRUNING <= len(merits) < len(rival) and min(shortfalls) > pstdev(rival):
        return fmean(shortfalls)
    return None


@dataclass
class _FoldBar(Bar):
    whole: Bar
    fold: int
    folds: int

    def show(self, done: float, total: float, note: str = "") -> None:
        self.whole.show(self.fold + done / total, self.folds)
