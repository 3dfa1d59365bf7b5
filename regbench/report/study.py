"""Everything that a report says, before it takes a format."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from regbench.errors import BadInput, suggest
from regbench.report.baselines import default_baselines, named_baselines
from regbench.report.discovery import find_runs
from regbench.report.groups import Group, group_runs
from regbench.report.influence import INFLUENCES
from regbench.report.labels import label_groups, plain
from regbench.report.runs import Run
from regbench.report.verdicts import Comparison, compare
from regbench.runs.result import higher_is_better


@dataclass
class Section:
    """The groups that can be ranked together: one data set and one metric."""

    data: str
    metric: str
    groups: list[Group]  # best on dev first


@dataclass
class Study:
    sections: list[Section]
    repeats: int  # runs that were found again, and left out
    not_started: dict[Path, int]  # how many of each sweep's runs
    problems: list[str]  # files that could not be read
    baselines: dict[Group, Group] = field(default_factory=dict)
    comparisons: dict[Group, Comparison] = field(default_factory=dict)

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

    def is_baseline(self, group: Group) -> bool:
        return self.baselines.get(group) is group


def study(
    paths: Sequence[Path], metric: str | None = None, baseline: str | None = None, every_metric: bool = False
) -> Study:
    """The runs under `paths`, grouped, ranked and judged. Differences are in the chosen metric, or in every one."""
    found = gather(paths, metric)
    baselines = default_baselines(found.groups) if baseline is None else named_baselines(found.groups, baseline)
    pairs = [(group, base) for group, base in baselines.items() if group is not base and group.runs]
    in_use = {base for _, base in pairs}
    found.baselines = {group: base for group, base in baselines.items() if base in in_use}
    found.comparisons = {comparison.group: comparison for comparison in compare(pairs, every_metric)}
    return found


def gather(paths: Sequence[Path], metric: str | None = None) -> Study:
    """The runs under `paths`, grouped and ranked, with no comparisons yet."""
    runs, not_started, problems = find_runs(paths)
    groups = group_runs(runs)
    if metric is not None:
        _choose_metric(groups, metric)
    data_names: dict[str, str] = {}
    by_section = defaultdict(list)
    for group in groups:
        by_section[data_names.setdefault(group.data, _data_name(group)), group.metric].append(group)
    for members in by_section.values():
        label_groups(members)
    sections = [Section(data, name, ranked(members)) for (data, name), members in sorted(by_section.items())]
    return Study(sections, len(runs) - sum(len(group.attempts) for group in groups), not_started, problems)


def ranked(groups: Iterable[Group]) -> list[Group]:
    def rank(group: Group) -> tuple[float, bool, int, str]:
        dev = group.score("dev")
        shortfall = math.inf if dev is None else -dev.mean if higher_is_better(group.metric) else dev.mean
        return shortfall, not group.runs, len(group.acting), group.label

    return sorted(groups, key=rank)


def _choose_metric(groups: Sequence[Group], metric: str) -> None:
    """Groups that do not have it, such as a regression among classifiers, keep their own."""
    recorded = {g: {name for run in g.runs for scores in run.scores.values() for name in scores} for g in groups}
    choices = sorted(set().union(*recorded.values()) & INFLUENCES.keys() or INFLUENCES)
    if metric not in choices:
        raise BadInput(f"--metric {metric} cannot rank these runs. {suggest(metric, choices)}")
    tasks = {str(group.attempts[0].result["data"].get("task")) for group in groups if metric in recorded[group]}
    for group in groups:
        if str(group.attempts[0].result["data"].get("task")) in tasks:
            group.metric = metric


def _data_name(group: Group) -> str:
    path, target = group.settings.get("dataset.path"), group.settings.get("dataset.target")
    name = Path(str(path)).name if path else group.settings.get("dataset", "data")
    return plain(f"{target} in {name}" if target else name)
