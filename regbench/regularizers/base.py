"""The stages of a training run that a regularizer may change. Each does nothing unless it is overridden."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from regbench.data.schema import Kind
from regbench.errors import BadInput
from regbench.evaluation.scoring import Scorer
from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream, Streams
from regbench.regularizers.plan import Plan

STEP_STAGES = ("images", "views", "batch", "attack", "loss", "gradient", "after_step")
STAGES = ("setup", "rates", *STEP_STAGES, "scored", "measure", "review")
SUITED = {
    "images": "crop, flip or cutout",
    "rows": "noise, mixup or dropout",
    "signals": "crop, cutout, cutmix, noise or mixup",
    "tokens": "dropout, mixup or noise",
}


class Batch(NamedTuple):
    inputs: Tensor  # raw: images in [0, 1], rows and signals in their own units, which the model standardizes; or ids
    targets: Tensor  # a distribution over the classes, or standardized values
    indices: Tensor  # the examples' positions in the train split
    views: Mapping[str, Tensor] = {}  # other versions of the inputs, for a loss that compares them
    mixed: bool = False
    weights: Tensor | None = None  # how much each example counts, (examples, 1), where classes are weighed
    hidden_shares: Tensor | None = None  # how much of its neighbour each example gets, where a hidden layer is mixed

    def map_inputs(self, change: Callable[[Tensor], Tensor]) -> Batch:
        """Changes the inputs and every view alike."""
        return self._replace(inputs=change(self.inputs), views={name: change(x) for name, x in self.views.items()})

    def pieces(self, count: int) -> list[Batch]:
        """Splits the batch into `count` parts, or fewer so that each has the two examples that batch norm needs."""
        size = len(self.inputs)
        count = min(count, max(size // 2, 1))
        if count == 1:
            return [self]
        parts = [slice(size * number // count, size * (number + 1) // count) for number in range(count)]
        return [self._part(part) for part in parts]

    def _part(self, part: slice) -> Batch:
        weights = None if self.weights is None else self.weights[part]
        cut = self.map_inputs(lambda x: x[part])
        return cut._replace(targets=self.targets[part], indices=self.indices[part], weights=weights)


class Outcome(NamedTuple):
    loss: Tensor
    outputs: Tensor  # float32


class Review(NamedTuple):
    keep: bool = True  # this epoch's model replaces the one to be saved
    stop: bool = False


Objective = Callable[[Batch], Outcome]
Rates = Callable[[int], float]  # from the number of steps taken to the learning rate


class _Step:
    """Reads the run's step. A class that has a key or an attribute named `step` keeps its own."""

    def __get__(self, regularizer: Regularizer | None, kind: type) -> int:
        if regularizer is None:
            raise AttributeError("step")  # or @dataclass would take this for the default of such a key
        stack = vars(regularizer).get("_stack")
        return stack.step if stack else 0


class Regularizer:
    """The base class of every regularizer.

    Subclass it as a `@dataclass` whose fields are its config keys. The stages below are in the order that they run.
    """

    name: str  # its key under `reg`, set when it is built
    switchable: ClassVar[bool] = False  # true if what its `setup` does heeds `acting`, so it may be given a window
    step = _Step()  # how many steps the run has taken
    rng: Stream  # its own random stream, from `setup` on
    acting: bool = True  # false outside its window. What it attaches to the model must then pass its input on.
    order: ClassVar[int] = 50  # within a stage, lower goes first; ties go by name
    exclusive: ClassVar[str | None] = None  # a kind, such as "attack", of which a stack may hold only one
    keeps_inputs: ClassVar[bool] = False  # true if its `batch` stage changes only the targets
    varies_passes: ClassVar[bool] = False  # true if it makes two passes of one batch through the model differ
    any_depth: ClassVar[bool] = False  # true if its `images` and `views` take floats of any range, as well as bytes
    on_embeddings: ClassVar[bool] = False  # true if its `batch` and `attack` get embeddings in place of token ids

    def adapt(self, plan: Plan) -> None:
        """Refuses a run that it cannot act on, and replaces its `auto` keys with values, which are recorded."""

    @property
    def idle(self) -> bool:
        """Whether it is at zero strength.

        It is then checked and left out, so the run equals the baseline bit for bit.
        """
        return False

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        """Alters the model or the optimizer's groups, and makes any state, once the model is on its device.

        Modules and parameters that it keeps as attributes are trained and resumed, and stay out of the saved model.
        """

    def rates(self, rates: Rates) -> Rates:
        return rates

    def images(self, images: Tensor, rng: Stream) -> Tensor:
        """Augments many batches at once, perhaps in place: (n, channels, height, width), bytes unless `any_depth`.

        Signals come as images that are one pixel high.
        """
        return images

    def views(self, images: Tensor, rng: Stream) -> dict[str, Tensor]:
        """Returns further versions of the augmented images, which reach `loss` as `batch.views`."""
        return {}

    def batch(self, batch: Batch, rng: Stream) -> Batch:
        return batch

    def attack(self, model: nn.Module, batch: Batch, rng: Stream) -> Batch:
        return batch

    def loss(self, objective: Objective, model: nn.Module, batch: Batch) -> Outcome:
        """Returns the batch's loss and outputs.

        `objective` gives the loss so far: the plain one, inside the regularizers of lower order.
        """
        return objective(batch)

    def gradient(self, compute: Callable[[], Tensor], streams: Streams) -> Tensor:
        """Leaves the gradients for this step on the parameters, and returns the loss.

        `compute` replaces the parameters' gradients with those of this batch, and returns its loss.
        """
        return compute()

    def after_step(self, optimizer: Optimizer, batch: Batch) -> None:
        """Acts after the optimizer has moved the weights, for example to constrain them. It runs without autograd."""

    def penalty(self) -> Tensor | float:
        """Returns the term λΩ(w) that it adds to the objective outside the `loss` stage, for the curves."""
        return 0.0

    def scored(self, model: nn.Module) -> nn.Module:
        """Returns the model to score, and perhaps save, at the end of an epoch."""
        return model

    def measure(self, model: nn.Module, scorer: Scorer, rng: Stream) -> dict[str, float]:
        """Returns figures of its own to add to the epoch's curves, keyed by tag."""
        return {}

    def review(self, epoch: int, dev: Mapping[str, float]) -> Review:
        """Judges an epoch by its dev figures, such as `dev["loss"]`. It is never shown the test figures."""
        return Review()

    @property
    def watched(self) -> str | None:
        """The dev figure that shows its progress, where the run's metric does not."""
        return None

    def first_step(self, plan: Plan) -> int:
        """Returns the step at which it starts to act. A run is not judged to have stalled before it."""
        return 0

    def examples_seen(self) -> np.ndarray:
        """Returns the fingerprints of any examples beyond the train split that it lets the model learn from."""
        return np.empty(0, np.int64)

    def state_dict(self) -> dict[str, Any]:
        """Returns what it remembers from one epoch to the next: tensors and plain values."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass

    def overrides(self, stage: str) -> bool:
        return getattr(type(self), stage) is not getattr(Regularizer, stage)

    @property
    def alters_inputs(self) -> bool:
        return not self.keeps_inputs and any(map(self.overrides, ("images", "batch", "attack")))

    @property
    def needs_bytes(self) -> bool:
        return not self.any_depth and (self.overrides("images") or self.overrides("views"))

    def refuse(self, reason: str) -> BadInput:
        return BadInput(f"+reg={self.name} cannot act here: {reason}.")

    def require_kind(self, plan: Plan, *kinds: Kind) -> None:
        if (kind := plan.data.schema.kind) not in kinds:
            raise self.refuse(f"it changes {' or '.join(kinds)}, and this data set has {kind}. Try {SUITED[kind]}")

    def require_images(self, plan: Plan, pixels: bool = True) -> None:
        schema = plan.data.schema
        self.require_kind(plan, "images")
        if pixels and not schema.pixels:
            raise self.refuse(
                "it works on bytes, which would not hold these images' values. Scale them to fill the range "
                "from 0 to 1, with no standardizing, or use flip, crop, resized_crop, cutout or random_erasing"
            )

    def require_classes(self, plan: Plan) -> None:
        if plan.data.schema.task != "classification":
            raise self.refuse(f"it needs classes, and this task is {plan.data.schema.task}")

    def require_numbers(self, plan: Plan) -> None:
        if plan.data.schema.only_categories:
            raise self.refuse("it leaves categories alone, and this table has nothing else. Try dropout or mixup")
