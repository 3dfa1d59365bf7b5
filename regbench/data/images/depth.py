"""Whether images are pixels, which run from black to white, or measurements that bytes would not hold."""

import numpy as np

from regbench.data.examples import chunks

WHITES = (1, 255, 65535)
SAMPLED = 256  # images
EXACT = 1e-3  # of one grey level; a step of 16 bits is four times this
MOST_ROUNDING_ERROR = 1 / 30  # of an image's standard deviation
LEAST_RANGE_USED = 1 / 4  # 14 bits in a file of 16 fall just short of it


def white_for(low: float, high: float, sixteen_bits: bool) -> int | None:
    """The lowest usual value of white that holds these extremes."""
    whites = WHITES if sixteen_bits else WHITES[:-1]
    return next((white for white in whites if low >= 0 and high <= white), None)


def sample(images: np.ndarray) -> np.ndarray:
    """A few of the images, evenly spaced."""
    return images[:: 1 + len(images) // SAMPLED]


def rounding_errors(image: np.ndarray, white: float) -> np.ndarray:
    """What bytes would lose of each channel, as a share of its standard deviation. It is NaN for a flat channel."""
    levels = image.reshape(len(image), -1) * (255 / white)
    error, spread = (levels - levels.round()).std(axis=1), levels.std(axis=1)
    flat = levels.min(axis=1) == levels.max(axis=1)
    return np.divide(error, spread, out=np.full(len(image), np.nan), where=~flat)


def is_bytes(images: np.ndarray, white: float) -> bool:
    levels = images * np.float32(255 / white)
    return bool(np.abs(levels - levels.round()).max() < EXACT)


def are_pixels(images: np.ndarray, high: float, white: int) -> bool:
    """They use much of the range up to `white`, and in each channel a typical image would survive as bytes."""
    if is_bytes(images, white):
        return True
    errors = np.array([rounding_errors(image, white) for image in images])
    typical = [np.nanmedian(channel) for channel in errors.T if not np.isnan(channel).all()]
    return bool(high > LEAST_RANGE_USED * white and max(typical, default=0) <= MOST_ROUNDING_ERROR)


def holds_bytes(store: np.ndarray, rows: np.ndarray) -> bool:
    """Whether these rows of a store of pixels are bytes, perhaps divided by 255."""
    return store.dtype == np.uint8 or all(is_bytes(chunk, 1) for chunk in chunks(store, rows))
