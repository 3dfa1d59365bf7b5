"""Residual networks: ResNet-18, its pre-activation form, and the Wide ResNet."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.models.fusing import is_hooked
from regbench.models.memory import within_memory
from regbench.models.network import Architecture, HiddenLayer, HiddenUnits, LayerWithDropout, ResidualBranch
from regbench.models.norms import Norm
from regbench.settings import Range

Size = tuple[int, ...]
BaseWidth = Annotated[int, Range(1, 512)]

LARGEST_SMALL_SIDE = 64  # up to here the stem keeps every pixel; larger images get ImageNet's, which shrinks them


@dataclass(frozen=True)
class ResNet18(Architecture):
    width: BaseWidth

    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        widths = [self.width * 2**stage for stage in range(4)]
        return _assemble(self.image_shape(schema), schema.outputs, norm, Block, self.width, widths, blocks=2)


@dataclass(frozen=True)
class PreActResNet18(Architecture):
    width: BaseWidth

    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        widths = [self.width * 2**stage for stage in range(4)]
        return _assemble(self.image_shape(schema), schema.outputs, norm, PreActBlock, self.width, widths, blocks=2)


@dataclass(frozen=True)
class WideResNet(Architecture):
    depth: Annotated[int, Range(10, 202)]
    width: Annotated[int, Range(1, 20)]

    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        blocks, remainder = divmod(self.depth - 4, 6)
        if remainder:
            raise BadInput(f"model.depth={self.depth} will not do: it must be 6n + 4, such as 10, 16, 22, 28 or 40.")
        widths = [16 * self.width * 2**stage for stage in range(3)]
        block = partial(PreActBlock, dropout=True)
        return _assemble(self.image_shape(schema), schema.outputs, norm, block, 16, widths, blocks, head_dropout=False)


class Block(nn.Module):
    def __init__(self, number: int, channels: int, width: int, stride: int, size: Size, norm: Norm) -> None:
        super().__init__()
        out = _strided(size, stride)
        first = [_conv(channels, width, 3, _strides(size, stride)), *_activation(width, out, norm)]
        self.branch = nn.Sequential(*first, _conv(width, width, 3), norm.layer(width, out), ResidualBranch(number))
        reshapes = stride > 1 or channels != width
        self.shortcut = nn.Sequential()
        if reshapes:
            self.shortcut.extend([_conv(channels, width, 1, stride), norm.layer(width, out)])
        self.hidden = HiddenLayer("feature_map")

    def forward(self, x: Tensor) -> Tensor:
        return self.hidden((self.branch(x) + self.shortcut(x)).relu_())


class PreActBlock(nn.Module):
    def __init__(
        self, number: int, channels: int, width: int, stride: int, size: Size, norm: Norm, dropout: bool = False
    ) -> None:
        super().__init__()
        self.activate = _activation(channels, size, norm)
        self.branch = nn.Sequential(
            _conv(channels, width, 3, _strides(size, stride)),
            _activation(width, _strided(size, stride), norm),
            HiddenUnits() if dropout else nn.Identity(),
            _conv(width, width, 3),
            ResidualBranch(number),
        )
        self.shortcut = _conv(channels, width, 1, stride) if stride > 1 or channels != width else None
        self.hidden = HiddenLayer("feature_map")

    def forward(self, x: Tensor) -> Tensor:
        activated = self.activate(x)
        return self.hidden(self.branch(activated) + (self.shortcut(activated) if self.shortcut else x))


class ReLUAfterNorm(nn.ReLU):
    """Overwrites the norm's output, which saves memory, unless a hook may have kept that output."""

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        self.follows = (norm,)  # in a tuple, so that the norm is not registered a second time
        # With no norm its input may be the shortcut's too, and must be left as it is.
        self.may_overwrite = not isinstance(norm, nn.Identity)

    def forward(self, input: Tensor) -> Tensor:
        if self.may_overwrite and not is_hooked(self) and not is_hooked(*self.follows):
            return input.relu_()
        return input.relu()


class MeanOverPositions(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(2).mT.mean(1)  # taken this way round, its gradient stays channels-last


@within_memory()
def _assemble(
    shape: Size,
    outputs: int,
    norm: Norm,
    block: Callable[..., nn.Module],
    channels: int,
    widths: Sequence[int],
    blocks: int,
    head_dropout: bool = True,
) -> nn.Module:
    pre_activation = block is not Block
    large = min(shape[1:]) > LARGEST_SMALL_SIDE
    size = _strided(shape[1:], 2 if large else 1)
    layers = [_conv(shape[0], channels, 7, 2) if large else _conv(shape[0], channels, 3)]
    if not pre_activation:
        layers.append(_activation(channels, size, norm))
    if large:
        layers.append(nn.MaxPool2d(3, 2, 1))
        size = _strided(size, 2)
    for stage, width in enumerate(widths):
        for index in range(blocks):
            stride = 2 if stage and not index else 1
            layers.append(block(stage * blocks + index + 1, channels, width, stride, size, norm))
            channels, size = width, _strided(size, stride)
    if pre_activation:
        layers.append(_activation(channels, size, norm))
    features = LayerWithDropout("units") if head_dropout else HiddenLayer("units")
    return nn.Sequential(*layers, MeanOverPositions(), features, nn.Linear(channels, outputs))


def _activation(channels: int, size: Size, norm: Norm) -> nn.Sequential:
    layer = norm.layer(channels, size)
    return nn.Sequential(layer, ReLUAfterNorm(layer))


def _conv(channels: int, width: int, kernel: int, stride: int | tuple[int, int] = 1) -> nn.Module:
    return nn.Conv2d(channels, width, kernel, stride, kernel // 2, bias=False)


def _strides(size: Size, stride: int) -> tuple[int, int]:
    """Returns a convolution's strides down and across, with no stride across a map that is one pixel wide.

    Such a stride changes nothing, yet leaves garbage in oneDNN's bfloat16 gradient.
    """
    return stride, min(stride, size[1])


def _strided(size: Size, stride: int) -> Size:
    return tuple(math.ceil(side / stride) for side in size)
