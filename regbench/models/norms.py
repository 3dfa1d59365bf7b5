"""The choices of `norm=`, and the layers that they make."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from regbench.errors import BadInput
from regbench.models import cpu_kernels, fusing
from regbench.models.cpu_kernels import Window
from regbench.settings import Count


class BatchNormLayer(nn.modules.batchnorm._BatchNorm):
    """The base of our batch norms, which take inputs of any rank and avoid a wrong gradient on MPS."""

    single_position = False  # each example gives a channel only one value

    def _check_input_dim(self, input: Tensor) -> None:
        """Takes any rank, since an architecture need not say how large its feature maps are."""

    def forward(self, input: Tensor) -> Tensor:
        # On MPS the gradient is wrong in channels-last before torch 2.14, and tokens arrive in that layout.
        return super().forward(input.contiguous() if input.is_mps else input)


class BatchNorm1d(BatchNormLayer, nn.BatchNorm1d):
    pass


class BatchNorm2d(BatchNormLayer, nn.BatchNorm2d):
    pass


class BatchNorm3d(BatchNormLayer, nn.BatchNorm3d):
    pass


class GroupNormLayer(nn.GroupNorm):
    def forward(self, input: Tensor) -> Tensor:
        if self.weight is None or self.bias is None:
            return super().forward(input)
        if cpu_kernels.suits(input):
            return cpu_kernels.group_norm(input, self, window=None)
        if input.ndim == 2:  # on rows, layer norm's kernel is several times as fast
            grouped = input.unflatten(1, (self.num_groups, -1))
            normalized = F.layer_norm(grouped, grouped.shape[2:], eps=self.eps)
            return torch.addcmul(self.bias, normalized.flatten(1), self.weight)
        # torch's forward-mode rule fails on channels-last maps.
        return super().forward(input.contiguous() if fusing.is_transformed() else input)


def normalize_and_pool(norm: nn.Module, x: Tensor, window: Window) -> Tensor:
    """Returns the max pool of `norm(x)`. Where no other code could notice, it pools first, which is faster."""
    if not _can_pool_first(norm, x):
        return cpu_kernels.max_pool(norm(x), window)
    if isinstance(norm, GroupNormLayer):
        return cpu_kernels.group_norm(x, norm, window)
    if isinstance(norm, BatchNorm2d) and norm.training:
        return cpu_kernels.batch_norm(x, norm, window)
    return norm(cpu_kernels.max_pool(x, window))


def _can_pool_first(norm: Any, x: Tensor) -> bool:
    # A parametrized layer has a class of its own, so it is left out here.
    if type(norm) not in (BatchNorm2d, GroupNormLayer) or fusing.is_hooked(norm) or not cpu_kernels.suits(x):
        return False
    if isinstance(norm, BatchNorm2d) and (norm.momentum is None or not norm.track_running_stats):
        return False
    return norm.weight is not None and norm.bias is not None and norm.weight.min().item() > 0


class Norm(ABC):
    """A choice of normalization. Each subclass is a dataclass of the keys under `norm`."""

    cancels_bias = False  # true if it subtracts each channel's own mean, which makes a bias before it useless

    @abstractmethod
    def layer(self, channels: int, size: tuple[int, ...] = ()) -> nn.Module:
        """Makes the norm layer for this many channels, on feature maps of this size."""


@dataclass(frozen=True)
class NoNorm(Norm):
    def layer(self, channels: int, size: tuple[int, ...] = ()) -> nn.Module:
        return nn.Identity()


@dataclass(frozen=True)
class BatchNorm(Norm):
    cancels_bias = True

    def layer(self, channels: int, size: tuple[int, ...] = ()) -> nn.Module:
        layer = {2: BatchNorm2d, 3: BatchNorm3d}.get(len(size), BatchNorm1d)(channels)
        layer.single_position = math.prod(size) == 1
        return layer


@dataclass(frozen=True)
class OwnNorm(BatchNorm):
    """The norm that the model was published with: batch norm, unless the architecture knows otherwise."""


@dataclass(frozen=True)
class LayerNorm(Norm):
    def layer(self, channels: int, size: tuple[int, ...] = ()) -> nn.Module:
        return _grouped("norm=layer", 1, channels, size)


@dataclass(frozen=True)
class InstanceNorm(Norm):
    def layer(self, channels: int, size: tuple[int, ...] = ()) -> nn.Module:
        return _grouped("norm=instance", channels, channels, size)


@dataclass(frozen=True)
class GroupNorm(Norm):
    groups: Count
    channels_per_group: Count | None

    def layer(self, channels: int, size: tuple[int, ...] = ()) -> nn.Module:
        key = "channels_per_group" if self.channels_per_group else "groups"
        divisor = self.channels_per_group or self.groups
        if channels % divisor:
            divisors = ", ".join(str(n) for n in range(1, channels + 1) if channels % n == 0)
            raise BadInput(f"norm.{key}={divisor} does not divide a layer's width of {channels}. These do: {divisors}.")
        groups = channels // divisor if self.channels_per_group else divisor
        return _grouped(f"norm.{key}={divisor}", groups, channels, size)


def _grouped(setting: str, groups: int, channels: int, size: tuple[int, ...]) -> nn.Module:
    if channels // groups * math.prod(size) == 1:
        raise BadInput(
            f"{setting} would take its statistics over a single value in a layer of width {channels}, "
            "which erases the input. Use norm=batch, or norm=layer or group with several channels to a group."
        )
    return GroupNormLayer(groups, channels)


def before_norm(layer: nn.Linear | nn.Conv2d, norm: Norm) -> nn.Module:
    """Drops the layer's bias if the norm would cancel it.

    The bias is drawn all the same, so that the model starts from the same weights under every norm.
    """
    if norm.cancels_bias:
        layer.register_parameter("bias", None)
    return layer


def check_batch_size(model: nn.Module, batch_size: int) -> None:
    if batch_size == 1 and any(getattr(m, "single_position", False) for m in model.modules()):
        raise BadInput(
            "batch_size=1 leaves norm=batch a single value to take statistics over. "
            "Use a larger batch_size, or norm=layer, group or none."
        )
