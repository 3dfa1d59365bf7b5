"""Each metric's direction, and each example's influence on it.

To first order, a metric's sampling error is the mean of the influences. Reports make their intervals from them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regbench.tasks.figures import Judged, confidence_bins, reliability

JACKKNIFE_BLOCKS = 100


class Metric(NamedTuple):
    higher_is_better: bool
    fields: tuple[str, ...]  # the fields of examples.npz that `influence` needs
    influence: Callable[[Judged], np.ndarray]


def jackknife(figure: Callable[[np.ndarray], float], count: int) -> np.ndarray:
    """Returns the examples' influences on any figure, found by leaving out one block of them at a time.

    A block's first example stands for all of it, so that the influences stay independent of each other.
    """
    blocks, rows = min(JACKKNIFE_BLOCKS, count), np.arange(count)
    influences = np.zeros(count)
    if blocks > 1:
        without = np.array([figure(rows[rows % blocks != block]) for block in range(blocks)])
        influences[:blocks] = (without.mean() - without) * count * (blocks - 1) / blocks
    return influences


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(dtype=float)


def _correct(examples: Judged) -> np.ndarray:
    return examples["prediction"] == examples["target"]


def _balanced_accuracy(examples: Judged) -> np.ndarray:
    _, classes, counts = np.unique(examples["target"], return_inverse=True, return_counts=True)
    correct = _correct(examples)
    recalls = np.bincount(classes, correct) / counts
    # Recall is estimated within each class, and a rare class has few examples to estimate its spread from.
    weights = len(classes) / (len(counts) * np.sqrt(counts * np.maximum(counts - 1, 1)))
    return (correct - recalls[classes]) * weights[classes]


def _ece(examples: Judged) -> np.ndarray:
    confidence, correct = examples["confidence"], _correct(examples)
    bins = reliability(confidence, correct)
    return _centred(np.sign(bins.confidence - bins.accuracy)[confidence_bins(confidence)] * (confidence - correct))


def _squares(errors: np.ndarray) -> np.ndarray:
    return np.square(errors, dtype=float).reshape(len(errors), -1)


def _rmse(examples: Judged) -> np.ndarray:
    squares = _squares(examples["prediction"] - examples["target"]).mean(1)
    return _centred(squares) / (2 * np.sqrt(squares.mean()) or 1)


def _r2(examples: Judged) -> np.ndarray:
    target = examples["target"]
    squares, spreads = _squares(examples["prediction"] - target), _squares(target - target.mean(0))
    variance = np.where(spreads.any(0), spreads.mean(0), np.inf)
    return ((spreads * squares.mean(0) / variance - squares) / variance).mean(1)


def _mae(examples: Judged) -> np.ndarray:
    errors = np.abs(examples["prediction"] - examples["target"])
    return _centred(errors.reshape(len(errors), -1).mean(1))


def stored_metric(is_higher_better: bool, field: str = "influence") -> Metric:
    """Returns a metric whose influences the run has stored, as it does for one of the user's own."""
    return Metric(is_higher_better, (field,), lambda examples: examples[field])


PREDICTED = ("prediction", "target")
METRICS = {
    "accuracy": Metric(True, PREDICTED, lambda examples: _centred(_correct(examples))),
    "balanced_accuracy": Metric(True, PREDICTED, _balanced_accuracy),
    "f1": stored_metric(True, "f1_influence"),
    "auc": stored_metric(True, "auc_influence"),
    "average_precision": stored_metric(True, "average_precision_influence"),
    "ece": Metric(False, ("confidence", *PREDICTED), _ece),
    "loss": Metric(False, ("loss",), lambda examples: _centred(examples["loss"])),
    "rmse": Metric(False, PREDICTED, _rmse),
    "mae": Metric(False, PREDICTED, _mae),
    "r2": Metric(True, PREDICTED, _r2),
}


def higher_is_better(metric: str) -> bool:
    """Whether a higher value is better. A figure such as `robust_accuracy` follows the metric that its name ends in."""
    return next((known.higher_is_better for name, known in METRICS.items() if f"_{metric}".endswith(f"_{name}")), False)
