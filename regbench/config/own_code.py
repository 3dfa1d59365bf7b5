"""Configs that name code of the user's own. In a saved file, such a name is loaded only on trust."""

import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from regbench.config.catalogue import packaged_targets
from regbench.config.keys import flatten

TORCH_OPTIMIZER = re.compile(r"torch\.optim\.[A-Z]\w*")


def foreign_parts(config: Mapping[str, Any]) -> dict[str, str]:
    """Returns each key that names a class or a function from outside regbench, with that name."""
    parts = {
        key: str(value)
        for key, value in flatten(config)
        if key.endswith("_target_") and str(value) not in packaged_targets().get(key.partition(".")[0], {}).values()
    }
    if config.get("loss"):
        parts["loss"] = str(config["loss"])
    if is_own_metric(config.get("metric")):
        parts["metric"] = config["metric"]
    return parts


def own_code(config: Mapping[str, Any]) -> dict[str, str]:
    """Returns `foreign_parts` without torch's optimizers, which are as safe to load as regbench's own code."""
    return {
        key: target
        for key, target in foreign_parts(config).items()
        if not (key == "optimizer._target_" and TORCH_OPTIMIZER.fullmatch(target))
    }


def is_own_metric(metric: object) -> bool:
    return isinstance(metric, str) and ("." in metric or ":" in metric)


def needing_trust(configs: Iterable[Mapping[str, Any]]) -> list[str]:
    """Returns the settings, as `key=value`, under which preparing these configs would run someone's code."""
    found = set()
    for config in configs:
        trusting = {key: value for key, value in flatten(config) if key.endswith(".trust") and value is not False}
        found |= {f"{key}={value}" for key, value in (own_code(config) | trusting).items()}
    return sorted(found)


def make_importable(config_dirs: Iterable[Path] = ()) -> None:
    """Lets modules be imported from the working directory, and from in or beside each config folder.

    These places come last in `sys.path`, so they shadow nothing.
    """
    for folder in Path.cwd(), *(place for config_dir in config_dirs for place in (config_dir, config_dir.parent)):
        if str(folder) not in sys.path:
            sys.path.append(str(folder))


def find_code_of(overrides: Iterable[str]) -> None:
    """Lets a trusted run's classes be imported from where its command found them."""
    make_importable(Path(word.partition("=")[2]) for word in overrides if word.startswith("--config-dir="))
