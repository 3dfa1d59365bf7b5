"""`dataset=folder`: the user's images, decoded once into a cache that is mapped from disk."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from filelock import FileLock
from xxhash import xxh3_64_hexdigest

from regbench.data.examples import Examples, Inputs, given_splits
from regbench.data.images.decoding import GREY_MODES, Shape, decode_into, opened
from regbench.data.images.listing import Tree, labelled, left_out, no_images, scan, split_folders
from regbench.data.images.size import SMALLEST_SIDE, common_size
from regbench.data.limits import LARGEST_SIDE
from regbench.data.paths import existing
from regbench.data.source import Source
from regbench.data.targets import class_targets, describe
from regbench.errors import BadInput
from regbench.settings import Auto, Range

CACHE_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Folder(Source):
    path: str
    size: Auto | list[Annotated[int, Range(SMALLEST_SIDE, LARGEST_SIDE)]]
    channels: Literal["auto", 1, 3]
    resize: Literal["crop", "stretch"]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size != "auto" and len(self.size) not in (1, 2):
            raise BadInput(f"dataset.size={self.size} will not do: it must be a side, or [height,width].")

    def read(self) -> Examples:
        path = existing("dataset.path=", self.path)
        if not path.is_dir():
            raise BadInput(f"dataset.path={path} is a file. Give the folder that has a folder for each class.")
        tree = scan(path)
        splits = split_folders(tree)
        classes = _classes(splits["train"])
        parts = {split: labelled(folder, classes) for split, folder in splits.items()}
        files = [file for files, _ in parts.values() for file in files]
        labels = np.array([label for _, labels in parts.values() for label in labels])
        targets = class_targets(classes, labels, str(path))
        store, prints = self._decoded(path, files, parts["train"][0])
        made = f"{'grey' if store.shape[1] == 1 else 'colour'}, {store.shape[2]}×{store.shape[3]} px (dataset.size)"
        return Examples(
            inputs=Inputs(store, {"source": "images", "resize": self.resize}, pixels=True),
            targets=targets,
            fingerprints=prints,
            given=given_splits(**{split: len(files) for split, (files, _) in parts.items()}),
            notes=(describe(targets, "folder"), f"{len(files):,} images, made {made}.", *left_out(tree, files)),
        )

    def _decoded(self, path: Path, files: list[str], train: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """There is one cache for each folder and choice of keys. It is named after the state of every file."""
        keys = (CACHE_FORMAT, path.resolve(), self.size, self.channels, self.resize)
        cache = self.root_folder / "folders" / xxh3_64_hexdigest(repr(keys).encode())
        if cache.resolve().is_relative_to(path.resolve()):
            raise BadInput(f"dataset.root={self.root_folder} is inside dataset.path: put the cache elsewhere.")
        state = xxh3_64_hexdigest(repr([_state(file, len(str(path))) for file in files]).encode())
        images, prints = cache / f"{state}.npy", cache / f"{state}.fingerprints.npy"
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with FileLock(cache / "lock"):
                try:
                    return np.load(images, mmap_mode="r"), np.load(prints)
                except (FileNotFoundError, ValueError, EOFError):
                    for stale in cache.glob("*.npy"):
                        stale.unlink()
                try:  # the fingerprints come last, and so mark a whole cache
                    np.save(prints, decode_into(images, files, self._shape(train), self.resize))
                finally:
                    if not prints.exists():
                        images.unlink(missing_ok=True)
                return np.load(images, mmap_mode="r"), np.load(prints)
        except OSError as error:
            raise BadInput(f"The decoded images cannot be kept in {cache}: {error}. Set dataset.root.") from error

    def _shape(self, files: list[str]) -> Shape:
        with warnings.catch_warnings(action="ignore"):
            channels = (1 if all(map(_is_grey, files)) else 3) if self.channels == "auto" else self.channels
        return (channels, *common_size(files)) if self.size == "auto" else (channels, self.size[0], self.size[-1])


def _classes(tree: Tree) -> tuple[str, ...]:
    if not tree.all_images():
        raise BadInput(f"{no_images(tree)} It needs a folder of images for each class.")
    if not tree.folders:
        raise BadInput(f"{tree.path} has images but no class folders. Give the folder above it, or sort them.")
    for folder in tree.folders.values():
        if not folder.all_images():
            raise BadInput(f"{no_images(folder)} Each folder is a class: fill it or remove it.")
    return tuple(sorted(tree.folders))


def _state(file: str, prefix: int) -> tuple[str, int, int, int]:
    try:
        stat = os.stat(file)  # noqa: PTH116 (making a Path takes longer than the call)
    except OSError as error:
        raise BadInput(f"The image {file} cannot be read: {error.strerror}. Replace or remove it.") from error
    return file[prefix:], stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _is_grey(file: str) -> bool:
    with opened(file) as image:
        return image.mode in GREY_MODES
