"""Chooses the probability from which the rarer of two classes is predicted."""

from collections.abc import Callable
from typing import Any

import numpy as np

FOLDS = 10
# By how many standard errors a threshold must beat the plain one. It is more where that is near the ideal one anyway.
STANDARD_ERRORS, STANDARD_ERRORS_NEAR_IDEAL = 1.5, 2.5
NEAR = 0.5  # in log-odds

# Each metric that a threshold moves, from the true positives, the false positives, and all the positives and negatives.
FROM_COUNTS: dict[str, Callable[[Any, Any, int, int], Any]] = {
    "accuracy": lambda hits, alarms, positives, negatives: (hits + negatives - alarms) / (positives + negatives),
    "balanced_accuracy": lambda hits, alarms, positives, negatives: (hits / positives + 1 - alarms / negatives) / 2,
    "f1": lambda hits, alarms, positives, negatives: 2 * hits / (hits + alarms + positives),
}


def logit(probability: float | np.ndarray) -> np.ndarray:
    """Returns the log-odds in float32, like the logits that they are compared with."""
    with np.errstate(divide="ignore"):
        return (np.log(probability) - np.log1p(-probability)).astype(np.float32)


def best_threshold(probabilities: np.ndarray, positive: np.ndarray, metric: str, plain: float) -> float:
    """Returns the threshold at which the metric is highest, or `plain` if luck could explain its lead over that."""
    values, level = np.unique(probabilities, return_inverse=True)
    positives, negatives = int(positive.sum()), int((~positive).sum())
    if not positives or not negatives or np.isnan(values[-1]):
        return plain
    # There is a candidate below each value, and one above them all.
    candidates = (np.append(0, values) + np.append(values, 1)) / 2
    hits = positives - np.append(0, np.bincount(level, positive).cumsum())
    alarms = negatives - np.append(0, np.bincount(level, ~positive).cumsum())

    def figure(hits: Any, alarms: Any) -> Any:
        return FROM_COUNTS[metric](hits, alarms, positives, negatives)

    figures, usual = figure(hits, alarms), values.searchsorted(plain)
    best = min(np.flatnonzero(np.isclose(figures, figures.max(), 0, 1e-12)), key=lambda place: abs(place - usual))
    worth_of_hit = figure(hits[best] + 1, alarms[best]) - figures[best]
    cost_of_alarm = figures[best] - figure(hits[best], alarms[best] + 1)
    # With true probabilities, the ideal threshold would be where the two balance.
    is_near_ideal = abs(logit(cost_of_alarm / (cost_of_alarm + worth_of_hit)) - logit(plain)) < NEAR
    between = abs(hits[best] + alarms[best] - hits[usual] - alarms[usual])
    standard_error = np.sqrt(between * worth_of_hit * cost_of_alarm)  # of the lead, were both thresholds as good
    luck = standard_error * (STANDARD_ERRORS_NEAR_IDEAL if is_near_ideal else STANDARD_ERRORS)
    return float(candidates[best]) if figures[best] - figures[usual] > luck else plain


def held_out_thresholds(probabilities: np.ndarray, positive: np.ndarray, metric: str, plain: float) -> np.ndarray:
    """Returns for each example the best threshold on the folds that it is not in, so that figures are not flattered."""
    fold = np.where(positive, positive.cumsum(), (~positive).cumsum()) % FOLDS
    others = (fold != number for number in range(FOLDS))
    return np.array([best_threshold(probabilities[rows], positive[rows], metric, plain) for rows in others])[fold]
