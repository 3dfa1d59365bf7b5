"""The search itself: propose, reward, learn; and then choose a policy from all that was proposed."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from statistics import fmean
from typing import Protocol

import numpy as np

from regbench.augment.policy import Policy
from regbench.progress import Advance
from regbench.studies.policy.controller import Controller, Proposal, RandomSearch, decode
from regbench.studies.policy.settings import Settings

FINAL = 0  # the round of the finalists; the others count from 1
LARGEST_SHARE = 1 / 3  # of the images, for any one operation


class Reward(Protocol):
    def __call__(self, proposals: list[Proposal], round_number: int, advance: Advance) -> np.ndarray:
        """Returns a figure for each proposal, higher for better. Its random draws depend only on the round."""


@dataclass(frozen=True)
class Found:
    policy: Policy
    reward: float  # the mean of its proposals' final rewards
    means: list[float]  # each round's mean reward


def run_rounds(
    proposer: Controller | RandomSearch,
    reward: Reward,
    settings: Settings,
    on_round: Callable[[int, np.ndarray], None],
    advance: Advance,
) -> Found:
    seen: dict[Proposal, list[float]] = defaultdict(list)
    means = []
    for number in range(1, int(settings.rounds) + 1):
        decisions = proposer.propose(int(settings.proposals))
        proposed = decode(decisions)
        rewards = reward(proposed, number, advance)
        proposer.learn(decisions, rewards)
        for proposal, value in zip(proposed, rewards, strict=True):
            seen[proposal].append(value)
        means.append(float(rewards.mean()))
        on_round(number, rewards)
    finalists = best_varied({proposal: fmean(values) for proposal, values in seen.items()}, settings.finalists)
    final = dict(zip(finalists, reward(finalists, FINAL, advance), strict=True))
    best = best_varied(final, settings.kept)
    sub_policies = [steps for proposal in best for steps in proposal]
    return Found(Policy(sub_policies[: settings.sub_policies]), fmean(map(final.__getitem__, best)), means)


def best_varied(rewards: Mapping[Proposal, float], count: int) -> list[Proposal]:
    """Returns the best `count` proposals, putting last those that would give one operation more than its share.

    A controller settles on a favourite, and a model that has seen every image equalized has never seen a plain one.
    """
    chosen: list[Proposal] = []
    passed_over: list[Proposal] = []
    used: dict[str, float] = {}
    for proposal in sorted(rewards, key=lambda proposal: -rewards[proposal]):
        with_it = defaultdict(float, used)
        for step in chain(*proposal):
            with_it[step.operation] += step.probability / len(proposal)
        if chosen and max(with_it.values()) > max([LARGEST_SHARE * count, *used.values()]):
            passed_over.append(proposal)
        else:
            chosen.append(proposal)
            used = with_it
    return (chosen + passed_over)[:count]
