"""Multi-label tasks, in which each example has any number of labels."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from regbench.tasks import figures
from regbench.tasks.figures import Judged
from regbench.tasks.ranking import RANKINGS, macro
from regbench.tasks.task import Task
from regbench.tasks.thresholds import logit

MOST_LABELS_RANKED = 100  # Each label takes a sort in every epoch, so with more only the run's metric is ranked.


class Multilabel(Task):
    """A task with a 0 or 1 target for each label. Outputs and answers are logits, and losses are means over labels."""

    metrics = ("f1", "auc", "average_precision", "loss")

    @property
    def rankings(self) -> tuple[str, ...]:
        return tuple(name for name in RANKINGS if name == self.metric or self.schema.outputs <= MOST_LABELS_RANKED)

    @property
    def threshold(self) -> float:
        return 0.5 if self.schema.threshold is None else self.schema.threshold

    @property
    def losses_averaged(self) -> int:
        return self.schema.outputs

    def dense(self, targets: Tensor) -> Tensor:
        return targets

    def averaged(self, outputs: Tensor) -> Tensor:
        """Returns the logits of the members' mean probabilities."""
        both = torch.stack([outputs, torch.zeros_like(outputs)]).log_softmax(0).logsumexp(2)
        return both[0] - both[1]

    def smoothed(self, dense: Tensor, share: float) -> Tensor:
        return dense * (1 - share) + share / 2

    def usual_loss(self, outputs: Tensor, dense: Tensor, weights: Tensor | None) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs, dense, weights)

    def divergence(self, outputs: Tensor, reference: Tensor) -> Tensor:
        """Returns KL(reference ‖ outputs) for each label's being present or absent, as a mean over them all."""
        ours, theirs = (F.logsigmoid(torch.stack([logits, -logits])) for logits in (outputs, reference))
        return F.kl_div(ours, theirs, reduction="none", log_target=True).sum(0).mean()

    def answers(self, outputs: Tensor) -> Tensor:
        return outputs

    def outputs(self, answers: Tensor) -> Tensor:
        return answers

    def probabilities(self, answers: Tensor) -> Tensor:
        return answers.sigmoid()

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs >= float(logit(self.threshold))

    def named(self, predictions: Tensor) -> np.ndarray:
        return predictions.long().numpy()

    def prediction_names(self) -> list[str]:
        return list(self.schema.labels)

    def description(self) -> dict[str, Any]:
        meaning = (
            "A logit for each label, in the order of `classes`. Its sigmoid is that label's probability. "
            "The run predicts each label whose probability is at least `threshold`."
        )
        return {"meaning": meaning, "threshold": self.threshold}

    def details(self, answers: Tensor, targets: Tensor) -> dict[str, Any]:
        predicted, positive = self.predictions(answers).numpy(), targets.bool().numpy()
        by_label = figures.Counts((predicted & positive).sum(0), predicted.sum(0), positive.sum(0))
        return {
            **{name: macro(name, answers.numpy(), positive).figure for name in RANKINGS},
            **figures.pooled_counts(predicted, positive).precision_and_recall(),
            "macro_f1": by_label.f1(),
        }

    def harm(self, outputs: Tensor, dense: Tensor) -> Tensor:
        return self.predictions(outputs) != dense.bool()

    def attack_loss(self, outputs: Tensor, dense: Tensor) -> Tensor:
        """Returns a loss that rises as each label nears the threshold.

        It is steepest for the nearest label, at any scale of the logits.
        """
        return -(outputs - float(logit(self.threshold))).abs().add(1e-6).log()

    def harmed_figures(self, harm: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        positive = targets > 0
        return {"f1": figures.pooled_counts(positive ^ harm, positive).f1()}

    def _judge(self, outputs: Tensor, targets: Tensor, predictions: Tensor) -> dict[str, Tensor]:
        losses = F.binary_cross_entropy_with_logits(outputs, targets, reduction="none")
        return {"loss": losses.mean(1), "score": outputs, "positive": targets.bool()}

    def _summarize(self, judged: Judged) -> dict[str, float]:
        return {"f1": figures.pooled_counts(judged["prediction"], judged["positive"]).f1()}

    def _influences(self, judged: Judged) -> dict[str, np.ndarray]:
        return {"f1": figures.pooled_f1_influence(judged["prediction"], judged["positive"])}
