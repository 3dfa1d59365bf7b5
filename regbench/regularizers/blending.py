"""Regularizers that blend an image with augmented copies of itself, or with pictures. The label stays as it is."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import torch
from torch import Tensor, nn

from regbench.augment.boxes import windows
from regbench.augment.fractals import draw_fractals
from regbench.augment.groups import beside, for_each, pieces, select, truncated
from regbench.augment.operations import ENHANCEMENTS, IDENTITY, Scale, numbers, step
from regbench.augment.pictures import read_pictures
from regbench.augment.policy import MOST_STEPS
from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream
from regbench.regularizers.base import Batch, Objective, Outcome, Regularizer
from regbench.regularizers.mixing import Strength
from regbench.regularizers.plan import Plan
from regbench.settings import Range

Severity = Annotated[int, Range(1, 10)]
Concentration = Annotated[float, Range(1e-6, 1e6)]  # of a Beta or Dirichlet distribution
Steps = Annotated[int, Range(1, MOST_STEPS)]
SCALE = Scale(shift=1 / 3, bits=(4, 0), interpolation="bilinear")
ALL_OPS = numbers(without=("Identity", "Invert"))
FEWER_OPS = numbers(without=("Identity", "Invert", *ENHANCEMENTS))
TINY = 1e-37  # stands in for 0 as a base or an exponent
FRACTALS, FEWEST_FRACTALS, FRACTAL_PIXELS = 1024, 64, 2**21


def augment_once(images: Tensor, chosen: np.ndarray, severity: int, all_ops: bool, host: np.random.Generator) -> Tensor:
    """Returns a copy in which the `chosen` images have each had one random operation."""
    operations = np.where(chosen, host.choice(ALL_OPS if all_ops else FEWER_OPS, len(images)), IDENTITY)
    return step(images, operations, host.integers(severity, size=len(images)), SCALE, host)


@contextmanager
def passed_along(model: nn.Module, extra: Tensor) -> Iterator[list[Tensor]]:
    """Appends `extra` to the batch of the model's next call, unseen by the caller.

    The outputs for `extra` go into the list that this yields.
    """
    extra_outputs: list[Tensor] = []

    def join(module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return inputs if extra_outputs else (torch.cat([inputs[0], extra]), *inputs[1:])

    def part(module: nn.Module, inputs: tuple[Tensor, ...], outputs: Tensor) -> Tensor:
        if extra_outputs:
            return outputs
        extra_outputs.append(outputs[-len(extra) :])
        return outputs[: -len(extra)]

    with model.register_forward_pre_hook(join), model.register_forward_hook(part, prepend=True):
        yield extra_outputs


@dataclass
class AugMix(Regularizer):
    """Blend the image with several chains of operations on it (Hendrycks et al., 2020)."""

    severity: Severity
    mixture_width: Steps
    chain_depth: Steps | Literal[-1]
    alpha: Concentration
    all_ops: bool
    consistency: Strength
    one_pass: bool = False  # false for a config that lacks the key; the packaged config sets it
    order = 30

    def adapt(self, plan: Plan) -> None:
        self.require_images(plan)
        if self.consistency and plan.data.schema.task != "classification":
            raise self.refuse(
                f"its consistency loss needs one class for each image. For this task, set reg.{self.name}.consistency=0"
            )

    def images(self, images: Tensor, rng: Stream) -> Tensor:
        return images if self.consistency else self._blend(images, rng.host)

    def views(self, images: Tensor, rng: Stream) -> dict[str, Tensor]:
        return {name: self._blend(images, rng.host) for name in self._view_names}

    def loss(self, objective: Objective, model: nn.Module, batch: Batch) -> Outcome:
        """Adds the Jensen-Shannon divergence among the predictions for the image and for two blends of it."""
        if not self.consistency:
            return objective(batch)
        blends = torch.cat([batch.views[name] for name in self._view_names])
        with ExitStack() as hooks:
            shared = hooks.enter_context(passed_along(model, blends)) if self.one_pass else []
            outcome = objective(batch)
        blend_outputs = shared[0] if shared else model(blends)
        logs = torch.stack([outcome.outputs, *blend_outputs.float().chunk(2)]).log_softmax(-1)
        log_mean = logs.logsumexp(0) - math.log(len(logs))
        divergence = (logs.exp() * (logs - log_mean)).sum(-1).mean()
        return outcome._replace(loss=outcome.loss + self.consistency * divergence)

    @property
    def _view_names(self) -> list[str]:
        return [f"{self.name}/1", f"{self.name}/2"] if self.consistency else []

    def _blend(self, images: Tensor, host: np.random.Generator) -> Tensor:
        count = len(images)
        share = host.beta(self.alpha, self.alpha, count)
        weights = host.dirichlet([self.alpha] * self.mixture_width, count).T * share
        chains = [self._chain(images, host) for _ in weights]
        blended = torch.empty_like(images)
        for piece in pieces(images):
            total = images[piece].float().mul_(for_each(images, 1 - share[piece]))
            for chain, weight in zip(chains, weights, strict=True):
                total.addcmul_(chain[piece].float(), for_each(images, weight[piece]))
            blended[piece] = truncated(total.round_())
        return blended

    def _chain(self, images: Tensor, host: np.random.Generator) -> Tensor:
        depths = host.integers(1, 4, len(images)) if self.chain_depth < 0 else np.full(len(images), self.chain_depth)
        for depth in range(depths.max()):
            images = augment_once(images, depths > depth, self.severity, self.all_ops, host)
        return images


@dataclass
class PixMix(Regularizer):
    """Add to or multiply the image by a fractal or an augmented copy, up to `k` times (Hendrycks et al., 2022)."""

    k: Annotated[int, Range(0, MOST_STEPS)]
    beta: Concentration
    severity: Severity
    all_ops: bool
    pictures: str | None
    order = 31
    switchable = True

    def adapt(self, plan: Plan) -> None:
        self.require_images(plan)
        channels, height, width = plan.data.schema.shape
        self._shape = (channels, height + height // 8, width + width // 8)  # with room to crop at random
        if self.pictures is not None:
            self._pictures = read_pictures(f"reg.{self.name}.pictures", self.pictures, self._shape)

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        if self.pictures is None:
            count = np.clip(FRACTAL_PIXELS // math.prod(self._shape[1:]), FEWEST_FRACTALS, FRACTALS)
            self._pictures = draw_fractals(rng.host, count, self._shape)
        self._pictures = self._pictures.to(plan.device)

    def images(self, images: Tensor, rng: Stream) -> Tensor:
        host, count, size = rng.host, len(images), images.shape[-2:]
        corners = host.integers(np.subtract(self._shape[1:], size) + 1, size=(count, 2))
        pictures = windows(self._pictures, host.integers(len(self._pictures), size=count), corners, size)
        # With the images that take most rounds first, those still being mixed are always a slice.
        rounds = host.integers(self.k + 1, size=count)
        order = np.argsort(-rounds, kind="stable")
        images, rounds = select(images, order), rounds[order]
        start = augment_once(images, host.random(count) < 0.5, self.severity, self.all_ops, host)
        partners = [self._partners(images, pictures, (rounds > done).sum(), host) for done in range(rounds[0])]
        for piece in pieces(images):
            mixed = start[piece].float().div_(255)
            for of_round in partners:
                if count_in_piece := len(of_round[piece]):
                    self._mix(mixed[:count_in_piece], of_round[piece], host)
            start[piece] = truncated(mixed.mul_(255).round_())
        return select(start, np.argsort(order))

    def _partners(self, images: Tensor, pictures: Tensor, count: int, host: np.random.Generator) -> Tensor:
        """Returns a mixing partner for each of the first `count` images: an augmented copy of it, or its picture."""
        own = host.random(count) < 0.5
        copies = augment_once(images[:count], own, self.severity, self.all_ops, host)
        return select(torch.cat([pictures[:count], copies]), np.arange(count) + np.where(own, count, 0))

    def _mix(self, mixed: Tensor, partners: Tensor, host: np.random.Generator) -> None:
        adding = host.random(len(mixed)) < 0.5
        for blend, positions in ((add, np.flatnonzero(adding)), (multiply, np.flatnonzero(~adding))):
            a, b = (for_each(mixed, weights) for weights in draw_weights(host, self.beta, len(positions)))
            blended = blend(select(mixed, positions), select(partners, positions).float().div_(255), a, b)
            mixed.index_copy_(0, beside(mixed, positions), blended.clamp_(0, 1))


def draw_weights(host: np.random.Generator, beta: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Draws the weights of each image and its partner. At even odds they lead toward the partner or away from it."""
    first, second = host.beta(1, beta, (2, count))
    away = np.where(host.random(count) < 0.5, 1, -1)
    return np.maximum(1 + away * first, TINY), -away * second  # 1 - Beta(1, β) is Beta(β, 1)


def add(mixed: Tensor, partners: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Computes (a(2m - 1) + b(2p - 1) + 1) / 2 in place, where m is `mixed` and p is `partners`."""
    return mixed.mul_(a).addcmul_(partners, b).add_((1 - a - b) / 2)


def multiply(mixed: Tensor, partners: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Computes (2m)^a max(2p, tiny)^b / 2 in place, where m is `mixed` and p is `partners`."""
    return mixed.mul_(2).log2_().mul_(a).addcmul_(partners.mul_(2).clamp_(min=TINY).log2_(), b).sub_(1).exp2_()
