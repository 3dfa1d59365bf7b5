"""Tells a column's usual values from the few that lie far beyond them, such as 9999 typed for "unknown"."""

import numpy as np

GAP = 10
RARE = 0.025  # When more than this share of the values lie beyond a gap, it must be wider in proportion.
FEWEST_JUDGED = 10


def median(ordered: np.ndarray) -> float:
    return float(ordered[(len(ordered) - 1) // 2] / 2 + ordered[len(ordered) // 2] / 2)


def usual_range(ordered: np.ndarray, gap: float = GAP) -> tuple[float, float]:
    """Returns the median of these sorted values, and how far from it the usual ones reach.

    Values are wild if the nearest of them is `gap` times as far from the median as any usual value is. A long tail has
    no such gap, so it is usual. Values at the median do not count, or a column of mostly zeros would be all wild.
    """
    centre = median(ordered)
    distances = np.abs(ordered[ordered != centre].astype(np.float64) - centre)
    if len(distances) < FEWEST_JUDGED:
        return centre, float(distances.max(initial=0))
    outer = np.sort(distances, kind="stable")[len(distances) // 2 :]  # This sort merges the two sorted runs.
    gaps = np.flatnonzero(outer[1:] > outer[:-1] * gap)
    beyond = (len(outer) - 1 - gaps) / len(distances)
    gaps = gaps[outer[gaps + 1] > outer[gaps] * gap * beyond / RARE]
    return centre, float(outer[gaps[0] if len(gaps) else -1])
