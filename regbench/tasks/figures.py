"""Figures made of each example's result. They need numpy alone, so that reports can use them without torch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

CALIBRATION_BINS = 15

Judged = Mapping[str, np.ndarray]  # each example's target, prediction, loss and, for classes, confidence


class Reliability(NamedTuple):
    """For each bin of confidence (low, high]: how many examples, their mean confidence and their accuracy."""

    examples: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray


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
    """The mean recall of the classes that are present."""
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
