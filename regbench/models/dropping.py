"""Switches off the dropping that is built into a model, and hands its places to `+reg=dropout`."""

from torch import nn

from regbench.models.network import HiddenUnits
from regbench.models.openings import DROPOUT_FUNCTIONS, RATE_ARGUMENTS, Openings
from regbench.models.tracing import Operation, Trace

DROPOUT = nn.modules.dropout._DropoutNd
# Where torch, torchvision and timm keep a chance of dropping something, by the end of the class's name.
DROP_RATES = {"StochasticDepth": "p", "DropPath": "drop_prob", "DropBlock2d": "drop_prob", "Attention": "dropout"}


def dropout_calls(traced: Trace) -> list[Operation]:
    """Returns the model's direct calls of functions that drop values.

    A dropout call with a rate of zero counts only if the model has no dropout layers.
    """
    has_layers = bool(traced.layers(DROPOUT))

    def marks_a_place(operation: Operation) -> bool:
        if isinstance(operation.layer, DROPOUT | nn.MultiheadAttention):  # those are handled as layers
            return False
        if DROPOUT_FUNCTIONS.fullmatch(operation.name):
            return _rate(operation) > 0 or not has_layers
        return operation.name in RATE_ARGUMENTS and _rate(operation) > 0

    return list(filter(marks_a_place, traced.operations))


def take_over_dropout(openings: Openings, traced: Trace, calls: list[Operation]) -> None:
    """Opens a site wherever the author put dropout. `traced` was taken in training mode, with that dropout on."""
    for operation in calls:
        openings.take_over_call(operation)
    # If the model makes a dropout layer inside its forward, the call in that class has been taken over already.
    taken = {operation.layer for operation in traced.operations if openings.has_taken_over(operation)}
    for call in traced.layers(DROPOUT):
        if call.module not in taken:
            openings.open_after(call.module, HiddenUnits())
    for layer in dict.fromkeys(traced.ran):
        if isinstance(layer, nn.RNNBase | nn.MultiheadAttention) and _drops_inside(layer):
            openings.take_over_rate(layer)


def switch_off_dropping(model: nn.Module, calls: list[Operation]) -> bool:
    """Sets every rate that we know of to zero, and tells whether anything was being dropped."""
    was_on = any(map(_rate, calls))
    callers = {operation.layer for operation in calls}  # with its rate at zero, one might skip its call
    for module in set(model.modules()) - callers:
        for name in _rate_names(module):
            if isinstance(rate := getattr(module, name, None), float) and rate:
                setattr(module, name, 0.0)
                was_on = True
    return was_on


def _drops_inside(layer: nn.RNNBase | nn.MultiheadAttention) -> bool:
    """Whether the layer has dropout inside it: a recurrent layer if it is stacked, and attention if it has a rate."""
    return layer.num_layers > 1 if isinstance(layer, nn.RNNBase) else layer.dropout > 0


def _rate_names(module: nn.Module) -> list[str]:
    if isinstance(module, DROPOUT):
        return ["p"]
    if isinstance(module, nn.RNNBase | nn.MultiheadAttention):
        return ["dropout"]
    return [*(name for ending, name in DROP_RATES.items() if type(module).__name__.endswith(ending)), "drop_rate"]


def _rate(operation: Operation) -> float:
    position, keyword = RATE_ARGUMENTS.get(operation.name, (1, "p"))
    return operation.args[position] if position < len(operation.args) else operation.kwargs.get(keyword, 0.0)
