"""What one forward pass shows of a model that we did not write: its layers in order, and its residual branches."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.graph import Node


class Call(NamedTuple):
    path: str
    module: nn.Module
    given: tuple[int, ...]  # the shape of its first input, if that is a tensor
    shape: tuple[int, ...]  # of its output
    node: Node | None  # what made that output, in autograd's graph


@dataclass(frozen=True)
class Trace:
    calls: list[Call]  # in the order that they ended
    outputs: Any
    inputs: Tensor

    def layers(self, *kinds: type) -> list[Call]:
        """The first call of each module of these kinds."""
        first: dict[nn.Module, Call] = {}
        for call in self.calls:
            if isinstance(call.module, kinds):
                first.setdefault(call.module, call)
        return list(first.values())

    def residual_branches(self) -> list[Call]:
        """The modules whose output is the deeper term of a sum, where both terms depend on the input."""
        depths = self._depths()
        ends = set()
        for node in depths:
            terms = [term for term, _ in node.next_functions if term in depths]
            if node.name() == "AddBackward0" and len({depths[term] for term in terms}) == 2:
                ends.add(max(terms, key=depths.__getitem__))
        at_ends = [call for call in self.calls if call.node in ends and call.shape[0] == len(self.inputs)]
        # A module that also serves elsewhere, such as a block's one ReLU, cannot stand for the branch.
        elsewhere = Counter(call.module for call in self.calls) - Counter(call.module for call in at_ends)
        outermost = {call.node: call for call in at_ends if call.module not in elsewhere}
        return list({call.module: call for call in outermost.values()}.values())

    def _depths(self) -> dict[Any, int]:
        """For each operation that depends on the input, the most operations on a path from there."""
        depths: dict[Any, int | None] = {}
        pending = [self.outputs.grad_fn]
        while pending:  # deep networks would overflow a recursion
            node = pending[-1]
            sources = [source for source, _ in node.next_functions if source is not None]
            if unknown := [source for source in sources if source not in depths]:
                pending += unknown
                continue
            reached = [depth for source in sources if (depth := depths[source]) is not None]
            is_input = getattr(node, "variable", None) is self.inputs
            depths[pending.pop()] = 0 if is_input else max(reached) + 1 if reached else None
        return {node: depth for node, depth in depths.items() if depth is not None}


def trace(model: nn.Module, shape: tuple[int, ...]) -> Trace:
    """In eval mode, so that no statistics move."""
    calls = []

    def note(path: str, module: nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor) and output.ndim:
            given = tuple(inputs[0].shape) if inputs and isinstance(inputs[0], Tensor) else ()
            calls.append(Call(path, module, given, tuple(output.shape), output.grad_fn))

    hooks = [module.register_forward_hook(partial(note, path)) for path, module in model.named_modules() if path]
    try:
        with torch.inference_mode(False), torch.enable_grad():
            inputs = torch.zeros(2, *shape, requires_grad=True)
            return Trace(calls, model.eval()(inputs.clone()), inputs)  # a copy, which the model may change in place
    finally:
        for hook in hooks:
            hook.remove()
