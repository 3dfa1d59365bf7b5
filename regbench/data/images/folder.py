"""`dataset=folder`: the user's images, with a folder for each class or with a table of labels."""

import math
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from xxhash import xxh3_64_hexdigest

from regbench.data.examples import TRAIN, Examples, Inputs
from regbench.data.images.cache import Decoded, cached, in_batches
from regbench.data.images.decoding import Shape, decode, deep_values, is_grey, kind_of, opened
from regbench.data.images.depth import BYTES, MEASUREMENTS_NOTE, ROUNDED, Depth, Kind, are_pixels, sample, white_for
from regbench.data.images.labels import Labelled, from_folders, label_tables
from regbench.data.images.listing import Tree, left_out, scan
from regbench.data.images.size import SMALLEST_SIDE, common_size
from regbench.data.limits import LARGEST_SIDE
from regbench.data.paths import existing
from regbench.data.source import Source
from regbench.errors import BadInput
from regbench.settings import Range

CACHE_FORMAT = 2


@dataclass(frozen=True, kw_only=True)
class Folder(Source):
    path: str
    labels: Literal["auto", "folders", "table"] = "auto"
    labels_path: str | None = None
    target: str | list[str] = "auto"
    group: str | None = "auto"
    size: Literal["auto", "small"] | list[Annotated[int, Range(SMALLEST_SIDE, LARGEST_SIDE)]]
    channels: Literal["auto", 1, 3]
    resize: Literal["crop", "stretch"]
    depth: Literal["auto", "rounded"] = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.size, list) and len(self.size) not in (1, 2):
            raise BadInput(f"dataset.size={self.size} will not do: it must be a side, or [height,width].")

    def read(self) -> Examples:
        path = existing("dataset.path=", self.path)
        if not path.is_dir():
            raise BadInput(f"dataset.path={path} is a file. Give the folder that the images are in or under.")
        tree = scan(path)
        found = self._labelled(tree)
        images, prints, _, depth = self._decoded(path, found)
        preparation = {"source": "images", "resize": self.resize, **depth.as_preparation()}
        if found.column:
            preparation["target"] = found.column
        made = f"{'grey' if images.shape[1] == 1 else 'colour'}, {images.shape[2]}×{images.shape[3]} px (dataset.size)"
        notes = [*found.notes, f"{len(images):,} images, made {made}."]
        if depth.white is None:
            notes.append(MEASUREMENTS_NOTE)
        return Examples(
            inputs=Inputs(images, preparation, pixels=depth.white is not None),
            targets=found.targets,
            fingerprints=prints,
            given=found.given,
            groups=found.groups,
            notes=(*notes, *left_out(tree, [*found.files, *found.tables])),
        )

    def _labelled(self, tree: Tree) -> Labelled:
        wanted = self.labels == "table" or self.labels_path is not None or self.target != "auto"
        if self.labels_path is not None:
            tables = [existing("dataset.labels_path=", self.labels_path)]
        else:
            tables = label_tables(tree)
        if tables and self.labels != "folders":
            from regbench.data.images.tabled import from_tables

            if found := from_tables(tree, tables, self.target, self.group, self.task, wanted):
                return found
        if wanted or self.group not in ("auto", "none", None):
            raise BadInput(
                f"{tree.path} has no table in use that names its images, as dataset.labels=table, dataset.target and "
                "dataset.group need. Give one as dataset.labels_path, with a column of file names."
            )
        return from_folders(tree, any_names=self.labels == "folders")

    def _decoded(self, path: Path, found: Labelled) -> Decoded:
        """Returns the decoded images, through a cache that is kept for each folder and choice of keys."""
        keys = (CACHE_FORMAT, path.resolve(), self.size, self.channels, self.resize, self.depth)
        cache = self.root_folder / "folders" / xxh3_64_hexdigest(repr(keys).encode())
        if Path(os.path.realpath(cache)).is_relative_to(path.resolve()):
            raise BadInput(f"dataset.root={self.root_folder} is inside dataset.path: put the cache elsewhere.")

        def survey() -> tuple[Shape, Depth]:
            with warnings.catch_warnings(action="ignore"):
                shape = self._shape([found.files[place] for place in np.flatnonzero(found.given == TRAIN)])
                return shape, ROUNDED if self.depth == "rounded" else _depth(found.files, shape, self.resize)

        return cached(cache, path, found.files, self.resize, survey)

    def _shape(self, files: list[str]) -> Shape:
        size = self.size if isinstance(self.size, list) else common_size(files)
        channels = (1 if all(map(is_grey, files)) else 3) if self.channels == "auto" else self.channels
        return channels, size[0], size[-1]


def _depth(files: list[str], shape: Shape, resize: str) -> Depth:
    """Chooses a folder's depth. Files that are all integers or all floats keep their values; others become bytes."""
    kind = _kind(files[0])
    if kind == "bytes" or any(_kind(file) != kind for file in files):
        return BYTES

    def extremes(places: range) -> list[tuple[float, float]]:
        return [_extremes(files[place]) for place in places]

    ends = np.concatenate(list(in_batches("Measuring images", extremes, len(files))))
    measurements = Depth(kind, None)
    if white := white_for(ends.min(), ends.max(), sixteen_bits=kind == "integers"):
        chosen = sample(np.arange(len(files)), math.prod(shape))
        if are_pixels(np.array([decode(files[at], shape, resize, measurements) for at in chosen]), ends.max(), white):
            return Depth(kind, white)
    return measurements


def _kind(file: str) -> Kind:
    with opened(file) as image:
        return kind_of(image)


def _extremes(file: str) -> tuple[float, float]:
    with opened(file) as image:
        values = deep_values(image)
    return values.min(), values.max()
