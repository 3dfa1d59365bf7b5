"""Intervals, tests and the allowance for many comparisons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # which loads `special` on first use: a sweep of one seed never does

LEVEL = 0.05


@dataclass(frozen=True)
class Estimate:
    mean: float
    n: int
    std: float | None = None
    ci95: float | None = None  # the half-width
    p: float | None = None  # for a difference, the p-value against there being none


def over_seeds(values: Sequence[float]) -> Estimate | None:
    """Returns the mean with Student's 95% interval, or None if there are no values."""
    n = len(values)
    if n < 2:
        return Estimate(values[0], 1) if n else None
    mean = math.fsum(values) / n
    std = math.sqrt(math.fsum((value - mean) * (value - mean) for value in values) / (n - 1))
    return Estimate(mean, n, std, _half_width(std * std / n, n - 1))


def over_seeds_and_examples(
    differences: Sequence[float], shares: np.ndarray, sizes: np.ndarray | None = None
) -> Estimate:
    """Estimates the mean of two or more seeds' paired differences, all measured on one finite sample of examples.

    `shares[seed, example]` is the example's part in that seed's sampling error. What the seeds have in common there
    is luck that more seeds do not average out. This is the two-way random-effects model of Obuchowski and Rockette,
    with Satterthwaite's degrees of freedom.

    Where examples come in clusters, each column is a cluster's sum, and `sizes` counts the examples in each.
    """
    seeds, examples = shares.shape
    mean, std = float(np.mean(differences)), float(np.std(differences, ddof=1))
    weights = np.full(examples, 1 / examples) if sizes is None else sizes / sizes.sum()
    # These are the jackknife's changes in the mean, as each is left out. A few large clusters count as few.
    left_out = shares / np.where(weights < 1, 1 - weights, 1)
    covariance = left_out @ left_out.T * (examples - 1) / examples
    independent = 1 / float(weights @ weights)
    common = float(covariance.sum() - covariance.trace()) / (seeds * (seeds - 1))
    # Seeds that get different examples wrong cannot truly agree more closely than that allows.
    from_seeds = max(std**2, float(covariance.trace()) / seeds - common) / seeds
    from_examples = max(common, 0.0)
    total = from_seeds + from_examples
    spread = from_seeds**2 / (seeds - 1) + from_examples**2 / max(independent - 1, 1)
    # The approximation is loose with few seeds, so it may never claim more than the t test over seeds alone.
    tests = [(total, total**2 / spread if spread else 1.0), (std**2 / seeds, seeds - 1.0)]
    half_width = max(_half_width(variance, freedom) for variance, freedom in tests)
    return Estimate(mean, seeds, std, half_width, max(_p(mean, variance, freedom) for variance, freedom in tests))


def holm(p_values: Sequence[float]) -> list[float]:
    """Applies Holm's correction, so that the chance of any false finding among all the tests is at most the level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def _half_width(variance: float, freedom: float) -> float:
    return float(scipy.special.stdtrit(freedom, 1 - LEVEL / 2)) * math.sqrt(variance)


def _p(mean: float, variance: float, freedom: float) -> float:
    return float(2 * scipy.special.stdtr(freedom, -abs(mean) / math.sqrt(variance))) if variance else float(mean == 0)
