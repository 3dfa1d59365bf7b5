"""Mixing examples inside the model."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from regbench.errors import BadInput
from regbench.models.network import Network
from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream
from regbench.regularizers.base import Batch, Objective, Outcome
from regbench.regularizers.mixing import Mixup
from regbench.regularizers.plan import Plan
from regbench.settings import Auto, Natural

INPUT = 0  # the hidden layers are numbered from 1


@dataclass
class ManifoldMixup(Mixup):
    """Mixup at one layer, which is drawn for each batch (Verma et al., 2019)."""

    order = 85  # its loss goes around all the others, so that every pass that they make is mixed alike
    switchable = True
    layers: list[Natural] | Auto

    def adapt(self, plan: Plan) -> None:
        super().adapt(plan)
        hidden = len(plan.model.hidden_layers)
        if not hidden and self.layers != [INPUT]:
            raise self.refuse("this model has no hidden layer that every path goes through. Use +reg=mixup")
        if self.layers == "auto":
            self.layers = list(range((hidden + 1) // 2 + 1))
        if not self.layers or max(self.layers) > hidden:
            raise BadInput(
                f"reg.{self.name}.layers={self.layers} will not do: "
                f"list one or more of 0, the input, and this model's hidden layers, 1 to {hidden}."
            )
        self.choices = self.layers

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        assert isinstance(model, Network)
        self.chosen = INPUT
        self.shares: Tensor | None = None  # they are set only while the loss is computed
        for number, layer in enumerate(model.hidden_layers, start=1):
            if number in self.choices:
                layer.attach(partial(self._mix_layer, number))

    def batch(self, batch: Batch, rng: Stream) -> Batch:
        self.chosen = self.choices[rng.host.integers(len(self.choices))]
        return super().batch(batch, rng) if self.chosen == INPUT else batch

    def loss(self, objective: Objective, model: nn.Module, batch: Batch) -> Outcome:
        if self.chosen == INPUT:
            return objective(batch)
        self.shares = self.draw_shares(len(batch.inputs), self.rng)
        outcome = objective(self.mix_targets(batch, self.shares)._replace(hidden_shares=self.shares))
        self.shares = None
        return outcome

    def _mix_layer(self, number: int, x: Tensor) -> Tensor:
        if self.shares is None or number != self.chosen:
            return x
        views = x.unflatten(0, (-1, len(self.shares)))  # a pass may carry several views of the batch, end to end
        shares = self.shares.to(x.dtype).view(-1, *[1] * (x.ndim - 1))
        return torch.lerp(views, views.roll(1, 1), shares).flatten(0, 1)
