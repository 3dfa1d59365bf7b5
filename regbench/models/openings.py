"""Opens sites in a model that we did not write, without changing its structure or the names of its weights.

A site after a layer is a hook. A site at a bare function call needs the forward pass to be watched, which takes time,
so that is done only while there is something to do.
"""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from types import CodeType
from typing import Any

from torch import Tensor, nn

from regbench.models.calls import Address, Watcher, works_in_place
from regbench.models.network import HiddenUnits, InnerDropout, Site
from regbench.models.structure import Place
from regbench.models.tracing import Call, Operation

DROPOUT_FUNCTIONS = re.compile(r"(feature_)?(alpha_)?dropout([123]d|_)?")
# Functions that drop values as part of other work, with the position and the name of the rate among their arguments.
RATE_ARGUMENTS = {
    "scaled_dot_product_attention": (4, "dropout_p"),
    "multi_head_attention_forward": (10, "dropout_p"),
    "native_dropout": (1, "p"),
}


@dataclass(frozen=True)
class Opening:
    """A site in a foreign model. Values are turned so that the site always gets the batch as their first axis."""

    site: Site
    batch_axis: int = 0
    argument: int | None = None  # which argument of a function goes through it. None means the result.

    @property
    def in_use(self) -> bool:
        return self.site.training and bool(self.site.functions)

    def __call__(self, x: Tensor) -> Tensor:
        if self.batch_axis and self.in_use:
            return self.site(x.transpose(0, self.batch_axis)).transpose(0, self.batch_axis)
        return self.site(x)


class Openings(nn.Module):
    """The sites that were opened in one model. It is a module, so that they follow `train` and `eval`."""

    def __init__(self) -> None:
        super().__init__()
        self.sites = nn.ModuleList()
        self.at_calls: dict[Address, list[Opening]] = {}
        # Keyed by the torch function and its caller, so that a call which the trace did not reach is caught as well.
        self.dropout_calls: dict[tuple[str, tuple[str, str]], HiddenUnits | InnerDropout] = {}
        self.drops_when_scoring = False

    def open(self, place: Place, site: Site) -> None:
        self.sites.append(site)
        opening = Opening(site, place.batch_axis, place.argument)
        if isinstance(place.at, Call):
            place.at.module.register_forward_hook(partial(_after, opening))
        else:
            self.at_calls.setdefault(place.at.address, []).append(opening)

    def open_after(self, layer: nn.Module, site: Site) -> None:
        self.sites.append(site)
        layer.register_forward_hook(partial(_after, site))

    def open_before(self, layer: nn.Module, site: Site) -> None:
        self.sites.append(site)
        layer.register_forward_pre_hook(partial(_before, site))

    def take_over_rate(self, layer: nn.RNNBase | nn.MultiheadAttention) -> None:
        self.sites.append(inner := InnerDropout())
        layer.register_forward_pre_hook(partial(_set_rate, inner))

    def take_over_call(self, operation: Operation) -> None:
        """Takes over a call of a dropout function, so that it drops what `+reg=dropout` says and nothing else."""
        if not self.has_taken_over(operation):
            self.sites.append(site := InnerDropout() if operation.name in RATE_ARGUMENTS else HiddenUnits())
            self.dropout_calls[operation.name, operation.address.caller] = site

    def has_taken_over(self, operation: Operation) -> bool:
        return (operation.name, operation.address.caller) in self.dropout_calls

    def watching(self, root: CodeType) -> AbstractContextManager[Any]:
        """Returns the context for one forward pass, whose outermost `forward` has the code `root`."""
        names = {address.name for address, found in self.at_calls.items() if any(one.in_use for one in found)}
        if self.training or self.drops_when_scoring:
            names |= {name for name, _ in self.dropout_calls}
        return _Router(root, self, names) if names else nullcontext()


class _Router(Watcher):
    """Sends the arguments and results of the calls that have sites through those sites."""

    def __init__(self, root: CodeType, openings: Openings, names: set[str]) -> None:
        super().__init__(root)
        self.openings, self.names = openings, names

    def handle(self, name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name not in self.names:
            return function(*args, **kwargs)
        address, arguments, in_place = self.address(name), list(args), works_in_place(name, kwargs)
        openings = self.openings.at_calls.get(address, [])
        for opening in openings:
            if (position := opening.argument) is not None:
                arguments[position] = _through(opening, arguments[position], in_place and position == 0)

        dropout = self.openings.dropout_calls.get((name, address.caller))
        if isinstance(dropout, InnerDropout):
            position, keyword = RATE_ARGUMENTS[name]
            if position < len(arguments):
                arguments[position] = dropout.rate()
            else:
                kwargs = kwargs | {keyword: dropout.rate()}
        if isinstance(dropout, HiddenUnits):
            result = _through(dropout, arguments[0] if arguments else kwargs["input"], in_place)
        else:
            result = function(*arguments, **kwargs)

        for opening in openings:
            if opening.argument is None:
                result = opening(result)
        return result


def _through(site: Callable[[Tensor], Tensor], x: Tensor, in_place: bool) -> Tensor:
    result = site(x)
    return x.copy_(result) if in_place and result is not x else result


def _after(site: Callable[[Tensor], Tensor], layer: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return site(output)


def _before(site: Site, layer: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return site(inputs[0]), *inputs[1:]


def _set_rate(inner: InnerDropout, layer: nn.RNNBase | nn.MultiheadAttention, inputs: Any) -> None:
    layer.dropout = inner.rate()
