"""The commands that repeat some runs, and the one that would settle a sweep's verdicts."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from regbench.config.keys import LENGTH, RATE, override_key, regularizer_of, stack_name
from regbench.report.groups import Group
from regbench.report.labels import is_number
from regbench.report.runs import Run
from regbench.report.sections import Report
from regbench.runs.identity import REPLICATES
from regbench.wording import command

STACK = "+reg"


def train_commands(groups: Sequence[Group]) -> list[str]:
    """Returns commands that train exactly these groups' runs, joined into sweeps where possible."""
    runs = [run for group in groups for run in group.attempts]
    if whole := _sweep(runs):
        return [whole]
    commands = []
    for group in groups:
        if sweep := _sweep(group.attempts):
            commands.append(sweep)
        else:
            commands += [command("regbench", "train", *run.result["overrides"]) for run in group.attempts]
    return commands


def settling_command(found: Report) -> str | None:
    """Returns the command that gives a plain sweep's stacks and their baseline the same search.

    Returns None if the sweep has no such stacks.
    """
    asked = [
        each
        for each in found.comparisons.values()
        if each.group.acting > each.baseline.acting and each.difference("dev")
    ]
    if not asked or any(each.judged_on != "dev" for each in asked):
        return None
    base = asked[0].baseline.acting
    groups = [each.group for each in asked if each.baseline.acting == base]
    typed = {group: _fixed_overrides(group, base) for group in groups}
    if any("hydra.mode" in overrides for overrides in typed.values()):
        return None  # these are an experiment's runs, whose settings were not typed
    columns = [{key: value for key, value in each.items() if not key.startswith("reg.")} for each in typed.values()]
    if not _is_every_combination(columns):  # no one command has these columns, so it takes the best group's
        groups = [group for group, column in zip(groups, columns, strict=True) if column == columns[0]]
    choices = _choices(typed[group] for group in groups)
    if len(choices.get(LENGTH, ())) > 1:
        del choices[LENGTH]
    stacks = {group.acting - base for group in groups}
    if any(section.ablation for section in found.sections):
        verb, rows = "ablate", stack_name(frozenset.union(*stacks))
    else:
        verb, rows = "compare", ",".join(sorted(map(stack_name, stacks)))
    words = [*(_swept(key, values) for key, values in choices.items()), f"{STACK}={rows}"]
    return command("regbench", verb, *words, *(["--base", stack_name(base)] if base else []))


def _fixed_overrides(group: Group, base: frozenset[str]) -> dict[str, str]:
    """Returns the overrides typed for the group, without its stack, its seed and what `compare` should search."""

    def is_searched(key: str) -> bool:
        is_strength = regularizer_of(key) not in (None, *base) and isinstance(group.settings.get(key), float)
        is_swept_number = bool(regularizer_of(key)) and key in group.telling and is_number(group.settings.get(key))
        return key == RATE or is_strength or is_swept_number

    return {
        key: value
        for key, value in _overrides(group.attempts[0]).items()
        if override_key(key) not in ("reg", "name", *REPLICATES)
        and regularizer_of(override_key(key)) in (None, *group.acting)
        and not is_searched(key)
    }


def _choices(typed: Iterable[dict[str, str]]) -> dict[str, set[str]]:
    """Returns the values that each key takes among these overrides."""
    choices = defaultdict(set)
    for overrides in typed:
        for key, value in overrides.items():
            choices[key].add(value)
    return choices


def _is_every_combination(typed: Sequence[dict[str, str]]) -> bool:
    choices, distinct = _choices(typed), {frozenset(overrides.items()) for overrides in typed}
    return all(len(each) == len(choices) for each in typed) and len(distinct) == math.prod(map(len, choices.values()))


def _swept(key: str, values: set[str]) -> str:
    return f"{key}={','.join(sorted(values, key=_natural))}"


def _sweep(runs: Sequence[Run]) -> str | None:
    """Returns one command that trains all these runs, or None unless they are every combination of their overrides."""
    typed = [_overrides(run) for run in runs]
    choices = _choices(typed)
    if "hydra.mode" in choices and len(runs) > 1:
        return None  # with -m, the experiment that made these runs would add its own sweep
    keys_by_stack = {stack: [key for key in choices if _applies(key, stack)] for stack in choices[STACK]}
    size = sum(math.prod(len(choices[key]) for key in keys if key != STACK) for keys in keys_by_stack.values())
    complete = all(overrides.keys() == set(keys_by_stack[overrides[STACK]]) for overrides in typed)
    if not complete or size != len(runs) or size != len({frozenset(overrides.items()) for overrides in typed}):
        return None
    keys = sorted(choices, key=lambda key: (key == "seed", key.startswith("reg."), key == STACK))
    words = [_swept(key, choices[key]) for key in keys]
    if not _lists_reg(runs[0]):
        words = [word for word in words if word != f"{STACK}=none"]
    return command("regbench", "train", *(["-m", *words] if size > 1 else words))


def _overrides(run: Run) -> dict[str, str]:
    pairs = (override.partition("=") for override in run.result["overrides"])
    typed = {key: value for key, _, value in pairs if override_key(key) not in ("reg", "seed")}
    return typed | {STACK: stack_name(run.result["config"].get("reg") or ()), "seed": str(run.seed)}


def _lists_reg(run: Run) -> bool:
    return "reg" in map(override_key, run.result["overrides"])


def _applies(key: str, stack: str) -> bool:
    return regularizer_of(override_key(key)) in (None, *stack.split("+"))


def _natural(value: str) -> tuple[float, str]:
    """Sorts values by the first number in them, with `none` first."""
    try:
        return float(value), value
    except ValueError:
        number = re.search(r"\d+", value)
        return (int(number[0]) if number else 0), "" if value == "none" else value
