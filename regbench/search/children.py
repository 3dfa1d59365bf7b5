"""The published reward: a child model is trained with each proposal, and scored on dev."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from regbench.augment.policy import POLICY_FILE, Policy, write_policy
from regbench.config.compose import Config
from regbench.progress import Advance
from regbench.regularizers.policies import AutoAugment
from regbench.runs.result import higher_is_better
from regbench.search.blind import train_blind
from regbench.search.controller import Proposal
from regbench.search.rounds import FINAL, Reward
from regbench.settings import as_config
from regbench.sweeps.checks import check_runs
from regbench.sweeps.machine import lay_out
from regbench.sweeps.workers import Workers, prepare_here
from regbench.training.loop import Diverged


@contextmanager
def child_reward(config: Config, at_once: int) -> Iterator[Reward]:
    """All children share a seed, so that they differ by their proposals. The finalists get a fresh one."""
    with Workers(lay_out(check_runs([config]).demand, at_once)) as workers:

        def reward(proposals: list[Proposal], trial: int, advance: Advance) -> np.ndarray:
            train = partial(_train_child, config | {"seed": int(config["seed"]) + (trial == FINAL)})
            scores: dict[Proposal, float] = {}
            for proposal, score in workers.each(train, proposals):
                if not isinstance(score, Exception):
                    scores[proposal] = score
                elif not isinstance(score, Diverged):
                    raise score
                advance(1)
            if not scores:
                raise Diverged
            return np.array([scores.get(proposal, min(scores.values())) for proposal in proposals])

        yield reward


def _train_child(config: Config, proposal: Proposal) -> float:
    with TemporaryDirectory() as folder:
        write_policy(Path(folder, POLICY_FILE), Policy(proposal))
        job = prepare_here(config | {"reg": config["reg"] | {"autoaugment": as_config(AutoAugment(folder))}})
    score = train_blind(job)[1][job.plan.metric]
    return score if higher_is_better(job.plan.metric) else -score
