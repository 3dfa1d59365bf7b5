"""Three ways to choose among the same image operations."""

from dataclasses import dataclass
from typing import Annotated

from torch import Tensor

from regbench.augment.operations import Scale, numbers, step
from regbench.augment.policy import MOST_STEPS, PUBLISHED, read_policy
from regbench.errors import BadInput
from regbench.files import user_path
from regbench.randomness import Stream
from regbench.regularizers.base import Regularizer
from regbench.regularizers.plan import Plan
from regbench.settings import Natural, Range

Bins = Annotated[int, Range(2, 1000)]
UNLEARNED_CHOICES = numbers(without=("Invert",))


def wide_scale(bins: int) -> Scale:
    return Scale(bins, shear=0.99, shift=0, shift_pixels=32, degrees=135, enhancement=0.99, bits=(8, 2))


@dataclass
class AutoAugment(Regularizer):
    """Apply one sub-policy of a learned policy (Cubuk et al., 2019)."""

    policy: str
    order = 20

    def adapt(self, plan: Plan) -> None:
        self.require_images(plan)
        self._policy = read_policy(f"reg.{self.name}.policy", self.policy)
        if self.policy.lower() not in PUBLISHED:
            self.policy = str(user_path(self.policy).absolute())

    def images(self, images: Tensor, rng: Stream) -> Tensor:
        return self._policy.apply(images, rng.host)


@dataclass
class RandAugment(Regularizer):
    """Apply `num_ops` random operations at one fixed magnitude (Cubuk et al., 2020)."""

    num_ops: Annotated[int, Range(0, MOST_STEPS)]
    magnitude: Natural
    num_magnitude_bins: Bins
    order = 21

    def adapt(self, plan: Plan) -> None:
        self.require_images(plan)
        if self.magnitude >= self.num_magnitude_bins:
            raise BadInput(
                f"reg.{self.name}.magnitude={self.magnitude} will not do: it must be from 0 to "
                f"{self.num_magnitude_bins - 1}, since num_magnitude_bins={self.num_magnitude_bins}."
            )

    @property
    def idle(self) -> bool:
        return self.num_ops == 0

    def images(self, images: Tensor, rng: Stream) -> Tensor:
        scale = Scale(self.num_magnitude_bins)
        for operations in rng.host.choice(UNLEARNED_CHOICES, (self.num_ops, len(images))):
            images = step(images, operations, self.magnitude, scale, rng.host)
        return images


@dataclass
class TrivialAugment(Regularizer):
    """Apply one random operation at a random magnitude, from wide ranges (Müller and Hutter, 2021)."""

    num_magnitude_bins: Bins
    order = 22

    def adapt(self, plan: Plan) -> None:
        self.require_images(plan)

    def images(self, images: Tensor, rng: Stream) -> Tensor:
        bins = self.num_magnitude_bins
        operations = rng.host.choice(UNLEARNED_CHOICES, len(images))
        return step(images, operations, rng.host.integers(bins, size=len(images)), wide_scale(bins), rng.host)
