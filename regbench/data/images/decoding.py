"""Image files of any size and mode as bytes of one shape."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from shutil import disk_usage

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from psutil import cpu_count

from regbench.data.examples import fingerprints
from regbench.data.limits import MOST_PIXELS
from regbench.errors import BadInput
from regbench.progress import silent, working

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")  # not EPS, which Pillow hands to an interpreter
GREY_MODES = ("1", "L", "LA", "La", "I", "I;16", "I;16L", "I;16B", "I;16N", "F")
ORIENTATION, TURNED = 0x0112, (5, 6, 7, 8)  # EXIF's tag, and its values that swap height and width
MOST_THREADS, BATCH = 8, 32
Shape = tuple[int, ...]  # channels, height, width


@contextmanager
def opened(file: str) -> Iterator[Image.Image]:
    """Whatever goes wrong with the image inside the block is bad input that names it."""
    Image.init()
    too_large = f"{file} has more than the limit of {MOST_PIXELS:,} pixels. Shrink or remove it."
    try:
        with Image.open(file, formats=[name for name in FORMATS if name in Image.OPEN]) as image:
            if image.width * image.height > MOST_PIXELS:
                raise BadInput(too_large)
            yield image
    except BadInput:
        raise
    except Image.DecompressionBombError:
        raise BadInput(too_large) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        cause = "it is not an image" if isinstance(error, UnidentifiedImageError) else error
        raise BadInput(f"The image {file} is damaged or unreadable: {cause}. Replace or remove it.") from error


def upright_size(file: str, largest: int) -> tuple[int, int]:
    """Height and width. Above `largest` they may be swapped, since finding a PNG's EXIF tag means decoding it."""
    with opened(file) as image:
        turned = max(image.size) <= largest and image.getexif().get(ORIENTATION) in TURNED
        return image.size if turned else image.size[::-1]


def decode(file: str, shape: Shape, resize: str) -> np.ndarray:
    with opened(file) as image:
        side = 2 * max(shape[1:])
        image.draft(None, (side, side))  # a JPEG decodes several times as fast at a fraction of its size
        return to_array(image, shape, resize)


def to_array(image: Image.Image, shape: Shape, resize: str) -> np.ndarray:
    """Upright, over white where it is transparent, and cropped about its centre or stretched to `shape`."""
    channels, height, width = shape
    image = ImageOps.exif_transpose(image) or image
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these, and does not scale them
        values = np.nan_to_num(np.asarray(image, np.float32))
        scale = 1 / 257 if image.mode != "F" else 255 if values.max() <= 1 else 1
        image = Image.fromarray((values * scale).round().clip(0, 255).astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB" if channels == 3 else "L")
    if image.size != (width, height):
        smooth = Image.Resampling.BILINEAR
        image = (
            ImageOps.fit(image, (width, height), smooth) if resize == "crop" else image.resize((width, height), smooth)
        )
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


def decode_into(path: Path, files: Sequence[str], shape: Shape, resize: str) -> np.ndarray:
    """Writes the images to an `.npy` file, a few at a time, and returns their fingerprints."""
    each = int(np.prod(shape))
    if (needed := each * len(files)) > (free := disk_usage(path.parent).free):
        raise BadInput(
            f"{len(files):,} images of {shape[1]}×{shape[2]} px take {needed / 1e9:,.1f} GB decoded, and "
            f"{path.parent} has {free / 1e9:,.1f} GB free. Lower dataset.size, or set dataset.root to a larger disk."
        )
    with path.open("wb") as out:
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(files), *shape)}
        np.lib.format.write_array_header_1_0(out, header)
        offset = out.tell()

    def write(start: int) -> np.ndarray:
        batch = np.ascontiguousarray([decode(file, shape, resize) for file in files[start : start + BATCH]])
        with path.open("r+b") as out:
            out.seek(offset + start * each)
            out.write(batch.data)
        return fingerprints(batch)

    prints = []
    with (
        warnings.catch_warnings(action="ignore"),  # of odd EXIF data, say; the pixels decide
        (working if len(files) > BATCH else silent)("Decoding images", len(files)) as advance,
        ThreadPoolExecutor(min(MOST_THREADS, cpu_count() or 1)) as pool,  # Pillow decodes outside the GIL
    ):
        try:
            for done in pool.map(write, range(0, len(files), BATCH)):
                prints.append(done)
                advance(len(done))
        finally:
            pool.shutdown(cancel_futures=True)
    return np.concatenate(prints)
