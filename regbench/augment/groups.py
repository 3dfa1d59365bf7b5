"""Gives each image of a stack its own treatment, in a few large tensor operations.

Choices are numpy arrays on the host, so grouping by them never reads a value from the device.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from regbench.transfer import send

CACHED_VALUES = 2**19  # as floats, about what stays in a CPU core's cache from one operation to the next


def beside(images: Tensor, values: np.ndarray, dtype: torch.dtype | None = None) -> Tensor:
    """Copies host values to the images' device."""
    return send(torch.as_tensor(values, dtype=dtype), images.device)


def for_each(images: Tensor, values: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
    """Returns one value per image as a tensor on the images' device, shaped to broadcast over the pixels."""
    return beside(images, values, dtype).view(-1, 1, 1, 1)


def flat_colour(images: Tensor, channels: ArrayLike) -> Tensor:
    """Converts a raw value for each channel to the images' type, shaped to broadcast over them."""
    values = np.asarray(channels)
    return beside(images, values if images.is_floating_point() else np.round(values * 255), images.dtype).view(-1, 1, 1)


def select(images: Tensor, positions: np.ndarray) -> Tensor:
    return images.index_select(0, beside(images, positions))


def pieces(images: Tensor, start: int = 0, stop: int | None = None) -> Iterator[slice]:
    """Cuts a range of images into runs that fit a CPU's cache. A GPU does best with the whole range."""
    stop = len(images) if stop is None else stop
    at_once = CACHED_VALUES // images.shape[1:].numel() if images.device.type == "cpu" else stop - start
    length = max(at_once, 1)
    return (slice(first, min(first + length, stop)) for first in range(start, stop, length))


def by_group(images: Tensor, groups: np.ndarray, change: Callable[[int, Tensor, np.ndarray], Tensor]) -> Tensor:
    """Returns a copy in which `change(group, its images, their positions)` has replaced every group but group 0."""
    order = np.argsort(groups.astype(np.uint8), kind="stable")
    ends = np.bincount(groups).cumsum().tolist()
    ordered = select(images, order)
    for group in range(1, len(ends)):
        for piece in pieces(images, ends[group - 1], ends[group]):
            ordered[piece] = change(group, ordered[piece], order[piece])
    sorted_places = np.empty_like(order)
    sorted_places[order] = np.arange(len(order))
    return select(ordered, sorted_places)  # gathering copies whole images; scattering would go byte by byte


def truncated(values: Tensor) -> Tensor:
    """Converts floats from 0 to 255 to bytes. Going through int16 is three times as fast as the direct cast."""
    return values.to(torch.int16).to(torch.uint8)
