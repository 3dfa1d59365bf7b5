"""A report's content, before it takes a format: the groups, in sections that can be ranked together."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from regbench.errors import BadInput, suggest
from regbench.report.discovery import find_runs
from regbench.report.groups import Group, group_runs
from regbench.report.labels import label_groups
from regbench.report.runs import Run
from regbench.report.verdicts import Comparison
from regbench.tasks.metrics import METRICS
from regbench.wording import plain

if TYPE_CHECKING:
    from regbench.report.ablation import Ablation
    from regbench.report.tables import Table


@dataclass
class Section:
    """The groups that can be ranked together: one data set and one metric, or one column of a comparison."""

    data: str
    metric: str
    groups: list[Group]  # best on dev first
    column: str = ""  # what sets it apart from other sections on the same data
    missing: dict[str, str] = field(default_factory=dict)  # why a comparison's row has no runs here, by label
    ablation: "Ablation | None" = None


@dataclass
class Report:
    sections: list[Section]
    repeats: int  # runs that were found again, and left out
    not_started: dict[Path, int]  # how many of each sweep's runs
    problems: list[str]  # files that could not be read
    baselines: dict[Group, Group] = field(default_factory=dict)
    comparisons: dict[Group, Comparison] = field(default_factory=dict)
    claim: str = ""  # an experiment has this, tables of its own, and a page
    exhibits: "list[Table]" = field(default_factory=list)
    page: Path | None = None

    @property
    def groups(self) -> list[Group]:
        return [group for section in self.sections for group in section.groups]

    @property
    def attempts(self) -> list[Run]:
        return [run for group in self.groups for run in group.attempts]

    @property
    def statuses(self) -> Counter[str]:
        started = Counter[str](run.result["status"] for run in self.attempts)
        return started + Counter(not_started=sum(self.not_started.values()))

    @property
    def all_comparisons(self) -> list[Comparison]:
        """Those with a baseline, and an ablation's others."""
        within = [each for section in self.sections if section.ablation for each in section.ablation.within.values()]
        return [*self.comparisons.values(), *within]

    def is_baseline(self, group: Group) -> bool:
        return self.baselines.get(group) is group


def gather(paths: Sequence[Path], metric: str | None = None) -> Report:
    """The runs under `paths`, grouped and ranked, with no comparisons yet."""
    runs, not_started, problems = find_runs(paths)
    groups = group_runs(runs)
    if metric is not None:
        choose_metric(groups, metric)
    data_names: dict[str, str] = {}
    by_section = defaultdict(list)
    for group in groups:
        name = data_names.setdefault(group.data, data_name(group))
        by_section[name, group.metric, group.judge].append(group)
    for members in by_section.values():
        label_groups(members)
    sections = [Section(data, name, ranked(members)) for (data, name, _), members in sorted(by_section.items())]
    return Report(sections, len(runs) - sum(len(group.attempts) for group in groups), not_started, problems)


def ranked(groups: Iterable[Group]) -> list[Group]:
    def rank(group: Group) -> tuple[float, bool, int, str]:
        dev = group.score("dev")
        shortfall = math.inf if dev is None else -dev.mean if group.higher_is_better else dev.mean
        return shortfall, not group.runs, len(group.acting), group.label

    return sorted(groups, key=rank)


def choose_metric(groups: Sequence[Group], metric: str) -> None:
    """Groups that do not have it, such as a regression among classifiers, keep their own."""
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
    name = Path(str(path)).name if path else group.settings.get("dataset", "data")
    return plain(f"{target} in {name}" if target not in (None, "auto") else name)
