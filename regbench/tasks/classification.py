"""Classification tasks, in which each example belongs to one class."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from regbench.tasks import figures
from regbench.tasks.figures import Judged
from regbench.tasks.ranking import RANKINGS, macro
from regbench.tasks.task import Task, beside
from regbench.tasks.thresholds import FROM_COUNTS, best_threshold, held_out_thresholds, logit


class Classification(Task):
    """A task with one class per example. Outputs and answers are logits, which differ only under class weights."""

    metrics = ("accuracy", "balanced_accuracy", "f1", "auc", "average_precision", "ece", "loss")

    @property
    def rankings(self) -> tuple[str, ...]:
        """The ranking metrics to measure: at most the run's own, as each needs a score for every example and class."""
        return tuple(name for name in RANKINGS if name == self.metric)

    def dense(self, targets: Tensor) -> Tensor:
        return torch.zeros(len(targets), self.schema.outputs, device=targets.device).scatter_(1, targets[:, None], 1.0)

    def averaged(self, outputs: Tensor) -> Tensor:
        return outputs.log_softmax(2).logsumexp(1) - math.log(outputs.shape[1])

    def smoothed(self, dense: Tensor, share: float) -> Tensor:
        return dense * (1 - share) + share / dense.shape[1]

    def usual_loss(self, outputs: Tensor, dense: Tensor, weights: Tensor | None) -> Tensor:
        return F.cross_entropy(outputs, dense if weights is None else dense * weights)

    def divergence(self, outputs: Tensor, reference: Tensor) -> Tensor:
        """Returns KL(reference ‖ outputs)."""
        return F.kl_div(outputs.log_softmax(1), reference.log_softmax(1), reduction="batchmean", log_target=True)

    def answers(self, outputs: Tensor) -> Tensor:
        """Returns the logits with the class weights undone, so that they give the data's own probabilities.

        Weighing a class in training multiplies its learned odds by the weight, and this divides by it again.
        """
        return outputs - beside(outputs, self.schema.class_weights).log() if self.schema.class_weights else outputs

    def outputs(self, answers: Tensor) -> Tensor:
        return answers + beside(answers, self.schema.class_weights).log() if self.schema.class_weights else answers

    def probabilities(self, answers: Tensor) -> Tensor:
        return answers.softmax(1)

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1)

    def named(self, predictions: Tensor) -> np.ndarray:
        return np.array(self.schema.classes)[predictions.numpy()]

    def prediction_names(self) -> list[str]:
        return ["prediction"]

    def description(self) -> dict[str, Any]:
        meaning = "Logits, in the order of `classes`. Their softmax gives the probabilities."
        if not self.schema.class_weights:
            return {"meaning": meaning}
        meaning += " The run predicts the class whose probability times `class_weights` is highest."
        return {"meaning": meaning, "class_weights": list(self.schema.class_weights)}

    def details(self, answers: Tensor, targets: Tensor) -> dict[str, Any]:
        predicted, truth, classes = (
            self.predictions(self.outputs(answers)).numpy(),
            targets.numpy(),
            self.schema.classes,
        )
        found: dict[str, Any] = {}
        if len(classes) > 5:
            found["top5_accuracy"] = (answers.topk(5).indices == targets[:, None]).any(1).double().mean().item()
        scored = {name: values.numpy() for name, values in self._scores(answers, targets).items()}
        counts = self._counts({"prediction": predicted, "target": truth, **scored})
        return found | {
            **{name: macro(name, scored["score"], scored["positive"]).figure for name in RANKINGS},
            **counts.precision_and_recall(),
            "macro_f1": figures.class_counts(predicted, truth).f1(),
            **figures.confusion(predicted, truth, classes),
        }

    def harm(self, outputs: Tensor, dense: Tensor) -> Tensor:
        return (self.predictions(outputs) != dense.argmax(1))[:, None]

    def attack_loss(self, outputs: Tensor, dense: Tensor) -> Tensor:
        """Returns the log-odds against the true class. Unlike cross-entropy's, their gradient never rounds to zero."""
        return (outputs.masked_fill(dense > 0, -math.inf).logsumexp(1) - (outputs * dense).sum(1))[:, None]

    def harmed_figures(self, harm: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        robust = ~harm[:, 0]
        return {"accuracy": float(robust.mean()), "balanced_accuracy": figures.balanced_accuracy(robust, targets)}

    def _judge(self, outputs: Tensor, targets: Tensor, predictions: Tensor) -> dict[str, Tensor]:
        answers = self.answers(outputs)
        logs = answers.log_softmax(1)
        return {
            "confidence": logs.gather(1, predictions[:, None])[:, 0].exp(),
            "loss": F.nll_loss(logs, targets, reduction="none"),
            **(self._scores(answers, targets) if self.rankings else {}),
        }

    def _scores(self, answers: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Returns the `score` and `positive` columns for ranking each class against the rest."""
        return {"score": answers.double().log_softmax(1), "positive": self.dense(targets).bool()}

    def _counts(self, judged: Judged) -> figures.Counts:
        return figures.class_counts(judged["prediction"], judged["target"])

    def _summarize(self, judged: Judged) -> dict[str, float]:
        return figures.of_classes(judged) | {"f1": self._counts(judged).f1()}

    def _influences(self, judged: Judged) -> dict[str, np.ndarray]:
        return {"f1": figures.macro_f1_influence(judged["prediction"], judged["target"])}


class TwoClasses(Classification):
    """Classification into two classes.

    The rarer one is positive, and is predicted from a threshold on its probability.
    """

    threshold_metrics = tuple(FROM_COUNTS)

    @property
    def rankings(self) -> tuple[str, ...]:
        return tuple(RANKINGS)

    @property
    def positive(self) -> int:
        return 1 if self.schema.positive is None else self.schema.positive

    @property
    def threshold(self) -> float:
        """The probability from which the positive class is predicted.

        By default it is where the two outputs are equal.
        """
        if self.schema.threshold is not None:
            return self.schema.threshold
        weights = self.schema.class_weights or (1, 1)
        return 1 - weights[self.positive] / sum(weights)

    def predictions(self, outputs: Tensor) -> Tensor:
        if self.schema.threshold is None:
            return outputs.argmax(1)
        is_positive = self._log_odds(self.answers(outputs)) >= float(logit(self.schema.threshold))
        return torch.where(is_positive, self.positive, 1 - self.positive)

    def description(self) -> dict[str, Any]:
        meaning = (
            "Logits, in the order of `classes`. Their softmax gives the probabilities. "
            "The run predicts the class `positive` where its probability is at least `threshold`."
        )
        decision = {"positive": self.schema.classes[self.positive], "threshold": self.threshold}
        return super().description() | {"meaning": meaning, **decision}

    def decide(self, judged: dict[str, Judged]) -> tuple[Self, dict[str, Judged]]:
        if not self.fits_threshold or "dev" not in judged:
            return self, judged
        probabilities = torch.from_numpy(judged["dev"]["score"][:, 0]).double().sigmoid().numpy()
        dev = probabilities, judged["dev"]["positive"][:, 0], self.metric, self.threshold
        best = best_threshold(*dev)
        thresholds = dict.fromkeys(judged, best) | {"dev": held_out_thresholds(*dev)}
        task = self if best == self.threshold else replace(self, schema=replace(self.schema, threshold=best))
        return task, {split: self._at(thresholds[split], examples) for split, examples in judged.items()}

    def _at(self, threshold: float | np.ndarray, judged: Judged) -> Judged:
        """Returns the examples' results with another threshold."""
        moved = np.where(judged["score"][:, 0] >= logit(threshold), self.positive, 1 - self.positive)
        prediction = np.where(threshold == self.threshold, judged["prediction"], moved)
        confidence = np.where(prediction == judged["prediction"], judged["confidence"], 1 - judged["confidence"])
        return {**judged, "prediction": prediction, "confidence": confidence}

    def _log_odds(self, answers: Tensor) -> Tensor:
        return answers[:, self.positive] - answers[:, 1 - self.positive]

    def _scores(self, answers: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return {"score": self._log_odds(answers)[:, None], "positive": (targets == self.positive)[:, None]}

    def _counts(self, judged: Judged) -> figures.Counts:
        return figures.pooled_counts(judged["prediction"][:, None] == self.positive, judged["positive"])

    def _influences(self, judged: Judged) -> dict[str, np.ndarray]:
        return {"f1": figures.pooled_f1_influence(judged["prediction"][:, None] == self.positive, judged["positive"])}
