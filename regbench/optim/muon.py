"""Muon (Jordan et al., 2024): the hidden layers' matrices step along their momentum, made orthogonal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from regbench.errors import BadInput
from regbench.models.roles import parameters_by_role
from regbench.optim.optimizers import AdamW
from regbench.settings import ShareBelowOne

COEFFICIENTS = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
ADAM_STEP = 0.2  # the usual root mean square of Adam's update, which Muon's is scaled to (Liu et al., 2025)


@dataclass
class Muon(AdamW):
    """Muon for the hidden weights.

    Embeddings, the last layer, biases and norms take AdamW's steps, at the same rate.
    """

    momentum: ShareBelowOne

    def check(self, model: nn.Module) -> None:
        if not _hidden_weights(model):
            raise BadInput("optimizer=muon acts on hidden layers, and this model has none. Use optimizer=adamw.")

    def attach(self, model: nn.Module, others: Sequence[Tensor] = ()) -> None:
        super().attach(model, others)
        self.hidden = {id(weight) for weight in _hidden_weights(model, others)}

    def update(self, parameters: list[Tensor], decay: float, skip: Tensor | None) -> None:
        if others := [parameter for parameter in parameters if id(parameter) not in self.hidden]:
            super().update(others, decay, skip)
        if skip is not None and skip.item():
            return
        for weight in (parameter for parameter in parameters if id(parameter) in self.hidden):
            gradient: Any = weight.grad
            velocity = self.state[id(weight)][0].lerp_(gradient, 1 - self.momentum)
            direction = orthogonalized(gradient.lerp(velocity, self.momentum).flatten(1))
            size = self.rate * ADAM_STEP * math.sqrt(max(direction.shape))
            weight.mul_(1 - self.rate * decay).add_(direction.view(weight.shape), alpha=-size)

    def reach(self, parameter: Tensor) -> None:
        return None


def _hidden_weights(model: nn.Module, others: Sequence[Tensor] = ()) -> set[Tensor]:
    own = set(others)
    weights = [weight for weight in parameters_by_role(model)["weights"] if weight not in own]
    return set(weights[:-1]) - {layer.weight for layer in model.modules() if isinstance(layer, nn.Embedding)}


def orthogonalized(matrix: Tensor) -> Tensor:
    """Returns the matrix with its singular values brought near 1, by Newton-Schulz iteration."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.mT if is_tall else matrix
    x = x / x.norm().clamp(min=1e-7)
    a, b, c = COEFFICIENTS
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.mT if is_tall else x).contiguous()
