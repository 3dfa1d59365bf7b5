"""Writes the objects of a Python call into the cache folder, each under a hash of its content.

From there a run reads them as it reads any user's files and classes, in a worker or a cluster's job too.
"""

import io
import pickle
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any, BinaryIO

import cloudpickle
import numpy as np
from torch.utils.data import DataLoader, Dataset, StackDataset
from xxhash import xxh3_64_hexdigest

from regbench.api.pickling import PickleHash, dump
from regbench.data.lazy.source import SPLITS, by_split
from regbench.errors import BadInput, refusing
from regbench.files import replacing
from regbench.objects import SUFFIX, Returning, objects_folder, remember
from regbench.runs.code import hash_of

PATH_KEYS = {"train": "dataset.path", "dev": "dataset.dev_path", "test": "dataset.test_path"}
REWRITTEN_BYTES = 2**26  # A smaller Dataset is written anew, since its hash may miss a global that it reads.


def store(name: str, content: bytes | memoryview, ending: str) -> Path:
    path = objects_folder() / f"{name}-{xxh3_64_hexdigest(content)}{ending}"
    if not path.exists():
        _write(path, lambda file: file.write(content))
    return path


def _write(path: Path, write: Callable[[BinaryIO], object]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            write(file)
    except OSError as error:
        raise BadInput(f"{path.parent} cannot be written to: {error.strerror}. Set XDG_CACHE_HOME.") from error


def target_of(key: str, thing: Any) -> str:
    """Returns the name that a config uses for an object: `module.Name` if any process can import it, else a file."""
    module, name = getattr(thing, "__module__", None), getattr(thing, "__qualname__", "")
    if key == "optimizer" and getattr(sys.modules.get("torch.optim"), name, None) is thing:
        return f"torch.optim.{name}"
    found_in = sys.modules.get(module or "")
    if module != "__main__" and getattr(found_in, "__file__", None) and getattr(found_in, name, None) is thing:
        return f"{module}.{name}"
    shown = getattr(thing, "__name__", type(getattr(thing, "module", thing)).__name__)
    with refusing(f"The {shown} in {key}= cannot be sent to workers or saved", "Keep open files and locks out of it."):
        pickled = cloudpickle.dumps(thing, pickle.HIGHEST_PROTOCOL)
    path = objects_folder() / f"{shown.strip('<>')}-{hash_of(thing)}{SUFFIX}"
    _write(path, lambda file: file.write(pickled))
    remember(str(path), thing)
    return str(path)


def data_keys(dataset: Any, target: Any) -> dict[str, Any]:
    """Stores a data frame, a pair of arrays, a torch Dataset or a dict of these, and returns the `dataset` keys."""
    if isinstance(dataset, type | FunctionType | partial) and target is None:
        return {"dataset._target_": target_of("dataset", dataset)}
    given = dict(dataset) if isinstance(dataset, Mapping) else {"train": dataset}
    if "train" not in given or not given.keys() <= SPLITS.keys():
        raise BadInput(f"dataset= has the keys {list(given)}. It takes train, with dev and test if any.")
    splits = {SPLITS[name]: part for name, part in given.items() if part is not None}
    if all(_is_pair(part) and _is_texts(part[0]) for part in splits.values()):
        import pandas

        frames = {name: (pandas.DataFrame({"text": list(x)}), y) for name, (x, y) in splits.items()}
        return data_keys(frames, target) | {"dataset.text": "text"}
    if all(_is_pair(part) and _is_frame(part[0]) for part in splits.values()) and target is None:
        y = splits["train"][1]
        if np.ndim(y) == 2:
            target = list(map(str, getattr(y, "columns", (f"target_{at}" for at in range(np.shape(y)[1])))))
        else:
            target = getattr(y, "name", None) or "target"
        splits = {name: _with_targets(part[0], part[1], target) for name, part in splits.items()}
    if all(map(_is_frame, splits.values())):
        if target is None:
            raise BadInput("A data frame needs target=, the name of the column to predict.")
        paths = {PATH_KEYS[name]: _store_frame(frame) for name, frame in splits.items()}
        names = str(target) if np.ndim(target) == 0 else list(map(str, target))
        return {"dataset": "csv", **paths, "dataset.target": names}
    if target is not None:
        raise BadInput("target= goes with a data frame. Arrays are given as a pair: dataset=(x, y).")
    if any(map(_is_dataset, splits.values())):
        return {"dataset._target_": _store_datasets(splits)}
    if all(map(_is_pair, splits.values())):
        return {"dataset": "npz", "dataset.path": _store_arrays(splits)}
    kinds = ", ".join(type(part).__name__ for part in splits.values())
    takes = "a name, a data frame, a pair of arrays, a torch Dataset, or a dict of these"
    raise BadInput(f"dataset= holds a {kinds}. It takes {takes}.")


def _is_frame(thing: object) -> bool:
    return hasattr(thing, "columns") and hasattr(thing, "to_parquet")


def _is_texts(thing: Any) -> bool:
    is_flat = isinstance(thing, Collection) and getattr(thing, "ndim", 1) == 1
    return is_flat and isinstance(next(iter(thing), None), str)


def _is_pair(thing: object) -> bool:
    return isinstance(thing, tuple | list) and len(thing) == 2


def _is_dataset(thing: object) -> bool:
    """Whether this is a dataset, even one that does not derive from torch's `Dataset`.

    A `DataLoader` counts too, so that it can be refused later with a message of its own.
    """
    is_container = isinstance(thing, Mapping | Sequence) or hasattr(thing, "shape")
    return isinstance(thing, Dataset | DataLoader) or (hasattr(thing, "__getitem__") and not is_container)


def _store_datasets(splits: Mapping[str, Any]) -> str:
    """Pickles a function that returns these Datasets, and returns its file. A split may be a pair of arrays."""
    pairs = {name: part for name, part in splits.items() if _is_pair(part)}
    for pair in pairs.values():
        _check_lengths(*pair)
    make = Returning(by_split({**splits, **{name: StackDataset(*pair) for name, pair in pairs.items()}}))
    name = type(splits["train"]).__name__
    advice = "Keep open files and locks out of it, or give a function that makes it."
    with refusing(f"The {name} in dataset= cannot be sent to workers or saved", advice):
        hashed = PickleHash(make)
        path = objects_folder() / f"{name}-{hashed.digest.hexdigest()}{SUFFIX}"
        if hashed.bytes < REWRITTEN_BYTES or not path.exists():
            _write(path, partial(dump, make))
    remember(str(path), make)
    return str(path)


def _with_targets(frame: Any, values: Any, target: str | list[str]) -> Any:
    if not isinstance(target, list):
        return _with_column(frame, values, target)
    with refusing("The targets in dataset= do not have the same columns in every split"):
        values = values.rename(columns=str)[target] if _is_frame(values) else values
        columns = dict(zip(target, np.asarray(values).T, strict=True))
    for name, column in columns.items():
        frame = _with_column(frame, column, name)
    return frame


def _with_column(frame: Any, values: Any, name: str) -> Any:
    _check_lengths(frame, values)
    if name in frame.columns:
        raise BadInput(f"The inputs in dataset= hold the target, {name}. Drop that column, or give target= instead.")
    frame = frame.copy(deep=False)
    with refusing("The targets in dataset= are not one column"):
        frame[name] = getattr(values, "array", values)  # by position, whatever its index
    return frame


def _store_frame(frame: Any) -> Path:
    """Writes a data frame into the cache folder as Parquet, and returns the file.

    A column of mixed Python objects is written as text, which the table reader parses as in any other file.
    """
    import pyarrow

    frame, content = frame.rename(columns=str), io.BytesIO()
    with refusing("The data frame in dataset= cannot be stored"):
        try:
            frame.to_parquet(content)
        except (pyarrow.ArrowInvalid, pyarrow.ArrowTypeError):
            mixed = [name for name, kind in frame.dtypes.items() if kind == np.dtype(object)]
            frame.astype(dict.fromkeys(mixed, "string")).to_parquet(content := io.BytesIO())
    return store("table", content.getbuffer(), ".parquet")


def _store_arrays(splits: Mapping[str, Any]) -> Path:
    arrays: dict[str, Any] = {}
    for name, pair in splits.items():
        with refusing("dataset= does not hold two arrays"):
            x, y = (np.asarray(part.detach().cpu() if hasattr(part, "detach") else part) for part in pair)
            _check_lengths(x, y)
            arrays |= {f"x_{name}": np.array(x.tolist()) if x.dtype.hasobject else x}
            arrays |= {f"y_{name}": np.array(y.tolist()) if y.dtype.hasobject else y}
    np.savez(content := io.BytesIO(), **arrays)
    return store("arrays", content.getbuffer(), ".npz")


def _check_lengths(x: Any, y: Any) -> None:
    if len(x) != len(y):
        raise BadInput(f"dataset= has {len(x):,} inputs and {len(y):,} targets. Each input needs one target.")
