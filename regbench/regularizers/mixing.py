"""Changes to a batch's inputs that need no model: mixing examples, and noise."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from regbench.evaluation.attacks import embedding_units, perturbation_units
from regbench.randomness import Stream
from regbench.regularizers.base import Batch, Regularizer
from regbench.regularizers.plan import Plan
from regbench.settings import Range, Share

Strength = Annotated[float, Range(0, 1e6)]  # far past any use, and far short of overflow


@dataclass
class Mixing(Regularizer):
    """The base of mixup and CutMix.

    Each example's partner is its neighbour, since a batch is in random order already.
    """

    alpha: Strength

    @property
    def idle(self) -> bool:
        return self.alpha == 0

    def adapt(self, plan: Plan) -> None:
        if plan.batch_size == 1:
            raise self.refuse("batch_size=1 leaves an example no other to be mixed with")

    def mix(self, batch: Batch, partner_weights: Tensor, partner_shares: Tensor) -> Batch:
        batch = batch.map_inputs(lambda x: torch.lerp(x, x.roll(1, 0), partner_weights))
        return self.mix_targets(batch, partner_shares)

    @staticmethod
    def mix_targets(batch: Batch, partner_shares: Tensor) -> Batch:
        if (own := batch.weights) is not None:  # each of the two examples weighs as its own class does
            weights = torch.lerp(own, own.roll(1, 0), partner_shares)
            batch, partner_shares = batch._replace(weights=weights), partner_shares * own.roll(1, 0) / weights
        return batch._replace(targets=torch.lerp(batch.targets, batch.targets.roll(1, 0), partner_shares), mixed=True)


@dataclass
class Mixup(Mixing):
    """x = λxᵢ + (1 − λ)xⱼ and the targets alike, with λ ~ Beta(α, α) (Zhang et al., 2018)."""

    order = 21
    on_embeddings = True

    def batch(self, batch: Batch, rng: Stream) -> Batch:
        if batch.mixed:
            return batch
        shares = self.draw_shares(len(batch.inputs), rng)
        return self.mix(batch, shares.view(-1, *[1] * (batch.inputs.ndim - 1)), shares)

    def draw_shares(self, count: int, rng: Stream) -> Tensor:
        return rng.put(rng.host.beta(self.alpha, self.alpha, (count, 1)), torch.float32)


@dataclass
class CutMix(Mixing):
    """Pastes a box or a span of time from another example, and mixes the targets by area (Yun et al., 2019)."""

    order = 20  # before mixup, which takes the batches that are left
    p: Share

    @property
    def idle(self) -> bool:
        return self.alpha == 0 or self.p == 0

    def adapt(self, plan: Plan) -> None:
        self.require_kind(plan, "images", "signals")
        super().adapt(plan)

    def batch(self, batch: Batch, rng: Stream) -> Batch:
        if batch.mixed or rng.host.random() >= self.p:
            return batch
        count, _, *sides = batch.inputs.shape
        side_share = rng.host.beta(self.alpha, self.alpha, (count, 1)) ** (1 / len(sides))

        def covered(side: int) -> np.ndarray:
            return np.abs(np.arange(side) + 0.5 - rng.host.uniform(0, side, (count, 1))) < side * side_share / 2

        spans = [covered(side) for side in sides]
        box = rng.put(spans[0], torch.float32)[:, None]
        if spans[1:]:
            box = box[..., None] * rng.put(spans[1], torch.float32)[:, None, None, :]
        return self.mix(batch, box, rng.put(np.prod([span.mean(1) for span in spans], 0), torch.float32)[:, None])


@dataclass
class Noise(Regularizer):
    """Adds Gaussian noise, in pixel units for images and in standard deviations for the rest (Bishop, 1995)."""

    order = 30
    on_embeddings = True
    std: Strength

    @property
    def idle(self) -> bool:
        return self.std == 0

    def adapt(self, plan: Plan) -> None:
        self.require_numbers(plan)
        units = perturbation_units(plan.data.schema, plan.device)
        self.scale = torch.full((), self.std, device=plan.device) if units is None else units * self.std
        self.has_tokens = plan.data.schema.kind == "tokens"

    def batch(self, batch: Batch, rng: Stream) -> Batch:
        scale = self.std * embedding_units(batch.inputs) if self.has_tokens else self.scale
        return batch.map_inputs(lambda x: torch.addcmul(x, rng.normal(x), scale))
