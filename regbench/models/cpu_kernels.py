"""Norms and pooling for a CPU, where torch's own are slow. They compute the same functions.

Two things make the norms fast. Statistics are sums along the positions, which vectorize over the channels. And while
a norm's scale γ is positive it keeps the order of a channel's values, so the max pool after it can go first, and
leave a quarter of the values to be scaled, shifted and rectified.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from regbench.models import fusing

Window = tuple[int, int]
Averaging = Callable[[Tensor], Tensor]  # averages (examples, 1, channels) over those that share statistics

LARGE_MEAN = 5  # squared, in variances: up to here, bfloat16 sums leave the variance good to about 1%


def suits(x: Tensor) -> bool:
    """Whether these kernels may take x. In fp16 their sums would overflow."""
    if fusing.is_recording() or fusing.is_transformed():
        return False
    return x.is_cpu and x.ndim == 4 and x.numel() > 0 and x.dtype in (torch.float32, torch.bfloat16)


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

    def statistics(x: Tensor) -> tuple[Tensor, Tensor]:
        values = _by_position(x.detach())
        mean, square = (share(v.sum(1, keepdim=True).float()) / values.shape[1] for v in (values, values.pow(2)))
        return mean, square.addcmul_(mean, mean, value=-1).clamp_(min=0)

    mean, variance = statistics(x)
    if (mean.square() > LARGE_MEAN * variance).any():
        # E[x²] − E[x]² has cancelled too many digits. A shift changes nothing in the result, and restores them.
        x = x - mean.mT.unsqueeze(3).to(x.dtype)
        mean, variance = statistics(x)
    return _normalize(x, layer, mean, variance, share, window)


def batch_norm(x: Tensor, layer: nn.BatchNorm2d, window: Window) -> Tensor:
    """Applies batch norm in training mode, and then a max pool."""
    assert layer.momentum is not None and layer.num_batches_tracked is not None
    layer.num_batches_tracked.add_(1)
    mean, variance = torch.batch_norm_update_stats(x.detach(), layer.running_mean, layer.running_var, layer.momentum)
    return _normalize(x, layer, mean, variance, lambda values: values.mean(0, keepdim=True), window)


def _normalize(
    x: Tensor, layer: Any, mean: Tensor, variance: Tensor, share: Averaging, window: Window | None
) -> Tensor:
    if window and not x.requires_grad:
        x, window = max_pool(x, window), None
    return _Normalize.apply(x, layer.weight, layer.bias, mean, variance, layer.eps, share, window)


class _Normalize(torch.autograd.Function):
    """γ·(pool(x) − mean) / √(variance + eps) + β, whose backward knows that the statistics came from all of x."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        gamma: Tensor,
        beta: Tensor,
        mean: Tensor,
        variance: Tensor,
        eps: float,
        share: Averaging,
        window: Window | None,
    ) -> Tensor:
        pooled, places = F.max_pool2d(x, window, return_indices=True) if window else (x, None)
        inverse_std = (variance + eps).rsqrt_()
        scale = gamma * inverse_std
        shift = torch.addcmul(beta, mean, scale, value=-1)
        ctx.save_for_backward(x, pooled, places, gamma, beta, mean, inverse_std)
        ctx.share, ctx.eps = share, eps
        result = torch.empty_like(pooled, memory_format=torch.channels_last)
        torch.addcmul(shift.to(x.dtype), _by_position(pooled), scale.to(x.dtype), out=_by_position(result))
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, pooled, places, gamma, beta, mean, inverse_std = ctx.saved_tensors
        if fusing.needs_plain_backward(gradient):
            to_inputs = fusing.plain_gradients(partial(_plain_normalize, ctx), (x, gamma, beta), gradient)
            return *to_inputs, None, None, None, None, None
        values, gradient = _by_position(x), _by_position(gradient)
        to_beta = gradient.sum(1, keepdim=True).float()
        to_gamma = (gradient * _by_position(pooled)).sum(1, keepdim=True).float()
        to_gamma = to_gamma.addcmul_(mean, to_beta, value=-1).mul_(inverse_std)
        # What reaches x through the statistics is a straight line in x.
        factor = inverse_std / -values.shape[1]
        slope = ctx.share(gamma * to_gamma) * factor * inverse_std
        intercept = (ctx.share(gamma * to_beta) * factor).addcmul_(slope, mean, value=-1)
        intercept, slope, scale = (factor.to(x.dtype) for factor in (intercept, slope, gamma * inverse_std))
        to_x = torch.addcmul(intercept, _by_position(pooled), slope).addcmul_(gradient, scale).mT
        if places is not None:
            at_maxima, to_x = to_x, torch.addcmul(intercept, values, slope).mT
            bits = torch.int16 if x.dtype == torch.bfloat16 else x.dtype  # or scatter would go through float32
            to_x.view(bits).scatter_(2, places.flatten(2), at_maxima.view(bits))
        return to_x.unflatten(2, x.shape[2:]), to_gamma.sum((0, 1)), to_beta.sum((0, 1)), None, None, None, None, None


def _plain_normalize(ctx: Any, x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    """Computes what `_Normalize` did, in operations that autograd can differentiate any number of times."""
    _, pooled, places, _, _, mean, inverse_std = ctx.saved_tensors
    values = _by_position(x).float()
    if x.requires_grad:  # otherwise the statistics are constants, and x may have been pooled since they were taken
        mean = ctx.share(values.mean(1, keepdim=True))
        inverse_std = (ctx.share((values - mean).square().mean(1, keepdim=True)) + ctx.eps).rsqrt()
    if places is not None:
        values = values.gather(1, _by_position(places))
    return ((values - mean) * inverse_std * gamma + beta).mT.unflatten(2, pooled.shape[2:]).to(x.dtype)


def _by_position(x: Tensor) -> Tensor:
    """Reshapes a feature map to (examples, positions, channels), which needs no copy if it is channels-last."""
    return x.flatten(2).mT
