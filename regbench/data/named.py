"""Public image sets. torchvision downloads them; reading them needs only numpy, which saves its slow import."""

import io
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from regbench.data.examples import Examples, Inputs, Targets, fingerprints, given_splits
from regbench.data.memo import remembered
from regbench.data.source import Source
from regbench.errors import BadInput

FASHION = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")
DIGITS = tuple("0123456789")
FASHION_SMALL = Path(__file__).parent / "fashion_small" / "images.npz"
IDX_FILES = ("train-images-idx3-ubyte", "t10k-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-labels-idx1-ubyte")


def _examples(images: np.ndarray, labels: np.ndarray, classes: tuple[str, ...], test: int) -> Examples:
    """Makes `Examples` of labelled images, of which the last `test` are the test split."""
    if len(images) != len(labels) or labels.min() < 0 or labels.max() >= len(classes):
        raise ValueError("the labels do not fit the images")
    return Examples(
        inputs=Inputs(images, {"source": "images", "resize": "crop"}, pixels=True),
        targets=Targets(labels.astype(np.int64), classes),
        fingerprints=fingerprints(images),
        given=given_splits(len(images) - test, test=test),
    )


def _read_small() -> Examples:
    with np.load(FASHION_SMALL) as file:
        return _examples(file["images"], file["labels"], FASHION, int(file["test"]))


def _read_idx(files: list[Path], classes: tuple[str, ...]) -> Examples:
    labels = [np.fromfile(file, np.uint8, offset=8) for file in files[2:]]
    images = np.empty((sum(map(len, labels)), 1, 28, 28), np.uint8)
    for file, part in zip(files[:2], np.split(images, [len(labels[0])]), strict=True):
        with file.open("rb") as stream:
            header = np.frombuffer(stream.read(16), ">i4").tolist()
            if header != [2051, len(part), 28, 28] or stream.readinto(part.data) != part.size:
                raise ValueError(f"{file.name} does not hold an image for each label")
    return _examples(images, np.concatenate(labels), classes, len(labels[1]))


class _ArraysOnly(pickle.Unpickler):
    """CIFAR is published as pickles. This rebuilds their arrays and refuses every other object."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) in {("numpy._core.multiarray", "_reconstruct"), ("numpy", "ndarray"), ("numpy", "dtype")}:
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it holds a {module}.{name}")


def _read_cifar(files: list[Path], prefix: str) -> Examples:
    *batches, meta = (_ArraysOnly(io.BytesIO(file.read_bytes()), encoding="latin1").load() for file in files)
    images = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
    labels = np.concatenate([batch[f"{prefix}labels"] for batch in batches])
    return _examples(images, labels, tuple(meta[f"{prefix}label_names"]), len(batches[-1]["data"]))


def _read_svhn(files: list[Path]) -> Examples:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        parts = [loadmat(file) for file in files]
    except MatReadError as error:
        raise ValueError(error) from error
    labels = np.concatenate([part["y"][:, 0] % 10 for part in parts])  # the digit 0 is stored as 10
    images = np.empty((len(labels), 3, 32, 32), np.uint8)
    np.concatenate([part["X"].transpose(3, 2, 0, 1) for part in parts], out=images)
    return _examples(images, labels, DIGITS, len(parts[1]["y"]))


class Layout(NamedTuple):
    torchvision_class: str
    folder: str
    files: tuple[str, ...]
    read: Callable[[list[Path]], Examples]


LAYOUTS = {
    "fashion_mnist": Layout("FashionMNIST", "FashionMNIST/raw", IDX_FILES, lambda files: _read_idx(files, FASHION)),
    "mnist": Layout("MNIST", "MNIST/raw", IDX_FILES, lambda files: _read_idx(files, DIGITS)),
    "cifar10": Layout(
        "CIFAR10",
        "cifar-10-batches-py",
        (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch", "batches.meta"),
        lambda files: _read_cifar(files, ""),
    ),
    "cifar100": Layout("CIFAR100", "cifar-100-python", ("train", "test", "meta"), lambda f: _read_cifar(f, "fine_")),
    "svhn": Layout("SVHN", "", ("train_32x32.mat", "test_32x32.mat"), _read_svhn),
}


@dataclass(frozen=True, kw_only=True)
class Published(Source):
    """A public data set. Its splits stay as published, so that figures can be compared with other people's."""

    overlap: Literal["drop", "keep"] = "keep"


@dataclass(frozen=True, kw_only=True)
class FashionSmall(Published):
    def read(self) -> Examples:
        return remembered([FASHION_SMALL], _read_small)


@dataclass(frozen=True, kw_only=True)
class Named(Published):
    name: Literal["fashion_mnist", "mnist", "cifar10", "cifar100", "svhn"]

    def read(self) -> Examples:
        layout = LAYOUTS[self.name]
        files = tuple(self.root_folder / layout.folder / name for name in layout.files)
        if not all(map(os.path.isfile, files)):
            self._download(layout, files)
        try:
            return remembered(files, _read, layout, files)
        except (OSError, ValueError, EOFError, LookupError, TypeError, pickle.UnpicklingError) as error:
            raise BadInput(
                f"The files of dataset={self.name} in {files[0].parent} are damaged: {error}. "
                f"Delete them ({', '.join(layout.files)}), and they will be downloaded again."
            ) from error

    def _download(self, layout: Layout, files: tuple[Path, ...]) -> None:
        """Downloads the set into a scratch folder and then moves it, so an interruption leaves no partial file."""
        from tempfile import TemporaryDirectory

        from filelock import FileLock
        from torchvision import datasets

        kind, root = getattr(datasets, layout.torchvision_class), self.root_folder
        try:
            files[0].parent.mkdir(parents=True, exist_ok=True)
            with FileLock(root / f".{self.name}.lock"), TemporaryDirectory(dir=root, prefix=".download") as scratch:
                if all(file.is_file() for file in files):  # another process fetched them while this one waited
                    return
                with redirect_stdout(sys.stderr):
                    for split in [{"split": "train"}, {"split": "test"}] if self.name == "svhn" else [{}]:
                        kind(scratch, download=True, **split)
                for file in files:
                    (scratch / file.relative_to(root)).replace(file)
        except (OSError, RuntimeError, HTTPException) as error:
            raise BadInput(
                f"dataset={self.name} could not be downloaded into dataset.root={root}: {' '.join(str(error).split())}"
                "\nCheck the network, set dataset.root to a folder that holds it in torchvision's layout, "
                "or use dataset=fashion_small, which needs no download."
            ) from error


def is_downloaded(name: object, root: object) -> bool:
    """Whether all the files of this named set are in this folder, so that loading it needs no download."""
    layout = LAYOUTS.get(str(name))
    return bool(layout and all(os.path.isfile(Path(str(root), layout.folder, file)) for file in layout.files))  # noqa: PTH113


def _read(layout: Layout, files: tuple[Path, ...]) -> Examples:
    return layout.read(list(files))
