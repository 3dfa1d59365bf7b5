"""What the user asks of a search, as far as it can be judged without torch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import yaml

from regbench.config.catalogue import PACKAGED
from regbench.config.compose import Composer
from regbench.config.keys import LENGTH, RATE, Names
from regbench.config.overrides import MOST_RUNS, parse_overrides
from regbench.errors import BadInput, suggest
from regbench.files import user_path
from regbench.settings import convert
from regbench.studies.search.knobs import Span, read_span

DURATION = re.compile(r"(\d*\.?\d+) *(sec|s|min|m|h|d) *")
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
USUAL_BUDGET = 600  # seconds
PACKAGED_SPACE = PACKAGED / "tune.yaml"

SpaceFile = str | PathLike[str] | Mapping[str, Any] | None


@dataclass(frozen=True)
class Asked:
    """The options that `compare`, `ablate` and `tune` share."""

    trials: int | None
    budget: float | None  # seconds
    base: Names
    candidates: list[str]  # the regularizers to try where the user names none
    spans: dict[str, Span]  # the packaged ranges, overridden by the user's
    own_spans: frozenset[str]  # the keys whose range the user gave


def read_asked(
    composer: Composer, trials: int | None, budget: str | float | None, base: str, space: SpaceFile
) -> Asked:
    if trials is not None and not 2 <= (trials := convert("--trials", trials, int)) <= MOST_RUNS:
        raise BadInput(f"--trials {trials} will not do: it must be from 2 to {MOST_RUNS:,}.")
    stacks = parse_overrides([f"reg={base}"], composer.catalogue.groups, multirun=True)[0].values
    candidates, spans = _read_space(PACKAGED_SPACE, composer, widens=True)
    own_candidates, own_spans = _read_space(space, composer, widens=False) if space else ([], {})
    seconds = None if budget is None else parse_budget(budget if isinstance(budget, str) else f"{budget:f}s")
    base_stack = one_stack(f"--base {base}", stacks)
    return Asked(trials, seconds, base_stack, own_candidates or candidates, spans | own_spans, frozenset(own_spans))


def one_stack(typed: str, stacks: Sequence[Names]) -> Names:
    if len(stacks) > 1:
        joined = "+".join(sorted({name for stack in stacks for name in stack}))
        raise BadInput(f"{typed} gives several stacks, where one is wanted. Join its parts with +: {joined}.")
    return stacks[0]


def parse_budget(text: str) -> float:
    """Parses a length of time such as 90s, 10m or 1h30m into seconds."""
    lower = text.lower().strip()
    seconds = sum(float(number) * SECONDS[unit[0]] for number, unit in DURATION.findall(lower))
    if not re.fullmatch(f"({DURATION.pattern})+", lower) or not seconds:
        raise BadInput(f"--budget {text} is not a length of time. Give one such as 90s, 10m or 1h30m.")
    return seconds


def _read_space(file: SpaceFile, composer: Composer, widens: bool) -> tuple[list[str], dict[str, Span]]:
    entries = composer.catalogue.groups["reg"]
    keys = [RATE, LENGTH, *(f"reg.{name}.{key}" for name, entry in entries.items() for key in entry.keys)]
    try:
        space = file if isinstance(file, Mapping) else yaml.safe_load(user_path(str(file)).read_bytes())
        if unknown := space.keys() - {"candidates", "ranges"}:
            key = str(unknown.pop())
            raise BadInput(f"{file} has the unknown key {key}. {suggest(key, ['candidates', 'ranges'])}")
        ranges = dict(space.get("ranges", {}).items())
    except OSError as error:
        raise BadInput(f"--space {file} cannot be read: {error.strerror}.") from error
    except (yaml.YAMLError, AttributeError) as error:
        raise BadInput(f"--space {file} is not YAML of the form of {PACKAGED_SPACE}.") from error
    if unknown := ranges.keys() - keys:
        key = str(unknown.pop())
        raise BadInput(f"{file} has a range for {key}, which cannot be searched. {suggest(key, keys)}")
    candidates = convert("candidates", space.get("candidates", []), list[str])
    spans = {key: read_span(key, stated, widens and key != LENGTH) for key, stated in ranges.items()}
    return list(dict.fromkeys(candidates)), spans
