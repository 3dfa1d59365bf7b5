"""Gives each comparison a verdict of "helps", "hurts" or "not clear", allowing for the number of comparisons.

A verdict comes from dev, unless dev has chosen the two sides' settings. It then comes from test, which chose nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from regbench.progress import silent, working
from regbench.report.differences import BySplit, Reference
from regbench.report.discovery import RUNS_READ_AT_ONCE
from regbench.report.groups import Group
from regbench.report.statistics import LEVEL, Estimate, holm
from regbench.tasks.metrics import METRICS

Verdict = Literal["helps", "hurts", "not clear"]


@dataclass
class Comparison:
    group: Group
    baseline: Group
    differences: BySplit  # the group less the baseline
    judged_on: str = "dev"
    control: "Comparison | None" = None  # the same two stacks at equal settings, where each side was searched
    p: float | None = None  # raised for the number of comparisons
    p_without_control: float | None = None  # raised in the same way, but ignoring the control

    def difference(self, split: str) -> Estimate | None:
        return self.differences[split].get(self.group.metric)

    @property
    def own_p(self) -> float | None:
        own = self.difference(self.judged_on)
        return own.p if own else None

    @property
    def unadjusted_p(self) -> float | None:
        """Returns the p before the allowance for many comparisons: the larger of its own and its control's.

        A difference thus counts only if the control shows it too, which rules out one that is the luck of a search.
        """
        own = self.difference(self.judged_on)
        control = self.control.difference(self.judged_on) if self.control else None
        # A control has no difference where one side cannot be trained at the other's settings, which is not luck.
        if own is None or own.p is None or control is None:
            return self.own_p
        return max(own.p, control.p) if control.p is not None and own.mean * control.mean > 0 else 1.0

    @property
    def fails_control(self) -> bool:
        """Whether the control is the reason that the verdict is "not clear"."""
        is_clear_alone = self.p_without_control is not None and self.p_without_control < LEVEL
        return self.verdict == "not clear" and is_clear_alone and self.unadjusted_p != self.own_p

    @property
    def is_tuned(self) -> bool:
        """Whether both sides had the same search: as many trials, or all that there were to try.

        In a sweep, they must have had the same values of the keys that they share.
        """
        own, other = self.group.search, self.baseline.search
        if own is None or other is None:
            return False
        if own.is_grid:
            shared = own.chosen.keys() & other.chosen.keys()
            return len(own.tried(shared)) > 1 and own.tried(shared) == other.tried(shared)
        fewer = min(own, other, key=lambda search: len(search.trials))
        return len(own.trials) == len(other.trials) > 1 or fewer.is_exhausted

    @property
    def has_no_effect(self) -> bool:
        """Whether a regularizer that should have acted left every figure just as the baseline has it."""
        theirs = [run.scores for run in self.baseline.runs]
        return self.group.acting > self.baseline.acting and all(run.scores in theirs for run in self.group.runs)

    @property
    def verdict(self) -> Verdict | None:
        difference = self.difference(self.judged_on)
        if difference is None or self.p is None:
            return None
        if self.p >= LEVEL:
            return "not clear"
        return "helps" if (difference.mean > 0) == self.group.higher_is_better else "hurts"

    @property
    def test_contradicts(self) -> bool:
        dev, test = self.difference("dev"), self.difference("test")
        return bool(self.verdict in ("helps", "hurts") and dev and test and dev.mean * test.mean <= 0)

    @property
    def words(self) -> str:
        """Returns the verdict as a table shows it, or why there is none."""
        if self.group.runs and self.has_no_effect:
            return "no effect"
        if self.fails_control:
            return "not clear (control)"
        if self.verdict:
            other = "test" if self.judged_on == "dev" else "dev"
            return self.verdict + (f" ({other} disagrees)" if self.test_contradicts else "")
        if difference := self.difference(self.judged_on):
            return "one seed" if difference.n == 1 else "no examples"
        if not self.baseline.runs:
            return "no baseline"
        return "no dev" if self.difference("test") else "no pairs"


def compare(
    pairs: Iterable[tuple[Group, Group]], every_metric: bool = False, judged_on: str = "dev"
) -> list[Comparison]:
    """Judges each (group, baseline) pair. The chance of any false verdict among them all is held to 5%."""
    by_baseline = defaultdict(list)
    for group, baseline in pairs:
        by_baseline[baseline].append(group)
    comparisons = []
    runs = sum(len(group.runs) for groups in by_baseline.values() for group in groups)
    with (working if runs > RUNS_READ_AT_ONCE else silent)("Comparing runs", runs) as advance:
        for baseline, groups in by_baseline.items():
            metrics = [baseline.metric, *METRICS] if every_metric else [baseline.metric]
            reference = Reference(baseline, list(dict.fromkeys(metrics)))
            for group in groups:
                comparisons.append(Comparison(group, baseline, reference.differences(group), judged_on))
                advance(len(group.runs))
    allow_for_their_number(comparisons)
    return comparisons


def allow_for_their_number(comparisons: Sequence[Comparison], candidates: Sequence[int] = ()) -> None:
    """Sets each comparison's p, corrected for the number of comparisons.

    If dev picked the comparisons, `candidates` says from how many each one was picked.
    """
    counts = zip(comparisons, candidates or [1] * len(comparisons), strict=True)
    tested = [(each, count) for each, count in counts if each.own_p is not None]
    with_control = holm([(each.unadjusted_p or 0) * count for each, count in tested])
    without = holm([(each.own_p or 0) * count for each, count in tested])
    for (each, _), p, p_without_control in zip(tested, with_control, without, strict=True):
        each.p, each.p_without_control = p, p_without_control
