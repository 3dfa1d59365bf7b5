"""Everything that changes as a plan is trained. A `state_dict` taken between two epochs resumes it bit for bit."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn

from regbench.evaluation.scoring import Scorer, fixed_sample
from regbench.models.network import Network
from regbench.optim.loss_scale import LossScale
from regbench.randomness import Streams
from regbench.regularizers.base import Review
from regbench.regularizers.plan import Plan
from regbench.regularizers.stack import Stack
from regbench.tasks.figures import Judged
from regbench.training.batches import splits_on
from regbench.training.figures import Figures, split_figures, weight_figures
from regbench.training.hardware import use_threads, without_tf32


class State:
    def __init__(self, plan: Plan, dev_only: bool = False) -> None:
        """Sets up the training of a plan.

        `dev_only` is for searches: test is never scored, and dev only at the end unless a regularizer watches it.
        """
        use_threads(plan.threads)
        self.plan, self.dev_only = plan, dev_only
        self.model = plan.model.place(plan.device, plan.precision)
        self._plain_names = list(self.model.state_dict())
        self.optimizer = plan.parts.optimizer
        self.optimizer.attach(self.model)
        self.loss_scale = LossScale(plan.device, plan.precision)
        self.streams = Streams(plan.seed, plan.device)
        self.streams["order"]  # it is made now, so that it starts afresh with each epoch
        self.stack = Stack(self.model, self.optimizer, plan, self.streams)
        peak = float(self.optimizer.lr)
        self.rates = self.stack.rates(lambda step: peak * plan.parts.schedule.factor(step, plan.steps))

        self.splits = splits_on(plan.device, plan.data)
        sample = fixed_sample(self.splits["train"], len(self.splits.get("dev", self.splits["test"])))
        scored = {"dev": self.splits["dev"]} if dev_only else self.splits | {"train": sample}
        self.scorer = Scorer(plan.task, scored, plan.device)
        self._scores_each_epoch = not dev_only or any(member.overrides("review") for member in plan.stack)

        self.history: list[Figures] = []
        self.stopped = False
        self.task = plan.task  # `selected` fits its threshold
        self.selected_epoch = 0
        self.selected_weights: dict[str, Tensor] = {}
        self._last: tuple[Figures, dict[str, Judged]] | None = None  # the last epoch's scores, which are in float32

    @property
    def epoch(self) -> int:
        """How many epochs are done."""
        return len(self.history)

    @property
    def finished(self) -> bool:
        return self.stopped or self.epoch == self.plan.epochs

    def score(self, model: nn.Module) -> Figures:
        """Returns the figures of the epoch that is ending.

        The last is scored in float32, to serve as the result too.
        """
        if self.epoch + 1 == self.plan.epochs:
            self._last = self._score(model, torch.float32)
            figures = self._last[0]
        else:
            figures = self._score(model, self.plan.precision)[0] if self._scores_each_epoch else {}
        return figures | ({} if self.dev_only else weight_figures(model))

    def close_epoch(self, figures: Figures, model: nn.Module, review: Review) -> None:
        self.history.append(figures)
        self.stopped = review.stop
        if (review.keep or not self.selected_epoch) and (self._scores_each_epoch or self.finished):
            self.selected_epoch = self.epoch
            self.selected_weights = {name: value.clone() for name, value in model.state_dict().items()}

    def selected(self) -> tuple[Network, Figures, dict[str, Judged]]:
        """Returns the model to save, with its figures in float32 and at its threshold.

        Training cannot go on after this.
        """
        self.model.load_state_dict(self.selected_weights)
        is_last = self.selected_epoch == self.plan.epochs
        figures, judged = self._last if self._last and is_last else self._score(self.model, torch.float32)
        if self.plan.task.fits_threshold:
            self.task, judged = self.plan.task.decide(judged)
            figures = figures | split_figures(self.task, judged)
        return self.model, figures, judged

    def plain_weights(self) -> dict[str, Tensor]:
        """Returns the weights for a model that is built without the regularizers.

        What they added to it is left out, and a weight that they compute from others is given as its value.
        """
        weights = self.model.state_dict()
        if computed := set(self._plain_names) - weights.keys():
            self.scorer.outputs(self.model, fixed_sample(self.splits["train"], 2))  # torch's older hooks work lazily
            weights |= {name: attrgetter(name)(self.model).detach() for name in computed}
        return {name: weights[name] for name in self._plain_names}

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

    def _score(self, model: nn.Module, precision: torch.dtype) -> tuple[Figures, dict[str, Judged]]:
        assert isinstance(model, Network)
        with model.at(precision), without_tf32(self.plan.device), torch.no_grad():
            judged = {name: self.scorer.examples(model, split) for name, split in self.scorer.splits.items()}
            # At the plain threshold, a rare class's F1 may be 0 in every epoch, and could not choose among them.
            shown = self.plan.task.decide(judged)[1] if self.plan.metric == "f1" else judged
            return split_figures(self.plan.task, shown) | self.stack.measure(model, self.scorer), judged
