"""Operations on pixel values, as torchvision defines them. Each takes images as bytes, and one amount per image."""

import numpy as np
import torch
from torch import Tensor

from regbench.augment.groups import for_each, truncated


def luminance(images: Tensor) -> Tensor:
    """Returns the images in grey: one channel of whole levels, as floats."""
    values = images.float()
    if images.shape[1] != 3:
        return values if images.shape[1] == 1 else values.mean(1, keepdim=True).floor_()
    red, green, blue = values.split(1, dim=1)
    return red.mul(0.2989).add_(green.mul_(0.587)).add_(blue.mul_(0.114)).floor_()


def brightness(images: Tensor, amounts: np.ndarray) -> Tensor:
    return _away_from(0, images, amounts)


def color(images: Tensor, amounts: np.ndarray) -> Tensor:
    return images if images.shape[1] == 1 else _away_from(luminance(images), images, amounts)


def contrast(images: Tensor, amounts: np.ndarray) -> Tensor:
    return _away_from(luminance(images).mean((2, 3), keepdim=True), images, amounts)


def sharpness(images: Tensor, amounts: np.ndarray) -> Tensor:
    """Sharpens by moving away from a 3 x 3 blur (centre 5, neighbours 1). The border is left alone."""
    height, width = images.shape[-2:]
    if min(height, width) < 3:
        return images
    # Sums along one flat line are far faster than a convolution; those that wrap around fall on the border.
    blurred = images.contiguous().float()
    line = blurred.view(-1)
    sums_of_3 = line[:-2].add(line[1:-1]).add_(line[2:])
    sums_of_9 = sums_of_3[: -2 * width].add(sums_of_3[width:-width]).add_(sums_of_3[2 * width :])
    line[width + 1 : -width - 1].mul_(4).add_(sums_of_9).div_(13).round_()  # the centre is in its sum once already
    first_and_last_row, first_and_last_column = slice(None, None, height - 1), slice(None, None, width - 1)
    blurred[..., first_and_last_column] = images[..., first_and_last_column]
    blurred[..., first_and_last_row, :] = images[..., first_and_last_row, :]
    return _away_from(blurred, images, amounts)


def posterize(images: Tensor, bits: np.ndarray) -> Tensor:
    """Keeps only the highest `bits` bits of each value."""
    return images & for_each(images, 256 - 2 ** (8 - bits), torch.uint8)


def solarize(images: Tensor, thresholds: np.ndarray) -> Tensor:
    """Inverts the levels from the threshold up: for bytes, 255 - x is x XOR 255."""
    bright = images >= for_each(images, np.ceil(thresholds), torch.uint8)
    return bright.view(torch.uint8).mul_(255).bitwise_xor_(images)


def invert(images: Tensor, _: np.ndarray) -> Tensor:
    return ~images


def autocontrast(images: Tensor, _: np.ndarray) -> Tensor:
    """Stretches each channel to run from 0 to 255, unless it is flat."""
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    flat = low == high
    scale = (255 / (high - low)).masked_fill_(flat, 1)
    return truncated(images.float().sub_(low.masked_fill_(flat, 0).float()).mul_(scale))


def equalize(images: Tensor, _: np.ndarray) -> Tensor:
    """Levels each channel's histogram, through a lookup table of its own."""
    planes = images.flatten(2).flatten(0, 1)
    levels = planes.long()
    counts = torch.zeros(len(planes), 256, device=images.device)
    counts.scatter_add_(1, levels, counts.new_ones(1, 1).expand_as(levels))
    at_brightest = counts.gather(1, planes.amax(1, keepdim=True).long())
    per_level = (planes.shape[1] - at_brightest).div_(255).floor_()  # the pixels that each new level takes
    darker = counts.cumsum(1).sub_(counts)  # for each level, the pixels below it
    tables = darker.add_(per_level.div(2).floor_()).div_(per_level.clamp(min=1)).clamp_(max=255)
    too_few = (per_level == 0).float()  # such a channel keeps its levels
    tables.mul_(1 - too_few).addcmul_(too_few, torch.arange(256.0, device=images.device))
    return truncated(tables).gather(1, levels).view(images.shape)


def _away_from(plain: Tensor | float, images: Tensor, amounts: np.ndarray) -> Tensor:
    """Scales each image's difference from `plain`: an amount of -1 gives `plain`, 0 the image, and 1 doubles it."""
    return truncated(images.float().sub_(plain).mul_(for_each(images, 1 + amounts)).add_(plain).clamp_(0, 255))
