"""Any set of regularizers, applied stage by stage in an order that does not depend on how they were listed."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import combinations
from typing import Any

from torch import Tensor, nn

from regbench.data.dataset import as_bytes
from regbench.data.images.depth import holds_bytes
from regbench.errors import BadInput
from regbench.evaluation.scoring import Scorer
from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream, Streams
from regbench.regularizers.base import Batch, Objective, Plan, Rates, Regularizer, Review
from regbench.settings import instantiate

STEP_STAGES = ("images", "views", "batch", "attack", "loss", "gradient", "after_step")
STAGES = ("setup", "rates", *STEP_STAGES, "scored", "measure", "review")


def build_regularizers(config: Mapping[str, Mapping[str, Any]]) -> tuple[Regularizer, ...]:
    regularizers = []
    for name, node in config.items():
        regularizer = instantiate(f"reg.{name}", node, Regularizer)
        object.__setattr__(regularizer, "name", name)  # a user's dataclass may be frozen
        if not any(map(regularizer.overrides, STAGES)):
            raise regularizer.refuse(f"{node['_target_']} defines none of the stages {', '.join(STAGES)}")
        regularizers.append(regularizer)
    return tuple(sorted(regularizers, key=lambda regularizer: (regularizer.order, regularizer.name)))


def check_compatible(regularizers: Iterable[Regularizer]) -> None:
    for first, second in combinations(regularizers, 2):
        if first.exclusive and first.exclusive == second.exclusive:
            raise BadInput(
                f"+reg={first.name}+{second.name} will not do: a run has one {first.exclusive}. "
                f"To compare them, use -m +reg={first.name},{second.name}."
            )


def check_depth(plan: Plan) -> None:
    """Refuses a regularizer that works on bytes where they would destroy the data, whether or not it checks."""
    for regularizer in filter(_needs_bytes, plan.stack):
        regularizer.require_images(plan)


def _needs_bytes(regularizer: Regularizer) -> bool:
    return not regularizer.any_depth and (regularizer.overrides("images") or regularizer.overrides("views"))


class Stack:
    def __init__(self, model: nn.Module, optimizer: Optimizer, plan: Plan, streams: Streams) -> None:
        self.members, self.model, self.optimizer, self.streams = plan.stack, model, optimizer, streams
        for member in self.members:
            member.setup(model, optimizer, plan, self._stream(member))
        self._at = {
            stage: [(member, self._stream(member)) for member in self.members if member.overrides(stage)]
            for stage in STEP_STAGES
        }
        train = plan.data.train
        self._in_bytes = any(map(_needs_bytes, self.members)) or (
            self.takes_images and plan.data.schema.pixels and holds_bytes(train.store.numpy(), train.rows.numpy())
        )

    @property
    def takes_images(self) -> bool:
        return bool(self._at["images"] or self._at["views"])

    def rates(self, rates: Rates) -> Rates:
        for member in self.members:
            rates = member.rates(rates)
        return rates

    def images(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        if self._in_bytes:
            images = as_bytes(images)
        for member, rng in self._at["images"]:
            images = member.images(images, rng)
        return images, {name: x for member, rng in self._at["views"] for name, x in member.views(images, rng).items()}

    def batch(self, batch: Batch) -> Batch:
        for member, rng in self._at["batch"]:
            batch = member.batch(batch, rng)
        for member, rng in self._at["attack"]:
            batch = member.attack(self.model, batch, rng)
        return batch

    def objective(self, objective: Objective) -> Objective:
        for member, _ in self._at["loss"]:
            objective = partial(member.loss, objective, self.model)
        return objective

    def gradient(self, compute: Callable[[], Tensor]) -> Tensor:
        for member, _ in self._at["gradient"]:
            compute = partial(member.gradient, compute, self.streams)
        return compute()

    def after_step(self, batch: Batch) -> None:
        for member, _ in self._at["after_step"]:
            member.after_step(self.optimizer, batch)

    def penalty(self) -> float:
        return float(sum(member.penalty() for member in self.members))

    def scored(self) -> nn.Module:
        model = self.model
        for member in self.members:
            model = member.scored(model)
        return model

    def measure(self, model: nn.Module, scorer: Scorer) -> dict[str, float]:
        """Each measurement draws the same numbers every time, so that epochs differ by their weights alone."""
        figures: dict[str, float] = {}
        for member in self.members:
            if member.overrides("measure"):
                figures |= member.measure(model, scorer, Stream(0, f"measure/{member.name}", scorer.device))
        return figures

    def review(self, epoch: int, dev: Mapping[str, float]) -> Review:
        reviews = [member.review(epoch, dev) for member in self.members]
        return Review(keep=all(review.keep for review in reviews), stop=any(review.stop for review in reviews))

    def state_dict(self) -> dict[str, Any]:
        return {member.name: member.state_dict() for member in self.members}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for member in self.members:
            member.load_state_dict(state[member.name])

    def _stream(self, member: Regularizer) -> Stream:
        return self.streams[f"reg/{member.name}"]
