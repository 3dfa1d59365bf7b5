"""What the user asks of a tuning, as far as it can be judged without torch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from regbench.config.catalogue import PACKAGED
from regbench.config.compose import Composer, flatten
from regbench.config.overrides import format_override, parse_overrides
from regbench.config.request import Request, describe, expand
from regbench.errors import BadInput, suggest
from regbench.files import user_path
from regbench.settings import convert

DURATION = re.compile(r"(\d*\.?\d+) *(sec|s|min|m|h|d) *")
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
SCALES = ("linear", "log", "times")


@dataclass(frozen=True)
class Wishes:
    request: Request  # of one run, whose stack holds the base and every candidate
    label: str
    base: list[str]
    candidates: list[str]
    named: set[str]  # the candidates that the user asked for, which must then fit
    ranges: dict[str, tuple[str, float, float]]  # scale, low and high, for the keys that the user left open


def read_wishes(overrides: Sequence[str], base: str, space_file: Path | None, composer: Composer) -> Wishes:
    groups = composer.catalogue.groups
    axes = dict(parse_overrides(overrides, groups, multirun=True))
    for key in (key for key, values in axes.items() if len(values) > 1):
        advice = "Join the candidates with +" if key == "reg" else "Give one, or put a range in a --space file"
        raise BadInput(f"{key} has several values, and tune does its own sweeping. {advice}.")
    for launcher in set(axes.get("hydra/launcher", [])) - {"regbench"}:
        raise BadInput(f"hydra/launcher={launcher} will not do: tune runs on this machine. Set workers= instead.")
    fixed = sorted({name for stack in parse_overrides([f"reg={base}"], groups, True)[0].values for name in stack})
    usual, ranges = _read_space(space_file, composer)
    files = {key: values[0] for key, values in axes.items() if key == "experiment"}
    listed = {*axes.get("reg", [()])[0], *(composer.compose(files).config["reg"] if files else ())}
    mentioned = {key.split(".")[1] for key in axes if key.startswith("reg.")} & groups["reg"].keys()
    named = listed if listed or "reg" in axes else mentioned
    wanted = sorted(named - set(usual)) + usual
    candidates = [name for name in wanted if name not in fixed and (name in named or not (listed or "reg" in axes))]
    if not candidates:
        raise BadInput("There is no regularizer to try. Name some beyond any --base, as in +reg=dropout+mixup.")

    request = expand([*overrides, format_override("reg", [*fixed, *candidates])], composer=composer)
    if request.multirun:
        raise BadInput("This experiment is a sweep, and tune does its own sweeping. Give its keys as overrides.")
    config = dict(flatten(request.runs[0].config))
    taken = {*axes, *(["optimizer.lr"] if config["optimizer.lr"] != "auto" else [])}
    ranges = {key: span for key, span in ranges.items() if key in config and key not in taken}
    typed = {key: values[0] for key, values in axes.items()}
    label = str(config["name"] or (f"tune,{describe(typed, typed)}" if typed else "tune"))
    return Wishes(request, label, fixed, candidates, named, {k: v for k, v in ranges.items() if owner(k) not in fixed})


def owner(key: str) -> str | None:
    """The regularizer that a key belongs to."""
    return key.split(".")[1] if key.startswith("reg.") else None


def parse_budget(text: str) -> float:
    """Seconds, from such as 90s, 10m or 1h30m."""
    lower = text.lower().strip()
    seconds = sum(float(number) * SECONDS[unit[0]] for number, unit in DURATION.findall(lower))
    if not re.fullmatch(f"({DURATION.pattern})+", lower) or not seconds:
        raise BadInput(f"--budget {text} is not a length of time. Give one such as 90s, 10m or 1h30m.")
    return seconds


def _read_space(file: Path | None, composer: Composer) -> tuple[list[str], dict[str, tuple[str, float, float]]]:
    entries = composer.catalogue.groups["reg"]
    keys = ["optimizer.lr", *(f"reg.{name}.{key}" for name, entry in entries.items() for key in entry.keys)]
    candidates: list[str] = []
    ranges = {}
    for path in filter(None, [PACKAGED / "tune.yaml", file]):
        try:
            space = yaml.safe_load(user_path(path).read_bytes())
            for key in space.keys() - {"candidates", "ranges"}:
                raise BadInput(f"{path} has the unknown key {key}. {suggest(str(key), ['candidates', 'ranges'])}")
            candidates = convert("candidates", space.get("candidates", candidates), list[str])
            for key, span in space.get("ranges", {}).items():
                if key not in keys:
                    raise BadInput(f"{path} has a range for {key}, which tune cannot search. {suggest(key, keys)}")
                ranges[key] = _range(key, span)
        except OSError as error:
            raise BadInput(f"--space {path} cannot be read: {error.strerror}.") from error
        except (yaml.YAMLError, AttributeError) as error:
            raise BadInput(f"--space {path} is not YAML of the form of {PACKAGED / 'tune.yaml'}.") from error
    return list(dict.fromkeys(candidates)), ranges


def _range(key: str, span: Any) -> tuple[str, float, float]:
    if isinstance(span, dict) and len(span) == 1:
        ((scale, ends),) = span.items()
        ends = convert(key, ends, list[float])
        if scale in SCALES and len(ends) == 2 and ends[0] < ends[1] and (scale == "linear" or ends[0] > 0):
            return scale, ends[0], ends[1]
    raise BadInput(
        f"The range of {key} is {span}. Write {{linear: [LOW, HIGH]}} or, with ends above 0, log or times for linear."
    )
