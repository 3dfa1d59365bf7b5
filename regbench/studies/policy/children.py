"""The published reward: a child model is trained with each proposal, and scored on dev."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from regbench.augment.policy import POLICY_FILE, Policy, write_policy
from regbench.config.keys import Config
from regbench.errors import Unfinished
from regbench.execution.launch import in_words
from regbench.execution.pool import Pool
from regbench.progress import Advance, Bar
from regbench.regularizers.policies import AutoAugment
from regbench.settings import as_config
from regbench.studies.policy.controller import Proposal
from regbench.studies.policy.rounds import FINAL
from regbench.studies.search.trial import dev_figures
from regbench.training.loop import Diverged
from regbench.training.prepare import prepare


@dataclass(frozen=True)
class ChildReward:
    """Rewards each proposal with the dev score of a child model that is trained with it.

    All children share a seed, so that they differ only by their proposals. The finalists get a fresh one.
    """

    config: Config
    pool: Pool

    def __call__(self, proposals: list[Proposal], round_number: int, advance: Advance) -> np.ndarray:
        seed = int(self.config["seed"]) + (1 if round_number == FINAL else 0)
        scores: dict[Proposal, float] = {}
        for proposal, score in self.pool.each(partial(_train_child, self.config | {"seed": seed}), proposals):
            if not isinstance(score, Exception):
                scores[proposal] = score
            elif not isinstance(score, Diverged):
                raise Unfinished(f"A child could not be trained. {in_words(score)}")
            advance(1)
        if not scores:
            raise Diverged
        return np.array([scores.get(proposal, min(scores.values())) for proposal in proposals])


def _train_child(config: Config, proposal: Proposal) -> float:
    with TemporaryDirectory() as folder:
        write_policy(Path(folder, POLICY_FILE), Policy(proposal))
        plan = prepare(config | {"reg": config["reg"] | {"autoaugment": as_config(AutoAugment(folder))}})
    score = dev_figures(plan, Bar())[plan.metric]
    return score if plan.task.higher_is_better(plan.metric) else -score
