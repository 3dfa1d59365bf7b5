"""Attention by the fastest route, with the second derivatives that torch's fused kernels lack."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from regbench.models import cpu_kernels, fusing

FEW_TOKENS = 256


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None) -> Tensor:
    """Computes attention from a query, key and value that are each (batch, heads, tokens, width).

    `bias` is added to the scores, and is not learned.
    """
    if fusing.is_recording():
        return F.scaled_dot_product_attention(query, key, value, bias)
    # Flash attention saves memory that short sequences do not need, and on a CPU its backward is several times as slow.
    if fusing.is_transformed() or (cpu_kernels.suits(query) and query.shape[2] <= FEW_TOKENS):
        return _plain_attention(query, key, value, bias)
    return _TwiceDifferentiable.apply(F.scaled_dot_product_attention(query, key, value, bias), query, key, value, bias)


def _plain_attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    scores = (query * query.shape[3] ** -0.5) @ key.contiguous().mT
    return (scores if bias is None else scores + bias).softmax(3) @ value


class _TwiceDifferentiable(torch.autograd.Function):
    """Passes the fused result on. A gradient that will be differentiated again goes around the fused kernel."""

    @staticmethod
    def forward(ctx: Any, fused: Tensor, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(query, key, value)
        ctx.bias = bias
        return fused.view_as(fused)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled():
            return gradient, None, None, None, None
        return (
            None,
            *fusing.plain_gradients(partial(_plain_attention, bias=ctx.bias), ctx.saved_tensors, gradient),
            None,
        )
