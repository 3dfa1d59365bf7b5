"""Finding the files that a user names."""

import os
from pathlib import Path

from regbench.errors import BadInput, suggest
from regbench.files import user_path


def existing(key: str, text: str | Path) -> Path:
    """Returns the path, or refuses it if it does not exist. `key` starts the message, as in "dataset.path="."""
    path = user_path(text)
    if os.path.exists(path):  # noqa: PTH110 (Path's own raises on a name that is too long)
        return path
    if os.path.islink(path):  # noqa: PTH114
        raise BadInput(f"{key}{text} is a link that leads to no file.")
    beside = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else None  # noqa: PTH208
    hint = f"Nor does the folder {path.parent}." if beside is None else suggest(path.name, sorted(beside))
    raise BadInput(f"{key}{text} does not exist. {hint}")
