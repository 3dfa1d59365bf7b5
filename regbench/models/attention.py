"""Attention by the fastest route, with the second derivatives that torch's fused kernels lack."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from regbench.models import cpu_kernels, fusing

FEW_TOKENS = 256


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Each argument is (batch, heads, tokens, width)."""
    if fusing.is_recording():
        return F.scaled_dot_product_attention(query, key, value)
    # Flash attention saves memory that short sequences do not need, and on a CPU its backward is several times as slow.
    if fusing.is_transformed() or (cpu_kernels.suits(query) and query.shape[2] <= FEW_TOKENS):
        return _plain_attention(query, key, value)
    return _TwiceDifferentiable.apply(F.scaled_dot_product_attention(query, key, value), query, key, value)


def _plain_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return ((query * query.shape[3] ** -0.5) @ key.contiguous().mT).softmax(3) @ value


class _TwiceDifferentiable(torch.autograd.Function):
    """Passes the fused result on. A gradient that will be differentiated again goes around the fused kernel."""

    @staticmethod
    def forward(ctx: Any, fused: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        ctx.save_for_backward(query, key, value)
        return fused.view_as(fused)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled():
            return gradient, None, None, None
        return None, *fusing.plain_gradients(_plain_attention, ctx.saved_tensors, gradient)
