"""Temperature scaling (Guo et al., 2017). It changes a model's probabilities, and none of its predictions."""

import torch
from torch import Tensor

from regbench.tasks.task import Task

HOTTEST = 1000.0  # the temperature is sought between this and its inverse
BISECTIONS = 32


def fit_temperature(task: Task, logits: Tensor, targets: Tensor) -> float:
    """Returns the temperature T for which logits / T have the least loss.

    It is 1 if every example is right, since the loss then falls without end as T goes to 0.
    """
    logits, dense = logits.double(), task.dense(targets)

    def slope(temperature: float) -> Tensor:
        """Returns the slope of the loss against 1 / T, in which the loss is convex."""
        return torch.sum((task.probabilities(logits / temperature) - dense) * logits)

    low, high = 1 / HOTTEST, HOTTEST
    if slope(low) <= 0:
        return 1.0
    for _ in range(BISECTIONS):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if slope(middle) > 0 else (low, middle)
    return (low * high) ** 0.5


def calibrated(task: Task, logits: Tensor, targets: Tensor, temperature: float) -> dict[str, float]:
    """Returns the temperature, with the figures that it changes: the loss and, where there is one, the ECE."""
    judged = task.judge(task.outputs(logits / temperature), targets, task.predictions(task.outputs(logits)))
    figures = task.summarize({name: values.numpy() for name, values in judged.items()})
    return {"temperature": temperature} | {name: figures[name] for name in ("loss", "ece") if name in figures}
