"""A config as plain nested values, and its dotted keys. Nothing here imports Hydra."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Config = dict[str, Any]
Names = tuple[str, ...]  # of the regularizers in one stack, sorted

# regbench's own keys that hold a path, and those whose value is text even where it looks like a number or a list.
PATH_KEY = re.compile(
    r"dataset\.(path|dev_path|test_path|labels_path|root)|model\.init_from"
    r"|reg\.(distill\.teacher|pixmix\.pictures|autoaugment\.policy)"
)
TEXT_KEY = re.compile(rf"name|dataset\.(name|target|group|time|text|sheet)|hydra\.\w+\.dir|{PATH_KEY.pattern}")
RATE, LENGTH = "optimizer.lr", "epochs"  # Every search covers these two keys.


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if isinstance(value, dict) and (value or not prefix):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def with_values(config: Mapping[str, Any], values: Mapping[str, Any]) -> Config:
    """Returns a copy of the config in which these dotted keys have these values."""
    changed = {name: with_values(value, {}) if isinstance(value, dict) else value for name, value in config.items()}
    for key, value in values.items():
        *parents, name = key.split(".")
        node = changed
        for parent in parents:
            node = node[parent]
        node[name] = value
    return changed


def regularizer_of(key: str) -> str | None:
    """Returns the name of the regularizer that a key belongs to, or None for any other key."""
    return key.split(".")[1] if key.startswith("reg.") else None


def override_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~").strip()


def stack_name(stack: Iterable[str]) -> str:
    return "+".join(sorted(stack)) or "none"
