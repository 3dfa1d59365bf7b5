"""Figures that need each example's whole row of logits."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

MOST_CLASSES_IN_MATRIX = 100
ERRORS_LISTED = 10
HOTTEST = 1000.0  # the temperature is sought between this and its inverse
BISECTIONS = 32


def class_figures(logits: Tensor, targets: Tensor, classes: tuple[str, ...], predictions: Tensor) -> dict[str, Any]:
    count = len(classes)
    figures: dict[str, Any] = {}
    if count > 5:
        figures["top5_accuracy"] = (logits.topk(5).indices == targets[:, None]).any(1).double().mean().item()
    figures["macro_f1"] = macro_f1(predictions.numpy(), targets.numpy(), count)
    figures["auc"] = macro_auc(logits.double().log_softmax(1).numpy(), targets.numpy())
    pairs = targets * count + predictions
    if count <= MOST_CLASSES_IN_MATRIX:
        figures["confusion"] = pairs.bincount(minlength=count**2).view(count, count).tolist()
    errors, times = np.unique(pairs[predictions != targets].numpy(), return_counts=True)
    figures["commonest_errors"] = [
        {"true": classes[errors[at] // count], "predicted": classes[errors[at] % count], "count": int(times[at])}
        for at in np.argsort(-times, kind="stable")[:ERRORS_LISTED]
    ]
    return figures


def macro_f1(predictions: np.ndarray, targets: np.ndarray, classes: int) -> float:
    """Over the classes that occur or are predicted."""
    hits = np.bincount(targets[predictions == targets], minlength=classes)
    totals = np.bincount(targets, minlength=classes) + np.bincount(predictions, minlength=classes)
    return float(np.mean(2 * hits[totals > 0] / totals[totals > 0]))


def macro_auc(scores: np.ndarray, targets: np.ndarray) -> float | None:
    """Each class that occurs against the rest, with ties counting half."""
    present = np.unique(targets)
    if len(present) < 2:
        return None
    areas = []
    for label in present:
        own, others = scores[targets == label, label], np.sort(scores[targets != label, label])
        below = others.searchsorted(own, "left") + others.searchsorted(own, "right")
        areas.append(below.mean() / 2 / len(others))
    return float(np.mean(areas))


def fit_temperature(logits: Tensor, targets: Tensor) -> float:
    """The T for which logits / T have the least loss (Guo et al., 2017).

    It is 1 if every example is right, since the loss then falls without end as T goes to 0.
    """
    if (logits.argmax(1) == targets).all():
        return 1.0
    margins = (logits - logits.gather(1, targets[:, None])).double()
    low, high = 1 / HOTTEST, HOTTEST
    for _ in range(BISECTIONS):  # the loss is convex in 1 / T, and this is its slope
        middle = (low * high) ** 0.5
        too_cold = torch.sum((margins / middle).softmax(1) * margins) > 0
        low, high = (middle, high) if too_cold else (low, middle)
    return (low * high) ** 0.5
