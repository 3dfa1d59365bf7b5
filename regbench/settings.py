"""Turns config values into typed objects, checking each value against its annotation."""

import copy
import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import cache
from pkgutil import resolve_name
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from regbench.errors import BadInput, refusing, suggest
from regbench.objects import is_object_file, load_object

T = TypeVar("T")

LARGEST = {float: 3e38, int: 2**63 - 1}  # what torch can hold


@dataclasses.dataclass(frozen=True)
class Range:
    """The numbers that a key accepts, as in `Annotated[float, Range(0, 1, open_high=True)]`."""

    low: float
    high: float = math.inf
    open_low: bool = False
    open_high: bool = False

    def __contains__(self, value: float) -> bool:
        at_open_end = (self.open_low and value == self.low) or (self.open_high and value == self.high)
        return self.low <= value <= self.high and not at_open_end

    def __str__(self) -> str:
        low = f"above {self.low:,}" if self.open_low else f"of at least {self.low:,}"
        high = f" and below {self.high:,}" if self.open_high else f" and at most {self.high:,}"
        return low + (high if self.high < math.inf else "")


Auto = Literal["auto"]
Count = Annotated[int, Range(1)]
Natural = Annotated[int, Range(0)]
Positive = Annotated[float, Range(0, open_low=True)]
NonNegative = Annotated[float, Range(0)]
Share = Annotated[float, Range(0, 1)]
ShareBelowOne = Annotated[float, Range(0, 1, open_high=True)]


def instantiate(key: str, node: Mapping[str, Any], base: type[T] | Callable[..., T]) -> T:
    """Builds the subclass of `base` that `node["_target_"]` names, or a copy of the instance that it names.

    This runs that code, so a node from a saved file must be trusted first.
    """
    values = {name: value for name, value in node.items() if name != "choice"}
    target = locate(f"{key}._target_", values.pop("_target_", None))
    if isinstance(target, base):  # type: ignore[arg-type]
        return cast(T, _with_keys(key, copy.deepcopy(target), values))
    if not (isinstance(target, type) and isinstance(base, type) and issubclass(target, base)):
        raise BadInput(f"{key}._target_={node['_target_']} must be a subclass of {base.__module__}.{base.__name__}.")
    return cast(T, build(key, target, values))


def _with_keys(key: str, instance: Any, values: Mapping[str, Any]) -> Any:
    """Returns the instance if it already has these values, and otherwise a new one of its class that has them."""
    kind: Any = type(instance)
    names = _parameters(kind)[0]
    own = {name: getattr(instance, name) for name in names if hasattr(instance, name)}
    if all(name in own and is_plain(own[name]) and own[name] == value for name, value in values.items()):
        return instance
    return build(key, kind, own | dict(values))


def locate(key: str, target: Any) -> Any:
    """Returns the class, function or object that a key's value names."""
    if is_object_file(target):
        with refusing(f"{key}={target} cannot be loaded", "Give the object again from Python."):
            return load_object(target)
    with refusing(f"{key}={target} cannot be imported", "Give it as module.Name."):
        return resolve_name(target)


def build(key: str, kind: Callable[..., T], values: Mapping[str, Any]) -> T:
    """Calls `kind` with `values`, each converted to the type of its parameter. `key` is their place in the config."""
    prefix = f"{key}." if key else ""
    annotations, required = _parameters(kind)
    if unknown := sorted(values.keys() - annotations.keys()):
        name = unknown[0]
        if name in inspect.get_annotations(kind) and "__init__" not in vars(kind):
            raise BadInput(f"{kind.__name__} cannot take {prefix}{name}. Put @dataclass above its class.")
        raise BadInput(f"Unknown key {prefix}{name}. {suggest(prefix + name, (prefix + n for n in annotations))}")
    for name in required:
        if isinstance(value := values.get(name, "???"), str) and value == "???":
            raise BadInput(f"{prefix}{name} is required: set it to {_describe(annotations[name])}.")
    return kind(**{name: convert(prefix + name, value, annotations[name]) for name, value in values.items()})


def as_config(settings: Any) -> dict[str, Any]:
    """Returns the config node that would give `settings` again. Values that a config cannot hold are left out."""
    if hasattr(settings, "as_config"):
        return settings.as_config()
    kind: Any = type(settings)
    values = {name: getattr(settings, name) for name in _parameters(kind)[0] if hasattr(settings, name)}
    plain = {name: value for name, value in values.items() if is_plain(value)}
    return {"_target_": f"{kind.__module__}.{kind.__qualname__}", **plain}


def is_plain(value: Any) -> bool:
    """Whether JSON holds the value as it is."""
    if isinstance(value, list):
        return all(map(is_plain, value))
    if isinstance(value, dict):
        return all(isinstance(key, str) and is_plain(item) for key, item in value.items())
    return value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value))


def convert(key: str, value: Any, annotation: Any) -> Any:
    try:
        return _convert(value, annotation)
    except (ValueError, ArithmeticError):
        shown = "null" if value is None else value
        wanted = _describe(annotation)
        is_huge = isinstance(value, int | float) and abs(value) > LARGEST[int if "whole" in wanted else float]
        reason = "it is too large" if is_huge else f"it must be {wanted}"
        raise BadInput(f"{key}={shown} will not do: {reason}.") from None


@cache
def _parameters(kind: Callable[..., Any]) -> tuple[dict[str, Any], list[str]]:
    try:
        hints = get_type_hints(kind, include_extras=True)
    except NameError:  # annotations that are left as text may name what only a notebook knew
        hints = {}
    parameters = inspect.signature(kind).parameters
    required = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]
    return {name: hints.get(name, Any) for name in parameters}, required


def _convert(value: Any, annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        for option in arguments:
            with suppress(ValueError, ArithmeticError):
                return _convert(value, option)
    elif origin is Annotated:
        number = _convert(value, arguments[0])
        if all(number in limits for limits in arguments[1:] if isinstance(limits, Range)):
            return number
    elif origin is Literal:
        if value in arguments:
            return value
    elif origin is list:
        return [_convert(item, arguments[0]) for item in (value if isinstance(value, list) else [value])]
    elif annotation in (int, float):
        exact = Fraction(str(value))  # reads 8/255 too, and refuses nan, inf, True and None
        if abs(exact) > LARGEST[annotation]:
            raise OverflowError
        if annotation is float or exact.denominator == 1:
            return annotation(exact)
    elif annotation is str:
        if isinstance(value, str | int | float):
            return str(value)
    elif annotation not in (bool, NoneType) or isinstance(value, annotation):
        return value
    raise ValueError(value)


def _describe(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return ", or ".join(map(_describe, arguments))
    if origin is Annotated:
        return f"{_describe(arguments[0])} {arguments[1]}"
    if origin is Literal:
        return " or ".join(map(str, arguments))
    if origin is list:
        return f"a list such as [a,b], each item {_describe(arguments[0])}"
    names = {int: "a whole number", float: "a number", str: "a name or path", bool: "true or false", NoneType: "null"}
    return names.get(annotation, "a value")
