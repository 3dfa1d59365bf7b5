"""The mean and standard deviation of each channel or column."""

import numpy as np

from regbench.data.examples import chunks

Moments = tuple[tuple[float, ...], tuple[float, ...]]
MOST_SUMMED = 1 << 16  # so many squared bytes fit in 32 bits


def moments(store: np.ndarray, rows: np.ndarray) -> Moments:
    """Returns the mean and standard deviation of these rows' raw inputs, for each channel or column.

    Bytes count as shares of 255. A constant's deviation is given as 1.
    """
    store, rows = np.asarray(store), np.sort(rows)
    mean, variance = (_of_bytes if store.dtype == np.uint8 else _of_floats)(store, rows)
    std = np.sqrt(variance.clip(0)).astype(np.float32)
    return tuple(mean.tolist()), tuple(np.where(std > 0, std, 1).tolist())


def _of_bytes(store: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean and variance of bytes. Sums in narrow integers are exact, and much faster than in doubles."""
    channels = store.shape[1]
    sums = np.zeros((2, *store.shape[1:]), np.int64)
    for chunk in chunks(store, rows):
        for start in range(0, len(chunk), MOST_SUMMED):
            values = chunk[start : start + MOST_SUMMED].astype(np.uint32)
            sums[0] += values.sum(axis=0, dtype=np.uint32)
            sums[1] += np.square(values, out=values).sum(axis=0, dtype=np.uint32)
    mean, square = sums.reshape(2, channels, -1).sum(axis=2) / (len(rows) * store[0, 0].size)
    return mean / 255, (square - mean**2) / 255**2


def _of_floats(store: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean and variance of floats.

    Sums are taken about the first example, so that a large mean does not swamp a small spread.
    """
    channels = store.shape[1]
    origin = store[rows[0]].reshape(channels, -1)[:, :1].astype(np.float64)
    sums = np.zeros((2, channels))
    for chunk in chunks(store, rows):
        values = chunk.reshape(len(chunk), channels, -1) - origin
        sums += np.einsum("ncp->c", values), np.einsum("ncp,ncp->c", values, values)
    mean, square = sums / (len(rows) * store[0, 0].size)
    return origin[:, 0] + mean, square - mean**2
