"""A group is the runs that differ only in seed or fold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from regbench.report.runs import Run
from regbench.report.statistics import Estimate, over_seeds

NO_SETTING = {"seed", "dataset.fold", "name", "threads", "workers"}
PLACES = {"dataset.root", "dataset.path"}  # the data's hash says whether they hold the same thing

Identity = frozenset[tuple[str, Any]]


@dataclass(eq=False)
class Group:
    attempts: list[Run]  # one for each seed and fold, finished or not
    metric: str
    label: str = ""
    telling: list[str] = field(default_factory=list)  # the keys that set it apart, but for its stack
    shown: dict[str, Any] = field(default_factory=dict)  # their values, by short name

    @cached_property
    def runs(self) -> list[Run]:
        return [run for run in self.attempts if run.finished]

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in self.attempts[0].settings.items() if key not in NO_SETTING}

    @cached_property
    def data(self) -> str:
        return _data(self.attempts[0])

    @cached_property
    def stack(self) -> frozenset[str]:
        return frozenset(self.attempts[0].result["config"].get("reg") or ())

    @cached_property
    def acting(self) -> frozenset[str]:
        """The stack less whatever is at zero strength."""
        idle = [name for run in self.attempts for name in run.result["idle"]]
        return frozenset(name for name in self.stack if name not in idle)

    def setup(self, stack: Iterable[str] = ()) -> Identity:
        """Its data and its settings outside `reg`, with those of the regularizers in `stack`."""
        kept = {None, *stack}
        return frozenset(item for item in _identity(self.attempts[0]) if regularizer_of(item[0]) in kept)

    def estimate(self, measure: Callable[[Run], float | None]) -> Estimate | None:
        return over_seeds([value for run in self.runs if (value := measure(run)) is not None])

    def score(self, split: str, metric: str | None = None) -> Estimate | None:
        return self.estimate(lambda run: run.scores[split].get(metric or self.metric))

    def evaluated(self, title: str) -> Estimate | None:
        return self.estimate(lambda run: run.evaluation.get(title))


def regularizer_of(key: str) -> str | None:
    return key.split(".")[1] if key.startswith("reg.") else None


def stack_name(stack: Iterable[str]) -> str:
    return "+".join(sorted(stack)) or "none"


def group_runs(runs: Sequence[Run]) -> list[Group]:
    """Of two runs with one config, one counts: a finished one first, then an evaluated one, then the last by path."""
    identities = {run: _identity(run) for run in runs}
    _join_folds(identities)
    found: dict[Identity, dict[tuple[int, int], Run]] = defaultdict(dict)
    for run in sorted(runs, key=lambda run: (run.finished, len(run.evaluation), str(run.folder))):
        found[identities[run]][run.seed, run.fold] = run
    attempts = ([run for _, run in sorted(by_seed.items())] for by_seed in found.values())
    return [Group(runs, runs[0].result["metric"]) for runs in attempts]


def override_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _identity(run: Run) -> Identity:
    """Data, a teacher and a policy are known by their content, wherever they lay."""
    settings = {key: value for key, value in run.settings.items() if key not in NO_SETTING and key not in PLACES}
    return frozenset({"data": _data(run), **settings, **run.file_hashes}.items())


def _join_folds(identities: dict[Run, Identity]) -> None:
    """Folds differ in size by a row, which can move an `auto` value. Those of one command still make one group."""
    by_command = defaultdict(list)
    for run in identities:
        if run.settings.get("dataset.folds"):
            typed = frozenset(word for word in run.result["overrides"] if override_key(word) not in NO_SETTING | PLACES)
            by_command[_data(run), typed].append(run)
    for runs in by_command.values():
        by_fold = {run.fold: identities[run] for run in runs}
        if all(by_fold[run.fold] == identities[run] for run in runs):
            identities |= dict.fromkeys(runs, by_fold[min(by_fold)])


def _data(run: Run) -> str:
    return str(run.result["data"].get("source_hash")) if run.settings.get("dataset.folds") else run.data_hash
