"""Configs that name a class of the user's own."""

import re
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from regbench.config.compose import Composer, Composition, flatten
from regbench.errors import BadInput


def compose_with_own_code(choices: dict[str, Any], keys: Collection[str], composer: Composer) -> Composition:
    """Adds to `choices` what such a class implies, and lets it be imported. `keys` are those that the user sets."""
    if "model._target_" in keys:
        choices.setdefault("model", "custom")
    composition = composer.compose(choices)
    own = [key for key, value in flatten(composition.config) if _is_own_target(key, value)]
    if "model._target_" in keys and "model._target_" not in own:
        raise BadInput(f"model._target_= and model={choices['model']} both choose the model. Give one.")
    if own:
        make_importable(composer.config_dir)
    if "model._target_" in own and "norm" not in choices and not _files_choose_norm(composition, composer):
        choices["norm"] = "own"
        return composer.compose(choices)
    return composition


def make_importable(config_dir: Path | None) -> None:
    """Modules in the working directory, and in or beside the config folder. They come last, so they shadow nothing."""
    for folder in Path.cwd(), *([config_dir, config_dir.parent] if config_dir else []):
        if str(folder) not in sys.path:
            sys.path.append(str(folder))


def _is_own_target(key: str, value: Any) -> bool:
    return key.endswith("._target_") and not str(value).startswith("regbench.")


def _files_choose_norm(composition: Composition, composer: Composer) -> bool:
    chosen, groups = composition.hydra.runtime.choices, composer.catalogue.groups
    entries = (groups[group].get(chosen.get(group)) for group in ("model", "experiment"))
    return composer.config_name != "config" or any(entry and re.search("/norm[:@]", entry.text) for entry in entries)
