"""The commands that repeat some runs, as few as will make exactly those."""

import math
import re
import shlex
from collections import defaultdict
from collections.abc import Sequence

from regbench.config.keys import override_key, regularizer_of, stack_name
from regbench.report.groups import Group
from regbench.report.runs import Run
from regbench.wording import plain

STACK = "+reg"


def train_commands(groups: Sequence[Group]) -> list[str]:
    runs = [run for group in groups for run in group.attempts]
    if whole := _sweep(runs):
        return [whole]
    commands = []
    for group in groups:
        sweep = _sweep(group.attempts)
        commands += [sweep] if sweep else [_command(run.result["overrides"]) for run in group.attempts]
    return commands


def _sweep(runs: Sequence[Run]) -> str | None:
    """One command, if the runs are every combination of their overrides."""
    typed = [_overrides(run) for run in runs]
    choices: dict[str, dict[str, None]] = defaultdict(dict)
    for overrides in typed:
        for key, value in overrides.items():
            choices[key][value] = None
    if "hydra.mode" in choices and len(runs) > 1:
        return None  # an experiment's runs: with -m it would add its own sweep
    keys_by_stack = {stack: [key for key in choices if _applies(key, stack)] for stack in choices[STACK]}
    size = sum(math.prod(len(choices[key]) for key in keys if key != STACK) for keys in keys_by_stack.values())
    complete = all(overrides.keys() == set(keys_by_stack[overrides[STACK]]) for overrides in typed)
    if not complete or size != len(runs) or size != len({frozenset(overrides.items()) for overrides in typed}):
        return None
    keys = sorted(choices, key=lambda key: (key == "seed", key.startswith("reg."), key == STACK))
    words = [f"{key}={','.join(sorted(choices[key], key=_natural))}" for key in keys]
    return _command(["-m"] * (size > 1) + [word for word in words if word != f"{STACK}=none" or _lists_reg(runs[0])])


def _overrides(run: Run) -> dict[str, str]:
    pairs = (override.partition("=") for override in run.result["overrides"])
    typed = {key: value for key, _, value in pairs if override_key(key) not in ("reg", "seed")}
    return typed | {STACK: stack_name(run.result["config"].get("reg") or ()), "seed": str(run.seed)}


def _lists_reg(run: Run) -> bool:
    return "reg" in map(override_key, run.result["overrides"])


def _applies(key: str, stack: str) -> bool:
    return regularizer_of(override_key(key)) in (None, *stack.split("+"))


def _natural(value: str) -> tuple[float, str]:
    try:
        return float(value), value
    except ValueError:
        number = re.search(r"\d+", value)
        return (-1 if value == "none" else int(number[0]) if number else 0), value


def _command(words: Sequence[str]) -> str:
    return plain(shlex.join(["regbench", "train", *words]))
