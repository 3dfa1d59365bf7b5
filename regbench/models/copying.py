"""Copies a model so that the copy has weights of its own, whatever hooks and parametrizations it carries."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from regbench.models.network import Network, Site
from regbench.models.tracing import EXAMPLES


def copy_of(model: nn.Module, shared: Iterable[object] = ()) -> nn.Module:
    """Returns a deep copy of the model. `shared` are outside objects that hooks may refer to, and are not copied."""
    attached = [module.functions for module in model.modules() if isinstance(module, Site)]
    with _DetachingCopies():
        copied = copy.deepcopy(model, {id(kept): kept for kept in (*shared, *attached)})
    for module in copied.modules():
        if isinstance(module, nn.RNNBase):
            module.flatten_parameters()  # cuDNN wants them in one block of memory
    return copied


def copies_cleanly(model: Network, shape: tuple[int, ...]) -> bool:
    """Whether a copy uses only its own weights. A lambda that refers to `self` would still reach the original's."""
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        outputs = copy_of(model).eval()(model.mean.new_zeros(EXAMPLES, *shape))
    reached, pending = set(), [outputs.grad_fn]
    while pending:
        if (node := pending.pop()) is not None and node not in reached:
            reached.add(node)
            pending += [source for source, _ in node.next_functions]
    return {getattr(node, "variable", None) for node in reached}.isdisjoint(learning)


class _DetachingCopies(TorchFunctionMode):
    """Lets `deepcopy` copy tensors that were computed from weights, as `weight_norm`'s are, by detaching them."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})
