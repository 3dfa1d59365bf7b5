"""A task holds all that differs between kinds of target, so that the loop and the regularizers need not ask."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.tasks import metrics
from regbench.tasks.figures import Judged
from regbench.tasks.ranking import RANKINGS, macro
from regbench.transfer import send

Loss = Callable[[Tensor, Tensor], Tensor]  # from a batch's outputs and dense targets to their mean loss

NOT_STORED = ("answers", "score", "positive")  # results left out of examples.npz: they may have a column per class


@dataclass(frozen=True)
class OwnMetric:
    """A function of the user's, of a whole split's answers and targets."""

    name: str
    compute: Callable[[Tensor, Tensor], float]
    higher_is_better: bool


@dataclass(frozen=True)
class Task(ABC):
    """A kind of target, with its losses, predictions and metrics.

    A network gives `outputs`. A saved model gives `answers`, which are in the user's own terms.
    """

    schema: Schema
    own_loss: Loss | None = None
    own_metric: OwnMetric | None = None
    metric: str = ""  # the metric that the run is judged by
    fits_threshold: bool = False  # true if the threshold is fitted to dev, for that metric

    metrics: ClassVar[tuple[str, ...]]  # the metrics that suit this task. Tables lead with the first.
    threshold_metrics: ClassVar[tuple[str, ...]] = ()  # the metrics that a threshold can be fitted for
    gives_logits: ClassVar[bool] = True

    @abstractmethod
    def dense(self, targets: Tensor) -> Tensor:
        """Returns a split's targets in the form that losses take: (examples, outputs) floats."""

    @abstractmethod
    def usual_loss(self, outputs: Tensor, dense: Tensor, weights: Tensor | None) -> Tensor: ...

    @abstractmethod
    def divergence(self, outputs: Tensor, reference: Tensor) -> Tensor:
        """Returns how far the outputs are from another model's, as a mean over the batch."""

    @abstractmethod
    def answers(self, outputs: Tensor) -> Tensor: ...

    @abstractmethod
    def outputs(self, answers: Tensor) -> Tensor:
        """Converts answers back to the network's outputs, as the inverse of `answers`."""

    @abstractmethod
    def predictions(self, outputs: Tensor) -> Tensor:
        """Returns what the model decides, in the form of a split's targets."""

    @abstractmethod
    def named(self, predictions: Tensor) -> np.ndarray:
        """Returns the predictions as users get them, such as class names in place of numbers."""

    @abstractmethod
    def prediction_names(self) -> list[str]:
        """Returns a name for each column of the predictions."""

    @abstractmethod
    def description(self) -> dict[str, Any]:
        """Describes the answers for an export: their `meaning`, and the values that it refers to."""

    @abstractmethod
    def harm(self, outputs: Tensor, dense: Tensor) -> Tensor:
        """Returns what an attack has done, with a row for each example: which predictions are wrong, or by how much."""

    @abstractmethod
    def attack_loss(self, outputs: Tensor, dense: Tensor) -> Tensor:
        """Returns the loss that an attack raises, in the shape of `harm`."""

    @abstractmethod
    def harmed_figures(self, harm: np.ndarray, targets: np.ndarray) -> dict[str, float]: ...

    @abstractmethod
    def _judge(self, outputs: Tensor, targets: Tensor, predictions: Tensor) -> dict[str, Tensor]: ...

    @abstractmethod
    def _summarize(self, judged: Judged) -> dict[str, float]: ...

    @property
    def rankings(self) -> tuple[str, ...]:
        """The metrics in `RANKINGS` that are measured.

        For them, `_judge` gives each example's `score` and `positive`.
        """
        return ()

    @property
    def threshold(self) -> float | None:
        """The probability from which a class or label is predicted, or None if the task has no threshold."""
        return None

    @property
    def losses_averaged(self) -> int:
        """How many separate predictions an example's loss is the mean of. Each gets that much less gradient."""
        return 1

    @property
    def measured(self) -> tuple[str, ...]:
        ours = tuple(name for name in self.metrics if name not in RANKINGS or name in self.rankings)
        return (*ours, self.own_metric.name) if self.own_metric else ours

    def averaged(self, outputs: Tensor) -> Tensor:
        """Combines the members' outputs, of shape (examples, members, outputs), into the ensemble's."""
        return outputs.mean(1)

    def smoothed(self, dense: Tensor, share: float) -> Tensor:
        """Returns the targets, moved by this share toward having no preference."""
        raise BadInput(f"A {self.schema.task} has no labels to smooth.")

    def probabilities(self, answers: Tensor) -> Tensor:
        raise BadInput(f"This model is a {self.schema.task}, which has no probabilities. Use predict.")

    def details(self, answers: Tensor, targets: Tensor) -> dict[str, Any]:
        """Returns what `regbench eval` shows beyond the metrics that every run measures."""
        return {}

    def decide(self, judged: dict[str, Judged]) -> tuple[Self, dict[str, Judged]]:
        """Returns the task with its threshold fitted to dev, and each split's results at that threshold.

        So that the fit does not flatter dev, each of its examples gets a threshold that was fitted without it.
        """
        return self, judged

    def higher_is_better(self, metric: str) -> bool:
        if self.own_metric and metric.removeprefix("robust_") == self.own_metric.name:
            return self.own_metric.higher_is_better
        return metrics.higher_is_better(metric)

    def loss(self, outputs: Tensor, dense: Tensor, weights: Tensor | None = None) -> Tensor:
        """Returns the mean loss of the batch. `weights`, of shape (examples, 1), says how much each example counts."""
        if self.own_loss is None:
            return self.usual_loss(outputs, dense, weights)
        if weights is None:
            return self.own_loss(outputs, dense).mean()
        return (self._own_losses(outputs, dense) * weights[:, 0]).mean()

    def judge(self, outputs: Tensor, targets: Tensor, predictions: Tensor | None = None) -> dict[str, Tensor]:
        """Returns each example's result: its `target`, `prediction` and `loss`, and whatever else the metrics need."""
        predictions = self.predictions(outputs) if predictions is None else predictions
        judged = {"target": targets, "prediction": predictions, **self._judge(outputs, targets, predictions)}
        if self.own_loss:
            judged["loss"] = self._own_losses(outputs, self.dense(targets))
        if self.own_metric:
            judged["answers"] = self.answers(outputs)
        return judged

    def summarize(self, judged: Judged) -> dict[str, float]:
        summary = {"loss": float(judged["loss"].mean(dtype=np.float64)), **self._summarize(judged)}
        summary |= {name: macro(name, judged["score"], judged["positive"]).figure for name in self.rankings}
        if self.own_metric:
            summary[self.own_metric.name] = self._own_figure(judged, slice(None))
        return summary

    def to_store(self, judged: Judged) -> Judged:
        """Returns what a run keeps of each example, including the influences that a report could not work out."""
        influences = self._influences(judged)
        influences |= {name: macro(name, judged["score"], judged["positive"]).influence for name in self.rankings}
        kept = {name: values for name, values in judged.items() if name not in NOT_STORED}
        kept |= {f"{name}_influence": values.astype(np.float32) for name, values in influences.items()}
        if self.own_metric:
            kept["influence"] = metrics.jackknife(lambda rows: self._own_figure(judged, rows), len(judged["loss"]))
        return kept

    def _influences(self, judged: Judged) -> dict[str, np.ndarray]:
        return {}

    def _own_figure(self, judged: Judged, rows: np.ndarray | slice) -> float:
        assert self.own_metric
        return self.own_metric.compute(torch.tensor(judged["answers"][rows]), torch.tensor(judged["target"][rows]))

    def _own_losses(self, outputs: Tensor, dense: Tensor) -> Tensor:
        """Returns the user's loss for each example, computed on it as a batch of one."""
        assert self.own_loss
        try:
            return torch.vmap(self.own_loss)(outputs[:, None], dense[:, None]).reshape(len(outputs), -1).mean(1)
        except RuntimeError:  # vmap cannot follow a function that branches on values
            return torch.stack([self.own_loss(o[None], d[None]).mean() for o, d in zip(outputs, dense, strict=True)])


def beside(tensor: Tensor, values: tuple[float, ...]) -> Tensor:
    """Returns the values as a tensor on the same device as `tensor`."""
    return send(torch.tensor(values), tensor.device)
