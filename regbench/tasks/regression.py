"""Regression tasks, in which each example has one or several amounts to predict."""

import math
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from regbench.tasks import figures
from regbench.tasks.figures import Judged
from regbench.tasks.task import Task, beside


class Regression(Task):
    """A task that predicts amounts. Outputs are standardized, and answers are in the target's units."""

    metrics = ("rmse", "mae", "r2", "loss")
    gives_logits = False

    def dense(self, targets: Tensor) -> Tensor:
        return self.outputs(targets)

    def usual_loss(self, outputs: Tensor, dense: Tensor, weights: Tensor | None) -> Tensor:
        return F.mse_loss(outputs, dense) / 2

    def divergence(self, outputs: Tensor, reference: Tensor) -> Tensor:
        return F.mse_loss(outputs, reference) / 2

    def answers(self, outputs: Tensor) -> Tensor:
        return outputs * beside(outputs, self.schema.target_std) + beside(outputs, self.schema.target_mean)

    def outputs(self, answers: Tensor) -> Tensor:
        return (answers - beside(answers, self.schema.target_mean)) / beside(answers, self.schema.target_std)

    def predictions(self, outputs: Tensor) -> Tensor:
        return self.answers(outputs)

    def named(self, predictions: Tensor) -> np.ndarray:
        return predictions.squeeze(1).numpy()

    def prediction_names(self) -> list[str]:
        if self.schema.outputs == 1:
            return ["prediction"]
        numbered = [f"prediction_{number + 1}" for number in range(self.schema.outputs)]
        return self.schema.preparation.get("target", numbered)

    def description(self) -> dict[str, Any]:
        return {"meaning": "Predictions in the target's units."}

    def harm(self, outputs: Tensor, dense: Tensor) -> Tensor:
        return ((outputs - dense) * beside(outputs, self.schema.target_std)).square().mean(1, keepdim=True)

    def attack_loss(self, outputs: Tensor, dense: Tensor) -> Tensor:
        return self.harm(outputs, dense)

    def harmed_figures(self, harm: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        return {"rmse": math.sqrt(harm.mean(dtype=np.float64))}

    def _judge(self, outputs: Tensor, targets: Tensor, predictions: Tensor) -> dict[str, Tensor]:
        return {"loss": (outputs - self.dense(targets)).square().mean(1) / 2}

    def _summarize(self, judged: Judged) -> dict[str, float]:
        return figures.of_values(judged)
