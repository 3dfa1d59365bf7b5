"""Figures made of each example's result. They need numpy alone, so that reports can use them without torch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

CALIBRATION_BINS = 15
MOST_CLASSES_IN_MATRIX = 100
ERRORS_LISTED = 10

Judged = Mapping[str, np.ndarray]  # each example's target, prediction, loss and, for classes, confidence


class Reliability(NamedTuple):
    """For each bin of confidence (low, high]: how many examples, their mean confidence and their accuracy."""

    examples: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray


class Counts(NamedTuple):
    """Counts for each class of how often it was rightly predicted, predicted at all, and true.

    Figures are means over the classes that occur or are predicted. As in scikit-learn, 0 of 0 counts as 0.
    """

    hits: np.ndarray
    predicted: np.ndarray
    true: np.ndarray

    def f1(self) -> float:
        return self._mean(2 * self.hits, self.predicted + self.true)

    def precision_and_recall(self) -> dict[str, float]:
        return {"precision": self._mean(self.hits, self.predicted), "recall": self._mean(self.hits, self.true)}

    def _mean(self, parts: np.ndarray, wholes: np.ndarray) -> float:
        return float(np.sum(parts / wholes.clip(1)) / max(np.count_nonzero(self.predicted + self.true), 1))


def class_counts(prediction: np.ndarray, target: np.ndarray) -> Counts:
    classes = max(prediction.max(), target.max()) + 1
    return Counts(*(np.bincount(x, minlength=classes) for x in (target[prediction == target], prediction, target)))


def pooled_counts(predicted: np.ndarray, positive: np.ndarray) -> Counts:
    """Counts booleans that have a column for each label, as if all the labels were one class."""
    return Counts(*(np.array([np.count_nonzero(flags)]) for flags in (predicted & positive, predicted, positive)))


def macro_f1_influence(prediction: np.ndarray, target: np.ndarray) -> np.ndarray:
    counts = class_counts(prediction, target)
    totals = counts.predicted + counts.true
    cost = 2 * counts.hits / totals.clip(1) ** 2  # what a class's F1 loses when its total grows by one
    change = 2 * (prediction == target) / totals[target] - cost[target] - cost[prediction]
    return change * len(target) / np.count_nonzero(totals)


def pooled_f1_influence(predicted: np.ndarray, positive: np.ndarray) -> np.ndarray:
    hits, totals = (predicted & positive).sum(1), predicted.sum(1) + positive.sum(1)
    return (2 * hits - pooled_counts(predicted, positive).f1() * totals) / (totals.mean() or 1)


def confusion(prediction: np.ndarray, target: np.ndarray, classes: tuple[str, ...]) -> dict[str, Any]:
    """Returns the commonest errors and, unless it is too large, the whole matrix."""
    count = len(classes)
    found: dict[str, Any] = {}
    pairs = target * count + prediction
    if count <= MOST_CLASSES_IN_MATRIX:
        found["confusion"] = np.bincount(pairs, minlength=count**2).reshape(count, count).tolist()
    errors, times = np.unique(pairs[prediction != target], return_counts=True)
    found["commonest_errors"] = [
        {"true": classes[errors[at] // count], "predicted": classes[errors[at] % count], "count": int(times[at])}
        for at in np.argsort(-times, kind="stable")[:ERRORS_LISTED]
    ]
    return found


def of_classes(judged: Judged) -> dict[str, float]:
    correct = judged["prediction"] == judged["target"]
    return {
        "accuracy": float(correct.mean()),
        "balanced_accuracy": balanced_accuracy(correct, judged["target"]),
        "ece": calibration_error(judged["confidence"], correct),
    }


def of_values(judged: Judged) -> dict[str, float]:
    errors = judged["prediction"].astype(np.float64) - judged["target"]
    squared_error, variance = np.square(errors).mean(0), judged["target"].var(0, dtype=np.float64)
    # As in scikit-learn, a constant target has an R² of 1 if it is hit and 0 if not.
    unexplained = np.divide(squared_error, variance, out=np.sign(squared_error), where=variance > 0)
    figures = {"rmse": np.sqrt(squared_error.mean()), "mae": np.abs(errors).mean(), "r2": 1 - unexplained.mean()}
    return {name: float(value) for name, value in figures.items()}


def balanced_accuracy(correct: np.ndarray, target: np.ndarray) -> float:
    """Returns the mean recall of the classes that are present."""
    counts = np.bincount(target)
    return float(np.mean(np.bincount(target, correct)[counts > 0] / counts[counts > 0]))


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], confidence)


def reliability(confidence: np.ndarray, correct: np.ndarray) -> Reliability:
    bins = confidence_bins(confidence)
    count, confidences, hits = (np.bincount(bins, x, CALIBRATION_BINS) for x in (None, confidence, correct))
    return Reliability(count, confidences / count.clip(1), hits / count.clip(1))


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    bins = reliability(confidence, correct)
    return float(np.average(np.abs(bins.accuracy - bins.confidence), weights=bins.examples))
