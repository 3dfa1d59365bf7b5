"""A folder of the user's own pictures for PixMix."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from regbench.data.images.cache import in_batches
from regbench.data.images.decoding import Shape, decode
from regbench.data.images.listing import no_images, scan
from regbench.data.memo import remembered
from regbench.data.paths import existing
from regbench.errors import BadInput

MOST_BYTES = 4 * 10**9  # the paper's 14,000 pictures take 2.7 GB for images of 224 px


def read_pictures(key: str, folder: str, shape: Shape) -> Tensor:
    """Reads every image under the folder as bytes of `shape`. A sweep's runs share the result, so do not alter it."""
    path = existing(f"{key}=", folder)
    if not path.is_dir():
        raise BadInput(f"{key}={folder} is a file. Give a folder of pictures, or null for fractals.")
    tree = scan(path)
    if not (files := tuple(tree.all_images())):
        raise BadInput(f"{key}={no_images(tree)} Give a folder of pictures, or null for fractals.")
    if (size := len(files) * math.prod(shape)) > MOST_BYTES:
        raise BadInput(
            f"{key}={folder} has {len(files):,} pictures, which take {size / 1e9:.1f} GB decoded, and the most is "
            f"{MOST_BYTES / 1e9:g} GB. Give a folder with fewer."
        )
    try:
        return remembered(map(Path, files), _decode_all, files, shape)
    except (BadInput, OSError) as error:
        raise BadInput(f"{key}: {error}") from error


def _decode_all(files: tuple[str, ...], shape: Shape) -> Tensor:
    pictures = np.empty((len(files), *shape), np.uint8)
    decoded_shape = (3 if shape[0] == 3 else 1, *shape[1:])  # grey fills any other number of channels

    def fill(places: range) -> None:
        for place in places:
            pictures[place] = decode(files[place], decoded_shape, "crop")

    list(in_batches("Decoding the mixing pictures", fill, len(files)))
    return torch.from_numpy(pictures)
