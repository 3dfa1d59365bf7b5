"""Expands a command's overrides into its runs, each with a whole config whose keys have been checked."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from hydra.types import RunMode

from regbench.config.compose import Composer, Composition
from regbench.config.keys import PATH_KEY, Config, override_key, regularizer_of, stack_name, with_values
from regbench.config.overrides import Axis, check_size, format_override, format_value, parse_overrides
from regbench.config.own_code import make_importable, own_code
from regbench.errors import BadInput, suggest
from regbench.objects import is_object_file


@dataclass(frozen=True)
class RunSpec:
    """Everything that determines one run, in plain values."""

    config: Config
    overrides: list[str]  # the arguments of `regbench train` that repeat this run alone
    label: str  # what sets it apart: from the defaults, or in a sweep from the other runs
    hydra_yaml: str
    keeps_model: bool = True  # false for a run that serves only for its figures, and writes no events either

    @property
    def stack(self) -> frozenset[str]:
        return frozenset(self.config["reg"])

    def with_values(self, values: Mapping[str, Any]) -> "RunSpec":
        """Returns the same run with these keys set, in its config and in the overrides that repeat it."""
        kept = [word for word in self.overrides if override_key(word) not in values]
        overrides = [*kept, *(format_override(key, value) for key, value in values.items())]
        return replace(self, config=with_values(self.config, values), overrides=overrides)

    def with_stack(self, names: Collection[str]) -> "RunSpec":
        """Returns the same run with only these of its regularizers."""
        stack = {name: self.config["reg"][name] for name in sorted(names)}
        keys = {word: override_key(word) for word in self.overrides}
        kept = [word for word, key in keys.items() if key != "reg" and regularizer_of(key) in (None, *stack)]
        overrides = [*kept, format_override("reg", list(stack))]
        return replace(self, config=self.config | {"reg": stack}, overrides=overrides, label=stack_name(stack))


@dataclass(frozen=True)
class Request:
    runs: list[RunSpec]
    multirun: bool
    label: str
    folder: str | None  # where the user wants the run or sweep
    composition: Composition  # of the first run


def expand(
    arguments: Sequence[str], multirun: bool = False, composer: Composer | None = None, with_own_sweep: bool = True
) -> Request:
    """Returns the runs that these overrides ask for.

    Without `with_own_sweep`, an experiment's file adds no stack and no sweep to the arguments.
    """
    composer = composer or Composer()
    axes, multirun, alone = read_axes(arguments, multirun, composer)
    if not with_own_sweep:
        axes = parse_overrides(arguments, composer.catalogue.groups, multirun)
    choice_axes = [axis for axis in axes if composer.is_for_hydra(axis.key)]
    value_axes = [axis for axis in axes if not composer.is_for_hydra(axis.key)]
    check_size(math.prod(len(axis.values) for axis in choice_axes))

    # A value applies to the runs that have its key, and does not multiply the others.
    families = []
    for choices in _combinations(choice_axes):
        composition = _compose(choices, {axis.key for axis in value_axes}, composer)
        applied = [axis for axis in value_axes if composition.accepts(axis.key)]
        families.append((choices, composition, applied))
    for axis in value_axes:
        if not any(axis in applied for _, _, applied in families):
            raise _unknown_key(axis.key, [composition for _, composition, _ in families], composer)
    check_size(sum(math.prod(len(axis.values) for axis in applied) for _, _, applied in families))

    swept = [axis.key for axis in axes if len(axis.values) > 1]
    fixed = {axis.key: axis.values[0] for axis in axes if len(axis.values) == 1}
    flags = [f"--config-dir={folder}" for folder in composer.config_dirs]
    runs: list[RunSpec] = []
    for choices, composition, applied in families:
        for values in _combinations(applied):
            given = {key: value for key, value in (choices | values).items() if not key.startswith("hydra")}
            overrides = [*(format_override(key, value) for key, value in given.items()), *alone, *flags]
            label = describe({key: given[key] for key in swept if key in given} if swept else given, swept or given)
            config = composition.with_values(values)
            subdir = multirun and composition.place("sweep.subdir", config, overrides, len(runs))
            runs.append(RunSpec(config, overrides, subdir or label, composition.hydra_yaml))
    first = families[0][1]
    folder = first.folder(runs[0].config, runs[0].overrides, multirun)
    name = runs[0].config["name"] if "name" in fixed else None
    return Request(runs, multirun, str(name or fixed.get("experiment") or describe(fixed, fixed)), folder, first)


def describe(settings: Mapping[str, Any], among: Iterable[str]) -> str:
    """Returns a label such as `dropout+weight_decay,lam=0.001,p=0.25`.

    Each key is cut to its last part, unless another key in `among` ends the same way.
    """
    endings = Counter(key.rpartition(".")[2] for key in among)
    parts = ["+".join(settings["reg"]) or "none"] if "reg" in settings else []
    for key, value in settings.items():
        if (
            key != "reg"
            and not key.startswith("hydra")
            and key not in ("dataset.root", "dataset.loader_workers", "workers")
        ):
            ending = key.rpartition(".")[2]
            shown = format_value(value).strip("'")
            if PATH_KEY.fullmatch(key) or is_object_file(shown):
                shown = shown.rstrip("/").rpartition("/")[2]
            parts.append(f"{ending if endings[ending] == 1 else key.removeprefix('reg.')}={shown}")
    return ",".join(parts) or "baseline"


def read_axes(arguments: Sequence[str], multirun: bool, composer: Composer) -> tuple[list[Axis], bool, list[str]]:
    """Returns the axes, whether they are a sweep, and the overrides that one of its runs needs to run alone.

    The axes include the stack and the sweep of an experiment's file.
    """
    groups = composer.catalogue.groups
    files = {
        a.key: a.values[0] for a in parse_overrides(arguments, groups, True) if a.key in ("experiment", "hydra.mode")
    }
    if not files and composer.config_name == "config":
        return parse_overrides(arguments, groups, multirun), multirun, []
    composition = composer.compose(files)
    hydra = composition.hydra
    sweeps = hydra.mode == RunMode.MULTIRUN
    multirun = multirun or sweeps
    own = [f"{key}={text}" for key, text in (hydra.sweeper.get("params") or {}).items()] if multirun else []
    stack = [format_override("reg", composition.config["reg"])] if composition.config["reg"] else []
    return parse_overrides([*stack, *own, *arguments], groups, multirun), multirun, ["hydra.mode=RUN"] if sweeps else []


def _compose(choices: dict[str, Any], keys: Collection[str], composer: Composer) -> Composition:
    """Composes the config, after adding to `choices` what a class of the user's own implies.

    It also lets that class be imported. `keys` are the keys that the user typed.
    """
    own_parts = [group for group in ("dataset", "model", "optimizer") if f"{group}._target_" in keys]
    for group in own_parts:
        choices.setdefault(group, "custom")
    composition = composer.compose(choices)
    own = own_code(composition.config)
    for group in own_parts:
        if f"{group}._target_" not in own and composition.config[group]["_target_"].startswith("regbench."):
            raise BadInput(f"{group}._target_= and {group}={choices[group]} both choose the {group}. Give one.")
    if own or {"loss", "metric"} & set(keys):
        make_importable(composer.config_dirs)
    if "model._target_" in own and "norm" not in choices and not _files_choose_norm(composition, composer):
        choices["norm"] = "own"
        return composer.compose(choices)
    return composition


def _files_choose_norm(composition: Composition, composer: Composer) -> bool:
    chosen, groups = composition.hydra.runtime.choices, composer.catalogue.groups
    entries = (groups[group].get(chosen.get(group)) for group in ("model", "experiment"))
    return composer.config_name != "config" or any(entry and re.search("/norm[:@]", entry.text) for entry in entries)


def _combinations(axes: list[Axis]) -> list[dict[str, Any]]:
    keys = [axis.key for axis in axes]
    return [dict(zip(keys, values, strict=True)) for values in product(*(axis.values for axis in axes))]


def _unknown_key(key: str, compositions: list[Composition], composer: Composer) -> BadInput:
    groups = composer.catalogue.groups
    group, _, rest = key.partition(".")
    name = rest.partition(".")[0]
    if group == "reg" and not any(name in composition.config["reg"] for composition in compositions):
        if name in groups["reg"]:
            return BadInput(f"{key} is set, but no run has {name} in its stack. Add +reg={name}.")
        return BadInput(f"Unknown key {key}: there is no regularizer {name}. {suggest(name, groups['reg'])}")
    if owners := [choice for choice, entry in groups.get(group, {}).items() if rest in entry.keys]:
        return BadInput(f"{key} is not a key of the chosen {group}. It goes with {group}={' or '.join(owners)}.")
    if group != "reg" and (ending := key.rpartition(".")[2]) in groups["reg"]:  # as in optimizer.weight_decay=1e-4
        its_keys = ", ".join(f"reg.{ending}.{own}" for own in groups["reg"][ending].keys)
        return BadInput(f"Unknown key {key}. {ending} is a regularizer: add +reg={ending}. Its keys are {its_keys}.")
    known = dict.fromkeys([*(key for composition in compositions for key in composition.keys), *groups])
    if same_ending := [candidate for candidate in known if candidate.endswith(f".{key}")]:
        return BadInput(f"Unknown key {key}. Did you mean {' or '.join(same_ending)}?")
    section = key.rpartition(".")[0]
    siblings = [candidate for candidate in known if section and candidate.rpartition(".")[0] == section]
    if siblings:
        ending = key.rpartition(".")[2]
        hint = suggest(ending, (sibling.rpartition(".")[2] for sibling in siblings))
        return BadInput(f"Unknown key {key}. {hint.replace('mean ', f'mean {section}.')}")
    return BadInput(f"Unknown key {key}. {suggest(key, known)}")
