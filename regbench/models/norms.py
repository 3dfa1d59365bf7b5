"""The choices of `norm=`, and the layers that they make."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from regbench.errors import BadInput
from regbench.models import cpu_kernels
from regbench.models.cpu_kernels import Window
from regbench.settings import Count


class NormLayer(nn.Module):
    """No norm. Its subclasses normalize (batch, channels, ...), and each knows how best to max-pool the result."""

    def forward(self, x: Tensor) -> Tensor:
        return x

    def then_pool(self, x: Tensor, window: Window) -> Tensor:
        return cpu_kernels.max_pool(self(x), window)


class BatchNormLayer(nn.modules.batchnorm._BatchNorm, NormLayer):
    single_position = False  # each example gives a channel only one value

    def _check_input_dim(self, input: Tensor) -> None:
        """Rows and feature maps are both welcome."""

    def then_pool(self, x: Tensor, window: Window) -> Tensor:
        if not cpu_kernels.can_pool_first(x, self.weight):
            return super().then_pool(x, window)
        if not self.training:
            return self(cpu_kernels.max_pool(x, window))
        return cpu_kernels.batch_norm(x, self, window)


class GroupNormLayer(nn.GroupNorm, NormLayer):
    def forward(self, x: Tensor) -> Tensor:
        if cpu_kernels.suits(x):
            return cpu_kernels.group_norm(x, self, window=None)
        if x.ndim == 2:  # on rows, layer norm's kernel is several times as fast
            grouped = x.unflatten(1, (self.num_groups, -1))
            return torch.addcmul(self.bias, F.layer_norm(grouped, grouped.shape[2:]).flatten(1), self.weight)
        return super().forward(x)

    def then_pool(self, x: Tensor, window: Window) -> Tensor:
        if cpu_kernels.can_pool_first(x, self.weight):
            return cpu_kernels.group_norm(x, self, window)
        return super().then_pool(x, window)


class Norm(ABC):
    """The keys under `norm`."""

    cancels_bias = False  # it subtracts each channel's own mean

    @abstractmethod
    def layer(self, channels: int, size: tuple[int, ...] = ()) -> NormLayer:
        """The layer for this many channels, on feature maps of this size."""


@dataclass(frozen=True)
class NoNorm(Norm):
    def layer(self, channels: int, size: tuple[int, ...] = ()) -> NormLayer:
        return NormLayer()


@dataclass(frozen=True)
class BatchNorm(Norm):
    cancels_bias = True

    def layer(self, channels: int, size: tuple[int, ...] = ()) -> NormLayer:
        layer = BatchNormLayer(channels)
        layer.single_position = math.prod(size) == 1
        return layer


@dataclass(frozen=True)
class OwnNorm(BatchNorm):
    """What the model was published with: batch norm, unless the architecture knows otherwise."""


@dataclass(frozen=True)
class LayerNorm(Norm):
    def layer(self, channels: int, size: tuple[int, ...] = ()) -> NormLayer:
        return _grouped("norm=layer", 1, channels, size)


@dataclass(frozen=True)
class InstanceNorm(Norm):
    def layer(self, channels: int, size: tuple[int, ...] = ()) -> NormLayer:
        return _grouped("norm=instance", channels, channels, size)


@dataclass(frozen=True)
class GroupNorm(Norm):
    groups: Count
    channels_per_group: Count | None

    def layer(self, channels: int, size: tuple[int, ...] = ()) -> NormLayer:
        key, divisor = (
            ("channels_per_group", self.channels_per_group) if self.channels_per_group else ("groups", self.groups)
        )
        if channels % divisor:
            divisors = ", ".join(str(n) for n in range(1, channels + 1) if channels % n == 0)
            raise BadInput(f"norm.{key}={divisor} does not divide a layer's width of {channels}. These do: {divisors}.")
        groups = channels // divisor if self.channels_per_group else divisor
        return _grouped(f"norm.{key}={divisor}", groups, channels, size)


def _grouped(setting: str, groups: int, channels: int, size: tuple[int, ...]) -> NormLayer:
    if channels // groups * math.prod(size) == 1:
        raise BadInput(
            f"{setting} would take its statistics over a single value in a layer of width {channels}, "
            "which erases the input. Use norm=batch, or norm=layer or group with several channels to a group."
        )
    return GroupNormLayer(groups, channels)


def check_batch_size(model: nn.Module, batch_size: int) -> None:
    if batch_size == 1 and any(getattr(m, "single_position", False) for m in model.modules()):
        raise BadInput(
            "batch_size=1 leaves norm=batch a single value to take statistics over. "
            "Use a larger batch_size, or norm=layer, group or none."
        )
