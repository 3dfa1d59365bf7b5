"""An AutoAugment policy: applying it, saying it in words, and its file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from regbench.augment import operations
from regbench.augment.operations import IDENTITY, OPERATIONS, SIGNED, WITHOUT_MAGNITUDE, Scale
from regbench.errors import BadInput, suggest
from regbench.files import replacing, user_path

FORMAT = 1
POLICY_FILE = "policy.json"
PUBLISHED = {path.stem: path for path in sorted((Path(__file__).parent / "published").glob("*.json"))}
SCALE = Scale()
MOST_BYTES = 2**20
MOST_STEPS = 16
EXAMPLE = '{"format": 1, "sub_policies": [[["Rotate", 0.7, 2], ["Invert", 0.1, null]]]}'


class Step(NamedTuple):
    operation: str
    probability: float
    magnitude: int | None  # None for an operation that has none

    def in_words(self, channels: int, height: int, width: int) -> str | None:
        """Describes the step in words, or returns None if it does nothing to images of this shape."""
        number = OPERATIONS.index(self.operation)
        amount = operations.amounts(SCALE, height, width)[number, self.magnitude or 0]
        idle = {
            "Identity": True,
            "Color": channels == 1 or amount == 0,
            "Posterize": amount == 8,
            "TranslateX": amount < 1,
            "TranslateY": amount < 1,
        }.get(self.operation, SIGNED[number] and amount == 0)
        if idle or not self.probability:
            return None
        action = {
            "ShearX": f"shear sideways by ±{amount:.2f}",
            "ShearY": f"shear vertically by ±{amount:.2f}",
            "TranslateX": f"shift sideways by ±{int(amount)} px",
            "TranslateY": f"shift vertically by ±{int(amount)} px",
            "Rotate": f"rotate by ±{amount:.0f}°",
            "Posterize": f"posterize to {amount:.0f} bits",
            "Solarize": f"solarize from level {np.ceil(amount):.0f}",
            "AutoContrast": "stretch the contrast",
            "Equalize": "equalize",
            "Invert": "invert",
        }.get(self.operation, f"change the {self.operation.lower()} by ±{amount:.0%}")
        return f"{action} ({self.probability:.0%} of the time)"


class Policy:
    """A list of sub-policies. Each image gets one of them, and each of its steps with that step's probability."""

    def __init__(self, sub_policies: Sequence[Sequence[Step]]) -> None:
        self.sub_policies = [tuple(steps) for steps in sub_policies]
        # Each table has a row for each step and a column for each sub-policy. Short ones end in steps never taken.
        shape = (max(map(len, sub_policies)), len(sub_policies))
        self._operations, self._magnitudes = np.full(shape, IDENTITY), np.zeros(shape, int)
        self._probabilities = np.zeros(shape)
        for column, steps in enumerate(sub_policies):
            for row, (operation, probability, magnitude) in enumerate(steps):
                self._operations[row, column] = OPERATIONS.index(operation)
                self._probabilities[row, column] = probability
                self._magnitudes[row, column] = magnitude or 0

    def apply(self, images: Tensor, host: np.random.Generator, chosen: np.ndarray | None = None) -> Tensor:
        """Augments each image with one sub-policy: the one that `chosen` gives for it, or else a random one."""
        if chosen is None:
            chosen = host.integers(len(self.sub_policies), size=len(images))
        for numbers, probabilities, magnitudes in zip(
            self._operations, self._probabilities, self._magnitudes, strict=True
        ):
            taken = host.random(len(images)) < probabilities[chosen]
            images = operations.step(
                images, np.where(taken, numbers[chosen], IDENTITY), magnitudes[chosen], SCALE, host
            )
        return images

    def in_words(self, shape: tuple[int, ...]) -> list[str]:
        return [
            ", then ".join(filter(None, (step.in_words(*shape) for step in steps))) or "do nothing"
            for steps in self.sub_policies
        ]


def write_policy(path: Path, policy: Policy) -> None:
    lines = ",\n".join(f"  {json.dumps(steps)}" for steps in policy.sub_policies)
    with replacing(path) as file:
        file.write(f'{{"format": {FORMAT}, "sub_policies": [\n{lines}\n]}}\n'.encode())


def read_policy(key: str, value: str) -> Policy:
    """Reads the policy that `value` names: a published policy, a policy file, or the folder of a search."""
    path = PUBLISHED.get(value.lower()) or user_path(value)
    try:
        with (path / POLICY_FILE if path.is_dir() else path).open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise BadInput(
            f"{key}={value} cannot be read ({error.filename}: {error.strerror}). "
            f"Give {', '.join(PUBLISHED)}, or the {POLICY_FILE} that `regbench search` writes."
        ) from None
    try:
        if len(content) > MOST_BYTES:
            raise ValueError(f"It is over the limit of {MOST_BYTES // 2**20} MB.")
        return _parse(content)
    except ValueError as error:
        raise BadInput(f"{key}={value} is not a usable policy. {error} A policy looks like {EXAMPLE}") from None


def _parse(content: bytes) -> Policy:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"It is not JSON: {error}.") from None
    if not (isinstance(document, dict) and "format" in document and "sub_policies" in document):
        raise ValueError('It needs a "format" and "sub_policies".')
    if document["format"] != FORMAT:
        raise ValueError(f"Its format is {document['format']!r}, and this version of regbench reads format {FORMAT}.")
    if not (isinstance(document["sub_policies"], list) and document["sub_policies"]):
        raise ValueError('Its "sub_policies" must be a list of at least one.')
    return Policy([_parse_steps(steps, number) for number, steps in enumerate(document["sub_policies"], 1)])


def _parse_steps(steps: Any, number: int) -> list[Step]:
    if not (isinstance(steps, list) and 0 < len(steps) <= MOST_STEPS):
        raise ValueError(f"Sub-policy {number} must be a list of 1 to {MOST_STEPS} steps.")
    return [_parse_step(step, f"Step {place} of sub-policy {number}") for place, step in enumerate(steps, 1)]


def _parse_step(step: Any, where: str) -> Step:
    if not (isinstance(step, list) and len(step) == 3):
        raise ValueError(f"{where} must be [operation, probability, magnitude].")
    given, probability, magnitude = step
    operation = {name.lower(): name for name in OPERATIONS}.get(str(given).strip().lower())
    if operation is None:
        raise ValueError(f"{where} has the unknown operation {given!r}. {suggest(str(given), OPERATIONS)}")
    if type(probability) not in (int, float) or not 0 <= probability <= 1:
        raise ValueError(f"{where} has the probability {json.dumps(probability)}, which must be from 0 to 1.")
    if operation in WITHOUT_MAGNITUDE:
        return Step(operation, probability, None)
    if isinstance(magnitude, bool) or magnitude not in range(SCALE.bins):
        allowed = f"a whole number from 0 to {SCALE.bins - 1}"
        raise ValueError(f"{where} has the magnitude {json.dumps(magnitude)}, which must be {allowed}.")
    return Step(operation, probability, int(magnitude))
