"""Regularizers that hide a part of each image."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from regbench.augment.boxes import Boxes, draw_boxes, paint
from regbench.augment.groups import beside
from regbench.randomness import Stream
from regbench.regularizers.base import Plan, Regularizer
from regbench.regularizers.cropping import Area, require_ranges
from regbench.settings import Positive, Share


def flat_colour(images: Tensor, channels: tuple[float, ...]) -> Tensor:
    return beside(images, np.round(np.array(channels) * 255), torch.uint8).view(-1, 1, 1)


@dataclass
class Cutout(Regularizer):
    """Fill a square with the data's mean. It may hang over the edges (DeVries and Taylor, 2017)."""

    size: Share
    order = 40

    def adapt(self, plan: Plan) -> None:
        self.require_images(plan)
        self._mean = plan.data.schema.mean

    @property
    def idle(self) -> bool:
        return self.size == 0

    def images(self, images: Tensor, rng: Stream) -> Tensor:
        side = max(1, round(self.size * min(images.shape[-2:])))
        centres = rng.host.integers(images.shape[-2:], size=(len(images), 2))
        return paint(images, Boxes(centres - side // 2, np.full_like(centres, side)), flat_colour(images, self._mean))


@dataclass
class RandomErasing(Regularizer):
    """With probability `p`, fill a rectangle of random area and shape (Zhong et al., 2020)."""

    p: Share
    scale: list[Area]
    ratio: list[Positive]
    value: Share | Literal["mean", "random"]
    order = 41

    def adapt(self, plan: Plan) -> None:
        self.require_images(plan)
        require_ranges(self.name, scale=self.scale, ratio=self.ratio)
        self._colour = plan.data.schema.mean if isinstance(self.value, str) else (self.value,)

    @property
    def idle(self) -> bool:
        return self.p == 0

    def images(self, images: Tensor, rng: Stream) -> Tensor:
        boxes = draw_boxes(rng.host, images, self.scale, self.ratio, margin=1, otherwise=(0, 0))
        boxes.sizes[rng.host.random(len(images)) >= self.p] = 0
        if self.value != "random":
            return paint(images, boxes, flat_colour(images, self._colour))
        noise = rng.int16(-(-images.numel() // 2)).view(torch.uint8)
        return paint(images, boxes, noise[: images.numel()].view(images.shape))
