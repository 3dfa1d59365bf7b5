"""Norms and pooling for channels-last feature maps on a CPU, where torch's own are slow. They compute the same.

Two things make them fast. Statistics are sums along the positions, which vectorize over the channels. And while
a norm's scale γ is positive it keeps the order of a channel's values, so the max pool after it can go first, and
leave a quarter of the values to be scaled, shifted and rectified.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

Window = tuple[int, int]
Share = Callable[[Tensor], Tensor]  # averages (examples, 1, channels) over those that share statistics


def suits(x: Tensor) -> bool:
    """Exported graphs get torch's standard operators."""
    traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return not traced and x.is_cpu and x.ndim == 4 and x.numel() > 0


def can_pool_first(x: Tensor, scale: Tensor) -> bool:
    return suits(x) and scale.min().item() > 0


def max_pool(x: Tensor, window: Window) -> Tensor:
    if x.requires_grad or not suits(x):
        return F.max_pool2d(x, window)
    # torch's kernel records where each maximum was even when no gradient will need it, at twice the cost.
    if window[0] == 2:
        x = torch.maximum(x[:, :, :-1:2], x[:, :, 1::2])
    return torch.maximum(x[..., :-1:2], x[..., 1::2]) if window[1] == 2 else x


def group_norm(x: Tensor, layer: nn.GroupNorm, window: Window | None) -> Tensor:
    def share(values: Tensor) -> Tensor:
        grouped = values.view(len(values), layer.num_groups, -1)
        return grouped.mean(2, keepdim=True).expand_as(grouped).reshape(values.shape)

    values = _by_position(x.detach())
    positions = values.shape[1]
    # Squares are taken about each channel's mean, because E[x²] − E[x]² cancels to nothing when the mean is large.
    centres = values.sum(1, keepdim=True).div_(positions)
    with torch.autocast("cpu", enabled=False):  # it would copy the values to float32
        squares = F.mse_loss(values, centres.expand_as(values), reduction="none")
    centres = centres.float()
    mean = share(centres)
    variance = share((centres - mean).square_().add_(squares.sum(1, keepdim=True), alpha=1 / positions))
    return _normalize(x, layer, mean, variance, share, window)


def batch_norm(x: Tensor, layer: nn.modules.batchnorm._BatchNorm, window: Window) -> Tensor:
    """In training mode."""
    assert layer.momentum is not None and layer.num_batches_tracked is not None
    layer.num_batches_tracked.add_(1)
    mean, variance = torch.batch_norm_update_stats(x.detach(), layer.running_mean, layer.running_var, layer.momentum)
    return _normalize(x, layer, mean, variance, lambda values: values.mean(0, keepdim=True), window)


def _normalize(x: Tensor, layer: Any, mean: Tensor, variance: Tensor, share: Share, window: Window | None) -> Tensor:
    if window and not x.requires_grad:
        x, window = max_pool(x, window), None
    return _Normalize.apply(x, layer.weight, layer.bias, mean, (variance + layer.eps).rsqrt_(), share, window)


class _Normalize(torch.autograd.Function):
    """γ·(pool(x) − mean)·inverse_std + β, whose backward knows that the statistics came from all of x."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        gamma: Tensor,
        beta: Tensor,
        mean: Tensor,
        inverse_std: Tensor,
        share: Share,
        window: Window | None,
    ) -> Tensor:
        pooled, places = F.max_pool2d(x, window, return_indices=True) if window else (x, None)
        scale = gamma * inverse_std
        shift = torch.addcmul(beta, mean, scale, value=-1)
        ctx.save_for_backward(x, pooled, places, gamma, mean, inverse_std)
        ctx.share = share
        result = torch.empty_like(pooled, memory_format=torch.channels_last)
        torch.addcmul(shift.to(x.dtype), _by_position(pooled), scale.to(x.dtype), out=_by_position(result))
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, pooled, places, gamma, mean, inverse_std = ctx.saved_tensors
        values, gradient = _by_position(x), _by_position(gradient)
        to_beta = gradient.sum(1, keepdim=True).float()
        to_gamma = (gradient * _by_position(pooled)).sum(1, keepdim=True).float()
        to_gamma = to_gamma.addcmul_(mean, to_beta, value=-1).mul_(inverse_std)
        # What reaches x through the statistics is a straight line in x.
        factor = inverse_std / -values.shape[1]
        slope = ctx.share(gamma * to_gamma) * factor * inverse_std
        intercept = (ctx.share(gamma * to_beta) * factor).addcmul_(slope, mean, value=-1)
        to_x = torch.addcmul(intercept.to(x.dtype), values, slope.to(x.dtype))
        scale = (gamma * inverse_std).to(x.dtype)
        if places is None:
            to_x.addcmul_(gradient, scale)
        else:
            to_x.scatter_add_(1, _by_position(places), gradient * scale)
        return to_x.mT.unflatten(2, x.shape[2:]), to_gamma.sum((0, 1)), to_beta.sum((0, 1)), None, None, None, None


def _by_position(x: Tensor) -> Tensor:
    """(examples, positions, channels): a view of a channels-last map."""
    return x.flatten(2).mT
