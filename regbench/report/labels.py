"""Names each group by what sets it apart from the others."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from regbench.config.keys import override_key, regularizer_of, stack_name
from regbench.objects import is_object_file
from regbench.report.groups import Group
from regbench.runs.identity import PLACES, content_hashes
from regbench.wording import plain

HASH_SHOWN = 6
TRAIN_SIZE = "dataset.train_size"
DATA = "dataset.data"  # stands for the data's hash


def label_groups(groups: Sequence[Group]) -> None:
    rows = list(map(_values, groups))
    names = _short_names(_telling_keys(groups, rows), rows)
    shared = frozenset.intersection(*(group.stack for group in groups))
    stacks_differ = any(group.stack != shared for group in groups)
    for group, row in zip(groups, rows, strict=True):
        group.telling = [key for key in names if key in row]
        group.shown = {names[key]: row[key] for key in group.telling}
        parts = [stack_label(group.stack, shared)] if stacks_differ or not group.shown else []
        group.label = " ".join([*parts, *as_overrides(group.shown)])
    given = [_given_name(group) for group in groups]
    uses = Counter(given)
    for group, name in zip(groups, given, strict=True):
        group.label = plain(f"{name} ({group.label})" if name and uses[name] == 1 else group.label)


def stack_label(stack: frozenset[str], base: frozenset[str]) -> str:
    """Returns a stack's label. On top of a base that is not empty, that is what it adds, as in `+mixup`."""
    return plain(f"+{stack_name(stack - base)}" if base and stack != base else stack_name(stack))


def as_overrides(settings: dict[str, Any]) -> list[str]:
    return [f"{name}={as_typed(value)}" for name, value in settings.items()]


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def as_typed(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(as_typed, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _values(group: Group) -> dict[str, Any]:
    """Returns all that a label may name: the group's settings, and the hashes of its data, files and code."""
    row = {key: Path(value).stem if is_object_file(value) else value for key, value in group.settings.items()}
    row[DATA] = group.data[:HASH_SHOWN]
    row |= {
        f"{key.replace('_target_', 'code')}_hash": value[:HASH_SHOWN]
        for key, value in content_hashes(group.attempts[0].result).items()
    }
    if row.get(TRAIN_SIZE) == "all" and not row.get("dataset.folds"):  # as a number, it has a place on an axis
        row[TRAIN_SIZE] = group.attempts[0].result["data"]["sizes"].get("train", "all")
    return row


def _given_name(group: Group) -> str | None:
    names = {str(run.result["name"]) for run in group.attempts}
    typed = "name" in map(override_key, group.attempts[0].result["overrides"])
    return names.pop() if typed and len(names) == 1 else None


def _telling_keys(groups: Sequence[Group], rows: list[dict[str, Any]]) -> list[str]:
    """Returns the keys that vary among the groups.

    It leaves out those that nobody typed and that only follow others, as `auto` values do.
    """
    every_key = dict.fromkeys(key for row in rows for key in row)
    keys = [key for key in every_key if len({row[key] for row in rows if key in row}) > 1]
    typed = {override_key(override) for group in groups for override in group.attempts[0].result["overrides"]}
    optional = [key for key in reversed(keys) if key not in typed or key in PLACES]
    # Of two keys that follow each other, the first to be tried is dropped: the hash, then what is deepest.
    for key in sorted(optional, key=lambda key: (key != DATA, key in typed, -key.count("."))):
        if key in PLACES:  # a path is named only if nothing else tells the data apart
            follows = _follows(DATA, [other for other in _causes(DATA, keys) if other != key], rows)
        else:
            follows = _follows(key, _causes(key, keys), rows)
        if follows:
            keys.remove(key)
    return sorted(keys, key=lambda key: (regularizer_of(key) is not None, key.rpartition(".")[2]))


def _causes(key: str, keys: list[str]) -> list[str]:
    """Returns those of `keys` that could have decided the value of `key`."""
    others = [other for other in keys if other != key]
    if key.startswith("dataset"):
        return [other for other in others if other.startswith("dataset") or other == "refit"]
    return [other for other in others if regularizer_of(other) in (None, regularizer_of(key))]


def _follows(key: str, causes: list[str], rows: list[dict[str, Any]]) -> bool:
    """Whether groups that agree on the causes always agree on the key."""
    seen: dict[tuple[Any, ...], Any] = {}
    return all(seen.setdefault(tuple(map(row.get, causes)), row[key]) == row[key] for row in rows if key in row)


def _short_names(keys: list[str], rows: list[dict[str, Any]]) -> dict[str, str]:
    """Maps each key to its last word, or to a longer name if that word could mean another of a group's keys."""

    def is_ambiguous(key: str, word: str) -> bool:
        rivals = {other for row in rows if key in row for other in row if other.endswith(f".{word}") and other != key}
        return word in keys or any(other in keys or (regularizer_of(other) and regularizer_of(key)) for other in rivals)

    words = {key: key.rpartition(".")[2] for key in keys}
    return {key: key.removeprefix("reg.") if is_ambiguous(key, word) else word for key, word in words.items()}
