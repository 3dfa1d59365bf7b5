"""Shares a model's forward pass among the processes of one run.

Every process runs the whole loop on the whole batch, with the same random streams. Only inside the model does it keep
to its own share of the examples. So losses, attacks and every other stage see what they would see in a single process.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from regbench.errors import BadInput
from regbench.models.network import InnerDropout, Network, Site
from regbench.models.shares import Share, add_up, current_share, sum_over_shares

SMALLEST_SHARE = 2  # batch norm needs two examples. Every process computes all of a batch that is too small for that.

_is_sharing = ContextVar("is_sharing", default=False)


@contextmanager
def shared(model: Network) -> Iterator[None]:
    """Shares the model and its copies among the processes inside the block. All must make the same calls to them."""
    model.on_examples = partial(_forward_on_share, model.on_examples)  # type: ignore[method-assign]
    for module in model.modules():
        if isinstance(module, Site):
            module.forward = partial(_site_on_whole_batch, module, module.forward)  # type: ignore[method-assign]
        elif isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.register_forward_pre_hook(lambda layer, inputs: None)  # our fused kernels step aside for a hook
    with _setting(_is_sharing, True):
        yield


def check_can_be_shared(model: nn.Module) -> None:
    if any(isinstance(module, InnerDropout) and module.choose_rate for module in model.modules()):
        raise BadInput(
            "+reg=dropout cannot be shared among processes on this model: torch draws the masks inside its recurrent "
            "or attention layers, for one process's examples only. Leave out dropout, or torchrun."
        )


def average_gradients(parameters: Sequence[Tensor]) -> None:
    """Gives every process the whole batch's gradients, in one exchange. It does nothing in a run of one process."""
    if not _is_sharing.get():
        return
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    # A weight may be reached by another process's examples and not by ours, as an expert's in a mixture is.
    reached = torch.tensor([float(p.grad is not None) for p in parameters]).to(gradients[0], non_blocking=True)
    total = torch.cat([*(gradient.flatten() for gradient in gradients), reached])
    add_up(total)
    *means, reached = total.div_(dist.get_world_size()).split([*(p.numel() for p in parameters), len(parameters)])
    for parameter, gradient, mean, by_any in zip(parameters, gradients, means, reached, strict=True):
        if parameter.grad is not None or by_any:
            parameter.grad = gradient.copy_(mean.view(gradient.shape))


def _forward_on_share(forward: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    whole = len(inputs)
    if not _is_sharing.get() or whole < SMALLEST_SHARE * dist.get_world_size():
        return forward(inputs)
    start, stop = (whole * rank // dist.get_world_size() for rank in (dist.get_rank(), dist.get_rank() + 1))
    share = Share(slice(start, stop), whole)
    with _setting(current_share, share), _WholeBatchNorm():
        outputs = forward(share.take(inputs))
    return share.gather(outputs)


def _site_on_whole_batch(site: Site, forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Runs a site on the whole batch, so that a regularizer draws for all of it and may mix its examples."""
    share = current_share.get()
    if share is None or not (site.training and site.functions):
        return forward(x)
    if len(x) != share.size:
        raise BadInput(
            f"A regularizer acts inside this model on values of shape {tuple(x.shape)}, whose first axis is not the "
            "batch, so it cannot be shared among processes. Leave out the regularizer, or torchrun."
        )
    with _setting(current_share, None):
        return share.take(forward(share.gather(x)))


class _WholeBatchNorm(TorchFunctionMode):
    """Takes batch norm's statistics over all the shares. torch's `SyncBatchNorm` has no CPU form or second gradient."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.batch_norm and kwargs["training"] and (share := current_share.get()):
            return _batch_norm(share, *args, **{key: value for key, value in kwargs.items() if key != "training"})
        return func(*args, **kwargs or {})


def _batch_norm(
    share: Share,
    x: Tensor,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    eps: float,
) -> Tensor:
    values = x.float().movedim(1, -1)
    variance, mean = (each.double() for each in torch.var_mean(values, tuple(range(x.ndim - 1)), correction=0))
    mean, square = sum_over_shares(torch.stack([mean, variance + mean.square()]) * (share.size / share.whole))
    mean, variance = mean.float(), (square - mean.square()).clamp(min=0).float()
    if running_mean is not None and running_variance is not None:
        count = x.numel() / x.shape[1] * share.whole / share.size
        running_mean.lerp_(mean.detach(), momentum)
        running_variance.lerp_(variance.detach() * (count / (count - 1)), momentum)
    scale = (variance + eps).rsqrt()
    values = (values - mean) * (scale if weight is None else scale * weight)
    return (values if bias is None else values + bias).movedim(-1, 1).to(x.dtype)


@contextmanager
def _setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    before = variable.set(value)
    try:
        yield
    finally:
        variable.reset(before)
