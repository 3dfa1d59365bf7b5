"""Which of a table's columns are inputs, and of what kind."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from regbench.data.tables.cells import FORMATS, MOST_NAMED, Table, Text
from regbench.data.tables.columns import IDENTIFIER_NAME
from regbench.data.tables.numbers import parse
from regbench.errors import BadInput, UnknownColumn

REASONS = {
    "identifier": "as they only identify a row (dataset.keep keeps one)",
    "free text": "as free text (to learn from one alone, name it in dataset.text)",
    "beside text": "as the input is a text",
    "empty": "as they are empty",
    "drop": "by dataset.drop",
    "group": "as dataset.group",
}


def chosen_roles(
    table: Table, targets: Sequence[str], roles: Mapping[str, str], keys: Mapping[str, Sequence[str]]
) -> dict[str, str]:
    """Returns `roles` as changed by the lists in `keys`: keep, categorical, numeric and drop.

    A role is a kind of column, or one of the REASONS for leaving a column out.
    """
    chosen = dict(roles)
    for key, role in ("keep", None), ("categorical", "category"), ("numeric", "number"), ("drop", "drop"):
        for name in (table.choose(key, name) for name in keys[key]):
            if name in targets:
                raise BadInput(f"{name!r} is the target, so it cannot be in dataset.{key}. dataset.task says its kind.")
            chosen[name] = role or _kept_as(table, name, chosen[name])
    chosen = with_lone_counter(table, chosen)
    if all(role in REASONS for role in chosen.values()):
        why = " ".join(left_out(chosen)) or f"Set dataset.delimiter if it has more columns. {FORMATS}"
        if any(role == "identifier" and isinstance(table.columns[name], Text) for name, role in chosen.items()):
            why += " To learn from a column of text, name it in dataset.text."
        named = ", ".join(map(repr, targets[:MOST_NAMED]))
        raise UnknownColumn(f"{table.name} has no column to learn from besides the target {named}. {why}")
    return chosen


def _kept_as(table: Table, name: str, role: str) -> str:
    if role == "group":
        return "category"
    if role != "identifier":
        return role
    cells = table.columns[name]
    return "category" if isinstance(cells, Text) and parse(cells, table.decimal).wrong.any() else "number"


def with_lone_counter(table: Table, roles: dict[str, str]) -> dict[str, str]:
    """Returns the roles, with a column that counts 1, 2, 3 made the input if nothing else is left."""
    counters = [name for name in roles if roles[name] == "identifier" and isinstance(table.columns[name], np.ndarray)]
    if (
        len(counters) == 1
        and all(role in REASONS for role in roles.values())
        and not IDENTIFIER_NAME.search(counters[0])
    ):
        return roles | {counters[0]: "number"}
    return roles


def left_out(roles: Mapping[str, str]) -> list[str]:
    return by_description({name: f"Left out, {REASONS[role]}" for name, role in roles.items() if role in REASONS})


def by_description(descriptions: Mapping[str, str]) -> list[str]:
    """Returns a line for each description, with the columns that it fits."""
    alike = defaultdict(list)
    for name, description in descriptions.items():
        alike[description].append(name)
    lines = []
    for description, names in alike.items():
        more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
        lines.append(f"{description}: {', '.join(names[:MOST_NAMED])}{more}.")
    return lines
