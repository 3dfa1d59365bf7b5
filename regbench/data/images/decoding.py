"""Decodes image files of any size and mode into arrays of one shape."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from regbench.data.images.depth import ROUNDED, USUAL_WHITE, Depth, Kind, are_pixels, white_for
from regbench.data.limits import MOST_PIXELS
from regbench.errors import BadInput

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")  # not EPS, which Pillow hands to an interpreter
GREY_MODES = ("1", "L", "LA", "La", "I", "I;16", "I;16L", "I;16B", "I;16N", "F")
ORIENTATION, TURNED = 0x0112, (5, 6, 7, 8)  # EXIF's tag, and its values that swap height and width
PLANAR_CONFIGURATION = 284  # a TIFF's tag, which is 2 where each channel is stored apart
OTHER_BYTE_ORDER = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if sys.byteorder == "little" else ";16L"}
LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)
OVERSHOOT = 0.5  # how far past black or white, as a share of their distance, a new file's values may go
Shape = tuple[int, ...]  # channels, height, width


@contextmanager
def opened(file: str) -> Iterator[Image.Image]:
    """Opens an image, and turns any failure to read it inside the block into bad input that names the file."""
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
    """Returns an image's height and width once it is turned upright.

    Above `largest` they may be swapped, since finding a PNG's EXIF tag means decoding it.
    """
    with opened(file) as image:
        turned = max(image.size) <= largest and image.getexif().get(ORIENTATION) in TURNED
        return image.size if turned else image.size[::-1]


def is_grey(file: str) -> bool:
    with opened(file) as image:
        return image.mode in GREY_MODES


def kind_of(image: Image.Image) -> Kind:
    if image.mode == "F":
        return "floats"
    return "integers" if image.mode.startswith("I") or _is_deep_colour(image) else "bytes"


def decode(file: str, shape: Shape, resize: str, depth: Depth = ROUNDED) -> np.ndarray:
    with opened(file) as image:
        side = 2 * max(shape[1:])
        image.draft(None, (side, side))  # a JPEG decodes several times as fast at a fraction of its size
        return to_array(image, shape, resize, depth)


def to_array(image: Image.Image, shape: Shape, resize: str, depth: Depth = ROUNDED) -> np.ndarray:
    """Converts an image to an array: upright, over white where transparent, and cropped or stretched to `shape`."""
    if depth.dtype == np.float32:
        return _as_floats(image, shape, resize, depth)
    if depth.kind == "bytes" and kind_of(image) != "bytes":
        _check_fits_bytes(image)
    return _as_bytes(image, shape, resize)


def deep_values(image: Image.Image) -> np.ndarray:
    """Returns the values of an image of integers or floats, upright and with channels first."""
    if _is_deep_colour(image):
        return _deep_colour(image)
    values = np.asarray(ImageOps.exif_transpose(image), np.float32)[None]
    if not np.isfinite(values).all():
        raise BadInput(f"{_name(image)} holds NaN or infinity: every value must be finite. Fill those pixels in.")
    return values


def _as_bytes(image: Image.Image, shape: Shape, resize: str) -> np.ndarray:
    channels, height, width = shape
    image = ImageOps.exif_transpose(image) or image
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these, and does not scale them
        values = np.nan_to_num(np.asarray(image, np.float32))
        if image.mode != "F":
            values = values * (1 / 257)
        elif values.max() <= 1:
            values = values * 255
        image = Image.fromarray(values.round().clip(0, 255).astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = _fitted(image.convert("RGB" if channels == 3 else "L"), shape, resize)
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


def _as_floats(image: Image.Image, shape: Shape, resize: str, depth: Depth) -> np.ndarray:
    kind = kind_of(image)
    if kind == "bytes":
        if depth.white is None:
            raise BadInput(f"{_name(image)} has 8 bits, and this model takes {depth.kind} in its data's own units.")
        return _as_bytes(image, shape, resize) / np.float32(255)
    values = deep_values(image)
    if depth.white is not None:
        white = depth.white if kind == depth.kind else USUAL_WHITE[kind]
        if values.min() < -OVERSHOOT * white or values.max() > (1 + OVERSHOOT) * white:
            raise BadInput(f"{_extent(image, values)}, and this model takes pixels, from 0 to {white:,}.")
        values = values / np.float32(white)
    if len(values) > shape[0]:
        values = np.tensordot(LUMINANCE, values, 1)[None]
    return np.broadcast_to([np.asarray(_fitted(Image.fromarray(plane), shape, resize)) for plane in values], shape)


def _fitted(image: Image.Image, shape: Shape, resize: str) -> Image.Image:
    size, smooth = (shape[2], shape[1]), Image.Resampling.BILINEAR
    if image.size == size:
        return image
    return ImageOps.fit(image, size, smooth) if resize == "crop" else image.resize(size, smooth)


def _check_fits_bytes(image: Image.Image) -> None:
    kind, values = kind_of(image), deep_values(image)
    white = white_for(values.min(), values.max(), sixteen_bits=False) if kind == "floats" else USUAL_WHITE[kind]
    if white is None or values.min() < 0 or values.max() > white or not are_pixels(values[None], values.max(), white):
        raise BadInput(
            f"{_extent(image, values)}, and would be lost as the bytes that the other images are. "
            "Save all the images in one depth and one unit."
        )


def _is_deep_colour(image: Image.Image) -> bool:
    """Whether this is a colour file with 16 bits a channel, of which Pillow would give only the high bytes."""
    tiles = getattr(image, "tile", None)
    if not tiles or image.format not in ("PNG", "TIFF") or not getattr(image, "filename", None):
        return False
    return image.mode not in GREY_MODES and _layout(tiles[0].args).endswith(tuple(OTHER_BYTE_ORDER))


def _deep_colour(image: Any) -> np.ndarray:
    """Returns all 16 bits of a colour image, by decoding its file twice.

    The second time, Pillow is told that the bytes are in the other order, and so gives the low ones.
    """
    in_planes = image.format == "TIFF" and image.tag_v2.get(PLANAR_CONFIGURATION) == 2
    if in_planes or not _layout(image.tile[0].args).startswith("RGB"):
        raise BadInput(f"{_name(image)} has 16 bits in a layout that cannot be read whole. Save it as grey or RGB PNG.")
    with Image.open(image.filename) as high, Image.open(image.filename) as low:
        low.tile = [tile._replace(args=_in_other_order(tile.args)) for tile in low.tile]
        high_bytes, low_bytes = (np.asarray(ImageOps.exif_transpose(half), np.float32) for half in (high, low))
    values = (256 * high_bytes + low_bytes).transpose(2, 0, 1)
    if image.mode != "RGBA":
        return values[:3]
    opacity = values[3] / USUAL_WHITE["integers"]
    return values[:3] * opacity + USUAL_WHITE["integers"] * (1 - opacity)


def _layout(arguments: Any) -> str:
    """Returns Pillow's raw mode, such as RGB;16B, from the arguments of a PNG's or a TIFF's decoder."""
    return arguments if isinstance(arguments, str) else arguments[0]


def _in_other_order(arguments: Any) -> Any:
    layout = _layout(arguments)
    swapped = layout[:-4] + OTHER_BYTE_ORDER[layout[-4:]]
    return swapped if isinstance(arguments, str) else (swapped, *arguments[1:])


def _name(image: Image.Image) -> str:
    return f"The image {getattr(image, 'filename', '')}".strip()


def _extent(image: Image.Image, values: np.ndarray) -> str:
    return f"{_name(image)} runs from {values.min():g} to {values.max():g}"
