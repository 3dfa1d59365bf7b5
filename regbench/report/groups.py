"""A group is the runs that differ only in seed or fold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from regbench.config.keys import override_key, regularizer_of
from regbench.report.runs import Run
from regbench.report.statistics import Estimate, over_seeds
from regbench.runs.identity import (
    PLACES,
    REPLICATES,
    WHERE_IT_RAN,
    Identity,
    content_hashes,
    data_identity,
    telling_settings,
)
from regbench.tasks.metrics import METRICS


class SearchResult(NamedTuple):
    """How a group's settings were chosen."""

    chosen: dict[str, Any]  # by key
    edges: list[str]  # the keys whose chosen value is at an end of its range
    trials: list[dict[str, Any]]  # the lines of trials.jsonl
    is_exhausted: bool  # it had nothing more to try
    is_grid: bool = False  # its trials are the groups of a sweep

    def tried(self, keys: Iterable[str]) -> set[tuple[Any, ...]]:
        """Returns the combinations of these keys' values that the trials tried."""
        keys = sorted(keys)
        return {tuple(map(trial["setting"].get, keys)) for trial in self.trials}


@dataclass(eq=False)
class Group:
    attempts: list[Run]  # one for each seed and fold, finished or not
    metric: str
    label: str = ""
    telling: list[str] = field(default_factory=list)  # the keys, other than its stack, that set it apart
    shown: dict[str, Any] = field(default_factory=dict)  # their values, by short name
    search: SearchResult | None = None

    @cached_property
    def runs(self) -> list[Run]:
        return [run for run in self.attempts if run.finished]

    @property
    def is_complete(self) -> bool:
        return len(self.runs) == len(self.attempts)

    @cached_property
    def seconds(self) -> Estimate | None:
        return self.estimate(lambda run: run.result["seconds"])

    @cached_property
    def settings(self) -> dict[str, Any]:
        return telling_settings(self.attempts[0].result)

    @cached_property
    def data(self) -> str:
        return data_identity(self.attempts[0].result)

    @property
    def higher_is_better(self) -> bool:
        return self.attempts[0].higher_is_better(self.metric)

    @property
    def metric_hash(self) -> str:
        """Returns the hash of the user's function that computes the metric, or "" if there is none.

        Two different functions may have the same name.
        """
        hashes = content_hashes(self.attempts[0].result)
        if self.metric == "loss":
            return hashes.get("loss", "")
        return "" if self.metric in METRICS else hashes.get("metric", "")

    @cached_property
    def stack(self) -> frozenset[str]:
        return frozenset(self.attempts[0].result["config"].get("reg") or ())

    @cached_property
    def acting(self) -> frozenset[str]:
        """Returns the stack without the regularizers that are at zero strength."""
        idle = [name for run in self.attempts for name in run.result["idle"]]
        return frozenset(name for name in self.stack if name not in idle)

    def setup(self, stack: Iterable[str] = ()) -> Identity:
        """Returns the group's data and its settings outside `reg`, plus the settings of the regularizers in `stack`."""
        kept = {None, *stack}
        return frozenset(item for item in self.attempts[0].identity if regularizer_of(item[0]) in kept)

    def estimate(self, measure: Callable[[Run], float | None]) -> Estimate | None:
        return over_seeds([value for run in self.runs if (value := measure(run)) is not None])

    def score(self, split: str, metric: str | None = None) -> Estimate | None:
        return self.estimate(lambda run: run.scores[split].get(metric or self.metric))

    def evaluated(self, title: str) -> Estimate | None:
        return self.estimate(lambda run: run.evaluation.get(title))


def group_runs(runs: Sequence[Run]) -> list[Group]:
    """Groups the runs that differ only in seed or fold.

    Of two runs with one config, only one counts: a finished one first, then an evaluated one, then the last by path.
    """
    identities = {run: run.identity for run in runs}
    _join_folds(identities)
    found: dict[Identity, dict[tuple[int, int], Run]] = defaultdict(dict)
    for run in sorted(runs, key=lambda run: (run.finished, len(run.evaluation), str(run.folder))):
        found[identities[run]][run.seed, run.fold] = run
    attempts = ([run for _, run in sorted(by_seed.items())] for by_seed in found.values())
    return [Group(runs, runs[0].result["metric"]) for runs in attempts]


def _join_folds(identities: dict[Run, Identity]) -> None:
    """Gives the folds of one command the same identity, so that they make one group.

    Folds differ in size by a row, which can change an `auto` value.
    """
    by_command = defaultdict(list)
    for run in identities:
        if run.settings.get("dataset.folds"):
            typed = frozenset(
                word
                for word in run.result["overrides"]
                if override_key(word) not in (*REPLICATES, *WHERE_IT_RAN, *PLACES)
            )
            by_command[data_identity(run.result), typed].append(run)
    for runs in by_command.values():
        by_fold = {run.fold: identities[run] for run in runs}
        if all(by_fold[run.fold] == identities[run] for run in runs):
            identities |= dict.fromkeys(runs, by_fold[min(by_fold)])
