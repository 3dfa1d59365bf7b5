"""Arrays of signals and of token ids: telling them from images and rows, and checking the ids."""

from typing import Any

import numpy as np

from regbench.errors import BadInput

MOST_IDS = 2_000_000
# How many times as long as it is wide an example must be, to be taken for a signal and not for a grey image.
ELONGATED, ELONGATED_FOR_PIXELS = 2, 8
FEWEST_LENGTHS, FEWEST_IDS = 3, 10  # that padded rows must show, to be taken for tokens
JUDGED_EXAMPLES = 2000


def are_signals(shape: tuple[int, ...], pixels: bool) -> bool:
    """Whether an array with three axes has examples elongated enough to be signals, and not grey images."""
    return max(shape[1:]) > min(shape[1:]) * (ELONGATED_FOR_PIXELS if pixels else ELONGATED)


def are_tokens(x: np.ndarray) -> bool:
    """Whether rows are plainly ids: padded with zeros to several lengths, and with no likeness between neighbours."""
    if x.ndim != 2 or x.dtype.kind not in "iu" or x.min() < 0 or x.max() >= MOST_IDS or not is_padded(x):
        return False
    x = x[:JUDGED_EXAMPLES]
    if len(np.unique(np.count_nonzero(x, axis=1))) < FEWEST_LENGTHS or len(np.unique(x)) < FEWEST_IDS:
        return False
    neighbours = (x[:, :-1] > 0) & (x[:, 1:] > 0)
    steps = np.diff(x.astype(np.float64))[neighbours]
    return bool(np.square(steps).mean() > x[x > 0].var())  # For unrelated values it is twice the variance.


def is_padded(ids: np.ndarray) -> bool:
    """Whether there are zeros, and they all come after each row's other ids, or all before them."""
    zeros = ids == 0
    return bool(zeros.any() and ((zeros[:, :-1] <= zeros[:, 1:]).all() or (zeros[:, :-1] >= zeros[:, 1:]).all()))


def as_ids(x: np.ndarray, where: str, vocabulary: int | None = None, padding: int | None = None) -> np.ndarray:
    """Returns token ids as int32. Refuses all but whole numbers below `vocabulary`, and a row that is all `padding`."""
    if x.ndim != 2 or x.dtype.kind not in "iuf":
        raise BadInput(f"{where} is {x.dtype} of shape {x.shape}, and token ids are whole numbers, (examples, length).")
    limit = vocabulary or MOST_IDS
    if (wrong := (x < 0) | (x >= limit) | (x != np.floor(x))).any():
        example, place = np.argwhere(wrong)[0]
        whose = "this model's vocabulary has the ids" if vocabulary else "an id is a whole number from"
        raise BadInput(f"{where} holds {x[example, place]} in example {example}, and {whose} 0 to {limit - 1:,}.")
    if padding is not None and (empty := (x == padding).all(axis=1)).any():
        raise BadInput(f"{where} holds nothing but the padding, {padding}, in example {empty.argmax()}. Remove it.")
    return np.ascontiguousarray(x, np.int32)


def as_signals(x: np.ndarray, preparation: dict[str, Any]) -> np.ndarray:
    """Returns signals as float32, in the shape (examples, channels, length)."""
    if x.ndim <= 2:
        x = x.reshape(len(x), 1, -1)
    elif preparation.get("channels") == "last":
        x = np.moveaxis(x, -1, 1)
    return np.ascontiguousarray(x, np.float32)
