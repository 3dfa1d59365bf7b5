"""Whether images are pixels, which run from black to white, or measurements that bytes would not hold."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np

from regbench.data.examples import chunks
from regbench.data.schema import Schema

Kind = Literal["bytes", "integers", "floats"]
USUAL_WHITE: dict[Kind, int] = {"floats": 1, "bytes": 255, "integers": 65535}
SAMPLED_IMAGES, SAMPLED_VALUES = 256, 2**23  # at most
EXACT = 1e-3  # of one grey level; a step of 16 bits is four times this
MOST_ROUNDING_ERROR = 1 / 30  # of an image's standard deviation
LEAST_RANGE_USED = 1 / 4  # 14 bits in a file of 16 fall just short of it
MEASUREMENTS_NOTE = "The images do not run from black to white, so their values are taken as they are."


class Depth(NamedTuple):
    """What a run's images held, and so how it reads an image file."""

    kind: Kind | Literal["rounded"]  # `rounded` is bytes, whatever that loses of a deeper file
    white: int | None  # None for measurements, which are taken as they are

    @classmethod
    def of(cls, schema: Schema) -> Self:
        white = schema.preparation.get("divide_by", 255) if schema.pixels else None
        return cls(schema.preparation.get("depth", "rounded"), white)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32 if self.kind in ("integers", "floats") else np.uint8)

    def as_preparation(self) -> dict[str, Any]:
        if self.kind == "rounded":
            return {}
        return {"depth": self.kind} if self.white is None else {"depth": self.kind, "divide_by": self.white}


ROUNDED, BYTES = Depth("rounded", 255), Depth("bytes", 255)


def white_for(low: float, high: float, sixteen_bits: bool) -> int | None:
    """Returns the lowest usual value of white that holds these extremes."""
    whites = (1, 255, 65535) if sixteen_bits else (1, 255)
    return next((white for white in whites if low >= 0 and high <= white), None)


def sample(rows: np.ndarray, image_size: int) -> np.ndarray:
    """Returns a few of the rows, evenly spaced."""
    count = min(len(rows), SAMPLED_IMAGES, max(SAMPLED_VALUES // image_size, 8))
    return rows[np.linspace(0, len(rows) - 1, count).astype(int)]


def rounding_errors(image: np.ndarray, white: float) -> np.ndarray:
    """Returns what rounding to bytes loses of each channel, over its standard deviation; NaN for a flat channel."""
    levels = image.reshape(len(image), -1) * (255 / white)
    error, spread = (levels - levels.round()).std(axis=1), levels.std(axis=1)
    flat = levels.min(axis=1) == levels.max(axis=1)
    return np.divide(error, spread, out=np.full(len(image), np.nan), where=~flat)


def is_bytes(images: np.ndarray, white: float) -> bool:
    levels = images * np.float32(255 / white)
    return bool(np.abs(levels - levels.round()).max() < EXACT)


def are_pixels(images: np.ndarray, high: float, white: int) -> bool:
    """Whether images run from black to `white`, and are not measurements.

    They do if they are scaled bytes, or if they use much of that range and a typical one would survive as bytes.
    """
    if is_bytes(images, white):
        return True
    errors = np.array([rounding_errors(image, white) for image in images])
    typical = [np.nanmedian(channel) for channel in errors.T if not np.isnan(channel).all()]
    return bool(high > LEAST_RANGE_USED * white and max(typical, default=0) <= MOST_ROUNDING_ERROR)


def holds_bytes(store: np.ndarray, rows: np.ndarray) -> bool:
    """Whether these rows of a store of pixels are bytes, perhaps divided by 255."""
    return store.dtype == np.uint8 or all(is_bytes(chunk, 1) for chunk in chunks(store, rows))
