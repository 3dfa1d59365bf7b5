"""Figures made of each example's result. They need numpy alone, so that reports can use them without torch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

CALIBRATION_BINS = 15

Examples = Mapping[str, np.ndarray]  # target, prediction, loss and, for classes, confidence


class Reliability(NamedTuple):
    """For each bin of confidence (low, high]: how many examples, their mean confidence and their accuracy."""

    examples: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray


def summarize(examples: Examples) -> dict[str, float]:
    target, prediction = examples["target"], examples["prediction"]
    figures = {"loss": examples["loss"].mean(dtype=np.float64)}
    if "confidence" in examples:
        correct = prediction == target
        figures["accuracy"] = correct.mean()
        figures["balanced_accuracy"] = balanced_accuracy(correct, target)
        figures["ece"] = calibration_error(examples["confidence"], correct)
    else:
        squared_error = np.square(prediction.astype(np.float64) - target).mean(0)
        variance = target.var(0, dtype=np.float64)
        figures["rmse"] = np.sqrt(squared_error.mean())
        # As in scikit-learn, a constant target scores 1 if it is hit and 0 if not.
        unexplained = np.divide(squared_error, variance, out=np.sign(squared_error), where=variance > 0)
        figures["r2"] = 1 - unexplained.mean()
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
