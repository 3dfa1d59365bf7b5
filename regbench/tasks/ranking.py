"""How well scores put the positive examples first: the area under the ROC curve, and average precision."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Ranked(NamedTuple):
    figure: float
    influence: np.ndarray  # of each example on the figure


def auc(scores: np.ndarray, positive: np.ndarray) -> Ranked:
    """Returns the area under the ROC curve, in which ties count half. The influences follow DeLong et al. (1988)."""
    level, positives, negatives = _levels(scores, positive)
    negatives_below = (negatives.cumsum() - negatives / 2) / negatives.sum()
    positives_above = 1 - (positives.cumsum() - positives / 2) / positives.sum()
    area = positives @ negatives_below / positives.sum()
    of_positive, of_negative = (negatives_below - area) / positives.sum(), (positives_above - area) / negatives.sum()
    return Ranked(area, len(scores) * np.where(positive, of_positive[level], of_negative[level]))


def average_precision(scores: np.ndarray, positive: np.ndarray) -> Ranked:
    """Returns the mean, over the positive examples, of the precision among those that score at least as high."""
    level, positives, negatives = _levels(scores, positive)
    reached = (positives + negatives)[::-1].cumsum()[::-1]
    precision = positives[::-1].cumsum()[::-1] / reached
    mean = positives @ precision / positives.sum()
    # An example also moves the precision of every positive one that it outscores.
    of_positive = precision - mean + (positives * (1 - precision) / reached).cumsum()
    of_negative = -(positives * precision / reached).cumsum()
    return Ranked(mean, len(scores) / positives.sum() * np.where(positive, of_positive[level], of_negative[level]))


RANKINGS: dict[str, Callable[[np.ndarray, np.ndarray], Ranked]] = {"auc": auc, "average_precision": average_precision}


def macro(metric: str, scores: np.ndarray, positive: np.ndarray) -> Ranked:
    """Averages a ranking metric over the columns with both positive and negative examples.

    It is NaN if none has both.
    """
    columns = np.flatnonzero(positive.any(0) & ~positive.all(0))
    total, influence = 0.0, np.zeros(len(scores))
    for column in columns:
        ranked = RANKINGS[metric](scores[:, column], positive[:, column])
        total += ranked.figure
        influence += ranked.influence / len(columns)
    return Ranked(float(total / len(columns)) if len(columns) else math.nan, influence)


def _levels(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each example's rank among the distinct scores, lowest first, and each rank's positives and negatives."""
    level = np.unique(scores, return_inverse=True)[1]
    return level, np.bincount(level, positive), np.bincount(level, ~positive)
