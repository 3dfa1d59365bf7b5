"""Reads `key=value` arguments in Hydra's grammar, with stacks and the user's own text as they would type them."""

import math
import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import ChoiceSweep, Glob, Override, Quote, QuotedString
from hydra.errors import HydraException

from regbench.config.keys import TEXT_KEY, Names
from regbench.errors import BadInput

MOST_RUNS = 10_000

PLAIN_TEXT = re.compile(r"(?!(null|true|false|inf|nan)$)[A-Za-z_/][\w/.+@-]*|\d+/\d+", re.ASCII | re.IGNORECASE)


class Axis(NamedTuple):
    """A key and its values: one, unless it is swept. The values of `reg` are stacks."""

    key: str
    values: list[Any]


def parse_overrides(arguments: Iterable[str], groups: dict[str, Any], multirun: bool) -> list[Axis]:
    """Returns one axis for each key. The last mention of a key wins, but all the `reg` arguments fold into one."""
    axes: dict[str, list[Any]] = {}
    for argument in arguments:
        key, text = split_override(argument)
        if key == "reg":
            pairs = product(axes.get(key, [()]), _stacks(text, groups[key]))
            values = [tuple(sorted({*earlier, *stack})) for earlier, stack in pairs]
        else:
            values = _values(key, text, groups.get(key, ()), multirun)
        if len(values) > 1 and not multirun:
            whole = {"reg": "join a stack with +", "model.widths": "put a list in [ ]"}.get(key, "give one")
            raise BadInput(f"{argument} gives several values. Add -m to sweep over them, or {whole}.")
        check_size(len(values))
        axes[key] = list({repr(value): value for value in values}.values())
    return [Axis(*item) for item in axes.items()]


def split_override(argument: str) -> tuple[str, str]:
    key, equals, text = argument.partition("=")
    if key.startswith("~"):
        raise BadInput(f"{argument} will not do: no key can be deleted. Leave it out, or set it to null.")
    if not equals or not key.lstrip("+"):
        raise BadInput(f"{argument} is not an override. Write key=value, such as epochs=5 or +reg=mixup.")
    return key.lstrip("+").strip(), text.strip()


def format_override(key: str, value: Any) -> str:
    """Returns the argument that gives `key` this one value."""
    if key == "reg":
        return f"+reg={'+'.join(value) or 'none'}"
    return f"{'+' if key == 'experiment' else ''}{key}={format_value(value)}"


def format_value(value: Any) -> str:
    if isinstance(value, str):
        return value if PLAIN_TEXT.fullmatch(value) else QuotedString(value, Quote.single).with_quotes()
    if isinstance(value, list):
        return f"[{','.join(map(format_value, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{format_value(item)}' for key, item in value.items())}}}"
    return "null" if value is None else str(value).lower()


def check_size(runs: int) -> None:
    if runs > MOST_RUNS:
        raise BadInput(f"This sweep has {runs:,} runs, and the most is {MOST_RUNS:,}. Split it, or try regbench tune.")


def _stacks(text: str, names: Collection[str]) -> list[Names]:
    if text.startswith("glob("):
        return [(name,) for name in _values("reg", text, names, multirun=True)]
    between_stacks = re.compile(r",(?![^\[]*\])")
    listed = between_stacks.split(re.sub(r"^choice\((.*)\)$", r"\1", text))
    return [tuple(set(re.findall(r"[^\s+,\[\]'\"]+", stack)) - {"none", "null"}) for stack in listed]


def _values(key: str, text: str, choices: Collection[str], multirun: bool) -> list[Any]:
    is_text = TEXT_KEY.fullmatch(key) is not None
    if key == "dataset.target" and (names := _listed_names(text)):
        return [names]
    if is_text and "\\" in text and not text.startswith(("'", '"')):  # a Windows path, in which nothing is an escape
        return list(text.split(",")) if multirun else [text]
    try:
        override = _parser().parse_override(f"key={text}")
    except HydraException as error:  # such as a file name with brackets or an accent
        if isinstance(error.__cause__, BadInput):
            raise BadInput(f"{key}={text} will not do: {error.__cause__}") from error
        return [text if is_text or not text.startswith("[") else _yaml_list(key, text)]
    if not override.is_sweep_override():
        value = override.value()
        return [text if is_text and not isinstance(value, str | None) else value]
    if is_text and not multirun:
        return [text]
    return _swept(key, override, choices)


def _listed_names(text: str) -> list[str]:
    """Returns the names in a list such as [a,007] as they are written, or [] for other text, such as [kg] net."""
    try:
        names = yaml.load(text, yaml.BaseLoader) if text.startswith("[") else []
    except yaml.YAMLError:
        return []
    return names if isinstance(names, list) and all(isinstance(name, str) for name in names) else []


def _swept(key: str, override: Override, choices: Collection[str]) -> list[Any]:
    sweep = override.value()
    if isinstance(sweep, Glob):
        return sweep.filter(list(choices))
    values = list(map(Override._convert_value, override.sweep_iterator())) if override.is_choice_sweep() else []
    if not values:
        raise BadInput(f"{key}={str(override.input_line)[4:]} lists no values. Write them as a,b,c or range(0,5).")
    return values


def _yaml_list(key: str, text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise BadInput(f"{key}={text} is not a list. Write it as [a,b].") from error


def _range(start: int | float, stop: int | float | None = None, step: int | float = 1) -> ChoiceSweep:
    """Returns the values of `range(...)` in an override, computed in exact decimals.

    Hydra's own reaches the end of range(0.1,0.4,0.1) by rounding, and sorts some ranges into other values.
    """
    start, stop = (0, start) if stop is None else (start, stop)
    if not step or not math.isfinite(start + stop + step):
        raise BadInput("a range needs finite ends and a step other than 0.")
    first, last, stride = (Decimal(str(number)) for number in (start, stop, step))
    check_size(count := math.ceil((last - first) / stride))
    number = int if isinstance(start, int) and isinstance(step, int) else float
    return ChoiceSweep(list=[number(first + index * stride) for index in range(count)])


def _shuffle(*values: Any) -> None:
    raise BadInput("a sweep's runs go in the order given, so that it can be resumed. Leave shuffle() out.")


@cache
def _parser() -> OverridesParser:
    functions = create_functions()
    for name, function in {"range": _range, "shuffle": _shuffle}.items():
        del functions.definitions[name]
        functions.register(name, function)  # type: ignore[arg-type]
    return OverridesParser(functions)
