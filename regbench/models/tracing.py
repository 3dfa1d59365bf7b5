"""Records one forward pass of a model that we did not write: the layers that ran, and how the values flowed."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from regbench.models.calls import Address, Watcher, works_in_place

EXAMPLES = 2  # in the batch that is traced
# The torch functions that apply weights: by a product, by looking rows up, or as a whole layer.
PRODUCTS = re.compile(r"(bi)?linear|conv.*|(add|b|addb|badd)?m[mv]|.*matmul.*|einsum|tensordot|dot|inner")
LOOKUPS = re.compile(r"embedding(_bag)?|__getitem__|index_select")
WHOLE_LAYERS = re.compile(r"(lstm|gru|rnn_tanh|rnn_relu)(_cell)?|multi_head_attention_forward")
# BLANKS take only a shape or a type from their arguments, and CONVERSIONS from every argument after the first.
BLANKS = re.compile(r".*_like|new_(zeros|ones|empty|full)")
CONVERSIONS = re.compile(r"to|.*_as")


@dataclass(eq=False)
class Operation:
    """A call of a torch function."""

    address: Address
    layer: nn.Module  # the innermost that was running
    path: str  # of that layer
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    sources: list["Value"]  # its arguments that depend on the input
    parameters: set[Tensor]  # those that its other arguments are, or were computed from
    replaceable: bool = False  # it returns one new tensor, for which another could be returned

    @property
    def name(self) -> str:
        return self.address.name

    @property
    def applies_weights(self) -> bool:
        is_layer = any(kind.fullmatch(self.name) for kind in (PRODUCTS, LOOKUPS, WHOLE_LAYERS))
        return is_layer and bool(self.sources and self.parameters)


@dataclass(eq=False)
class Value:
    """A tensor that depends on the input. One that is changed in place becomes a new value."""

    tensor: Tensor
    sources: list["Value"] = field(default_factory=list)
    made_by: Operation | None = None

    def __post_init__(self) -> None:
        self.shape = tuple(self.tensor.shape)
        # The most operations on any path from the input, and the most that apply weights.
        self.depth: int = max((source.depth + 1 for source in self.sources), default=0)
        self.layers: int = max((source.layers for source in self.sources), default=0)
        if self.made_by and self.made_by.applies_weights:
            self.layers += 1


class Call(NamedTuple):
    """A call of a layer that returned a tensor."""

    path: str
    module: nn.Module
    given: tuple[int, ...]  # the shape of its first input, if that is a tensor
    shape: tuple[int, ...]  # of its output
    value: Value | None  # its output, if that depends on the model's input
    passes_on: bool  # it returned a value that it did not make


@dataclass(frozen=True)
class Trace:
    calls: list[Call]  # in the order in which they ended
    ran: list[nn.Module]  # every layer that was called, whatever it returned
    operations: list[Operation]
    values: list[Value]  # those that lead to the outputs, in the order in which they were made
    outputs: Any
    is_random: bool

    def layers(self, *kinds: type) -> list[Call]:
        """Returns the first call of each module of these kinds."""
        first: dict[nn.Module, Call] = {}
        for call in self.calls:
            if isinstance(call.module, kinds):
                first.setdefault(call.module, call)
        return list(first.values())


def trace(model: nn.Module, shape: tuple[int, ...], training: bool = False) -> Trace:
    """Runs the model on zeros and records the pass. In training mode, the model and the random state are restored."""
    recorder = _Recorder(model)
    hooks = []
    for path, module in list(model.named_modules())[1:]:
        hooks.append(module.register_forward_pre_hook(partial(recorder.enter_layer, path), prepend=True))
        hooks.append(module.register_forward_hook(recorder.leave_layer))
    try:
        with undone_after(model) if training else nullcontext(), torch.inference_mode(False), torch.enable_grad():
            model.train(training)
            inputs = torch.zeros(EXAMPLES, *shape, requires_grad=True).clone()  # the model may change a copy in place
            recorder.keep(Value(inputs))
            random_state = torch.get_rng_state()
            with recorder:
                outputs = model(inputs)
            is_random = not torch.equal(random_state, torch.get_rng_state())
    finally:
        for hook in hooks:
            hook.remove()
    return Trace(recorder.calls, recorder.ran, recorder.operations, recorder.leading_to(outputs), outputs, is_random)


@contextmanager
def undone_after(model: nn.Module) -> Iterator[None]:
    """Puts back the model's tensors, modes and other attributes, and the state of torch's random numbers."""
    tables = [table for module in model.modules() for table in (vars(module), module._buffers)]
    entries = [dict(table) for table in tables]
    tensors = [tensor for tensor in (*model.parameters(), *model.buffers()) if not nn.parameter.is_lazy(tensor)]
    contents = [tensor.detach().clone() for tensor in tensors]
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        for table, saved in zip(tables, entries, strict=True):
            table.clear()
            table.update(saved)
        for tensor, content in zip(tensors, contents, strict=True):
            if tensor.layout == torch.strided and not torch.equal(tensor, content):
                tensor.data.copy_(content)


def tensors_in(nested: Any) -> list[Tensor]:
    if isinstance(nested, list | tuple):
        return [tensor for part in nested for tensor in tensors_in(part)]
    return [nested] if isinstance(nested, Tensor) else []


class _Recorder(Watcher):
    def __init__(self, model: nn.Module) -> None:
        super().__init__(type(model).forward.__code__)
        self.calls: list[Call] = []
        self.ran: list[nn.Module] = []
        self.operations: list[Operation] = []
        self.values: list[Value] = []
        self.latest: dict[Any, Value] = {}  # by tensor, and by autograd's node for that tensor
        self.made_of: dict[Tensor, set[Tensor]] = {parameter: {parameter} for parameter in model.parameters()}
        self.running: list[tuple[str, nn.Module, int]] = [("", model, 0)]  # with the count of values at its start

    def enter_layer(self, path: str, module: nn.Module, inputs: Any) -> None:
        self.ran.append(module)
        self.running.append((path, module, len(self.values)))

    def leave_layer(self, module: nn.Module, inputs: Any, output: Any) -> None:
        path, _, start = self.running.pop()
        if isinstance(output, Tensor) and output.ndim:
            given = tuple(inputs[0].shape) if inputs and isinstance(inputs[0], Tensor) else ()
            value = self.value_of(output)
            self.calls.append(Call(path, module, given, tuple(output.shape), value, value not in self.values[start:]))

    def handle(self, name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = tensors_in([args, list(kwargs.values())])
        read = [] if BLANKS.fullmatch(name) else given[:1] if CONVERSIONS.fullmatch(name) else given
        sources = [value for tensor in read if (value := self.value_of(tensor))]
        parameters = {parameter for tensor in read for parameter in self.made_of.get(tensor, ())}
        result = function(*args, **kwargs)

        overwritten = given[:1] if works_in_place(name, kwargs) else tensors_in(kwargs.get("out"))
        overwritten += [tensor._base for tensor in overwritten if tensor._base is not None]
        new = [tensor for tensor in tensors_in(result) if not any(tensor is other for other in given)]
        if not tensors_in(result) and not overwritten:
            return result
        path, layer, _ = self.running[-1]
        operation = Operation(self.address(name), layer, path, function, args, kwargs, sources, parameters)
        operation.replaceable = isinstance(result, Tensor) and bool(new) and torch.is_grad_enabled()
        self.operations.append(operation)
        for tensor in new + overwritten:
            if sources:
                before = self.latest.get(tensor)  # a write through a view keeps the rest of its base
                self.keep(Value(tensor, [*sources, before] if before else sources, operation))
            elif parameters:
                self.made_of[tensor] = parameters
        return result

    def keep(self, value: Value) -> Value:
        self.values.append(value)
        self.made_of.pop(value.tensor, None)
        self.latest[value.tensor] = self.latest[value.tensor.grad_fn or value.tensor] = value
        return value

    def value_of(self, tensor: Tensor) -> Value | None:
        if tensor in self.latest or tensor in self.made_of:
            return self.latest.get(tensor)
        # Compiled code calls nothing that we see, but autograd knows what it was given.
        sources, seen, pending = [], set(), [tensor.grad_fn]
        while pending:
            if (node := pending.pop()) is None or node in seen:
                continue
            seen.add(node)
            if node in self.latest:
                sources.append(self.latest[node])
            else:
                pending += [source for source, _ in node.next_functions]
        return self.keep(Value(tensor, sources)) if sources else None

    def leading_to(self, outputs: Any) -> list[Value]:
        needed = {self.value_of(tensor) for tensor in tensors_in(outputs)}
        for value in reversed(self.values):
            if value in needed:
                needed.update(value.sources)
        return [value for value in self.values if value in needed]
