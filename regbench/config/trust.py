"""A `_target_` in a saved file is code. Only those of regbench's own configs are loaded unasked."""

import re
from collections.abc import Iterable
from functools import cache

from regbench.config.catalogue import Catalogue, Entry
from regbench.config.compose import Config, flatten

TARGET_LINE = re.compile(r"^_target_: +([\w.]+)", re.MULTILINE)


def foreign_code(configs: Iterable[Config]) -> list[str]:
    """What preparing these configs would import from outside regbench, as `key=value`."""
    found = {
        f"{key}={value}"
        for config in configs
        for key, value in flatten(config)
        if key.endswith("_target_") and str(value) not in _own_targets().get(key.partition(".")[0], ())
    }
    return sorted(found)


@cache
def _own_targets() -> dict[str, set[str]]:
    return {group: set().union(*map(_targets, entries.values())) for group, entries in Catalogue().groups.items()}


def _targets(entry: Entry) -> set[str]:
    return set(TARGET_LINE.findall(entry.text))
