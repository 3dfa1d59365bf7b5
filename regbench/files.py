"""Paths as users type them, and writes that leave the old file or the whole new one, even after a crash."""

import json
import math
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

PARTIAL = re.compile(r"\..+\.\d+\.partial")  # the name of a file while it is being written


def user_path(text: str | os.PathLike[str]) -> Path:
    """Expands `~` and `~user`. An unknown user's name is left as it is, where `Path.expanduser` would raise."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    partial.unlink(missing_ok=True)  # it could be a link
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_sound_archive(path: Path) -> bool:
    """Whether a zip archive, such as a file of torch's or numpy's, matches its checksums. torch never checks them."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # damage shows as almost any error
        return False


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as file:
        file.write(to_json(content).encode())


def to_json(content: Any) -> str:
    """Returns strict JSON, which has null in place of NaN and infinity."""
    return json.dumps(_finite(content), indent=1, allow_nan=False) + "\n"


def _finite(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _finite(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_finite(value) for value in content]
    return None if isinstance(content, float) and not math.isfinite(content) else content
