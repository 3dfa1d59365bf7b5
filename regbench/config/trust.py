"""A `_target_` in a saved file is code. Only those of regbench's own configs are loaded unasked."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from regbench.config.catalogue import Catalogue, Entry
from regbench.config.compose import Config, flatten
from regbench.config.own_code import make_importable

TARGET_LINE = re.compile(r"^_target_: +([\w.]+)", re.MULTILINE)


def foreign_code(configs: Iterable[Config]) -> list[str]:
    """What preparing these configs would import from outside regbench, as `key=value`."""
    found = {
        f"{key}={value}"
        for config in configs
        for key, value in flatten(config)
        if (key.endswith("_target_") and str(value) not in _own_targets().get(key.partition(".")[0], ()))
        or (key.endswith(".trust") and value is not False)  # a teacher's file would then be run
    }
    return sorted(found)


def find_code_of(overrides: Iterable[str]) -> None:
    """Lets a trusted run's classes be imported from where its command found them."""
    folders = [Path(word.partition("=")[2]) for word in overrides if word.startswith("--config-dir=")]
    make_importable(next(iter(folders), None))


@cache
def _own_targets() -> dict[str, set[str]]:
    return {group: set().union(*map(_targets, entries.values())) for group, entries in Catalogue().groups.items()}


def _targets(entry: Entry) -> set[str]:
    return set(TARGET_LINE.findall(entry.text))
