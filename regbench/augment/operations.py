"""The operations that every policy draws from, and what a magnitude means for each."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from regbench.augment import colour, geometry
from regbench.augment.geometry import Interpolation
from regbench.augment.groups import by_group

MOVES = {
    "ShearX": geometry.shear_x,
    "ShearY": geometry.shear_y,
    "TranslateX": geometry.translate_x,
    "TranslateY": geometry.translate_y,
    "Rotate": geometry.rotate,
}
ENHANCEMENTS = {
    "Brightness": colour.brightness,
    "Color": colour.color,
    "Contrast": colour.contrast,
    "Sharpness": colour.sharpness,
}
RECOLOURINGS = ENHANCEMENTS | {
    "Posterize": colour.posterize,
    "Solarize": colour.solarize,
    "AutoContrast": colour.autocontrast,
    "Equalize": colour.equalize,
    "Invert": colour.invert,
}
OPERATIONS = ("Identity", *MOVES, *RECOLOURINGS)  # an operation's number is its place here
IDENTITY = OPERATIONS.index("Identity")
WITHOUT_MAGNITUDE = ("Identity", "AutoContrast", "Equalize", "Invert")
SIGNED = np.array([name in MOVES or name in ENHANCEMENTS for name in OPERATIONS])  # these get a random sign


@dataclass(frozen=True)
class Scale:
    """The amount of each operation at the top magnitude. The defaults are AutoAugment's."""

    bins: int = 10
    shear: float = 0.3
    shift: float = 150 / 331  # of the side
    shift_pixels: float = 0  # added to that
    degrees: float = 30
    enhancement: float = 0.9
    bits: tuple[int, int] = (8, 4)  # at the lowest magnitude and at the top
    interpolation: Interpolation = "nearest"


def numbers(*, without: tuple[str, ...]) -> np.ndarray:
    """Returns the numbers of all the operations except those named in `without`."""
    return np.array([number for number, name in enumerate(OPERATIONS) if name not in without])


@cache
def amounts(scale: Scale, height: int, width: int) -> np.ndarray:
    """Returns a table of amounts, with a row for each operation and a column for each magnitude."""
    ends: dict[str, tuple[float, float]] = {
        **dict.fromkeys(ENHANCEMENTS, (0, scale.enhancement)),
        "ShearX": (0, scale.shear),
        "ShearY": (0, scale.shear),
        "TranslateX": (0, scale.shift * width + scale.shift_pixels),
        "TranslateY": (0, scale.shift * height + scale.shift_pixels),
        "Rotate": (0, scale.degrees),
        "Solarize": (255, 0),
    }
    rows = {name: torch.linspace(*ends.get(name, (0, 0)), scale.bins).double().numpy() for name in OPERATIONS}
    rows["Posterize"] = scale.bits[0] - np.linspace(0, scale.bits[0] - scale.bits[1], scale.bins).round()
    return np.stack(list(rows.values()))


def apply(images: Tensor, operations: np.ndarray, amounts: np.ndarray, interpolation: Interpolation) -> Tensor:
    """Returns a copy of the images, each changed by its own operation and amount."""

    def change(operation: int, group: Tensor, positions: np.ndarray) -> Tensor:
        name = OPERATIONS[operation]
        if name in MOVES:
            return MOVES[name](group, amounts[positions], interpolation)
        return RECOLOURINGS[name](group, amounts[positions])

    return by_group(images, np.where(SIGNED[operations] & (amounts == 0), IDENTITY, operations), change)


def step(
    images: Tensor, operations: np.ndarray, magnitudes: np.ndarray | int, scale: Scale, host: np.random.Generator
) -> Tensor:
    """Applies each image's operation at a magnitude on `scale`, in a random direction if the operation has one."""
    sizes = amounts(scale, *images.shape[-2:])[operations, magnitudes]
    backward = SIGNED[operations] & (host.random(len(images)) < 0.5)
    return apply(images, operations, np.where(backward, -sizes, sizes), scale.interpolation)
