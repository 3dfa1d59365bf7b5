"""Operations that move pixels, as torchvision defines them. What comes from outside the image is black."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from regbench.augment.groups import beside, truncated

Interpolation = Literal["nearest", "bilinear"]


def shear_x(images: Tensor, slopes: np.ndarray, interpolation: Interpolation) -> Tensor:
    return _warp(images, [[1, slopes, slopes * images.shape[-2] / 2], [0, 1, 0]], interpolation)


def shear_y(images: Tensor, slopes: np.ndarray, interpolation: Interpolation) -> Tensor:
    return _warp(images, [[1, 0, 0], [slopes, 1, slopes * images.shape[-1] / 2]], interpolation)


def translate_x(images: Tensor, pixels: np.ndarray, _: Interpolation) -> Tensor:
    return _warp(images, [[1, 0, -np.trunc(pixels)], [0, 1, 0]], "nearest")


def translate_y(images: Tensor, pixels: np.ndarray, _: Interpolation) -> Tensor:
    return _warp(images, [[1, 0, 0], [0, 1, -np.trunc(pixels)]], "nearest")


def rotate(images: Tensor, degrees: np.ndarray, interpolation: Interpolation) -> Tensor:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return _warp(images, [[cos, -sin, 0], [sin, cos, 0]], interpolation)


def sample(images: Tensor, across: np.ndarray, down: np.ndarray, interpolation: Interpolation) -> Tensor:
    """Reads pixel (i, j) of image n from (x, y) = down[n, :, i] + across[n, :, j], in pixels from the centre.

    Outside the image, bytes are black. Floats, for which 0 may be far from any value, repeat the edge.
    """
    half = np.array([[images.shape[-1]], [images.shape[-2]]]) / 2
    rows, columns = beside(images, down / half, torch.float32), beside(images, across / half, torch.float32)
    grid = (rows[..., None] + columns[:, :, None]).permute(0, 2, 3, 1)  # ten times as fast as `affine_grid`
    if images.is_floating_point():
        return functional.grid_sample(images, grid, interpolation, padding_mode="border", align_corners=False)
    return truncated(functional.grid_sample(images.float(), grid, interpolation, align_corners=False).round_())


def _warp(images: Tensor, matrix: list[list[np.ndarray | int]], interpolation: Interpolation) -> Tensor:
    """Applies an affine warp. `matrix` takes an output pixel's (x, y, 1) to the point that it is read from."""
    entries = np.stack(np.broadcast_arrays(*matrix[0], *matrix[1]), axis=1).reshape(-1, 2, 3)
    y, x = (np.arange(side) - (side - 1) / 2 for side in images.shape[-2:])
    return sample(images, entries[..., :1] * x + entries[..., 2:], entries[..., 1:2] * y, interpolation)
