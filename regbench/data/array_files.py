"""Reads NumPy's files, and checks their arrays. Nothing in them is ever unpickled."""

import math
import zlib
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy
from psutil import virtual_memory

from regbench.errors import BadInput, suggest

SUFFIXES = {"train": ("_train", ""), "dev": ("_dev", "_val", "_valid", "_validation"), "test": ("_test",)}


class ArrayFile:
    """The arrays of an npz by their names in lower case, each read when it is asked for."""

    def __init__(self, path: Path) -> None:
        self.path = _regular(path)
        try:
            with ZipFile(path) as archive:
                self.names = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
        except (OSError, BadZipFile) as error:
            raise BadInput(f"{path} is not an npz file ({error}). Write one with numpy.savez.") from error

    def __getitem__(self, name: str) -> np.ndarray:
        if name.lower() not in self.names:
            raise BadInput(f"{self.path} has no array {name}. {suggest(name, self.names)}")
        try:
            with ZipFile(self.path) as archive, archive.open(self.names[name.lower()]) as stream:
                read_header = (
                    npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
                )
                shape, _, dtype = read_header(stream)
                self._check(name, shape, dtype)
                stream.seek(0)
                return npy.read_array(stream, allow_pickle=False)
        except BadInput:
            raise
        except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as error:
            raise BadInput(f"The array {name} of {self.path} is damaged: {error}.") from error

    def _check(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
        where = f"The array {name} of {self.path}"
        if dtype.hasobject:
            raise BadInput(
                f"{where} holds Python objects, and unpickling them could run code. "
                f"Save it as {name}.astype(str) or {name}.astype(float)."
            )
        if not shape or not math.prod(shape):
            raise BadInput(f"{where} has the shape {shape}, so it holds no examples.")
        if (size := math.prod(shape) * dtype.itemsize) > (most := virtual_memory().total // 3):
            raise BadInput(
                f"{where} takes {size / 1e9:,.1f} GB, and the limit is a third of the memory, {most / 1e9:,.1f} GB. "
                "Use fewer examples or, for images, dataset=folder, which trains from disk."
            )

    def suffix(self, split: str) -> str | None:
        return next((suffix for suffix in SUFFIXES[split] if f"x{suffix}" in self.names), None)

    def inputs(self, suffix: str) -> np.ndarray:
        return _as_inputs(self[f"x{suffix}"], f"x{suffix} in {self.path}")

    def labels(self, suffix: str, count: int) -> np.ndarray:
        y, where = self[f"y{suffix}"], f"y{suffix} in {self.path}"
        if len(y) != count or y.ndim > 2 or y.dtype.kind not in "biufUS":
            raise BadInput(
                f"{where} is {y.dtype} of shape {y.shape}: it must have a label or numbers for {count:,} examples."
            )
        y = np.char.decode(y, errors="replace") if y.dtype.kind == "S" else _finite(y, where)
        return y[:, 0] if y.shape[1:] == (1,) else y


def read_npy(path: Path) -> np.ndarray:
    try:
        return _as_inputs(npy.open_memmap(_regular(path), "r"), str(path))
    except BadInput:
        raise
    except (OSError, ValueError, EOFError) as error:
        raise BadInput(f"{path} is not an array of numbers as numpy.save writes one: {error}") from error


def _regular(path: Path) -> Path:
    if not path.is_file():  # reading a pipe may never end
        raise BadInput(f"{path} is not a file. Give one that numpy.savez wrote; a folder takes dataset=folder.")
    return path


def _as_inputs(x: np.ndarray, where: str) -> np.ndarray:
    if x.dtype.kind not in "biuf" or not 1 <= x.ndim <= 4 or not x.size:
        raise BadInput(f"{where} is {x.dtype} of shape {x.shape}: it must be numbers, as rows, images, signals or ids.")
    return _finite(x, where)


def _finite(array: np.ndarray, where: str) -> np.ndarray:
    largest = np.finfo(np.float32).max
    if array.dtype.kind == "f" and not -largest <= array.min() <= array.max() <= largest:
        first = np.argwhere(~(np.abs(array) <= largest))[0]
        raise BadInput(f"{where} holds {array[tuple(first)]} in example {first[0]}: every value must be finite.")
    return array
