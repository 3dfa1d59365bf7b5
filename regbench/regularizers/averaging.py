"""Scoring and saving an average of the weights that training passed through."""

import math
from abc import abstractmethod
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from regbench.errors import refusing
from regbench.models.copying import copies_cleanly, copy_of
from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream
from regbench.regularizers.base import Batch, Rates, Regularizer
from regbench.regularizers.plan import Plan
from regbench.settings import Share, ShareBelowOne

STATISTICS_EXAMPLES = 1024  # batch norm is fitted again to this many of the epoch's last inputs, as augmented


@dataclass
class Averaging(Regularizer):
    exclusive = "average of the weights"
    order = 90  # after every projection

    @abstractmethod
    def share(self, step: int) -> float:
        """Returns how far the average moves toward the weights after this step, counted from 1.

        It is 1 the first time.
        """

    def adapt(self, plan: Plan) -> None:
        with refusing(f"+reg={self.name} cannot act here: it keeps a copy of the model, and making one fails"):
            is_clean = copies_cleanly(plan.model, plan.data.schema.shape)
        if not is_clean:
            raise self.refuse(
                "it keeps a copy of the model, and the copy would still use the original's weights. "
                "Where a lambda or a closure calls a layer, use a method or a module instead"
            )

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        self.step, self.start_step = 0, self.first_step(plan)
        self.model, self.stack = model, plan.stack
        self.recent: deque[Tensor] = deque(maxlen=math.ceil(STATISTICS_EXAMPLES / plan.batch_size))

    @cached_property
    def average(self) -> nn.Module:
        """The copy of the model that holds the averaged weights.

        It is made on first use, by when every regularizer has made its changes to the model.
        """
        return copy_of(self.model, shared=self.stack)

    @cached_property
    def _means_and_weights(self) -> tuple[list[Tensor], list[Tensor]]:
        pairs = zip(self.average.parameters(), self.model.parameters(), strict=True)
        learning = [(mean, weight) for mean, weight in pairs if weight.requires_grad]
        return [mean for mean, _ in learning], [weight for _, weight in learning]

    def after_step(self, optimizer: Optimizer, batch: Batch) -> None:
        self.step += 1
        if self.step > self.start_step:
            torch._foreach_lerp_(*self._means_and_weights, self.share(self.step - self.start_step))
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
        """Refits the average's batch norms to recent inputs, since the moving weights' statistics do not suit it."""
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
        # The average spans at most about the last tenth of the steps, so a short run is not held back by its start.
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
