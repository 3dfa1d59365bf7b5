"""A hash of the user's own code, so that runs from before and after an edit are never taken for one another.

It covers what the code does and all of the user's code and values that it refers to. Comments, line numbers and the
rest of the file do not count.
"""

import dataclasses
import dis
import inspect
import os
import re
import subprocess
import sys
import sysconfig
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from enum import Enum
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from xxhash import xxh3_64

from regbench.objects import is_object_file
from regbench.settings import locate

LIBRARY_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[1]),
)
BOOKKEEPING = ("__doc__", "__module__", "__firstlineno__", "__slotnames__", "__annotations__", "_abc_impl")
VALUES_AT_ONCE = 2**20  # of an array, which may be a whole data set


@cache
def hash_of_target(key: str, target: str) -> str:
    """Hashes the code that a key names. The hash is kept, since training may change the values that it refers to."""
    return Path(target).stem if is_object_file(target) else hash_of(locate(key, target))


def hash_of(thing: object) -> str:
    digest = xxh3_64()
    for part in _parts(thing, {}):
        digest.update(part if isinstance(part, bytes) else ascii(part).encode())
    return digest.hexdigest()


@cache
def git_commit(folder: Path) -> str | None:
    try:
        answer = subprocess.run(["git", "rev-parse", "--verify", "HEAD"], cwd=folder, capture_output=True, text=True)
    except OSError:
        return None
    return answer.stdout.strip() or None


def place_on_disk(array: np.ndarray) -> tuple[str, int] | None:
    """Returns the file and the offset of an array that is one stretch of a mapped file, or else None."""
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not (isinstance(whole, np.memmap) and whole.filename and whole.mode != "c" and array.flags.c_contiguous):
        return None
    return str(whole.filename), whole.offset + array.ctypes.data - whole.ctypes.data


def _parts(thing: Any, seen: dict[int, tuple[int, object]]) -> Iterator[object]:
    if isinstance(thing, np.generic):
        yield thing.item()
    elif thing is None or isinstance(thing, Number | str | bytes | Path | range | Enum | date | re.Pattern):
        yield thing
    elif isinstance(thing, set | frozenset):
        yield sorted(hash_of(item) for item in thing)
    elif isinstance(thing, np.ndarray):
        yield thing.shape
        if place := place_on_disk(thing):
            yield place
        elif thing.dtype.hasobject:
            yield thing.tolist()
        else:
            yield from (thing.flat[at : at + VALUES_AT_ONCE].tobytes() for at in range(0, thing.size, VALUES_AT_ONCE))
    elif type(thing).__name__ in ("Tensor", "Parameter"):
        yield from (thing.requires_grad, tuple(thing.shape))
        yield from (part.cpu().double().numpy().tobytes() for part in thing.detach().flatten().split(VALUES_AT_ONCE))
    elif id(thing) in seen:
        yield "seen", seen[id(thing)][0]
    else:
        if not isinstance(thing, tuple):  # Whether equal tuples are one object is up to the compiler.
            seen[id(thing)] = len(seen), thing  # Holding it keeps its id from being used again.
        for part in _contents(thing):
            yield from _parts(part, seen)


def _contents(thing: Any) -> list[object]:
    if isinstance(thing, Mapping) and thing is not os.environ:
        return [part for item in thing.items() for part in item]
    if isinstance(thing, Sequence):
        return [len(thing), *thing]
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, thing.co_varnames, *thing.co_consts]
    if isinstance(thing, type | FunctionType | ModuleType) and not _is_users(thing):
        return _library_name(thing)
    if isinstance(thing, type):
        members = {name: member for name, member in vars(thing).items() if _is_written(thing, name, member)}
        return [thing.__name__, thing.__bases__, *(part for name in sorted(members) for part in (name, members[name]))]
    if isinstance(thing, FunctionType):
        cells = [cell.cell_contents for cell in thing.__closure__ or () if "empty" not in repr(cell).rpartition(":")[2]]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, vars(thing), *cells, *_referred(thing)]
    if isinstance(thing, ModuleType):
        return [thing.__name__]
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, staticmethod | classmethod):
        return [thing.__func__]
    if isinstance(thing, property | cached_property):
        return [thing.fget if isinstance(thing, property) else thing.func]
    if hasattr(thing, "__wrapped__"):
        return [thing.__wrapped__]
    if hasattr(type(thing), "to_numpy"):  # a data frame or a series
        return [thing.to_numpy()]
    # Another library's object, such as a logger or a random generator, has only state.
    is_namespace = isinstance(thing, Namespace | SimpleNamespace) or dataclasses.is_dataclass(thing)
    has_settings = is_namespace or _is_users(type(thing)) or callable(thing) or hasattr(type(thing), "get_params")
    return [type(thing), getattr(thing, "__name__", None), getattr(thing, "__dict__", None) if has_settings else None]


def _is_written(kind: type, name: str, member: object) -> bool:
    """Whether the user wrote this member of a class. What `@dataclass` adds follows from the fields."""
    if name == "__init__" or not dataclasses.is_dataclass(kind):
        return name not in BOOKKEEPING
    return name not in BOOKKEEPING and not (name.startswith("__") and name != "__post_init__" and name != "__call__")


def _referred(function: FunctionType) -> list[object]:
    """Returns the global values that the function names, and what it names in the user's modules."""
    names: list[str] = []
    imported: list[str] = []
    pending = [function.__code__]
    while pending:
        code = pending.pop()
        names += code.co_names
        imported += [step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"]
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    found = [function.__globals__[name] for name in names if name in function.__globals__]
    modules = [module for module in found if isinstance(module, ModuleType) and _is_users(module)]
    modules += _users_modules(imported, function.__globals__.get("__package__"))
    for module in modules:  # The list grows by the submodules that are named.
        named = [vars(module)[name] for name in names if name in vars(module)]
        modules += [each for each in named if isinstance(each, ModuleType) and _is_users(each) and each not in modules]
        found += named
    return found


def _users_modules(names: list[str], package: str | None) -> list[ModuleType]:
    """Imports those of the names that are the user's own modules. Each may be relative to `package`."""
    modules = []
    for name in [*names, *(f"{package}.{name}".rstrip(".") for name in names if package)]:
        with suppress(Exception):  # The function's own import will say what is wrong.
            spec = find_spec(name.partition(".")[0])
            if spec and _is_users_file(spec.origin or next(iter(spec.submodule_search_locations or ()), None)):
                modules.append(import_module(name))
    return modules


def _is_users(thing: Any) -> bool:
    module = inspect.getmodule(thing)
    if module is None or module.__name__ == "__main__":
        return True
    return _is_users_file(getattr(module, "__file__", None))


def _is_users_file(file: str | None) -> bool:
    return file is not None and Path(file).exists() and not file.startswith(LIBRARY_FOLDERS) and "-packages" not in file


def _library_name(thing: Any) -> list[object]:
    """Identifies a library's module, class or function by its package, name and version, and not by its code."""
    module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    package = module.partition(".")[0]
    version = None if package in ("torch", "numpy") else getattr(sys.modules.get(package), "__version__", None)
    return [package, getattr(thing, "__qualname__", module), str(version)]
