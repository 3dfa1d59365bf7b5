"""New examples, prepared as a run prepared its own. Nothing is fitted to them."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from regbench.data import arrays, sequences
from regbench.data.array_files import ArrayFile, read_npy
from regbench.data.images import decoding, labels, listing
from regbench.data.images.cache import write_images
from regbench.data.images.depth import Depth
from regbench.data.paths import existing
from regbench.data.schema import Schema
from regbench.data.source import as_tensor
from regbench.data.targets import check_flags, label_text
from regbench.errors import BadInput, refusing, suggest


class NewExamples(NamedTuple):
    inputs: Tensor  # as a store: bytes or float32, perhaps mapped from disk. Give `as_raw` a batch at a time.
    names: Sequence[str | int]  # each example's file, identifier, or row from 1
    named_by: str  # which of those: "file", "row" or a column's name
    targets: Tensor | None  # as `Split.targets`; None unless they were asked for and are there
    notes: tuple[str, ...] = ()  # for the user: what was left out or unknown


def read_new(schema: Schema, path: str | Path, targets: bool = False) -> NewExamples:
    """Reads new examples for a model from a table, an npz or npy file, an image or a folder of images."""
    path = existing("", path)
    suffix = path.suffix.lower()
    if suffix in (".npz", ".npy"):
        return _read_arrays(schema, path, targets)
    if suffix in listing.EXTENSIONS or (path.is_dir() and schema.kind == "images"):
        return _read_images(schema, path, targets)
    if schema.kind == "images":
        raise BadInput(f"{path} will not do: this model takes an image, a folder of images or an npz file.")
    if path.is_dir() and suffix != ".parquet":
        raise BadInput(f"{path} is a folder, and this model takes a table or an npz file.")
    from regbench.data.tables import new

    table = new.read(schema, path)
    table = new.with_targets(schema, table) if targets else table
    names, named_by = new.names(schema, table)
    truth = new.targets(schema, table) if targets else None
    store, notes = new.inputs(schema, table)
    return NewExamples(as_tensor(store), names, named_by, _tensor(truth), table.notes + notes)


def from_frame(schema: Schema, frame: Any) -> Tensor:
    """Returns the stored inputs for the rows of a pandas DataFrame."""
    if schema.kind == "images":
        raise BadInput("This model takes images, not a DataFrame.")
    from regbench.data.tables import files, new

    return as_tensor(new.inputs(schema, files.from_frame(frame, new.reading(schema)))[0])


def from_strings(schema: Schema, strings: Sequence[object]) -> Tensor:
    import pyarrow

    from regbench.data.text import Texts, encode

    for number, string in enumerate(strings):
        if not isinstance(string, str):
            raise BadInput(f"This model takes texts, and example {number} is {string!r:.60}.")
    with refusing("These texts cannot be read"):
        values = pyarrow.array(strings, pyarrow.large_string())
    return as_tensor(encode(Texts(values, "Example {}".format), schema.preparation, schema.padding)[0])


def from_ids(schema: Schema, x: np.ndarray, where: str) -> Tensor:
    """Checks token ids and returns them as stored inputs. If the run had padding, they may be padded to any length."""
    ids, length = sequences.as_ids(x, where, schema.vocabulary, schema.padding), schema.shape[0]
    if schema.padding is None and ids.shape[1] != length:
        raise BadInput(f"The examples in {where} have {ids.shape[1]:,} ids, and this model takes {length:,}.")
    longest = schema.preparation.get("max_tokens", length)
    if (too_long := (ids[:, longest:] != schema.padding).any(axis=1)).any():
        raise BadInput(f"Example {too_long.argmax()} of {where} goes beyond the {longest:,} ids that this model takes.")
    return as_tensor(ids)


def from_images(schema: Schema, images: Sequence[Any]) -> Tensor:
    """Returns the stored inputs for PIL images. One that is not loaded yet is read from its file, as in training."""
    shape, resize, depth = _image_preparation(schema, "A PIL image")
    store = np.empty((len(images), *shape), depth.dtype)
    for place, image in enumerate(images):
        if getattr(image, "tile", None) and image.filename and image.tell() == 0:
            store[place] = decoding.decode(image.filename, shape, resize, depth)
        else:
            store[place] = decoding.to_array(image, shape, resize, depth)
    return as_tensor(store)


def _tensor(values: np.ndarray | None) -> Tensor | None:
    return None if values is None else torch.from_numpy(values)


def _image_preparation(schema: Schema, what: str) -> tuple[tuple[int, ...], str, Depth]:
    if schema.kind != "images":
        raise BadInput(f"{what} will not do: this model takes a table or an npz file.")
    depth = Depth.of(schema)
    if schema.shape[0] not in (1, 3) or (depth.kind == "rounded" and not schema.pixels):
        raise BadInput(f"{what} will not do: this model takes arrays like those it was trained on, in an npz file.")
    return tuple(schema.shape), schema.preparation.get("resize", "crop"), depth


def _read_images(schema: Schema, path: Path, targets: bool) -> NewExamples:
    shape, resize, depth = _image_preparation(schema, str(path))
    truth, notes = None, []
    if path.is_file():
        files, names = [str(path)], [listing.readable(path.name)]
    elif path.is_dir():
        tree = listing.scan(path)
        if not (files := tree.all_images()):
            raise BadInput(listing.no_images(tree))
        if targets:
            files, truth = _labelled_images(schema, tree)
        notes = listing.left_out(tree, [*files, *map(str, labels.label_tables(tree))])
        names = [listing.readable(os.path.relpath(file, path)) for file in files]
    else:
        raise BadInput(f"{path} is neither an image file nor a folder.")
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:  # the mapping outlives the file's name
        decoded = Path(scratch, "images.npy")
        write_images(decoded, lambda at: decoding.decode(files[at], shape, resize, depth), len(files), shape, depth)
        store = np.load(decoded, mmap_mode="r")
    return NewExamples(as_tensor(store), names, "file", _tensor(truth), tuple(notes))


def _labelled_images(schema: Schema, tree: listing.Tree) -> tuple[list[str], np.ndarray | None]:
    """Returns the images that have a target, and those targets; or all the images, where none has."""
    if "target" in schema.preparation and (tables := labels.label_tables(tree)):
        from regbench.data.images.tabled import read_rows

        if found := read_rows(tree, tables, schema.preparation["target"], None, wanted=True):
            if len({row.split for row in found.rows}) > 1:
                raise BadInput(f"{tree.path} holds several splits. Give a folder with one split's images and table.")
            written = np.array([row.label for row in found.rows])
            return [row.file for row in found.rows], _known_targets(schema, written, f"The table in {tree.path}")
    files = tree.all_images()
    if not schema.classes or len(files) == len(tree.images):
        return files, None
    splits = labels.split_folders(tree)
    if list(splits) != ["train"]:
        raise BadInput(f"{tree.path} holds several splits. Give one, such as {list(splits.values())[-1].path}.")
    files, numbers = labels.in_class_folders(splits["train"], schema.classes)
    return files, np.array(numbers, np.int64)


def _read_arrays(schema: Schema, path: Path, targets: bool) -> NewExamples:
    """Reads new examples from an npy or npz file. Of a file with splits it takes test, or else dev, or else train."""
    y = None
    if path.suffix.lower() == ".npy":
        x = read_npy(path)
    else:
        file = ArrayFile(path)
        suffix = next((found for split in ("test", "dev", "train") if (found := file.suffix(split)) is not None), "")
        x = file.inputs(suffix)
        y = file.labels(suffix, len(x)) if targets and f"y{suffix}" in file.names else None
    truth = None if y is None else _array_targets(schema, y, path)
    if schema.kind == "tokens":
        return NewExamples(from_ids(schema, x, str(path)), range(1, len(x) + 1), "row", _tensor(truth))
    store = arrays.as_store(x, _array_preparation(schema, x, path))
    if store.shape[1:] != tuple(schema.shape):
        raise BadInput(
            f"The examples in {path} have the shape {x.shape[1:]}, and this model takes {tuple(schema.shape)}."
        )
    return NewExamples(as_tensor(store), range(1, len(x) + 1), "row", _tensor(truth))


def _array_preparation(schema: Schema, x: np.ndarray, path: Path) -> dict[str, Any]:
    """Returns the run's preparation, adjusted to this array's order of channels and scale of pixels."""
    preparation = dict(schema.preparation)
    fits = {"first": x.shape[1:], "last": (x.shape[-1], *x.shape[1:-1])}
    if len(orders := [order for order, shape in fits.items() if shape == tuple(schema.shape)]) == 1:
        preparation["channels"] = orders[0]
    if schema.pixels and x.ndim > 2:
        if (scale := arrays.pixel_scale(x)) is None:
            raise BadInput(f"{path} runs from {x.min():g} to {x.max():g}; this model takes pixels, 0 to 1 or 0 to 255.")
        if x.dtype.kind in "iu":  # whole numbers that happen to be dark keep the run's scale
            scale = max(scale, min(preparation.get("divide_by", 255), 65535 if x.dtype == np.uint16 else 255))
        preparation["divide_by"] = scale
    return preparation


def _array_targets(schema: Schema, y: np.ndarray, path: Path) -> np.ndarray:
    if schema.classes and arrays.is_one_hot(y):
        y = y.argmax(axis=1)
    outputs = 1 if schema.classes else schema.outputs
    if y[0].size != outputs or (not schema.classes and y.dtype.kind == "U"):
        raise BadInput(f"y in {path} is {y.dtype} of shape {y.shape}, which does not fit this {schema.task}.")
    return _known_targets(schema, y, f"y in {path}")


def _known_targets(schema: Schema, y: np.ndarray, where: str) -> np.ndarray:
    """Converts targets for a model: amounts and flags to floats, and names of classes to the model's numbers."""
    if not schema.classes:
        try:
            values = y.reshape(len(y), -1).astype(np.float32)
        except ValueError as error:
            raise BadInput(f"{where} must hold numbers, since this is a {schema.task} model: {error}.") from error
        if schema.labels:
            check_flags(values, schema.labels, where)
        return values
    written, codes = np.unique(y, return_inverse=True)
    numbers = {name: number for number, name in enumerate(schema.classes)}
    if not any(name.lstrip("-").isdigit() for name in numbers):  # then a number is a class's place
        numbers |= {str(number): number for number in range(len(schema.classes))}
    names = list(map(label_text, written.tolist()))
    if unknown := sorted(set(names) - numbers.keys()):
        hint = suggest(unknown[0], schema.classes)
        raise BadInput(f"{where} holds {unknown[0]!r}, which is not a class of this model. {hint}")
    return np.array([numbers[name] for name in names])[codes]
