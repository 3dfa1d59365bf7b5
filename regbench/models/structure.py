"""What a trace shows of a model's structure: its head, its residual branches and its hidden layers."""

import math
from collections import Counter, defaultdict
from itertools import accumulate
from typing import NamedTuple

from torch import nn

from regbench.models.network import Carried
from regbench.models.tracing import EXAMPLES, Call, Operation, Trace, Value

SUMS = ("add", "add_", "addcmul", "addcmul_")


class Place(NamedTuple):
    """Where a value can be reached: as the output of a layer, or else at a call of a torch function."""

    value: Value
    at: Call | Operation
    argument: int | None = None  # the value is this argument of the function. None means its result.

    @property
    def batch_axis(self) -> int:
        """The axis that holds the batch. In torch's transformers and recurrent layers it is the second by default."""
        shape = self.value.shape
        return 1 if len(shape) > 2 and shape[0] != EXAMPLES and shape[1] == EXAMPLES else 0


def last_layer(traced: Trace) -> nn.Module | None:
    """Returns the module that applies the last weights on the way to the outputs."""
    makers = [value.made_by for value in traced.values if value.made_by and value.made_by.applies_weights]
    return makers[-1].layer if makers else None


def residual_branches(traced: Trace) -> list[Place]:
    """Returns the end of each branch that is added to a shorter path from the input, in the order in which they run."""
    layer_outputs, bottlenecks = {call.value for call in traced.calls}, set(_bottlenecks(traced))
    shortcuts: dict[Value, Value] = {}  # each residual sum's shortcut
    ends: dict[Value, Operation] = {}
    for total in traced.values:
        if not total.made_by or total.made_by.name not in SUMS or len(set(total.made_by.sources)) != 2:
            continue
        first, second = total.made_by.sources[:2]
        for shortcut, branch in (first, second), (second, first):
            # In x + f(x) + g(x), the shortcut of g is x too.
            start = shortcuts[shortcut] if shortcut in shortcuts and not _feeds(shortcut, branch) else shortcut
            has_more_layers = branch.layers > start.layers
            if _feeds(start, branch):
                is_residual = has_more_layers or branch in layer_outputs
            else:  # the shortcut may have a layer of its own
                is_residual = branch.layers > shortcut.layers and (branch in layer_outputs or total in bottlenecks)
            if is_residual:
                shortcuts[total], ends[branch] = start, total.made_by
                break

    # A layer that also serves elsewhere, such as a block's one ReLU, cannot stand for a branch.
    elsewhere = {call.module for call in traced.calls if call.value not in ends}
    outermost = {call.value: call for call in traced.calls if call.module not in elsewhere}
    places: dict[nn.Module | Operation, Place] = {}
    for branch, summing in ends.items():
        positions = [position for position, argument in enumerate(summing.args) if argument is branch.tensor]
        if branch in outermost:
            places[outermost[branch].module] = Place(branch, outermost[branch])
        elif positions:
            places[summing] = Place(branch, summing, positions[0])
    return list(places.values())


def block_numbers(model: nn.Module, branches: list[Place]) -> list[int]:
    """Returns each branch's block number, from 1. Branches with one parent share it, as in a transformer's block."""

    def block_of(place: Place) -> object:
        if isinstance(place.at, Operation):
            parent, block = place.at.path, (place.at.path, place.at.address.repeat)  # each turn of a loop is a block
        else:
            parent = place.at.path.rpartition(".")[0]
            block = (parent, 0)
        is_whole_model = "." not in parent
        is_list_of_blocks = isinstance(model.get_submodule(parent), nn.ModuleList) and not parent[-1].isdigit()
        return place.value if is_whole_model or is_list_of_blocks else block

    numbers: dict[object, int] = {}
    return [numbers.setdefault(block_of(place), len(numbers) + 1) for place in branches]


def hidden_layers(traced: Trace) -> list[tuple[Place, Carried]]:
    """Finds the last value that every path goes through between each layer or block with weights and the next.

    Where a feature map or tokens are pooled into units, there are two: before and after.
    """
    times_run = Counter(traced.ran)
    makers = {call.value: call for call in reversed(traced.calls) if times_run[call.module] == 1 and not call.passes_on}
    stretches: defaultdict[int, list[Place]] = defaultdict(list)
    for value in _bottlenecks(traced):
        at = makers.get(value) or _computing(value)
        if at and 0 < value.layers < traced.values[-1].layers and len(value.shape) > 1:
            place = Place(value, at)
            if value.shape[place.batch_axis] == EXAMPLES:
                stretches[value.layers].append(place)

    chosen: list[Place] = []
    for stretch in stretches.values():
        spread = [place for place in stretch if _has_positions(place)][-1:]
        units = [place for place in stretch if len(place.value.shape) == 2][-1:]
        if spread and units and math.prod(spread[0].value.shape) == math.prod(units[0].value.shape):
            units = []  # they were only flattened
        chosen += sorted(spread + units, key=lambda place: place.value.depth) or stretch[-1:]
    return [(place, _carried(place)) for place in chosen]


def _bottlenecks(traced: Trace) -> list[Value]:
    """Returns the values that every path from the input to the outputs goes through."""
    at_depth = Counter(value.depth for value in traced.values)
    changes = [0] * (max(at_depth, default=0) + 1)
    for value in traced.values:
        for source in value.sources:
            changes[source.depth + 1] += 1
            changes[value.depth] -= 1
    passing_by = list(accumulate(changes))  # how many connections skip each depth
    return [value for value in traced.values if at_depth[value.depth] == 1 and not passing_by[value.depth]]


def _feeds(early: Value, late: Value) -> bool:
    reached = set(late.sources)
    while reached and early not in reached:
        reached = {source for value in reached if value.depth > early.depth for source in value.sources}
    return early in reached


def _computing(value: Value) -> Operation | None:
    """Returns the call that made the value, unless it only rearranged a feature map or tokens."""
    if not value.made_by or not value.made_by.replaceable:
        return None
    is_rearranged = value.tensor._is_view() and math.prod(value.shape) == math.prod(value.sources[0].shape)
    return value.made_by if not is_rearranged or len(value.shape) == 2 or value.made_by.applies_weights else None


def _has_positions(place: Place) -> bool:
    return sum(size > 1 for size in place.value.shape) > 2


def _carried(place: Place) -> Carried:
    """Tells whether the value holds units, a feature map or tokens.

    A feature map has the width of the last layer as its second axis, and tokens have it as their last.
    """
    shape, weighted = place.value.shape, place.value
    if len(shape) == 2:
        return "units"
    while not (weighted.made_by and weighted.made_by.applies_weights):
        weighted = max(weighted.sources, key=lambda source: source.layers)
    is_convolution = weighted.made_by.name.startswith("conv")
    width = weighted.shape[1 if is_convolution else -1]
    second, last = place.batch_axis == 0 and shape[1] == width, shape[-1] == width
    if second != last:
        return "feature_map" if second else "tokens"
    return "feature_map" if is_convolution else "tokens"
