"""Regularizers that hide a part of each image."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from regbench.augment.boxes import Boxes, draw_boxes, paint
from regbench.augment.groups import flat_colour
from regbench.data.dataset import Dataset
from regbench.data.images.depth import sample
from regbench.randomness import Stream
from regbench.regularizers.base import Regularizer
from regbench.regularizers.cropping import Area, Ratio, require_ranges
from regbench.regularizers.plan import Plan
from regbench.settings import Share

DEVIATIONS_TO_WHITE = 3


def black_and_white(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Returns each channel's values for black and for white.

    For pixels they are 0 and 1. Other images get their extremes, or three deviations from the mean if that is nearer.
    """
    mean, reach = np.array(data.schema.mean), DEVIATIONS_TO_WHITE * np.array(data.schema.std)
    if data.schema.pixels:
        return np.zeros_like(mean), np.ones_like(mean)
    images = data.train.subset(sample(np.arange(len(data.train)), math.prod(data.schema.shape))).stored().numpy()
    return np.maximum(images.min((0, 2, 3)), mean - reach), np.minimum(images.max((0, 2, 3)), mean + reach)


@dataclass
class Cutout(Regularizer):
    """Fill a square, or a span of time, with the data's mean. It may hang over the edges (DeVries and Taylor, 2017)."""

    size: Share
    order = 40
    any_depth = True

    def adapt(self, plan: Plan) -> None:
        self.require_kind(plan, "images", "signals")
        self._mean, self._side = plan.data.schema.mean, min(plan.data.schema.shape[1:])

    @property
    def idle(self) -> bool:
        return self.size == 0

    def images(self, images: Tensor, rng: Stream) -> Tensor:
        side = max(1, round(self.size * self._side))
        centres = rng.host.integers(images.shape[-2:], size=(len(images), 2))
        return paint(images, Boxes(centres - side // 2, np.full_like(centres, side)), flat_colour(images, self._mean))


@dataclass
class RandomErasing(Regularizer):
    """With probability `p`, fill a rectangle of random area and shape (Zhong et al., 2020)."""

    p: Share
    scale: list[Area]
    ratio: list[Ratio]
    value: Share | Literal["mean", "random"]
    order = 41
    any_depth = True

    def adapt(self, plan: Plan) -> None:
        self.require_images(plan, pixels=False)
        require_ranges(self.name, scale=self.scale, ratio=self.ratio)
        self._mean = plan.data.schema.mean
        self._black, self._white = black_and_white(plan.data)

    @property
    def idle(self) -> bool:
        return self.p == 0

    def images(self, images: Tensor, rng: Stream) -> Tensor:
        boxes = draw_boxes(rng.host, images, self.scale, self.ratio, margin=1, otherwise=(0, 0))
        boxes.sizes[rng.host.random(len(images)) >= self.p] = 0
        return paint(images, boxes, self._fill(images, rng))

    def _fill(self, images: Tensor, rng: Stream) -> Tensor:
        if self.value == "mean":
            return flat_colour(images, self._mean)
        if self.value != "random":
            return flat_colour(images, self._black + self.value * (self._white - self._black))
        if images.is_floating_point():
            return flat_colour(images, self._black).lerp(flat_colour(images, self._white), rng.uniform(images))
        random_bytes = rng.int16(math.ceil(images.numel() / 2)).view(torch.uint8)
        return random_bytes[: images.numel()].view(images.shape)
