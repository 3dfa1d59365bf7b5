"""What `dataset.size=auto` means for a folder of images."""

import os
import warnings
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from regbench.data.images.listing import scan
from regbench.data.limits import LARGEST_SIDE
from regbench.files import user_path

FOLDER = "regbench.data.images.folder.Folder"
SMALLEST_SIDE, USUAL_SIDE, LARGEST_KEPT = 4, 64, 96
SIZES_SAMPLED = 200


def size_for(dataset_node: Mapping[str, Any], wanted_side: int | None) -> dict[str, Any]:
    """Returns the node with a folder's `size=auto` set to a pretrained model's side, or to the images' own size."""
    node = dict(dataset_node)
    if wanted_side is None or node.get("_target_") != FOLDER or node.get("size") != "auto":
        return node
    path = user_path(str(node.get("path")))
    if os.path.isdir(path) and (files := scan(path).all_images()):  # noqa: PTH112 (Path's own raises on a long name)
        size = common_size(files, largest_kept=wanted_side, largest_side=min(wanted_side, LARGEST_SIDE))
        node["size"] = [max(side, SMALLEST_SIDE) for side in size]
    return node


def common_size(
    files: Sequence[str], largest_kept: int = LARGEST_KEPT, largest_side: int = USUAL_SIDE
) -> tuple[int, int]:
    """Returns the height and width to give all these images.

    Images of one size keep it, up to `largest_kept`. Others get a square that does not enlarge a typical one.
    """
    from regbench.data.images.decoding import upright_size

    with warnings.catch_warnings(action="ignore"):
        sizes = [upright_size(file, largest_kept) for file in files[:: 1 + len(files) // SIZES_SAMPLED]]
    if len(set(sizes)) == 1 and max(sizes[0]) <= largest_kept:
        return sizes[0]
    side = min(largest_side, int(median(map(min, sizes))))
    return side, side
