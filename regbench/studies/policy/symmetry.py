"""The cheap reward: one trained model looks at dev images that a proposal has changed.

Its accuracy on them, Fast AutoAugment's reward, is highest for doing nothing. But a change that is a symmetry of the
data turns dev images into equally good dev images: the model gains on some what it loses on others. So the reward is
how far the predictions move, which the model has yet to learn, less the net loss, which a symmetry does not cause.
"""

import numpy as np
import torch
from torch import Tensor, nn

from regbench.augment.groups import beside
from regbench.augment.policy import Policy
from regbench.data.dataset import as_bytes, as_raw
from regbench.errors import BadInput
from regbench.evaluation.scoring import Scorer, examples_per_pass, fixed_sample
from regbench.progress import Advance
from regbench.randomness import Stream
from regbench.regularizers.plan import Plan
from regbench.studies.policy.controller import Proposal
from regbench.studies.policy.rounds import FINAL
from regbench.studies.policy.settings import Settings

MOST_DEV_IMAGES = 16384
FINAL_LOOKS = 4  # a finalist is judged on this many times as many images
LEAST_SKILL = 0.02


class SymmetryReward:
    def __init__(self, model: nn.Module, plan: Plan, settings: Settings) -> None:
        assert plan.data.dev
        self.model, self.settings, self.rng = model, settings, Stream(plan.seed, "search/reward")
        self.dev, self.device = fixed_sample(plan.data.dev, MOST_DEV_IMAGES), plan.device
        self.per_pass = examples_per_pass(model, plan.data.schema, plan.device)
        self.labels = self.dev.targets.to(plan.device)[:, None]
        self.clean = Scorer(plan.task, {}, plan.device).outputs(model, self.dev).softmax(1)
        # How much more probability the true class gets than it would if the labels were shuffled.
        self.skill = float(self.clean.gather(1, self.labels).mean() - self.clean.mean(0)[self.labels].mean())
        if not self.skill > LEAST_SKILL:
            raise BadInput(
                f"After epochs={plan.epochs} the model is hardly better than chance on dev, so it cannot tell which "
                "operations keep the label. Train it for more epochs, or choose another model."
            )

    def __call__(self, proposals: list[Proposal], round_number: int, advance: Advance) -> np.ndarray:
        self.rng.start(round_number)
        count = self.settings.images * (FINAL_LOOKS if round_number == FINAL else 1)
        positions = np.resize(self.rng.host.permutation(len(self.dev)), count)
        images = as_bytes(self.dev.stored(torch.from_numpy(positions))).to(self.device)
        clean, labels = (values[beside(images, positions)] for values in (self.clean, self.labels))
        rewards = []
        for proposal in proposals:
            change = self._predict(Policy(proposal).apply(images, self.rng.host)) - clean
            novelty, harm = change.abs().sum(1).mean() / 2, -change.gather(1, labels).mean() / self.skill
            rewards.append(novelty - self.settings.caution * harm)
            advance(1)
        return torch.stack(rewards).cpu().double().numpy()

    @torch.no_grad()
    def _predict(self, images: Tensor) -> Tensor:
        return torch.cat([self.model(as_raw(part)).softmax(1) for part in images.split(self.per_pass)])
