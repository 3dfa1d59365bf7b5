"""A cap on how far each layer can stretch its input."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from regbench.models.roles import held_tensors, use_of
from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream
from regbench.regularizers.base import Batch, Regularizer
from regbench.regularizers.plan import Plan
from regbench.regularizers.weights import learns_any
from regbench.settings import Count, Positive

FIRST_ITERATIONS = 50  # from a random vector. Each later step goes on from the vector of the step before.
KEPT_SHARE = 1e-12  # of the old vector in the new one, so that a weight of all zeros does not erase it


@dataclass
class SpectralNorm(Regularizer):
    """After each step, scales each weight down until its largest singular value is c (Miyato et al., 2018)."""

    order = 72
    switchable = True
    c: Positive
    iterations: Count

    def adapt(self, plan: Plan) -> None:
        if not learns_any(plan.model, ["weights"]):
            raise self.refuse("this model learns no weights")
        self._unit_axes(plan.model)

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        self.unit_axes, self.start = self._unit_axes(model), plan.steps_of(self).start
        self.vectors = [
            torch.randn(len(_as_matrix(weight, axes))).to(weight.device) for weight, axes in self.unit_axes.items()
        ]

    def after_step(self, optimizer: Optimizer, batch: Batch) -> None:
        iterations = self.iterations + (FIRST_ITERATIONS if self.step == self.start else 0)
        for (weight, axes), vector in zip(self.unit_axes.items(), self.vectors, strict=True):
            if weight.grad is not None:
                largest = _largest_singular_value(_as_matrix(weight, axes), vector, iterations)
                weight.mul_((self.c / largest).clamp_(max=1))

    def state_dict(self) -> dict[str, Any]:
        return {"vectors": self.vectors}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for vector, saved in zip(self.vectors, state["vectors"], strict=True):
            vector.copy_(saved)

    def _unit_axes(self, model: nn.Module) -> dict[Tensor, tuple[int, ...]]:
        """Returns each weight that is learned, with the axes that count its units."""
        found = {}
        for held in held_tensors(model):
            role, axes = use_of(held)
            if role != "weights" or not any(parameter.requires_grad for parameter in held.parameters):
                continue
            if held.is_computed:
                raise self.refuse(f"{held.own_path} is computed from other parameters. Try weight_decay")
            found[held.parameters[0]] = (0,) if axes is None else axes
        return found


def _as_matrix(weight: Tensor, unit_axes: tuple[int, ...]) -> Tensor:
    """Returns the weight as a matrix with a row for each unit."""
    units_first = weight.detach().movedim(unit_axes, tuple(range(len(unit_axes))))
    return units_first.reshape(units_first.shape[: len(unit_axes)].numel(), -1)


def _largest_singular_value(matrix: Tensor, vector: Tensor, iterations: int) -> Tensor:
    """Estimates the largest singular value by power iteration.

    This turns `vector` in place toward the first left singular vector.
    """
    for _ in range(iterations):
        F.normalize(vector.addmv_(matrix, vector @ matrix, beta=KEPT_SHARE), dim=0, out=vector)
    return torch.linalg.vector_norm(vector @ matrix)
