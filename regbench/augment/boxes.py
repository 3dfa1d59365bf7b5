"""A rectangle on each image: drawing it at random, cutting it out and painting over it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from regbench.augment.geometry import sample
from regbench.augment.groups import beside, pieces

ATTEMPTS = 10


class Boxes(NamedTuple):
    """One rectangle for each image.

    Each field is (n, 2), the vertical first. A box may reach past the image's edges.
    """

    corners: np.ndarray
    sizes: np.ndarray


def draw_boxes(
    host: np.random.Generator,
    images: Tensor,
    scale: Sequence[float],
    ratio: Sequence[float],
    *,
    margin: int,
    otherwise: Sequence[int],
) -> Boxes:
    """Draws a box for each image, with a uniform share `scale` of the area and a log-uniform height-to-width `ratio`.

    Each is the first of ten attempts to be `margin` or more smaller than the image, or else has the size `otherwise`.
    """
    sides = np.array(images.shape[-2:])
    sizes = np.tile(otherwise, (len(images), 1))
    waiting = np.arange(len(images))
    for _ in range(ATTEMPTS):
        areas = sides.prod() * host.uniform(scale[0], scale[1], len(waiting))
        ratios = np.exp(host.uniform(np.log(ratio[0]), np.log(ratio[1]), len(waiting)))
        tried = np.sqrt([areas * ratios, areas / ratios]).T.round()
        fits = ((tried > 0) & (tried <= sides - margin)).all(axis=1)
        sizes[waiting[fits]] = tried[fits]
        waiting = waiting[~fits]
    return Boxes(host.integers(sides - sizes + 1), sizes)


def windows(images: Tensor, positions: np.ndarray, corners: np.ndarray, size: Sequence[int]) -> Tensor:
    """Cuts a window of `size` out of the image at each position, with its top left at the matching corner."""
    every_window = images.unfold(2, size[0], 1).unfold(3, size[1], 1)
    tops, lefts = beside(images, corners).T
    return every_window[beside(images, positions), :, tops, lefts].contiguous()


def enlarge(images: Tensor, boxes: Boxes) -> Tensor:
    """Replaces each image with its box, stretched to the full size."""

    def sources(axis: int) -> np.ndarray:
        """Returns where each row or column is read from, in pixels from the centre and always inside the box."""
        side, sizes = images.shape[2 + axis], boxes.sizes[:, axis, None]
        inside = np.clip((np.arange(side) + 0.5) * sizes / side, 0.5, sizes - 0.5)
        return boxes.corners[:, axis, None] + inside - side / 2

    y, x = sources(0), sources(1)
    down, across = np.stack([np.zeros_like(y), y], axis=1), np.stack([x, np.zeros_like(x)], axis=1)
    for piece in pieces(images):
        images[piece] = sample(images[piece], across[piece], down[piece], "bilinear")
    return images


def paint(images: Tensor, boxes: Boxes, fill: Tensor) -> Tensor:
    """Overwrites each box with `fill`, which has the images' type and broadcasts to their shape."""
    starts, ends = boxes.corners[..., None], (boxes.corners + boxes.sizes)[..., None]
    lines = np.arange(max(images.shape[-2:]))
    covered = beside(images, (starts <= lines) & (lines < ends), torch.uint8)
    rows, columns = covered[:, 0, : images.shape[-2]], covered[:, 1, : images.shape[-1]]
    inside = rows[:, None, :, None] * columns[:, None, None, :]
    if images.is_floating_point():
        return torch.where(inside.bool(), fill, images)
    # For bytes `torch.where` is ten times as slow. This sum is exact, since bytes wrap around.
    return images.add_((fill - images).mul_(inside))
