"""Brings the `dataset` node of a stored config up to date, so that it gives the data that its run was trained on."""

from typing import Any

FOLDER, NPZ = "regbench.data.images.folder.Folder", "regbench.data.arrays.Npz"
CSV = "regbench.data.tables.source.Csv"
UNCHANGED = ("regbench.data.named.", "regbench.data.synthetic.")
READ_AS_CSV = (".json", ".jsonl", ".ndjson", ".arff")
OLD_SPLITS = {"overlap": "keep", "legacy": True}
FORMAT_1_KEYS: dict[str, dict[str, Any]] = {  # for each source, the keys that it has gained, set to read as it did
    FOLDER: {"labels": "folders", "labels_path": None, "target": "auto", "group": "none", "depth": "rounded"},
    NPZ: {"pixels": "in_range"},
    CSV: {"time": "none", "text": "none", "keep": [], "outliers": "keep"},
}


def from_format_1(node: dict[str, Any]) -> dict[str, Any]:
    source = str(node.get("_target_"))
    if source.startswith(UNCHANGED):
        return dict(node)
    node = OLD_SPLITS | FORMAT_1_KEYS.get(source, {}) | node
    if source == FOLDER and node.get("size") == "auto":
        node["size"] = "small"
    if source == CSV and node.get("group") is None:
        node["group"] = "none"
    if source == CSV and node.get("delimiter") == "auto" and str(node.get("path")).lower().endswith(READ_AS_CSV):
        node["delimiter"] = "comma"
    return node
