"""Each example's influence on a metric: to first order, the metric's sampling error is the mean of these."""

from collections.abc import Callable

import numpy as np

from regbench.evaluation.metrics import confidence_bins, reliability

Arrays = dict[str, np.ndarray]


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(dtype=float)


def _correct(examples: Arrays) -> np.ndarray:
    return examples["prediction"] == examples["target"]


def _balanced_accuracy(examples: Arrays) -> np.ndarray:
    _, classes, counts = np.unique(examples["target"], return_inverse=True, return_counts=True)
    correct = _correct(examples)
    recalls = np.bincount(classes, correct) / counts
    # Recall is estimated within each class, and a rare class has few examples to estimate its spread from.
    weights = len(classes) / (len(counts) * np.sqrt(counts * np.maximum(counts - 1, 1)))
    return (correct - recalls[classes]) * weights[classes]


def _ece(examples: Arrays) -> np.ndarray:
    confidence, correct = examples["confidence"], _correct(examples)
    bins = reliability(confidence, correct)
    return _centred(np.sign(bins.confidence - bins.accuracy)[confidence_bins(confidence)] * (confidence - correct))


def _squares(errors: np.ndarray) -> np.ndarray:
    return np.square(errors, dtype=float).reshape(len(errors), -1)


def _rmse(examples: Arrays) -> np.ndarray:
    squares = _squares(examples["prediction"] - examples["target"]).mean(1)
    return _centred(squares) / (2 * np.sqrt(squares.mean()) or 1)


def _r2(examples: Arrays) -> np.ndarray:
    target = examples["target"]
    squares, spreads = _squares(examples["prediction"] - target), _squares(target - target.mean(0))
    variance = np.where(spreads.any(0), spreads.mean(0), np.inf)
    return ((spreads * squares.mean(0) / variance - squares) / variance).mean(1)


# For each metric, the fields of examples.npz that it needs and the function of them.
INFLUENCES: dict[str, tuple[tuple[str, ...], Callable[[Arrays], np.ndarray]]] = {
    "accuracy": (("prediction", "target"), lambda examples: _centred(_correct(examples))),
    "balanced_accuracy": (("prediction", "target"), _balanced_accuracy),
    "ece": (("confidence", "prediction", "target"), _ece),
    "loss": (("loss",), lambda examples: _centred(examples["loss"])),
    "rmse": (("prediction", "target"), _rmse),
    "r2": (("prediction", "target"), _r2),
}
