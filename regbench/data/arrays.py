"""The source for `dataset=npz`, which works out what kind of inputs and targets some arrays hold."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from regbench.data import sequences
from regbench.data.array_files import SUFFIXES, ArrayFile
from regbench.data.examples import Examples, Inputs, Targets, fingerprints, given_splits
from regbench.data.images.depth import MEASUREMENTS_NOTE, Depth, are_pixels, sample, white_for
from regbench.data.memo import remembered
from regbench.data.paths import existing
from regbench.data.schema import Kind
from regbench.data.source import Source
from regbench.data.targets import describe, make_targets
from regbench.errors import BadInput
from regbench.settings import Auto, Natural

USUAL_CHANNELS = 4  # at most


@dataclass(frozen=True, kw_only=True)
class Npz(Source):
    path: str
    group: str | None
    channels: Literal["auto", "first", "last"]
    pixels: Literal["auto", "in_range"] = "auto"
    kind: Auto | Kind = "auto"
    padding: Literal["auto", "none"] | Natural = "auto"

    def read(self) -> Examples:
        path = existing("dataset.path=", self.path)
        keys = InputKeys(self.kind, self.channels, self.pixels, self.padding, self.legacy)
        return remembered([path], _read, path, self.task, self.group, keys)


class InputKeys(NamedTuple):
    kind: str
    channels: str
    pixels: str
    padding: str | int
    legacy: bool


def is_one_hot(y: np.ndarray) -> bool:
    return y.ndim == 2 and y.dtype.kind in "biuf" and bool(((y == 0) | (y == 1)).all() and (y.sum(axis=1) == 1).all())


def as_store(x: np.ndarray, preparation: dict[str, Any]) -> np.ndarray:
    """Converts inputs to their stored form: rows as float32, and signals or images with channels first.

    Images of whole numbers that are to be divided by 255 are kept as bytes.
    """
    if preparation.get("kind") == "signals":
        return sequences.as_signals(x, preparation)
    if x.ndim <= 2 or preparation.get("kind") == "rows":
        return np.ascontiguousarray(x.reshape(len(x), -1), np.float32)
    if x.ndim == 3:
        x = x[:, None]
    elif preparation.get("channels") == "last":
        x = np.moveaxis(x, 3, 1)
    divisor = preparation.get("divide_by", 1)
    if divisor == 255 and x.min() >= 0 and x.max() <= 255 and (x.dtype.kind != "f" or (x.astype(np.uint8) == x).all()):
        return np.ascontiguousarray(x, np.uint8)
    return np.divide(x, divisor, dtype=np.float32, order="C")


def channel_axis(shape: tuple[int, ...], where: str) -> str:
    first, last = shape[1], shape[3]
    if first == last or min(first, last) > USUAL_CHANNELS:
        raise BadInput(
            f"{where} has the shape {shape}, which leaves its channels unclear: set dataset.channels=first or last."
        )
    return "first" if first < last else "last"


def pixel_scale(x: np.ndarray) -> int | None:
    """Returns the value of white, or None if the values are out of every usual range."""
    if x.dtype == np.uint8 and x.max() > 1:
        return 255
    return white_for(x.min(), x.max(), sixteen_bits=x.dtype == np.uint16)


def _image_preparation(xs: list[np.ndarray], path: Path | str, channels: str, pixels: str) -> dict[str, Any]:
    """Returns how to convert images. The first split decides where the channels are, and whether they are pixels."""
    x, preparation = xs[0], {}
    if x.ndim == 4:
        preparation["channels"] = channel_axis(x.shape, f"x in {path}") if channels == "auto" else channels
    white = pixel_scale(x)
    if white and pixels == "auto" and x.dtype != np.uint8:
        images = as_store(x[sample(np.arange(len(x)), x[0].size)], preparation)
        white = white if are_pixels(images, x.max(), white) else None
    if white and len({pixel_scale(part) for part in xs if part.any()}) > 1:
        raise BadInput(f"The images of {path} have another range in each split: scale them all alike.")
    if pixels == "in_range":
        return preparation | ({"divide_by": white} if white else {})
    if white and x.dtype.itemsize == 1:
        return preparation | Depth("bytes", white).as_preparation()
    return preparation | Depth("floats" if x.dtype.kind == "f" else "integers", white).as_preparation()


def _likeliest_kind(x: np.ndarray, path: Path | str, legacy: bool) -> str:
    if x.ndim <= 2:
        return "tokens" if not legacy and sequences.are_tokens(x) else "rows"
    if x.ndim == 4 or legacy:
        return "images"
    pixels = "divide_by" in _image_preparation([x], path, "auto", "auto")
    return "signals" if sequences.are_signals(x.shape, pixels) else "images"


def inputs_of(xs: list[np.ndarray], path: Path | str, keys: InputKeys) -> Inputs:
    """Joins the splits' arrays into one `Inputs`. Unless `keys` says what kind they are, the first split decides."""
    x = np.concatenate(xs) if xs[1:] else xs[0]
    kind = _likeliest_kind(xs[0], path, keys.legacy) if keys.kind == "auto" else keys.kind
    if (kind == "images" and x.ndim < 3) or (kind == "signals" and x.ndim > 3):
        raise BadInput(f"dataset.kind={kind} does not fit x in {path}, whose examples have the shape {x.shape[1:]}.")
    preparation: dict[str, Any] = {"source": "arrays"}
    if kind == "tokens":
        padding = keys.padding if isinstance(keys.padding, int) else None
        if keys.padding == "auto" and x.ndim == 2 and sequences.is_padded(x):
            padding = 0
        ids = np.concatenate([sequences.as_ids(part, f"x in {path}", padding=padding) for part in xs])
        return Inputs(ids, preparation, vocabulary=max(int(ids.max()), padding or 0) + 1, padding=padding)
    if kind == "images":
        preparation |= _image_preparation(xs, path, keys.channels, keys.pixels)
    elif kind == "signals":
        looks_last = x.ndim == 3 and sequences.are_signals(x.shape, pixels=False) and x.shape[2] < x.shape[1]
        likeliest = "last" if looks_last else "first"
        preparation |= {"kind": kind, "channels": likeliest if keys.channels == "auto" else keys.channels}
    elif x.ndim > 2:
        preparation["kind"] = kind
    return Inputs(as_store(x, preparation), preparation, pixels="divide_by" in preparation)


def _what_they_are(inputs: Inputs, x: np.ndarray) -> list[str]:
    """Returns a note on how the array was read, if it could have meant something else."""
    shape = inputs.store.shape[1:]
    if inputs.kind == "tokens":
        padding = "no padding" if inputs.padding is None else f"{inputs.padding} as padding"
        return [f"Read as token ids below {inputs.vocabulary:,} (dataset.kind), with {padding} (dataset.padding)."]
    if inputs.kind == "signals":
        return [f"Read as signals (dataset.kind) with {shape[0]} channel(s) of length {shape[1]:,} (dataset.channels)."]
    if inputs.kind == "images" and x.ndim == 3:
        return [f"Read as grey images of {shape[1]}×{shape[2]}. For signals, set dataset.kind=signals."]
    if x.ndim == 2 and x.dtype.kind in "iu" and x.min() >= 0:
        return ["Read as rows of amounts. For token ids, set dataset.kind=tokens."]
    return []


def notes_on(inputs: Inputs, x: np.ndarray, keys: InputKeys) -> list[str]:
    notes = []
    if not keys.legacy and (keys.kind == "auto" or inputs.kind in ("signals", "tokens")):
        notes += _what_they_are(inputs, x)
    if inputs.kind == "images" and not inputs.pixels:
        notes.append(MEASUREMENTS_NOTE)
    return notes


def targets_of(y: np.ndarray, path: Path | str, task: str) -> tuple[Targets, str]:
    """Returns the targets in an array, and a note on what they were taken for."""
    if task in ("auto", "classification") and is_one_hot(y):
        y, task = y.argmax(axis=1), "classification"
    targets = make_targets(y, task, f"y in {path}", any_numbering=True)
    return targets, describe(targets, "y", guessed=task == "auto" and (y.dtype.kind == "f" or not targets.classes))


def _read(path: Path, task: str, group: str | None, keys: InputKeys) -> Examples:
    file = ArrayFile(path)
    suffixes = {split: suffix for split in SUFFIXES if (suffix := file.suffix(split)) is not None}
    if "train" not in suffixes:
        raise BadInput(f"{path} must hold x and y, or x_train and y_train. It holds: {', '.join(file.names)}.")
    xs = [file.inputs(suffix) for suffix in suffixes.values()]
    ys = [file.labels(suffix, len(x)) for suffix, x in zip(suffixes.values(), xs, strict=True)]
    for name, arrays in ("x", xs), ("y", ys):
        if len({(array.shape[1:], array.dtype.kind == "U") for array in arrays}) > 1:
            found = ", ".join(f"{split} {a.dtype} {a.shape}" for split, a in zip(suffixes, arrays, strict=True))
            raise BadInput(f"The {name} arrays of {path} must be alike in every split, and are: {found}.")
    counts = dict(zip(suffixes, map(len, xs), strict=True))

    inputs = inputs_of(xs, path, keys)
    store = inputs.store
    y = np.concatenate(ys)
    if keys.legacy and task == "auto" and y.ndim == 2 and not is_one_hot(y):
        task = "regression"  # Release 0.1.0 had no multi-label task.
    targets, note = targets_of(y, path, task)
    return Examples(
        inputs=inputs,
        targets=targets,
        notes=(note, *notes_on(inputs, xs[0], keys)),
        fingerprints=fingerprints(store),
        given=given_splits(**counts),
        groups=_groups(file, group, counts["train"], len(store)) if group else None,
    )


def _groups(file: ArrayFile, name: str, train: int, total: int) -> np.ndarray:
    values = file[name]
    if values.shape != (train,):
        raise BadInput(f"dataset.group={name} has the shape {values.shape}: it must have {train:,} values, as x has.")
    return np.concatenate([np.unique(values, return_inverse=True)[1], -1 - np.arange(total - train)])
