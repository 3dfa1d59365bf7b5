"""A smooth guess at how good each setting is, made from a few noisy trials: a Gaussian process.

Its mean averages neighbouring trials, so the best setting is not just the luckiest one. Its spread says where another
trial could still change the answer.
"""

from itertools import product

import numpy as np
from scipy.special import ndtr

REACHES = (0.2, 0.35, 0.6, 1.0, 2.0)  # how far along a knob a trial tells something, as a share of the knob's range
USUAL_REACH = 0.5
NOISES = (0.01, 0.04, 0.15)  # variances, as shares of the trials' own
NEAR_BEST = 0.4  # the share of the trials that count as near the best


class Surface:
    def __init__(self, points: np.ndarray, merits: np.ndarray) -> None:
        """Fits the surface to the trials.

        `points` has a row for each trial, in units of each knob's range. A ruined trial's merit is NaN.
        """
        self.points, self.heights = points, _heights(merits)
        self.reaches, self.noise = np.full(points.shape[1], USUAL_REACH), NOISES[1]
        for knob in range(points.shape[1]):
            options = [
                (np.where(np.arange(len(self.reaches)) == knob, reach, self.reaches), noise)
                for reach, noise in product(REACHES, NOISES)
            ]
            self.reaches, self.noise = max(options, key=lambda option: self._plausibility(*option))

    def at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the mean and the standard deviation at each point."""
        likeness = _likeness(points, self.points, self.reaches)
        weights = likeness @ np.linalg.inv(self._covariance(self.reaches, self.noise))
        return weights @ self.heights, np.sqrt((1 - (weights * likeness).sum(1)).clip(1e-9))

    def expect(self, points: np.ndarray) -> None:
        """Takes trials that are still running to turn out as predicted, so that the next one goes elsewhere."""
        self.heights = np.concatenate([self.heights, self.at(points)[0]])
        self.points = np.concatenate([self.points, points])

    def expected_gain(self, points: np.ndarray) -> np.ndarray:
        """Returns by how much a trial at each point is expected to beat the best so far."""
        mean, deviation = self.at(points)
        z = (mean - self.at(self.points)[0].max()) / deviation
        return deviation * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))

    def _covariance(self, reaches: np.ndarray, noise: float) -> np.ndarray:
        return _likeness(self.points, self.points, reaches) + noise * np.eye(len(self.points))

    def _plausibility(self, reaches: np.ndarray, noise: float) -> float:
        """Returns the trials' log-likelihood, plus a prior that keeps a few trials from implying an extreme reach."""
        covariance = self._covariance(reaches, noise)
        misfit = self.heights @ np.linalg.solve(covariance, self.heights) + np.linalg.slogdet(covariance)[1]
        return float(-misfit / 2 - np.square(np.log(reaches / USUAL_REACH)).sum())


def _heights(merits: np.ndarray) -> np.ndarray:
    """Rescales the merits by the log of their distance from the best, so that bad trials do not drown good ones."""
    gaps = np.nanmax(merits) - merits
    unit = np.nanquantile(gaps, NEAR_BEST) or np.nanmax(gaps) or 1.0
    heights = -np.log1p(gaps / unit)
    heights = np.where(np.isnan(heights), np.nanmin(heights) - 1, heights)
    return (heights - heights.mean()) / (heights.std() or 1)


def _likeness(first: np.ndarray, second: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """Returns the Matérn kernel of order 5/2 between two sets of points."""
    distance = np.sqrt(5 * np.square((first[:, None] - second[None]) / reaches).sum(2))
    return (1 + distance + distance**2 / 3) * np.exp(-distance)
