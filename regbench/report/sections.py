"""A report's content, before it takes a format: the groups, in sections that can be ranked together."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from regbench.errors import BadInput, suggest
from regbench.report.discovery import Discovery
from regbench.report.groups import Group, group_runs
from regbench.report.labels import label_groups
from regbench.report.runs import Run
from regbench.report.verdicts import Comparison
from regbench.tasks.metrics import METRICS
from regbench.wording import plain

if TYPE_CHECKING:
    from regbench.report.ablation import Ablation
    from regbench.report.tables import Table


class Missing(NamedTuple):
    """A comparison's cell that has no runs."""

    mark: str  # what the table shows in its place
    why: str


@dataclass(eq=False)
class Section:
    """The groups that can be ranked together: one data set and one metric, or one column of a comparison."""

    data: str
    metric: str
    groups: list[Group]  # best on dev first
    column: str = ""  # what sets it apart from other sections on the same data
    missing: dict[str, Missing] = field(default_factory=dict)  # by label
    ablation: "Ablation | None" = None
    is_behind: dict[Group, bool] = field(default_factory=dict)  # whether a comparison's row is clearly behind the best

    @property
    def best(self) -> Group | None:
        """Returns the group that is best on dev, among those whose runs all finished."""
        return next((group for group in self.groups if group.is_complete and group.score("dev")), None)


@dataclass
class Report:
    sections: list[Section]
    repeats: int = 0  # runs that were found again, and left out
    not_started: dict[Path, int] = field(default_factory=dict)  # by sweep, how many of its runs never started
    problems: list[str] = field(default_factory=list)  # files that could not be read
    left_out: list[str] = field(default_factory=list)  # a sentence for each study whose runs were passed over
    baselines: dict[Group, Group] = field(default_factory=dict)
    comparisons: dict[Group, Comparison] = field(default_factory=dict)
    is_comparison: bool = False  # each group is a method at its best, and each section a column
    empty_columns: list[Section] = field(default_factory=list)  # the columns in which no cell has runs
    whole: "Report | None" = None  # the sweep that its groups were picked from
    at_best: "list[Report]" = field(default_factory=list)  # comparisons that are shown ahead of a sweep
    claim: str = ""  # only an experiment has a claim; `exhibits` are a study's own tables
    exhibits: "list[Table]" = field(default_factory=list)
    page: Path | None = None

    @property
    def groups(self) -> list[Group]:
        return [group for section in self.sections for group in section.groups]

    @property
    def attempts(self) -> list[Run]:
        return [run for group in (self.whole or self).groups for run in group.attempts]

    @property
    def statuses(self) -> Counter[str]:
        started = Counter[str](run.result["status"] for run in self.attempts)
        return started + Counter(not_started=sum(self.not_started.values()))

    @property
    def all_comparisons(self) -> list[Comparison]:
        """Returns the comparisons with a baseline, and those of an ablation's whole stack with one part left out."""
        within = [each for section in self.sections if section.ablation for each in section.ablation.within.values()]
        return [*self.comparisons.values(), *(each for each in within if self.comparisons.get(each.group) is not each)]

    def add(self, comparisons: Iterable[Comparison]) -> None:
        for each in comparisons:
            self.comparisons[each.group] = each
            self.baselines |= dict.fromkeys([each.group, each.baseline], each.baseline)

    def relative_time(self, group: Group) -> float | None:
        """Returns the mean time of the group's runs divided by that of its baseline's."""
        own, other = group.seconds, self.baselines[group].seconds if group in self.baselines else None
        return own.mean / other.mean if own and other and other.mean else None

    def is_baseline(self, group: Group) -> bool:
        return self.baselines.get(group) is group


def gather(discovery: Discovery, metric: str | None = None) -> Report:
    """Returns a report of the runs, grouped and ranked, with no comparisons yet."""
    groups = group_runs(discovery.runs)
    if metric is not None:
        choose_metric(groups, metric)
    data_names: dict[str, str] = {}
    by_section = defaultdict(list)
    for group in groups:
        name = data_names.setdefault(group.data, data_name(group))
        by_section[name, group.metric, group.metric_hash].append(group)
    for members in by_section.values():
        label_groups(members)
    sections = [Section(data, name, ranked(members)) for (data, name, _), members in sorted(by_section.items())]
    repeats = len(discovery.runs) - sum(len(group.attempts) for group in groups)
    return Report(sections, repeats, discovery.not_started, discovery.problems, discovery.left_out)


def ranked(groups: Iterable[Group]) -> list[Group]:
    """Sorts groups with the best on dev first. In a tie, the smaller stack leads."""

    def rank(group: Group) -> tuple[float, bool, int, str]:
        dev = group.score("dev")
        sign = -1 if group.higher_is_better else 1
        shortfall = sign * dev.mean if dev else math.inf
        return shortfall, not group.runs, len(group.acting), group.label

    return sorted(groups, key=rank)


def choose_metric(groups: Sequence[Group], metric: str) -> None:
    """Makes `metric` the one that the groups are ranked by.

    Groups that do not have it, such as a regression among classifiers, keep their own.
    """
    recorded = {g: {name for run in g.runs for scores in run.scores.values() for name in scores} for g in groups}
    known = {*METRICS, *(group.metric for group in groups)}
    choices = sorted(set().union(*recorded.values()) & known or known)
    if metric not in choices:
        raise BadInput(f"--metric {metric} cannot rank these runs. {suggest(metric, choices)}")
    tasks = {str(group.attempts[0].result["data"].get("task")) for group in groups if metric in recorded[group]}
    for group in groups:
        if metric in METRICS and str(group.attempts[0].result["data"].get("task")) in tasks:
            group.metric = metric


def data_name(group: Group) -> str:
    path, target = group.settings.get("dataset.path"), group.settings.get("dataset.target")
    if isinstance(target, list | tuple):
        target = ", ".join(target) if len(target) <= 3 else f"{target[0]} and {len(target) - 1} more"
    name = Path(str(path)).name if path else group.settings.get("dataset", "data")
    return plain(f"{target} in {name}" if target not in (None, "auto") else name)
