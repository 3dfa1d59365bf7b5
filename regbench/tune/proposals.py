"""What to try next: the baseline, each candidate alone, the best of them together, and then what Optuna picks."""

import math
import warnings
from collections.abc import Collection, Iterator
from itertools import chain, combinations, zip_longest

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import TrialState, create_trial

from regbench.randomness import derive_seed
from regbench.tune.space import Setting, Space, rounded
from regbench.tune.trial import Trial
from regbench.tune.wishes import owner

RATE = "optimizer.lr"
BASELINE_RATES = (1, 0.3, 3, 0.1, 10, 0.55, 1.8)  # times the usual one
SINGLES_FOR_A_RATE = 2  # so that a short search has some of each
COMBINED = 4
DRAWS = 6  # of which TPE takes the likeliest; with its usual 24 it soon stays with one stack
ATTEMPTS = 30  # at a setting that has not been tried, after which there is taken to be none


class Proposals:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.alone: dict[str | None, float] = {}  # each candidate's merit at its usual strength, and the baseline's
        self.study = optuna.create_study(direction="maximize")
        self.distributions: dict[str, BaseDistribution] = dict.fromkeys(
            space.candidates, CategoricalDistribution([False, True])
        )
        for key, (low, high, log, usual) in space.spans.items():
            kind = IntDistribution if isinstance(usual, int) else FloatDistribution
            self.distributions[key] = kind(low, high, log=log)  # type: ignore[arg-type]

    def learn(self, trial: Trial) -> None:
        """A trial that went wrong ranks below all that were pruned."""
        finished = trial.status == "finished"
        stack = self.space.stack(trial.setting)
        if finished and len(stack) < 2 and trial.setting == usual_setting(self.space, *stack):
            self.alone[next(iter(stack), None)] = trial.merits[-1]
        self.study.add_trial(
            create_trial(
                state=TrialState.COMPLETE if finished else TrialState.PRUNED,
                value=trial.merits[-1] if finished else None,
                params=trial.setting,
                distributions={key: self.distributions[key] for key in trial.setting},
                intermediate_values=dict(enumerate(trial.merits)) if trial.status == "pruned" else {},
            )
        )

    def next(self, number: int, tried: Collection[Setting], in_a_hurry: bool) -> Setting | None:
        """A function of its arguments and of what has been learned. In a hurry, the rest of the opening is skipped."""
        for setting in chain(() if in_a_hurry else opening(self.space), self._combinations()):
            if setting not in tried:
                return setting
        for attempt in range(ATTEMPTS):
            seed = derive_seed(int(self.space.spec.config["seed"]), f"proposal {attempt}", number) % 2**32
            if (setting := self._ask(_tpe(seed) if attempt < 3 else RandomSampler(seed))) not in tried:
                return setting
        return None

    def _combinations(self) -> Iterator[Setting]:
        """Of the few that help most alone. From single ones only, the sampler would try all of them at once."""
        helpful = (name for name in self.alone if name and self.alone[name] > self.alone.get(None, -math.inf))
        best = sorted(helpful, key=lambda name: -self.alone[name])[:COMBINED]
        for stack in chain(combinations(best, 2), [best[:3], best]):
            kinds = [kind for name in stack if (kind := self.space.candidates[name])]
            if len(stack) > 1 and len(kinds) == len(set(kinds)):
                yield usual_setting(self.space, *stack)

    def _ask(self, sampler: optuna.samplers.BaseSampler) -> Setting:
        self.study.sampler = sampler
        trial, kinds = self.study.ask(), set()
        setting: Setting = {}
        for name, kind in self.space.candidates.items():
            setting[name] = (kind is None or kind not in kinds) and trial.suggest_categorical(name, [False, True])
            kinds |= {kind} if setting[name] else set()
        for key, (low, high, log, usual) in self.space.spans.items():
            if setting.get(owner(key) or "", True):
                suggest = trial.suggest_int if isinstance(usual, int) else trial.suggest_float
                setting[key] = min(max(rounded(suggest(key, low, high, log=log)), low), high)  # type: ignore[arg-type]
        self.study.tell(trial, state=TrialState.FAIL)  # which the sampler ignores; `learn` adds it as it was rounded
        return setting


def _tpe(seed: int) -> TPESampler:
    """It models the stack as one choice, and each regularizer's strengths as another."""
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return TPESampler(seed=seed, n_startup_trials=3, n_ei_candidates=DRAWS, multivariate=True, group=True)


def usual_setting(space: Space, *stack: str) -> Setting:
    values = {key: span.usual for key, span in space.spans.items() if owner(key) in (None, *stack)}
    return {name: name in stack for name in space.candidates} | values


def opening(space: Space) -> Iterator[Setting]:
    baselines = [plain := usual_setting(space)]
    if span := space.spans.get(RATE):
        rates = (min(max(rounded(span.usual * factor), span.low), span.high) for factor in BASELINE_RATES[1:])
        baselines += [plain | {RATE: rate} for rate in rates]
    singles = iter([usual_setting(space, name) for name in space.candidates])
    for group in zip_longest(baselines, *[singles] * SINGLES_FOR_A_RATE):
        yield from filter(None, group)
