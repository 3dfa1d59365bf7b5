"""Objects from Python, such as a class defined in a notebook, which a config can name only through a file.

Each is pickled into the cache folder under a hash of its code. Workers, `resume` and `load` then find it as they find
any class of the user's, and only on trust.
"""

import copy
import pickle
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

SUFFIX = ".pkl"

_known: dict[str, Any] = {}  # by file, so that the process that was given an object uses that very one


def objects_folder() -> Path:
    return user_cache_path("regbench") / "objects"


def is_object_file(target: object) -> bool:
    return isinstance(target, str) and target.endswith(SUFFIX)


def remember(file: str, found: Any) -> None:
    _known[file] = found


def load_object(file: str, content: bytes | None = None) -> Any:
    """Unpickles an object's file, once in each process.

    `content` stands in for the file, which may have been deleted or be on another machine.
    """
    if file not in _known:
        _known[file] = pickle.loads(content or Path(file).read_bytes())
    return _known[file]


class CopyOf:
    """Makes copies of a module, as its class would make new ones."""

    def __init__(self, module: Any) -> None:
        self.module = copy.deepcopy(module).cpu()

    def __call__(self) -> Any:
        return copy.deepcopy(self.module)


class Returning:
    """A callable that returns one given object, for places where a config must name a function."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __call__(self) -> Any:
        return self.thing
