"""Brings the `dataset` node of a stored config up to date, so that it gives the data that its run was trained on."""

from typing import Any

FOLDER, NPZ = "regbench.data.images.folder.Folder", "regbench.data.arrays.Npz"
FORMAT_1_KEYS: dict[str, dict[str, Any]] = {  # for each source, the keys that it has gained, set to read as it did
    FOLDER: {"labels": "folders", "labels_path": None, "target": "auto", "group": "none", "depth": "rounded"},
    NPZ: {"pixels": "in_range"},
}


def from_format_1(node: dict[str, Any]) -> dict[str, Any]:
    node = FORMAT_1_KEYS.get(node.get("_target_", ""), {}) | node
    if node.get("_target_") == FOLDER and node.get("size") == "auto":
        node["size"] = "small"
    return node
