"""How the time is shared between the search and the final runs."""

import math
from collections.abc import Iterable

from regbench.errors import BadInput
from regbench.tune.journal import Journal
from regbench.tune.proposals import usual_setting
from regbench.tune.trial import Trial

BASELINE, DEFAULTS = "baseline", "defaults"
SHARE_FOR_FINALS = 0.25
FINALS = ((4, 5), (3, 4), (3, 3), (2, 3), (2, 2), (1, 2))  # leaders and seeds, from what is wanted to the least
FEWEST_SEEDS = 2
SECONDS_TO_WRITE_A_RUN = 0.04
SECONDS_TO_REPORT = 0.5


def choose_finalists(journal: Journal, workers: int) -> tuple[dict[str, Trial], int]:
    """The baseline at its best rate and as many leaders as there is time for; and how many seeds that allows."""
    space, ranked = journal.space, journal.ranked
    baselines = [trial for trial in ranked if not space.stack(trial.setting)]
    best_of_each: dict[tuple[str, ...], Trial] = {}  # a stack's runners-up are mostly the same trial again
    for trial in ranked:
        best_of_each.setdefault(tuple(space.stack(trial.setting)), trial)
    leaders = [trial for stack, trial in best_of_each.items() if stack]
    defaults = [trial for trial in baselines[1:] if trial.setting == usual_setting(space)]
    for count, seeds in FINALS:
        finalists = dict(zip([BASELINE, DEFAULTS], baselines[:1] + defaults * (count > 1), strict=False))
        finalists |= {f"leader{place}": trial for place, trial in enumerate(leaders[:count], 1)}
        if journal.budget is None:
            return finalists, 3 if space.folds else seeds
        if seconds_for_finals(journal, finalists.values(), seeds, workers) <= SHARE_FOR_FINALS * journal.budget:
            break
    return finalists, seeds


def run_seconds(journal: Journal, trial: Trial) -> float:
    """For one ordinary run of the trial's setting."""
    return trial.seconds / len(journal.space.fold_numbers) * journal.space.scoring_cost + SECONDS_TO_WRITE_A_RUN


def seconds_for_finals(journal: Journal, finalists: Iterable[Trial], seeds: int, workers: int) -> float:
    """With the winner's own run."""
    runs = [run_seconds(journal, trial) for trial in finalists] * seeds * len(journal.space.fold_numbers)
    if not runs:
        return 0
    return math.ceil(len(runs) / workers) * sum(runs) / len(runs) + max(runs) + SECONDS_TO_REPORT


def check_budget(journal: Journal, trial_seconds: float, start_up: float, workers: int) -> None:
    """The least that is of any use: the baseline and one candidate, tried and then compared."""
    typical = Trial(0, {}, seconds=trial_seconds)
    least = start_up + math.ceil(2 / workers) * trial_seconds
    least += seconds_for_finals(journal, [typical] * 2, FEWEST_SEEDS, workers)
    if journal.budget is not None and least > journal.budget:
        raise BadInput(
            f"--budget {duration(journal.budget)} is too short: one trial takes about {duration(trial_seconds)} here, "
            f"and the final runs come after it. Give at least --budget {duration(math.ceil(1.5 * least))}, "
            "or lower epochs."
        )


def duration(seconds: float) -> str:
    """As `--budget` takes it."""
    if seconds < 120:
        return f"{round(seconds, 1 if seconds < 10 else None):g}s"
    return f"{round(seconds / 60, 1):g}m" if seconds < 7200 else f"{round(seconds / 3600, 1):g}h"
