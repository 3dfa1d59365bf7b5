"""Scoring and saving an average of the weights that training passed through."""

import copy
import math
from abc import abstractmethod
from collections import deque
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream
from regbench.regularizers.base import Batch, Plan, Rates, Regularizer
from regbench.settings import Share, ShareBelowOne

STATISTICS_EXAMPLES = 1024  # the epoch's last, as the model saw them, to which batch norm is fitted again


@dataclass
class Averaging(Regularizer):
    exclusive = "average of the weights"
    order = 90  # after every projection

    @abstractmethod
    def share(self, step: int) -> float:
        """How far the average moves toward the weights after this step, counted from 1. It is 1 the first time."""

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        self.step, self.start_step = 0, self.first_step(plan)
        self.average = copy.deepcopy(model)
        pairs = [
            pair for pair in zip(self.average.parameters(), model.parameters(), strict=True) if pair[1].requires_grad
        ]
        self.means: list[Tensor] = [mean for mean, _ in pairs]
        self.weights: list[Tensor] = [weight for _, weight in pairs]
        self.recent: deque[Tensor] = deque(maxlen=math.ceil(STATISTICS_EXAMPLES / plan.batch_size))

    def after_step(self, optimizer: Optimizer, batch: Batch) -> None:
        self.step += 1
        if self.step > self.start_step:
            torch._foreach_lerp_(self.means, self.weights, self.share(self.step - self.start_step))
            self.recent.append(batch.inputs)

    def scored(self, model: nn.Module) -> nn.Module:
        if self.step <= self.start_step:
            return model
        for ours, theirs in zip(self.average.buffers(), model.buffers(), strict=True):
            ours.copy_(theirs)
        self._fit_batch_norm()
        self.recent.clear()
        return self.average

    def _fit_batch_norm(self) -> None:
        """Statistics gathered under the moving weights do not fit their average."""
        layers = self.average.train().modules()  # a frozen layer stays in eval mode, and keeps its statistics
        norms = [m for m in layers if isinstance(m, nn.modules.batchnorm._BatchNorm) and m.training]
        self.average.eval()
        seen = 0
        for inputs in self.recent if norms else ():
            seen += len(inputs)
            for norm in norms:
                norm.training, norm.momentum = True, len(inputs) / seen
            self.average(inputs)

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.step, "average": self.average.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.average.load_state_dict(state["average"])


@dataclass
class EMA(Averaging):
    """An exponential moving average (Polyak and Juditsky, 1992)."""

    decay: ShareBelowOne

    @property
    def idle(self) -> bool:
        return self.decay == 0

    def share(self, step: int) -> float:
        # It spans no more than about the last tenth of the steps so far, which keeps a short run off its start.
        return max(1 - self.decay, 10 / (step + 9))


@dataclass
class SWA(Averaging):
    """A plain mean from `start` on, at a level learning rate (Izmailov et al., 2018)."""

    start: Share

    @property
    def idle(self) -> bool:
        return self.start == 1

    def first_step(self, plan: Plan) -> int:
        return int(self.start * plan.steps)

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        super().setup(model, optimizer, plan, rng)
        self.level_step = max(self.start_step, plan.warmup_steps)

    def share(self, step: int) -> float:
        return 1 / step

    def rates(self, rates: Rates) -> Rates:
        return lambda step: rates(min(step, self.level_step))
