"""Projected gradient ascent on the inputs, for adversarial training and for scoring."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Literal, Self

import torch
from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.models.network import Network
from regbench.randomness import Stream

AttackNorm = Literal["linf", "l2"]

TRAVEL = 2.5  # in eps: all of PGD's steps together may cross the ball and a little more
NO_GRADIENT = (
    "an attack follows the gradient of the inputs, and this model gives none. "
    "Look for torch.no_grad, detach or a cast to integers in its forward, and freeze with requires_grad_(False)"
)


def default_eps(schema: Schema, norm: AttackNorm) -> float:
    if norm == "l2":
        return 0.5
    return 8 / 255 if schema.pixels else 0.1


def perturbation_units(schema: Schema, device: torch.device) -> Tensor | None:
    """Returns how far one unit of noise or attack moves each input: a standard deviation, or 0 for a category.

    For pixels it returns None, since they are perturbed in their own units.
    """
    if schema.pixels:
        return None
    units = torch.tensor(schema.std)
    units[list(schema.categorical)] = 0
    return units.view(-1, *[1] * (len(schema.shape) - 1)).to(device)


def embedding_units(embeddings: Tensor) -> Tensor:
    """Returns each token's root mean square, which is the unit in which its embedding is perturbed.

    Padding therefore stays as it is, and a model cannot escape the perturbation by growing its embeddings.
    """
    return embeddings.detach().square().mean(2, keepdim=True).sqrt()


@dataclass(frozen=True)
class Ball:
    """The perturbations that an attack may make."""

    eps: float
    norm: AttackNorm
    units: Tensor | None
    of_tokens: bool = False

    @classmethod
    def around(cls, schema: Schema, eps: float, norm: AttackNorm, device: torch.device) -> Self:
        return cls(eps, norm, perturbation_units(schema, device), schema.kind == "tokens")

    def at(self, inputs: Tensor) -> Self:
        """Returns the ball for these inputs. For tokens, its units are taken from the embeddings."""
        return replace(self, units=embedding_units(inputs)) if self.of_tokens else self

    def random_point(self, inputs: Tensor, rng: Stream) -> Tensor:
        if self.norm == "linf":
            return rng.uniform(inputs, -self.eps, self.eps)
        direction = rng.normal(inputs)
        lengths = _lengths(direction)
        return direction * (rng.uniform(lengths, 0, self.eps) / lengths)

    def ascend(self, delta: Tensor, gradient: Tensor, step_size: float) -> Tensor:
        """Takes one step of steepest ascent from `delta`, and projects the result back into the ball."""
        if self.units is not None:
            gradient = gradient * self.units
        if self.norm == "linf":
            return delta.add_(gradient.sign_(), alpha=step_size).clamp_(-self.eps, self.eps)
        # Squares of a confident model's gradients underflow, so bring the largest to 1 first.
        gradient = gradient / _lengths(gradient, math.inf)
        delta = delta.addcdiv_(gradient, _lengths(gradient), value=step_size)
        return delta.mul_((self.eps / _lengths(delta)).clamp_(max=1))

    def perturb(self, inputs: Tensor, delta: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the perturbed inputs, and what is left of `delta` once pixels are kept within [0, 1]."""
        if self.units is not None:
            return torch.addcmul(inputs, delta, self.units), delta
        perturbed = (inputs + delta).clamp_(0, 1)
        return perturbed, perturbed - inputs


def pgd(
    model: nn.Module,
    inputs: Tensor,
    loss: Callable[[Tensor], Tensor],
    *,
    ball: Ball,
    start: Tensor,
    steps: int,
    step_size: float,
    train_mode: bool = False,
) -> Tensor:
    """Searches the ball around `inputs` for inputs that raise `loss`, a batch mean over the model's outputs."""
    ball = ball.at(inputs)
    perturbed, delta = ball.perturb(inputs, start)
    with held_still(model, train_mode), torch.enable_grad():
        for _ in range(steps):
            total = loss(model(perturbed.requires_grad_())) * len(inputs)  # a mean's gradients underflow in fp16
            (gradient,) = torch.autograd.grad(total, perturbed)
            perturbed, delta = ball.perturb(inputs, ball.ascend(delta, gradient, step_size))
    return perturbed


@contextmanager
def held_still(model: nn.Module, train_mode: bool = False) -> Iterator[None]:
    """Freezes the weights inside the block. Without `train_mode`, no statistics move and no masks are drawn either."""
    modes = {module: module.training for module in model.modules()}
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    for module in modes:
        module.training = module.training and train_mode
    # cuDNN's recurrent layers have no gradient in eval mode. In training mode with no dropout they compute the same.
    rates = {module: module.dropout for module in modes if isinstance(module, nn.RNNBase) and not module.training}
    for layer in rates:
        layer.training, layer.dropout = True, 0.0
    for parameter in learning:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training
        for layer, rate in rates.items():
            layer.dropout = rate
        for parameter in learning:
            parameter.requires_grad_(True)


def can_be_attacked(model: nn.Module, schema: Schema) -> bool:
    """Whether any gradient flows from the outputs back to the inputs."""
    if schema.kind == "tokens":
        return True  # Models of tokens are checked by `why_not_embedded` instead.
    inputs = torch.zeros(2, *schema.shape, device=next(model.parameters()).device, requires_grad=True)
    with held_still(model), torch.enable_grad():
        return model(inputs.clone()).requires_grad


def why_not_embedded(model: Network, schema: Schema) -> str | None:
    """Returns why a model of tokens cannot be given embeddings in place of its ids, or None if nothing prevents it."""
    if schema.kind != "tokens":
        return None
    if model.table is not None:
        ids = (torch.arange(2 * schema.shape[0], device=model.mean.device) % schema.vocabulary).view(2, -1)
        with held_still(model), torch.no_grad(), suppress(RuntimeError):
            if ids.is_meta or torch.allclose(model(model.embed(ids)), model(ids), atol=1e-4):
                return None
    return "it acts on embeddings, so the model must use its ids only in one nn.Embedding, as (batch, length)"


def _lengths(vectors: Tensor, order: float = 2) -> Tensor:
    return torch.linalg.vector_norm(vectors, order, tuple(range(1, vectors.ndim)), keepdim=True).clamp_(min=1e-30)
