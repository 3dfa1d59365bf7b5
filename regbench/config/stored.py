"""Configs in files. They name regbench's parts by their choice, such as `regbench:dropout`, so modules may move."""

from collections.abc import Callable, Mapping
from typing import Any

from regbench.config.catalogue import packaged_node, packaged_targets
from regbench.config.keys import Config, flatten, with_values
from regbench.data.migration import CSV, from_format_1

PREFIX = "regbench:"
NEW_IN_FORMAT_2 = {"accumulate": 1, "clip_norm": None, "loss": None, "threshold": None}


def as_stored(config: Mapping[str, Any]) -> Config:
    def stored(target: str, choices: dict[str, str]) -> str:
        return next((PREFIX + choice for choice, known in choices.items() if known == target), target)

    return _with_targets(config, stored)


def from_stored(config: Mapping[str, Any], file_format: int) -> Config:
    """Returns a stored config in the current format, set to give the same data and training as the stored one."""
    if file_format > 1:
        return _with_targets(config, lambda target, choices: choices.get(target.removeprefix(PREFIX), target))
    config = _with_targets({**NEW_IN_FORMAT_2, **config}, _moved)
    return config | {"dataset": from_format_1(config["dataset"]), "model": _model_of_format_1(config)}


def _model_of_format_1(config: Config) -> dict[str, Any]:
    """Returns the model node for a config of format 1, in which `model=auto` meant the MLP for a table."""
    model = config["model"]
    if model.get("_target_") != packaged_targets()["model"]["auto"] or config["dataset"].get("_target_") != CSV:
        return model
    return packaged_node("model", "mlp") | {k: model[k] for k in ("widths", "init_std") if model[k] != "auto"}


def _moved(target: str, choices: dict[str, str]) -> str:
    """Returns where a class that format 1 named with its module is now. It is found by its name alone."""
    if not target.startswith("regbench."):
        return target
    ending = f".{target.rpartition('.')[2]}"
    return next((known for known in choices.values() if known.endswith(ending)), target)


def _with_targets(config: Mapping[str, Any], change: Callable[[str, dict[str, str]], str]) -> Config:
    targets = {
        key: change(target, packaged_targets().get(key.partition(".")[0], {}))
        for key, target in flatten(config)
        if key.endswith("._target_") and isinstance(target, str)
    }
    return with_values(config, targets)
