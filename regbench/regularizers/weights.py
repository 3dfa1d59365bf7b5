"""Penalties and constraints on the weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream, Streams
from regbench.regularizers.base import Batch, Plan, Regularizer
from regbench.settings import Auto, NonNegative, Positive, Share

# Adam's reach has no bound where gradients have been zero so far, and one proximal step would wipe out such a layer.
# At the optimum a weight needs no more than one learning rate a step, so this cap does not move it.
MOST_RATES = 4


@dataclass
class OnWeights(Regularizer):
    include_bias: bool
    include_norm: bool

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        included = {"weights": True, "biases": self.include_bias, "norms": self.include_norm}
        self.groups = [group for role, group in optimizer.groups.items() if included[role]]
        self.weights = [parameter for group in self.groups for parameter in group.parameters]

    def total_norm(self, order: int) -> Tensor:
        return nn.utils.get_total_norm(self.weights, order)


@dataclass
class WeightDecay(OnWeights):
    lam: NonNegative | Auto

    def adapt(self, plan: Plan) -> None:
        self.decoupled = plan.optimizer == "adamw"
        # Decoupled decay is multiplied by Adam's small rate alone, so it needs a far larger λ to act.
        self.lam = self.strength = (0.05 if self.decoupled else 5e-4) if self.lam == "auto" else self.lam

    @property
    def idle(self) -> bool:
        return self.lam == 0

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        super().setup(model, optimizer, plan, rng)
        for group in self.groups:
            group.decay += self.strength

    def penalty(self) -> Tensor | float:
        """Decoupled decay is the gradient of no penalty."""
        return 0.0 if self.decoupled else self.strength / 2 * self.total_norm(2) ** 2


@dataclass
class Penalty(OnWeights):
    """λ Σ (α|w| + ½(1 − α)w²). The square goes into the gradient, and |w| into a proximal step, for exact zeros."""

    order = 60  # outside SAM, whose ascent follows the data's loss alone; before the constraints
    lam: NonNegative
    per_example: bool

    @property
    def l1_share(self) -> float:
        return 0.0

    @property
    def idle(self) -> bool:
        return self.lam == 0

    def adapt(self, plan: Plan) -> None:
        lam = self.lam / len(plan.data.train) if self.per_example else self.lam
        self.l1, self.l2 = lam * self.l1_share, lam * (1 - self.l1_share)

    def gradient(self, compute: Callable[[], Tensor], streams: Streams) -> Tensor:
        loss = compute()
        for weight in self.weights if self.l2 else ():
            if weight.grad is not None:
                weight.grad.add_(weight.detach(), alpha=self.l2)
        return loss

    def after_step(self, optimizer: Optimizer, batch: Batch) -> None:
        for weight in self.weights if self.l1 else ():
            threshold = self.l1 * optimizer.reach(weight)
            if isinstance(threshold, Tensor):
                threshold.clamp_(max=MOST_RATES * optimizer.rate)
                weight.sub_(weight.clamp(-threshold, threshold))
            else:
                weight.copy_(F.softshrink(weight, threshold))

    def penalty(self) -> Tensor:
        return self.l1 * self.total_norm(1) + self.l2 / 2 * self.total_norm(2) ** 2


@dataclass
class L2(Penalty):
    pass


@dataclass
class L1(Penalty):
    @property
    def l1_share(self) -> float:
        return 1.0


@dataclass
class ElasticNet(Penalty):
    alpha: Share

    @property
    def l1_share(self) -> float:
        return self.alpha


@dataclass
class NormConstraint(OnWeights):
    """Projects all the weights together onto ‖w‖² ≤ θ."""

    order = 75
    theta: Positive

    def after_step(self, optimizer: Optimizer, batch: Batch) -> None:
        torch._foreach_mul_(self.weights, (math.sqrt(self.theta) / self.total_norm(2)).clamp_(max=1))


@dataclass
class MaxNorm(Regularizer):
    """Caps each unit's incoming weights at norm c (Srivastava et al., 2014)."""

    order = 70
    c: Positive

    def after_step(self, optimizer: Optimizer, batch: Batch) -> None:
        for weight in optimizer.groups["weights"].parameters:
            norms = torch.linalg.vector_norm(weight, dim=tuple(range(1, weight.ndim)), keepdim=True)
            weight.mul_((self.c / norms).clamp_(max=1))
