"""One setting, trained in a worker and scored on dev alone. It writes nothing."""

import math
import time
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

import optuna

from regbench.config.compose import Config
from regbench.evaluation.scoring import fixed_sample
from regbench.regularizers.base import Batch
from regbench.runs.result import higher_is_better
from regbench.sweeps.workers import prepare_here, tell_progress
from regbench.training.figures import Figures, of_split
from regbench.training.loop import Diverged, train
from regbench.training.state import State
from regbench.tune.space import Setting

CHECKS = (0.3, 0.6)  # the shares of the epochs at which a trial on one split may be pruned
# Strong regularizers start slowly, so a trial is cut short only if it trails three quarters of its rivals.
PRUNER = optuna.pruners.PercentilePruner(75, n_startup_trials=8)
TIE_BREAK = 1e-6

optuna.logging.set_verbosity(optuna.logging.WARNING)


@dataclass
class Trial:
    number: int
    setting: Setting
    status: Literal["finished", "pruned", "diverged", "failed"] = "failed"
    dev: float | None = None  # in the run's metric, if it finished
    merits: list[float] = field(default_factory=list)  # at each check, and last at its end
    seconds: float = 0.0
    error: str | None = None


@dataclass(frozen=True)
class Order:
    trial: Trial
    configs: list[Config]  # one a fold
    rivals: list[list[float]]  # the merits of finished trials; with none, it is never pruned


def merit(dev: Figures, metric: str) -> float:
    """Higher is better. The loss settles the ties that accuracy on few examples leaves."""
    return (dev[metric] if higher_is_better(metric) else -dev[metric]) - TIE_BREAK * math.tanh(dev["loss"])


def run_trial(order: Order) -> Trial:
    trial, started = order.trial, time.monotonic()
    try:
        trial.dev, trial.status = _score(order), "finished"
    except optuna.TrialPruned:
        trial.status = "pruned"
    except Diverged:
        trial.status = "diverged"
    trial.seconds = round(time.monotonic() - started, 3)
    return trial


def _score(order: Order) -> float:
    folds = []
    for fold in range(len(order.configs)):
        dev, metric = _train(order, fold)
        folds.append((dev[metric], merit(dev, metric)))
        order.trial.merits.append(fmean(merit for _, merit in folds))
        if len(folds) < len(order.configs):
            _prune_if_hopeless(order)
    return fmean(figure for figure, _ in folds)


def _train(order: Order, fold: int) -> tuple[Figures, str]:
    state = State(prepare_here(order.configs[fold]))
    plan, steps = state.plan, 0
    # The loop wants a train loss, to notice divergence. Test is never scored, and dev only when it is needed.
    glance = replace(state.scorer, splits={"train": fixed_sample(state.splits["train"], 2)})
    on_dev = replace(glance, splits=glance.splits | {"dev": state.splits["dev"]})
    checks = {math.ceil(share * plan.epochs) for share in CHECKS if len(order.configs) == 1} - {plan.epochs}
    watched = any(regularizer.overrides("review") for regularizer in plan.stack)

    def scorer_for(epoch: int) -> None:
        state.scorer = on_dev if watched or epoch in checks or epoch == plan.epochs else glance

    def on_step(batch: Batch) -> None:
        nonlocal steps
        steps += 1
        tell_progress((fold + steps / plan.steps) / len(order.configs))

    scorer_for(1)
    for figures in train(state, on_step):
        if state.epoch in checks:
            order.trial.merits.append(merit(of_split(figures, "dev"), plan.metric))
            _prune_if_hopeless(order)
        scorer_for(state.epoch + 1)
    dev = of_split(state.selected()[1], "dev")
    if not math.isfinite(dev["loss"]):
        raise Diverged(state.epoch)
    return dev, plan.metric


def _prune_if_hopeless(order: Order) -> None:
    """The pruner is shown only this check: it would otherwise excuse a trial for one good fold."""
    check, study = len(order.trial.merits) - 1, optuna.create_study(direction="maximize", pruner=PRUNER)
    for merits in (merits for merits in order.rivals if check < len(merits)):
        study.add_trial(optuna.trial.create_trial(value=merits[-1], intermediate_values={0: merits[check]}))
    (trial := study.ask()).report(order.trial.merits[check], 0)
    if trial.should_prune():
        raise optuna.TrialPruned
