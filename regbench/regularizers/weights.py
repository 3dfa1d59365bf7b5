"""Penalties and constraints on the weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from regbench.models.adapted import Adapted
from regbench.models.network import Network
from regbench.models.roles import Held, held_tensors, parameters_by_role, use_of
from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream, Streams
from regbench.regularizers.base import Batch, Regularizer
from regbench.regularizers.plan import Plan
from regbench.settings import Auto, NonNegative, Positive, Share

# Adam's reach has no bound where gradients have been zero so far, and one proximal step would wipe out such a layer.
# At the optimum a weight needs no more than one learning rate a step, so this cap does not move it.
MOST_RATES = 4


@dataclass
class OnWeights(Regularizer):
    switchable = True
    include_bias: bool
    include_norm: bool

    @property
    def roles(self) -> list[str]:
        included = {"weights": True, "biases": self.include_bias, "norms": self.include_norm}
        return [role for role in included if included[role]]

    def adapt(self, plan: Plan) -> None:
        if not learns_any(plan.model, self.roles):
            keys = f"reg.{self.name}.include_bias and include_norm"
            raise self.refuse(f"this model learns no {' or '.join(self.roles)}. {keys} choose what it acts on")

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        self.groups = [group for role, group in optimizer.groups.items() if role in self.roles]
        self.weights = [parameter for group in self.groups for parameter in group.parameters]

    def stepped(self) -> list[Tensor]:
        """Returns the weights that have a gradient. Those that the model did not use are left alone."""
        return [weight for weight in self.weights if weight.grad is not None]

    def total_norm(self, order: int) -> Tensor:
        return nn.utils.get_total_norm(self.weights, order)


@dataclass
class WeightDecay(OnWeights):
    lam: NonNegative | Auto

    def adapt(self, plan: Plan) -> None:
        super().adapt(plan)
        self.decoupled = plan.optimizer == "adamw"
        # Decoupled decay is multiplied by Adam's small rate alone, so it needs a far larger λ to act.
        if self.lam == "auto":
            self.lam = 0.05 if self.decoupled else 5e-4
        self.strength = self.lam

    @property
    def idle(self) -> bool:
        return self.lam == 0

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        super().setup(model, optimizer, plan, rng)
        for group in self.groups:
            group.decay += self.strength

    def penalty(self) -> Tensor | float:
        """Returns ½λ‖w‖², or 0 for decoupled decay, which does not come from a penalty."""
        return 0.0 if self.decoupled else self.strength / 2 * self.total_norm(2) ** 2


@dataclass
class Penalty(OnWeights):
    """The penalty λ Σ (α|w| + ½(1 − α)w²).

    The square goes into the gradient, and |w| into a proximal step, which gives exact zeros.
    """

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
        super().adapt(plan)
        lam = self.lam / len(plan.data.train) if self.per_example else self.lam
        self.l1, self.l2 = lam * self.l1_share, lam * (1 - self.l1_share)

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        super().setup(model, optimizer, plan, rng)
        # Where the optimizer's reach is unknown, |w| goes into the gradient too, and leaves no exact zeros.
        self.is_proximal = optimizer.reach(self.weights[0]) is not None

    def gradient(self, compute: Callable[[], Tensor], streams: Streams) -> Tensor:
        loss = compute()
        for weight in self.weights:
            if self.l2 and weight.grad is not None:
                weight.grad.add_(weight.detach(), alpha=self.l2)
            if self.l1 and weight.grad is not None and not self.is_proximal:
                weight.grad.add_(weight.detach().sign(), alpha=self.l1)
        return loss

    def after_step(self, optimizer: Optimizer, batch: Batch) -> None:
        if not (self.l1 and self.is_proximal):
            return
        for weight in self.stepped():
            reach = optimizer.reach(weight)
            assert reach is not None
            threshold = self.l1 * reach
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
class L2SP(OnWeights):
    """½λ‖w − w₀‖², where w₀ is the starting weights, or zero in a new head (Li, Grandvalet and Davoine, 2018)."""

    order = Penalty.order
    lam: NonNegative

    @property
    def idle(self) -> bool:
        return self.lam == 0

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        super().setup(model, optimizer, plan, rng)
        new = {parameter for head in plan.model.new_heads for parameter in head.parameters()}
        self.starts = {weight: weight.detach().clone() for weight in self.weights if weight not in new}

    def gradient(self, compute: Callable[[], Tensor], streams: Streams) -> Tensor:
        loss = compute()
        for weight in self.weights:
            if weight.grad is not None:
                weight.grad.add_(self._offset(weight), alpha=self.lam)
        return loss

    def penalty(self) -> Tensor:
        return self.lam / 2 * nn.utils.get_total_norm(map(self._offset, self.weights)) ** 2

    def _offset(self, weight: Tensor) -> Tensor:
        return weight.detach() - self.starts.get(weight, 0)


@dataclass
class NormConstraint(OnWeights):
    """Projects all the weights together onto ‖w‖² ≤ θ."""

    order = 75
    theta: Positive

    def after_step(self, optimizer: Optimizer, batch: Batch) -> None:
        if weights := self.stepped():
            torch._foreach_mul_(weights, (math.sqrt(self.theta) / nn.utils.get_total_norm(weights)).clamp_(max=1))


@dataclass
class MaxNorm(Regularizer):
    """Caps each unit's incoming weights at norm c (Srivastava et al., 2014)."""

    order = 70
    switchable = True
    c: Positive

    def adapt(self, plan: Plan) -> None:
        if not learns_any(plan.model, ["weights"]):
            raise self.refuse("this model learns no weights")
        self._find_units(plan.model)

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        self.capped = self._find_units(model)

    def after_step(self, optimizer: Optimizer, batch: Batch) -> None:
        for parameter, groups, incoming_axes in self.capped:
            if parameter.grad is not None:
                weight = parameter.unflatten(0, (groups, -1)) if groups > 1 else parameter
                norms = torch.linalg.vector_norm(weight, dim=incoming_axes, keepdim=True)
                weight.mul_((self.c / norms).clamp_(max=1))

    def _find_units(self, model: nn.Module) -> list[tuple[Tensor, int, tuple[int, ...]]]:
        """Returns each weight, the number of groups in its first axis, and the axes of a unit's incoming weights."""
        capped = []
        for held in held_tensors(model):
            role, unit_axes = use_of(held)
            if role != "weights" or not any(parameter.requires_grad for parameter in held.parameters):
                continue
            if unit_axes is None or (held.is_computed and not _has_a_length_for_each_unit(held, unit_axes)):
                raise self.refuse(
                    f"it cannot tell which values of {held.own_path} "
                    "are one unit's incoming weights. Try norm_constraint or weight_decay"
                )
            # A transposed convolution's weight is (groups × inputs of a group, units of a group, *kernel).
            groups = held.layer.groups if isinstance(held.layer, nn.modules.conv._ConvTransposeNd) else 1
            rank = held.parameters[0].ndim
            if groups > 1:
                rank, unit_axes = rank + 1, (0, 2)
            incoming_axes = tuple(axis for axis in range(rank) if axis not in unit_axes)
            capped += [(parameter, groups, incoming_axes) for parameter in held.parameters if parameter.requires_grad]
        return capped


def _has_a_length_for_each_unit(held: Held, unit_axes: tuple[int, ...]) -> bool:
    """Whether the weight is stored as directions and a length for each unit, as `weight_norm` stores it.

    Capping those lengths then caps the weight that they make.
    """
    if len(held.parameters) != 2:
        return False
    lengths, directions = held.parameters
    return lengths.shape == tuple(size if axis in unit_axes else 1 for axis, size in enumerate(directions.shape))


def learns_any(model: Network, roles: list[str]) -> bool:
    by_role = parameters_by_role(model)
    unreached = model.body.unreached if isinstance(model.body, Adapted) else set()
    return any(parameter not in unreached for role in roles for parameter in by_role[role])
