"""Regularizers that show the model another framing of each image."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from torch import Tensor
from torch.nn import functional

from regbench.augment.boxes import draw_boxes, enlarge, windows
from regbench.augment.groups import by_group, flat_colour
from regbench.errors import BadInput
from regbench.randomness import Stream
from regbench.regularizers.base import Regularizer
from regbench.regularizers.plan import Plan
from regbench.settings import Auto, Natural, Range, Share

Area = Annotated[float, Range(0, 1, open_low=True)]
Ratio = Annotated[float, Range(1e-6, 1e6)]
LARGE_SIDE = 128


def require_ranges(name: str, **ranges: list[float]) -> None:
    for key, ends in ranges.items():
        if len(ends) != 2 or ends[0] > ends[1]:
            raise BadInput(f"reg.{name}.{key}={ends} will not do: it must be [lowest,highest], such as [0.5,1].")


@dataclass
class ResizedCrop(Regularizer):
    """Stretch a random part of the image to the full size (Szegedy et al., 2015)."""

    scale: list[Area] | Auto
    ratio: list[Ratio]
    order = 10
    any_depth = True

    def adapt(self, plan: Plan) -> None:
        self.require_images(plan, pixels=False)
        if self.scale == "auto":  # a twelfth of a small image shows too little of it
            self.scale = [0.08 if min(plan.data.schema.shape[1:]) >= LARGE_SIDE else 0.5, 1.0]
        require_ranges(self.name, scale=self.scale, ratio=self.ratio)

    @property
    def idle(self) -> bool:
        return self.scale == [1, 1]

    def images(self, images: Tensor, rng: Stream) -> Tensor:
        assert self.scale != "auto"
        height, width = images.shape[-2:]
        # The ratio is relative to the image's own shape, so that wide images are not all stretched one way.
        ratio = [height / width / end for end in reversed(self.ratio)]
        return enlarge(images, draw_boxes(rng.host, images, self.scale, ratio, margin=0, otherwise=(height, width)))


@dataclass
class Crop(Regularizer):
    """Pad, and cut out a window of the original size at random. For a signal, this is a shift in time.

    Inputs that have no black are padded with their mean.
    """

    padding: Natural | Auto
    order = 11
    any_depth = True

    def adapt(self, plan: Plan) -> None:
        self.require_kind(plan, "images", "signals")
        schema = plan.data.schema
        self._fill = None if schema.pixels else schema.mean
        side = min(schema.shape[1:])
        if self.padding == "auto":
            self.padding = side // 8 if side >= 32 else 2
        if self.padding >= side:
            raise BadInput(
                f"reg.{self.name}.padding={self.padding} could push the whole input out of view: "
                f"it must be below its {'length' if schema.kind == 'signals' else 'side'}, {side}."
            )

    @property
    def idle(self) -> bool:
        return self.padding == 0

    def images(self, images: Tensor, rng: Stream) -> Tensor:
        padding, (height, width) = int(self.padding), images.shape[-2:]
        above = padding if height > 1 else 0
        corners = rng.host.integers(2 * padding + 1, size=(len(images), 2)).clip(max=[2 * above, 2 * padding])
        padded = functional.pad(images, [padding, padding, above, above])
        if self._fill is not None:
            padded[:] = flat_colour(images, self._fill)
            padded[..., above : above + height, padding : padding + width] = images
        return windows(padded, np.arange(len(images)), corners, (height, width))


@dataclass
class Flip(Regularizer):
    """Mirror left to right with probability `p`."""

    p: Share
    order = 12
    any_depth = True

    def adapt(self, plan: Plan) -> None:
        self.require_images(plan, pixels=False)

    @property
    def idle(self) -> bool:
        return self.p == 0

    def images(self, images: Tensor, rng: Stream) -> Tensor:
        mirrored = rng.host.random(len(images)) < self.p
        return by_group(images, mirrored, lambda group, members, positions: members.flip(-1))
