"""Decoded images, in a file that is mapped from disk. Only the images that have changed are decoded again."""

import json
import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from shutil import disk_usage
from typing import NamedTuple, TypeVar
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock
from psutil import cpu_count
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from regbench.data.examples import fingerprints
from regbench.data.images.decoding import Shape, decode
from regbench.data.images.depth import Depth
from regbench.errors import BadInput
from regbench.files import replacing
from regbench.progress import silent, working

T = TypeVar("T")
MOST_THREADS, BATCH = 8, 32
INDEX = "index.npz"


class Decoded(NamedTuple):
    images: np.ndarray
    fingerprints: np.ndarray
    states: np.ndarray  # for each image, a hash of its file's name, size and times
    depth: Depth


def in_batches(title: str, work: Callable[[range], T], count: int) -> Iterator[T]:
    """Runs `work` in threads on small ranges of `count` files, and yields the results in order.

    Threads help because Pillow decodes outside the GIL.
    """
    batches = [range(start, min(start + BATCH, count)) for start in range(0, count, BATCH)]
    with (
        warnings.catch_warnings(action="ignore"),  # of odd EXIF data, say; the pixels decide
        (working if count > BATCH else silent)(title, count) as advance,
        ThreadPoolExecutor(min(MOST_THREADS, cpu_count() or 1)) as pool,
    ):
        try:
            for batch, result in zip(batches, pool.map(work, batches), strict=True):
                yield result
                advance(len(batch))
        finally:
            pool.shutdown(cancel_futures=True)


def write_images(path: Path, image: Callable[[int], np.ndarray], count: int, shape: Shape, depth: Depth) -> np.ndarray:
    """Writes `image(0)`, `image(1)` and so on to an `.npy` file, and returns their fingerprints."""
    each = math.prod(shape) * depth.dtype.itemsize
    if (needed := each * count) > (free := disk_usage(path.parent).free):
        raise BadInput(
            f"{count:,} images of {shape[1]}×{shape[2]} px take {needed / 1e9:,.1f} GB decoded, and "
            f"{path.parent} has {free / 1e9:,.1f} GB free. Lower dataset.size, or set dataset.root to a larger disk."
        )
    with path.open("wb") as out:
        header = {"descr": depth.dtype.str, "fortran_order": False, "shape": (count, *shape)}
        np.lib.format.write_array_header_1_0(out, header)
        offset = out.tell()

    def write(places: range) -> np.ndarray:
        batch = np.ascontiguousarray([image(place) for place in places], depth.dtype)
        with path.open("r+b") as out:
            out.seek(offset + places.start * each)
            out.write(batch.data)
        return fingerprints(batch)

    return np.concatenate(list(in_batches("Decoding images", write, count)))


def cached(
    cache: Path, folder: Path, files: Sequence[str], resize: str, survey: Callable[[], tuple[Shape, Depth]]
) -> Decoded:
    """Returns the decoded images of these files of `folder`, from the cache where they are unchanged.

    `survey` finds their shape and depth, and is called only if any has changed.
    """
    prefix = len(str(folder))
    states = np.array([_state(file, prefix) for file in files], np.uint64)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "lock"):
            before = _load(cache)
            if before and np.array_equal(before.states, states):
                return before
            shape, depth = survey()
            alike = before and (before.images.shape[1:], before.depth) == (shape, depth)
            if before and not (alike and disk_usage(cache).free > 2 * before.images.nbytes):
                before = None
            return _write(cache, files, states, before, shape, resize, depth)
    except OSError as error:
        raise BadInput(f"The decoded images cannot be kept in {cache}: {error}. Set dataset.root.") from error


def _write(
    cache: Path,
    files: Sequence[str],
    states: np.ndarray,
    before: Decoded | None,
    shape: Shape,
    resize: str,
    depth: Depth,
) -> Decoded:
    """Writes the cache, reusing the unchanged images of `before`. The index is written last, to mark it complete."""
    unchanged = {state: row for row, state in enumerate(before.states.tolist())} if before else {}

    def image(place: int) -> np.ndarray:
        row = unchanged.get(int(states[place]))
        return before.images[row] if before and row is not None else decode(files[place], shape, resize, depth)

    path = _images_file(cache, states)
    if not before:
        (cache / INDEX).unlink(missing_ok=True)
    _remove_images(cache, kept=_images_file(cache, before.states) if before else None)
    try:
        prints = write_images(path, image, len(files), shape, depth)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    with replacing(cache / INDEX) as index:
        np.savez(index, fingerprints=prints, states=states, depth=json.dumps(depth))
    _remove_images(cache, kept=path)
    return Decoded(np.load(path, mmap_mode="r"), prints, states, depth)


def _load(cache: Path) -> Decoded | None:
    try:
        with np.load(cache / INDEX) as index:
            images = np.load(_images_file(cache, index["states"]), mmap_mode="r")
            return Decoded(images, index["fingerprints"], index["states"], Depth(*json.loads(str(index["depth"]))))
    except (FileNotFoundError, ValueError, EOFError, KeyError, BadZipFile):
        return None


def _images_file(cache: Path, states: np.ndarray) -> Path:
    """Returns the cache file for this state of the folder.

    Each state has its own name, since another run may still have the last one mapped.
    """
    return cache / f"{xxh3_64_hexdigest(states.tobytes())}.npy"


def _remove_images(cache: Path, kept: Path | None) -> None:
    for stale in set(cache.glob("*.npy")) - {kept}:
        with suppress(PermissionError):  # Windows keeps a file that is mapped
            stale.unlink()


def _state(file: str, prefix: int) -> int:
    try:
        stat = os.stat(file)  # noqa: PTH116 (making a Path takes longer than the call)
    except OSError as error:
        raise BadInput(f"The image {file} cannot be read: {error.strerror}. Replace or remove it.") from error
    return xxh3_64_intdigest(repr((file[prefix:], stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
