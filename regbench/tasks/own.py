"""A loss or a metric of the user's own. Each is tried on a few examples before any training."""

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from regbench.errors import BadInput, refusing
from regbench.settings import locate
from regbench.tasks.metrics import METRICS
from regbench.tasks.task import OwnMetric, Task

EXAMPLES_TRIED = 2000
SHARPNESS = 3  # of the outputs of an imagined good model, against the noise on them


def with_own_loss(task: Task, target: str, targets: Tensor) -> Task:
    function = _callable("loss", target)
    dense = task.dense(targets[:EXAMPLES_TRIED])
    outputs = _noise(dense).requires_grad_()
    advice = f"It gets outputs and targets of the shape (batch, {dense.shape[1]}). Classes come as distributions."
    with refusing(f"loss={target} fails", advice):
        task = replace(task, own_loss=function)
        task.loss(outputs, dense).backward()
        task.judge(outputs.detach()[:2], targets[:2])
    return task


def with_own_metric(task: Task, target: str, targets: Tensor) -> Task:
    """Returns the task with the user's metric, after trying that on a few examples.

    The metric's direction is its attribute `higher_is_better`, or else the way it moves when predictions become right.
    """
    function, targets = _callable("metric", target), targets[:EXAMPLES_TRIED]
    compute, dense = _as_ours(function, task), task.dense(targets)
    good = dense + _noise(dense) / SHARPNESS**2
    good = (2 * good - 1) * SHARPNESS / 2 if task.gives_logits else good
    with refusing(f"metric={target} fails", "It gets a split's outputs and targets, and must return one number."):
        right, wrong = (compute(task.answers(outputs), targets) for outputs in (good, _noise(dense)))
    higher_is_better = getattr(function, "higher_is_better", None)
    if higher_is_better is None and (right == wrong or not math.isfinite(right - wrong)):
        raise BadInput(
            f"metric={target} is {right:g} for good predictions and {wrong:g} for random ones, which does not show "
            "which way is better. Set its attribute higher_is_better to True or False."
        )
    name = re.sub(r"\W", "", getattr(getattr(function, "func", function), "__name__", type(function).__name__))
    name = f"own_{name}" if name in (*METRICS, "lambda") else name
    direction = right > wrong if higher_is_better is None else bool(higher_is_better)
    return replace(task, own_metric=OwnMetric(name, compute, direction))


def _callable(key: str, target: str) -> Callable[..., Any]:
    """Imports the user's function. A class, such as torch.nn.L1Loss, is instantiated with its defaults."""
    found = locate(key, target)
    with refusing(f"{key}={target} cannot be made"):
        return found() if isinstance(found, type) else found


def _as_ours(function: Callable[..., Any], task: Task) -> Callable[[Tensor, Tensor], float]:
    """Wraps the user's metric as a function of answers and targets.

    scikit-learn's metrics, known by their first parameter's name, get their arguments as scikit-learn gives them.
    """
    plain = function.func if isinstance(function, partial) else function
    names = list(inspect.signature(plain).parameters) if inspect.isfunction(plain) else []
    if names[:1] not in (["y_true"], ["y1"]):
        return lambda answers, targets: float(function(answers, targets))

    def compute(answers: Tensor, targets: Tensor) -> float:
        predicted = task.predictions(task.outputs(answers))
        if task.gives_logits and names[1] not in ("y_pred", "y2"):
            probabilities = task.probabilities(answers.double())
            predicted = probabilities[:, 1] if len(task.schema.classes) == 2 else probabilities
        return float(function(targets.numpy(), predicted.numpy()))

    return compute


def _noise(like: Tensor) -> Tensor:
    return torch.randn(like.shape, generator=torch.Generator().manual_seed(0))
