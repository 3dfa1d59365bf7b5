"""Turns a Python call's keywords into overrides. An object becomes a file in the cache folder, which they name."""

import inspect
import os
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from regbench.api.storing import data_keys, store, target_of
from regbench.config.catalogue import Catalogue, packaged_targets
from regbench.config.compose import Composer
from regbench.config.keys import flatten
from regbench.config.overrides import format_override, format_value
from regbench.errors import BadInput, refusing
from regbench.objects import CopyOf
from regbench.settings import convert, is_plain

LIST_KEY = re.compile(r".*\.(widths|active|milestones|drop|keep|categorical|numeric|target|scale|ratio|betas)")
GROUPS = ("dataset", "model", "norm", "optimizer", "schedule")


@dataclass
class Call:
    """The overrides and config folders that are collected from one Python call.

    With `sweeps`, a list of values is swept over, as values between commas are on the command line.
    """

    sweeps: bool
    overrides: list[str] = field(default_factory=list)
    config_dirs: list[Path] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)  # each regularizer object's name, keyed by its config
    packaged: dict[str, dict[str, Any]] = field(default_factory=dict)  # the keys that each packaged one was given

    @property
    def composer(self) -> Composer:
        return Composer(*dict.fromkeys(self.config_dirs))

    def add_strings(self, strings: Iterable[object]) -> None:
        for word in strings:
            if not isinstance(word, str):
                raise BadInput(f"A {type(word).__name__} is not an override. Give it by a keyword, such as dataset=.")
            if word.startswith("--config-dir="):
                self.config_dirs.append(Path(word.partition("=")[2]))
            else:
                self.overrides.append(word)

    def add_keywords(self, keywords: Mapping[str, Any], each_is_a_row: bool = False) -> None:
        keywords = dict(keywords)
        target = keywords.pop("target", None)
        if not _is_named(keywords.get("dataset", "")):
            with refusing("dataset= cannot be read as data"):
                self._set(data_keys(keywords.pop("dataset"), target))
        elif target is not None:
            self._set({"dataset.target": target})
        for key, value in keywords.items():
            if key == "reg":
                stacks = _stacks(value.tolist() if hasattr(value, "tolist") else value, each_is_a_row)
                self.overrides.append(f"+reg={','.join(map(self.stack, stacks))}")
            elif key == "config_dir":
                self.config_dirs += map(Path, convert(key, _plain(key, value or []), list[str]))
            elif key == "model" and not _is_named(value):
                self._set({"model._target_": _model_target(value)})
            elif key == "optimizer" and not _is_named(value):
                if not isinstance(value, type):
                    raise BadInput("optimizer= takes a name or a class. Add its arguments as '+optimizer.alpha=0.9'.")
                self._set({"optimizer._target_": target_of(key, value)})
            elif key in ("loss", "metric") and callable(value):
                self._set({key: target_of(key, value)})
            elif key in GROUPS and isinstance(value, Mapping):
                self.add_keywords({k.removesuffix(".choice"): v for k, v in flatten(value, f"{key}.")})
            else:
                self._add_values(key, value)

    def stack(self, members: Any) -> str:
        """Returns the stack as the command line writes it, such as `dropout+flooding`."""
        members = members if isinstance(members, list | tuple) else [members]
        for name in re.findall(r"\w+", " ".join(member for member in members if isinstance(member, str))):
            self._use_packaged(name, {})
        names = [member if isinstance(member, str) else self._regularizer(member) for member in members if member]
        return "+".join(names) or "none"

    def _set(self, values: Mapping[str, Any]) -> None:
        self.overrides += [format_override(key, _plain(key, value)) for key, value in values.items()]

    def _add_values(self, key: str, value: Any) -> None:
        value = _plain(key, value)
        is_one_list = (
            isinstance(value, list) and LIST_KEY.fullmatch(key) and not any(isinstance(v, list) for v in value)
        )
        if isinstance(value, list) and self.sweeps and not is_one_list:
            self.overrides.append(f"{key}={','.join(map(format_value, value))}")
        else:
            self._set({key: value})

    def _regularizer(self, given: Any) -> str:
        """Writes the config file of an object, and returns its name."""
        from regbench.regularizers import Regularizer

        if not (isinstance(given, Regularizer) or (isinstance(given, type) and issubclass(given, Regularizer))):
            raise BadInput(f"reg= holds a {type(given).__name__}. It takes names, and objects of regbench.Regularizer.")
        kind = given if isinstance(given, type) else type(given)
        parameters = inspect.signature(kind).parameters
        if given is kind:
            keys = {name: "???" if p.default is p.empty else p.default for name, p in parameters.items()}
        else:
            keys = {name: getattr(given, name) for name in parameters if hasattr(given, name)}
        path = f"{kind.__module__}.{kind.__qualname__}"
        if name := next((name for name, known in packaged_targets()["reg"].items() if known == path), None):
            self._use_packaged(name, {} if given is kind else {key: _plain(key, keys[key]) for key in keys})
            return name
        keys = {key: value.item() if isinstance(value, np.generic) else value for key, value in keys.items()}
        keys = {key: value for key, value in keys.items() if is_plain(value)}
        is_told_by_keys = keys.keys() == parameters.keys() and (given is kind or vars(given).keys() <= keys.keys())
        node = yaml.safe_dump(
            {"_target_": target_of("reg", kind if is_told_by_keys else given), **keys}, sort_keys=False
        )
        if node not in self.names:
            self.names[node] = name = self._free_name(kind)
            text = f"# @package reg.{name}\n{node}"
            self.config_dirs.append(store("config", text.encode(), f"/reg/{name}.yaml").parents[1])
        return self.names[node]

    def _use_packaged(self, name: str, keys: dict[str, Any]) -> None:
        """Sets a packaged regularizer's keys. They hold in every stack of the call, so all its uses must agree."""
        if self.packaged.setdefault(name, keys) != keys:
            raise BadInput(
                f"reg= holds {name} twice, with different settings. Give it by its name, and list the values in an "
                f"override such as 'reg.{name}.KEY=0.1,0.5'."
            )
        self._set({f"reg.{name}.{key}": value for key, value in keys.items()})

    def _free_name(self, kind: type) -> str:
        stem = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|\W", "_", kind.__name__, flags=re.ASCII).lower().strip("_") or "own"
        taken = Catalogue(*dict.fromkeys(self.config_dirs)).groups["reg"].keys() | {"none", "null"}
        if stem in taken and stem not in self.names.values():
            stem = f"my_{stem}"
        options = (stem if number == 1 else f"{stem}_{number}" for number in range(1, len(taken) + 2))
        return next(name for name in options if name not in taken)


def _is_named(value: Any) -> bool:
    """Whether a group's value is the name of a choice, a list of such, or a dict of the group's keys."""
    if isinstance(value, Mapping):
        return bool(value) and not value.keys() & {"train", "dev", "val", "test"}
    return isinstance(value, str) or (isinstance(value, list | tuple) and all(isinstance(item, str) for item in value))


def _stacks(given: Any, each_is_a_row: bool) -> list[Any]:
    if isinstance(given, list | tuple) and (each_is_a_row or any(isinstance(item, list | tuple) for item in given)):
        return list(given) or [[]]
    return [given]


def _model_target(model: Any) -> str:
    torch = sys.modules.get("torch")
    if torch and isinstance(model, torch.nn.Module):
        with refusing(f"model= is a {type(model).__name__} that cannot be copied"):
            model = CopyOf(model)
    if not callable(model):
        raise BadInput(f"model= is a {type(model).__name__}. It takes a name, a module, or what makes a module.")
    return target_of("model", model)


def _plain(key: str, value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | range):
        return [_plain(key, item) for item in value]
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return value.tolist()
    if key == "device":
        return str(value)
    if value is not None and not isinstance(value, bool | int | float | str | dict):
        raise BadInput(f"{key}= is a {type(value).__name__}, and takes a number, a name or a list.")
    return value
