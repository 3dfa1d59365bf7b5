"""Regularizers of the course of training: when it stops, and which way each step goes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from regbench.errors import BadInput
from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream, Streams
from regbench.regularizers.base import Regularizer, Review
from regbench.regularizers.plan import Plan
from regbench.settings import Auto, Count, NonNegative


@dataclass
class EarlyStopping(Regularizer):
    """Keeps the best epoch on dev, and stops when `patience` epochs have not improved on it."""

    order = 95  # after the others have settled their `auto` keys
    patience: Count | Auto
    monitor: str
    min_delta: NonNegative

    def adapt(self, plan: Plan) -> None:
        if plan.data.dev is None:
            raise self.refuse("it watches dev, and refit=true trains on dev. Set epochs= to the epoch that it chose")
        watched = [reg.watched for reg in plan.stack if reg is not self and not reg.idle and reg.watched]
        figures = list(plan.task.measured)
        if self.monitor in ("auto", "metric"):
            self.monitor = watched[0] if watched and self.monitor == "auto" else plan.metric
        if self.monitor not in figures + watched:
            choices = ", ".join(figures + watched)
            raise BadInput(
                f"reg.{self.name}.monitor={self.monitor} is not measured in this run. Choose from: {choices}."
            )
        self.sign = 1 if plan.task.higher_is_better(self.monitor) else -1
        self.patience = self.wait = math.ceil(plan.epochs / 4) if self.patience == "auto" else self.patience

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        starts = [*(reg.first_step(plan) for reg in plan.stack), *(window.start for window in plan.windows.values())]
        settled = max(plan.warmup_steps, *starts)
        self.counted_from = math.ceil(settled / plan.steps_per_epoch)
        self.best = self.to_beat = -math.inf

    def review(self, epoch: int, dev: Mapping[str, float]) -> Review:
        score = self.sign * dev[self.monitor]
        keep, self.best = score > self.best, max(self.best, score)  # in this order, a NaN is passed over
        if score > self.to_beat:
            self.to_beat, self.counted_from = score + self.min_delta, max(epoch, self.counted_from)
        return Review(keep, stop=epoch - self.counted_from >= self.wait)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "to_beat": self.to_beat, "counted_from": self.counted_from}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best, self.to_beat, self.counted_from = state["best"], state["to_beat"], state["counted_from"]


@dataclass
class SAM(Regularizer):
    """Steps with the gradient taken at the worst weights within ρ (Foret et al., 2021)."""

    switchable = True
    rho: NonNegative

    @property
    def idle(self) -> bool:
        return self.rho == 0

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        self.parameters = optimizer.parameters
        self.moved = [tensor.detach() for tensor in (*self.parameters, *model.buffers())]
        self.copies = [torch.empty_like(tensor) for tensor in self.moved]

    def gradient(self, compute: Callable[[], Tensor], streams: Streams) -> Tensor:
        with streams.rewound_after():  # the second pass draws the same dropout masks
            loss = compute()
        torch._foreach_copy_(self.copies, self.moved)
        gradients = {parameter: parameter.grad for parameter in self.parameters if parameter.grad is not None}
        scale = self.rho / (nn.utils.get_total_norm(gradients.values()) + 1e-12)
        for parameter, gradient in gradients.items():
            parameter.detach().addcmul_(gradient, scale)
        compute()
        torch._foreach_copy_(self.moved, self.copies)  # the weights, and the statistics as the first pass left them
        return loss


@dataclass
class Flooding(Regularizer):
    """Minimises |loss − b| + b, and so climbs whenever a batch's loss is below the level b (Ishida et al., 2020)."""

    order = 55  # outside SAM, so that it judges the loss at the weights themselves; inside the penalties on them
    switchable = True
    level: NonNegative

    @property
    def idle(self) -> bool:
        return self.level == 0

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        self.parameters = optimizer.parameters

    def gradient(self, compute: Callable[[], Tensor], streams: Streams) -> Tensor:
        """Reverses the gradients if the whole batch's loss is below the level.

        This is not done in the `loss` stage, where each accumulated piece would get a sign of its own.
        """
        excess = compute() - self.level
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        torch._foreach_mul_(gradients, excess.sign())
        return excess.abs() + self.level
