"""Brings the `dataset` node of a stored config up to date, so that it gives the data that its run was trained on."""

from typing import Any


def from_format_1(node: dict[str, Any]) -> dict[str, Any]:
    return dict(node)
