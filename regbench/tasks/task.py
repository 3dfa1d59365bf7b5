"""A task holds all that differs between kinds of target, so that the loop and the regularizers need not ask."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from regbench.data.schema import Schema
from regbench.tasks import figures, metrics
from regbench.tasks.figures import Judged
from regbench.transfer import send

Loss = Callable[[Tensor, Tensor], Tensor]  # from a batch's outputs and dense targets to their mean loss


@dataclass(frozen=True)
class OwnMetric:
    """A function of the user's, of a whole split's answers and targets."""

    name: str
    compute: Callable[[Tensor, Tensor], float]
    higher_is_better: bool


@dataclass(frozen=True)
class Task(ABC):
    """A network gives `outputs`. A saved model gives `answers`, which are in the user's own terms."""

    schema: Schema
    own_loss: Loss | None = None
    own_metric: OwnMetric | None = None

    metrics: ClassVar[tuple[str, ...]]  # what is measured on every split. The first is the one that tables lead with.

    @abstractmethod
    def dense(self, targets: Tensor) -> Tensor:
        """A split's targets in the form that losses take: (examples, outputs) floats."""

    @abstractmethod
    def usual_loss(self, outputs: Tensor, dense: Tensor, weights: Tensor | None) -> Tensor: ...

    @abstractmethod
    def divergence(self, outputs: Tensor, reference: Tensor) -> Tensor:
        """How far the outputs are from another model's, as a mean over the batch."""

    @abstractmethod
    def answers(self, outputs: Tensor) -> Tensor: ...

    @abstractmethod
    def outputs(self, answers: Tensor) -> Tensor:
        """The inverse of `answers`."""

    @abstractmethod
    def predictions(self, outputs: Tensor) -> Tensor:
        """What the model decides, in the form of a split's targets."""

    @abstractmethod
    def _judge(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]: ...

    @abstractmethod
    def _summarize(self, judged: Judged) -> dict[str, float]: ...

    @property
    def measured(self) -> tuple[str, ...]:
        return (*self.metrics, self.own_metric.name) if self.own_metric else self.metrics

    def higher_is_better(self, metric: str) -> bool:
        if self.own_metric and metric.removeprefix("robust_") == self.own_metric.name:
            return self.own_metric.higher_is_better
        return metrics.higher_is_better(metric)

    def loss(self, outputs: Tensor, dense: Tensor, weights: Tensor | None = None) -> Tensor:
        """The mean over the batch. `weights`, of shape (examples, 1), says how much each example counts."""
        if self.own_loss is None:
            return self.usual_loss(outputs, dense, weights)
        if weights is None:
            return self.own_loss(outputs, dense).mean()
        return (self._own_losses(outputs, dense) * weights[:, 0]).mean()

    def judge(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Each example's result: its `target`, `prediction` and `loss`, and whatever else the metrics need."""
        judged = {"target": targets, "prediction": self.predictions(outputs), **self._judge(outputs, targets)}
        if self.own_loss:
            judged["loss"] = self._own_losses(outputs, self.dense(targets))
        if self.own_metric:
            judged["answers"] = self.answers(outputs)
        return judged

    def summarize(self, judged: Judged) -> dict[str, float]:
        summary = {"loss": float(judged["loss"].mean(dtype=np.float64)), **self._summarize(judged)}
        if self.own_metric:
            summary[self.own_metric.name] = self._own_figure(judged, slice(None))
        return summary

    def to_store(self, judged: Judged) -> Judged:
        """What a run keeps of each example. A report cannot run the user's metric, so it gets the influence on it."""
        kept = {name: values for name, values in judged.items() if name != "answers"}
        if self.own_metric:
            kept["influence"] = metrics.jackknife(lambda rows: self._own_figure(judged, rows), len(judged["loss"]))
        return kept

    def _own_figure(self, judged: Judged, rows: np.ndarray | slice) -> float:
        assert self.own_metric
        return self.own_metric.compute(torch.tensor(judged["answers"][rows]), torch.tensor(judged["target"][rows]))

    def _own_losses(self, outputs: Tensor, dense: Tensor) -> Tensor:
        """The user's loss for each example, as a batch of one."""
        assert self.own_loss
        try:
            return torch.vmap(self.own_loss)(outputs[:, None], dense[:, None]).reshape(len(outputs), -1).mean(1)
        except RuntimeError:  # vmap cannot follow a function that branches on values
            return torch.stack([self.own_loss(o[None], d[None]).mean() for o, d in zip(outputs, dense, strict=True)])


class Classification(Task):
    """Outputs and answers are logits. They differ only where training weighed the classes."""

    metrics = ("accuracy", "balanced_accuracy", "ece", "loss")

    def dense(self, targets: Tensor) -> Tensor:
        return torch.zeros(len(targets), self.schema.outputs, device=targets.device).scatter_(1, targets[:, None], 1.0)

    def usual_loss(self, outputs: Tensor, dense: Tensor, weights: Tensor | None) -> Tensor:
        return F.cross_entropy(outputs, dense if weights is None else dense * weights)

    def divergence(self, outputs: Tensor, reference: Tensor) -> Tensor:
        """KL(reference ‖ outputs)."""
        return F.kl_div(outputs.log_softmax(1), reference.log_softmax(1), reduction="batchmean", log_target=True)

    def answers(self, outputs: Tensor) -> Tensor:
        """Weighing a class multiplies its learned odds by the weight. Dividing again gives the data's probabilities."""
        return outputs - _beside(outputs, self.schema.class_weights).log() if self.schema.class_weights else outputs

    def outputs(self, answers: Tensor) -> Tensor:
        return answers + _beside(answers, self.schema.class_weights).log() if self.schema.class_weights else answers

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1)

    def _judge(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        logs = self.answers(outputs).log_softmax(1)
        confidence = logs.gather(1, self.predictions(outputs)[:, None])[:, 0].exp()
        return {"confidence": confidence, "loss": F.nll_loss(logs, targets, reduction="none")}

    def _summarize(self, judged: Judged) -> dict[str, float]:
        return figures.of_classes(judged)


class Regression(Task):
    """Outputs are standardized, and answers are in the target's units."""

    metrics = ("rmse", "mae", "r2", "loss")

    def dense(self, targets: Tensor) -> Tensor:
        return self.outputs(targets)

    def usual_loss(self, outputs: Tensor, dense: Tensor, weights: Tensor | None) -> Tensor:
        return F.mse_loss(outputs, dense) / 2

    def divergence(self, outputs: Tensor, reference: Tensor) -> Tensor:
        return F.mse_loss(outputs, reference) / 2

    def answers(self, outputs: Tensor) -> Tensor:
        return outputs * _beside(outputs, self.schema.target_std) + _beside(outputs, self.schema.target_mean)

    def outputs(self, answers: Tensor) -> Tensor:
        return (answers - _beside(answers, self.schema.target_mean)) / _beside(answers, self.schema.target_std)

    def predictions(self, outputs: Tensor) -> Tensor:
        return self.answers(outputs)

    def _judge(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return {"loss": (outputs - self.dense(targets)).square().mean(1) / 2}

    def _summarize(self, judged: Judged) -> dict[str, float]:
        return figures.of_values(judged)


TASKS: dict[str, type[Task]] = {"classification": Classification, "regression": Regression}


def task_for(schema: Schema) -> Task:
    return TASKS[schema.task](schema)


def _beside(tensor: Tensor, values: tuple[float, ...]) -> Tensor:
    return send(torch.tensor(values), tensor.device)
