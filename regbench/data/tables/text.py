"""A table's columns of free text."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regbench.data.tables.cells import Table, Text
from regbench.data.tables.columns import FEW_VALUES
from regbench.data.tables.keys import TableKeys
from regbench.data.tables.roles import REASONS
from regbench.data.text import Texts, words_of
from regbench.errors import BadInput

FEWEST_WORDS = 2.5  # on average. Codes and addresses have one, and most names have two.
JUDGED_VALUES, JUDGED_CHARACTERS = 200, 200


def is_free_text(table: Table, column: str, role: str) -> bool:
    cells = table.columns[column]
    if not isinstance(cells, Text) or column in table.index:
        return False
    if role != "identifier" and not (role == "category" and len(cells.values) > FEW_VALUES):
        return False
    some = pc.utf8_slice_codeunits(cells.values.filter(cells.filled)[:JUDGED_VALUES], 0, JUDGED_CHARACTERS)
    unbroken = pc.replace_substring_regex(some, r"[\pP\pS]", "")  # An address or a UUID is not several words.
    return pc.sum(pc.match_substring_regex(words_of(unbroken).flatten(), r"\pL")).as_py() >= FEWEST_WORDS * len(some)


def only_text(table: Table, usual: Mapping[str, str], keys: TableKeys) -> str | None:
    """Returns the column of free text, if there is one and nothing else to learn from. `usual` holds the roles."""
    if keys.keep or keys.categorical or keys.numeric or "auto" in usual:  # dataset.text could not name that column.
        return None
    dropped = {table.choose("drop", name) for name in keys.drop}
    texts = [name for name in usual if name not in dropped and is_free_text(table, name, usual[name])]
    others = [name for name in usual if name not in (*dropped, *texts, keys.named("time"))]
    return texts[0] if len(texts) == 1 and all(usual[name] in REASONS for name in others) else None


def with_free_text(table: Table, roles: Mapping[str, str]) -> dict[str, str]:
    """Returns the roles, with free text told apart from identifiers. Both are left out, and the user is told why."""
    identifiers = [name for name in roles if roles[name] == "identifier"]
    return {**roles, **{name: "free text" for name in identifiers if is_free_text(table, name, "identifier")}}


def read_texts(tables: Sequence[Table], column: str) -> Texts:
    """Returns a column's texts from all the tables as they were written, so that NA or ? is a text too."""
    parts = []
    for table in tables:
        found = table.require([column])[0]
        if found in table.written:
            parts.append(table.written[found].cast(pa.large_string()).fill_null("").combine_chunks())
        elif isinstance(cells := table.columns[found], Text):
            parts.append(cells.values.take(cells.codes).cast(pa.large_string()))
        else:
            raise BadInput(f"The column {found!r} of {table.name} holds no text, and it is the one of dataset.text.")
    starts = np.cumsum([0, *map(len, tables)])
    files = [(table.name, table.locate, table.records) for table in tables]

    def place(row: int) -> str:
        number = int(starts.searchsorted(row, "right")) - 1
        name, locate, records = files[number]
        return f"{name}, {locate(int(records[row - starts[number]]))}"

    return Texts(pa.concat_arrays(parts), place)
