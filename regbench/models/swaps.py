"""Replaces layers of a model that we did not write: its first convolution, its head and its norms."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from regbench.errors import BadInput
from regbench.models.norms import LayerNorm, Norm
from regbench.models.roles import NORM_LAYERS
from regbench.models.tracing import EXAMPLES, Call, Trace

RUNNING_NORMS = (nn.modules.batchnorm._NormBase,)  # batch and instance norms, which may keep statistics
NORM_FUNCTIONS = {"batch_norm", "instance_norm", "group_norm", "layer_norm", "rms_norm"}
HEAD_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d)


def swap(model: nn.Module, old: nn.Module, new: nn.Module) -> None:
    for path, module in list(model.named_modules(remove_duplicate=False)):
        if module is old:
            model.set_submodule(path, new)


def fit_channels(model: nn.Module, channels: int) -> None:
    """Makes the first convolution take `channels` channels.

    Its colour filters are repeated, and scaled to keep the size of its output.
    """
    conv = next((module for module in model.modules() if isinstance(module, nn.Conv2d)), None)
    if conv is not None:
        repeated = conv.weight.detach().repeat(1, math.ceil(channels / conv.in_channels), 1, 1)[:, :channels]
        conv.weight, conv.in_channels = nn.Parameter(repeated * conv.in_channels / channels), channels


def unshare_buffers(model: nn.Module) -> None:
    """Gives each buffer that was made by `expand` memory of its own, so that values can be loaded or copied into it."""
    for buffer in model.buffers():
        if not nn.parameter.is_lazy(buffer) and buffer.layout == torch.strided and 0 in buffer.stride():
            buffer.data = buffer.contiguous()


def fresh_head(head: nn.Module, outputs: int) -> nn.Module:
    if isinstance(head, nn.Linear):
        return nn.Linear(head.in_features, outputs)
    assert isinstance(head, nn.Conv1d | nn.Conv2d)
    conv = copy.deepcopy(head)
    conv.weight = nn.Parameter(torch.empty(outputs, *head.weight.shape[1:]))
    conv.bias, conv.out_channels = nn.Parameter(torch.empty(outputs)), outputs
    conv.reset_parameters()
    return conv


def drop_idle_strides(traced: Trace) -> None:
    """Removes a convolution's stride across a map that is one pixel wide.

    Such a stride changes nothing, yet leaves garbage in oneDNN's bfloat16 gradient.
    """
    for first in traced.layers(nn.Conv2d):
        conv: Any = first.module
        narrow = all(call.given[-1:] == (1,) for call in traced.calls if call.module is conv)
        if narrow and conv.stride[1] > 1 and 2 * conv.padding[1] <= conv.dilation[1] * (conv.kernel_size[1] - 1):
            conv.stride = (conv.stride[0], 1)


def swap_norms(model: nn.Module, traced: Trace, norm: Norm, name: str) -> None:
    calls = traced.layers(*NORM_LAYERS)
    if not calls:
        raise BadInput(f"norm= cannot act on {name}: it has no norm layer of torch's to replace. Leave norm= out.")
    for call in calls:
        if call.shape[0] % EXAMPLES or (call.shape[0] != EXAMPLES and not _stays(call, norm)):
            raise BadInput(f"norm= cannot act on {name}: {call.path} does not get the batch first. Leave norm= out.")
        if not _stays(call, norm):
            swap(model, call.module, SwappedNorm(call, norm))


def norms_called_as_functions(traced: Trace) -> list[str]:
    """Returns the names of the norms that the model calls outside torch's layers, where they cannot be replaced."""
    outside = [operation for operation in traced.operations if not isinstance(operation.layer, NORM_LAYERS)]
    return sorted({operation.name for operation in outside if operation.sources} & NORM_FUNCTIONS)


def _stays(call: Call, norm: Norm) -> bool:
    """Whether this norm layer is kept. Under norm=layer, one over each token's own channels is, as in our `vit`."""
    return isinstance(norm, LayerNorm) and isinstance(call.module, nn.LayerNorm) and _has_channels_last(call.module)


def _has_channels_last(layer: nn.Module) -> bool:
    # The libraries' LayerNorm2d takes channels first, and moves them itself.
    return len(getattr(layer, "normalized_shape", ())) == 1 and "2d" not in type(layer).__name__


class SwappedNorm(nn.Module):
    """Our norm in place of a model's own. It takes over the learned scale and shift, and any built-in activation."""

    contiguous = False

    def __init__(self, call: Call, norm: Norm) -> None:
        super().__init__()
        self.axis = -1 if _has_channels_last(call.module) else 1
        size = list(call.shape[1:])
        channels = size.pop(-1 if self.axis == -1 else 0)
        self.norm = norm.layer(channels, (*size, 1) if len(size) == 1 else tuple(size))  # a sequence is a narrow map
        ours = self.norm.state_dict()
        theirs = call.module.state_dict().items()
        self.norm.load_state_dict({k: v for k, v in theirs if k in ours and v.shape == ours[k].shape}, strict=False)
        frozen = {name for name, parameter in call.module.named_parameters() if not parameter.requires_grad}
        for name, parameter in self.norm.named_parameters():
            parameter.requires_grad_(name not in frozen)
        self.act = getattr(call.module, "act", nn.Identity())

    def forward(self, x: Tensor) -> Tensor:
        if self.axis == 1 and x.ndim != 3:
            result = self.norm(x)
        else:
            first = x.movedim(self.axis, 1)
            result = self.norm(first.unsqueeze(3)).squeeze(3) if x.ndim == 3 else self.norm(first)
            result = result.movedim(1, self.axis)
        if result is x or result._is_view():  # the model may go on to change it in place
            result = result.clone()
        return self.act(result.contiguous() if self.contiguous else result)
