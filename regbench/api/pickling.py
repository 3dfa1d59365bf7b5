"""Pickles and hashes objects that may hold gigabytes, as a torch Dataset may.

No array is copied in memory on the way, and one that is mapped from a file is kept as its place in that file.
"""

import pickle
from types import FunctionType
from typing import Any, BinaryIO

import cloudpickle
import numpy as np
import torch
from xxhash import xxh3_64

from regbench.runs.code import hash_of, place_on_disk


def dump(thing: object, file: BinaryIO) -> None:
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(thing)


class PickleHash:
    """A hash of all that an object holds, and of its code. Equal objects have the same hash in every process."""

    def __init__(self, thing: object) -> None:
        self.digest, self.bytes = xxh3_64(), 0
        _CodeAsHashes(self, pickle.HIGHEST_PROTOCOL).dump(thing)

    def write(self, part: Any) -> None:
        values = pickle.PickleBuffer(part).raw()
        self.digest.update(values)
        self.bytes += len(values)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if type(thing) is torch.Tensor and thing.layout == torch.strided and thing.dtype != torch.bfloat16:
            return torch.from_numpy, (thing.numpy(force=True),)
        if isinstance(thing, np.ndarray) and (place := place_on_disk(thing)):
            return np.memmap, (place[0], thing.dtype, "r", place[1], thing.shape)
        return super().reducer_override(thing)


class _CodeAsHashes(_Pickler):
    """A pickler that writes classes and functions as hashes of their code, so that its output is repeatable.

    cloudpickle itself would write a random number for each class, and the line numbers of code.
    """

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, type | FunctionType) and thing is not str:
            return str, (hash_of(thing),)
        return super().reducer_override(thing)
