"""Helps, hurts or not clear: from dev alone, allowing for the number of comparisons."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from regbench.progress import silent, working
from regbench.report.differences import Baseline, BySplit
from regbench.report.discovery import RUNS_READ_AT_ONCE
from regbench.report.groups import Group
from regbench.report.influence import INFLUENCES
from regbench.report.statistics import LEVEL, Estimate, holm
from regbench.runs.result import higher_is_better

Verdict = Literal["helps", "hurts", "not clear"]


@dataclass
class Comparison:
    group: Group
    baseline: Group
    differences: BySplit  # the group less the baseline
    p: float | None = None  # on dev, raised for the number of comparisons

    def difference(self, split: str) -> Estimate | None:
        return self.differences[split].get(self.group.metric)

    @property
    def verdict(self) -> Verdict | None:
        dev = self.difference("dev")
        if dev is None or self.p is None:
            return None
        if self.p >= LEVEL:
            return "not clear"
        return "helps" if (dev.mean > 0) == higher_is_better(self.group.metric) else "hurts"

    @property
    def test_contradicts(self) -> bool:
        dev, test = self.difference("dev"), self.difference("test")
        return bool(self.verdict in ("helps", "hurts") and dev and test and dev.mean * test.mean <= 0)

    @property
    def words(self) -> str:
        """The verdict, or why there is none."""
        if self.verdict:
            return self.verdict + (" (test disagrees)" if self.test_contradicts else "")
        if dev := self.difference("dev"):
            return "one seed" if dev.n == 1 else "no examples"
        if not self.baseline.runs:
            return "no baseline"
        return "no dev" if self.difference("test") else "no pairs"


def compare(pairs: Iterable[tuple[Group, Group]], every_metric: bool = False) -> list[Comparison]:
    """Judges each (group, baseline). The chance of any false verdict among them all is held to the level."""
    by_baseline = defaultdict(list)
    for group, baseline in pairs:
        by_baseline[baseline].append(group)
    comparisons = []
    runs = sum(len(group.runs) for groups in by_baseline.values() for group in groups)
    with (working if runs > RUNS_READ_AT_ONCE else silent)("Comparing runs", runs) as advance:
        for group, others in by_baseline.items():
            reference = Baseline(group, list(dict.fromkeys([group.metric, *(INFLUENCES if every_metric else ())])))
            for other in others:
                comparisons.append(Comparison(other, group, reference.differences(other)))
                advance(len(other.runs))
    allow_for_their_number(comparisons, [1] * len(comparisons))
    return comparisons


def allow_for_their_number(comparisons: Sequence[Comparison], candidates: Sequence[int]) -> None:
    """Sets each one's p. `candidates` are the numbers of comparisons that each was picked from, by dev."""
    tested = [
        (each, dev.p * count)
        for each, count in zip(comparisons, candidates, strict=True)
        if (dev := each.difference("dev")) and dev.p is not None
    ]
    for (comparison, _), p in zip(tested, holm([p for _, p in tested]), strict=True):
        comparison.p = p
