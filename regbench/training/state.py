"""All that changes as a job trains. What `state_dict` gives between two epochs is enough to go on bit for bit."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from regbench.evaluation.metrics import Examples
from regbench.evaluation.scoring import Scorer, fixed_sample
from regbench.models.network import Network
from regbench.optim.loss_scale import LossScale
from regbench.randomness import Streams
from regbench.regularizers.base import Review
from regbench.regularizers.stack import Stack
from regbench.training.batches import splits_on
from regbench.training.figures import Figures, split_figures
from regbench.training.hardware import use_threads
from regbench.training.job import Job


class State:
    def __init__(self, job: Job) -> None:
        use_threads(job.threads)
        self.plan = plan = job.plan
        self.model = plan.model.place(plan.device, plan.precision)
        self.optimizer = job.optimizer
        self.optimizer.attach(self.model)
        self.loss_scale = LossScale(plan.device, plan.precision)
        self.streams = Streams(plan.seed, plan.device)
        self.streams["order"]  # made now, so that it starts afresh with each epoch
        self.stack = Stack(self.model, self.optimizer, plan, self.streams)
        peak = float(job.optimizer.lr)
        self.rates = self.stack.rates(lambda step: peak * job.schedule.factor(step, plan.steps))

        self.splits = splits_on(plan.device, plan.data)
        self.class_weights = None if plan.data.class_weights is None else plan.data.class_weights.to(plan.device)
        sample = fixed_sample(self.splits["train"], len(self.splits.get("dev", self.splits["test"])))
        self.scorer = Scorer(plan.data.schema, self.splits | {"train": sample}, plan.device)

        self.history: list[Figures] = []
        self.stopped = False
        self.selected_epoch = 0
        self.selected_weights: dict[str, Tensor] = {}
        self._exact: tuple[int, Figures, dict[str, Examples]] | None = None

    @property
    def epoch(self) -> int:
        """How many are done."""
        return len(self.history)

    @property
    def finished(self) -> bool:
        return self.stopped or self.epoch == self.plan.epochs

    def score(self, model: nn.Module, exact: bool) -> Figures:
        """`exact` scores in float32. The last epoch is scored so, which then serves for the result too."""
        figures, examples = self._score(model, torch.float32 if exact else self.plan.precision)
        if exact:
            self._exact = (self.epoch + 1, dict(figures), examples)
        return figures

    def close_epoch(self, figures: Figures, model: nn.Module, review: Review) -> None:
        self.history.append(figures)
        self.stopped = review.stop
        if review.keep or not self.selected_epoch:
            self.selected_epoch = self.epoch
            self.selected_weights = {name: value.clone() for name, value in model.state_dict().items()}

    def selected(self) -> tuple[Network, Figures, dict[str, Examples]]:
        """The model to save, with its figures in float32. Training cannot go on after this."""
        self.model.load_state_dict(self.selected_weights)
        if self._exact and self._exact[0] == self.selected_epoch:
            return self.model, *self._exact[1:]
        return self.model, *self._score(self.model, torch.float32)

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts.items()} | {
            name: getattr(self, name) for name in ("history", "stopped", "selected_epoch", "selected_weights")
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        for name, part in self._parts.items():
            part.load_state_dict(saved[name])
        self.history, self.stopped = saved["history"], saved["stopped"]
        self.selected_epoch, self.selected_weights = saved["selected_epoch"], saved["selected_weights"]

    @property
    def _parts(self) -> dict[str, Any]:
        return {"model": self.model, "optimizer": self.optimizer, "stack": self.stack, "loss_scale": self.loss_scale}

    def _score(self, model: nn.Module, precision: torch.dtype) -> tuple[Figures, dict[str, Examples]]:
        assert isinstance(model, Network)
        with model.at(precision):
            examples = {name: self.scorer.examples(model, split) for name, split in self.scorer.splits.items()}
            return split_figures(examples) | self.stack.measure(model, self.scorer), examples
