"""Tells when a fused path must not be used, because ordinary PyTorch code could tell it from the plain one.

torch has no public way to ask these questions, so its private names are gathered here.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as all_modules


def is_hooked(module: nn.Module) -> bool:
    """Whether calling the module runs anything but the `forward` of its class."""
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or all_modules._global_forward_hooks
        or all_modules._global_forward_pre_hooks
        or all_modules._global_backward_hooks
        or all_modules._global_backward_pre_hooks
        or "forward" in vars(module)
    )


def is_recording() -> bool:
    """Whether the operations are being compiled or exported, which needs torch's standard ones."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def is_transformed() -> bool:
    """Whether `torch.func` or forward-mode differentiation is at work, for which our kernels have no rules."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def may_read(values: Tensor) -> bool:
    """Whether these values may be read to skip work. Reading would stall a GPU, and would tie an export to them."""
    return values.is_cpu and not is_recording() and not is_transformed()


def needs_plain_backward(gradient: Tensor) -> bool:
    """Whether this backward pass will itself be differentiated, or runs on a batch of gradients."""
    return torch.is_grad_enabled() or is_transformed() or torch._C._functorch.is_legacy_batchedtensor(gradient)


def plain_gradients(function: Callable[..., Tensor], inputs: Sequence[Tensor], gradient: Tensor) -> list[Tensor | None]:
    """Returns the gradient of each input through `function`, the plain form of a fused operation."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        inputs = [x.view_as(x) for x in inputs]  # so that one input does not count as a path to another
        output = function(*inputs)
    wanted = [x for x in inputs if x.requires_grad]
    found = iter(torch.autograd.grad(output, wanted, gradient, create_graph=create_graph))
    return [next(found) if x.requires_grad else None for x in inputs]
