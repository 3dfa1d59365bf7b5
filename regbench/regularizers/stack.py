"""Any set of regularizers, applied stage by stage in an order that does not depend on how they were listed."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from torch import Tensor, nn

from regbench.data.dataset import as_bytes
from regbench.data.images.depth import holds_bytes
from regbench.evaluation.scoring import Scorer
from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream, Streams, seeded
from regbench.regularizers.base import STEP_STAGES, Batch, Objective, Rates, Regularizer, Review
from regbench.regularizers.plan import Plan


class Stack:
    def __init__(self, model: nn.Module, optimizer: Optimizer, plan: Plan, streams: Streams) -> None:
        self.members, self.model, self.optimizer, self.streams = plan.stack, model, optimizer, streams
        self.windows, self.step = plan.windows, 0
        self._kind, self._embed = plan.data.schema.kind, plan.model.embed
        self._rngs = {member.name: streams[f"reg/{member.name}"] for member in self.members}
        self._owned: dict[str, nn.Module | nn.Parameter] = {}
        self._decays: dict[str, dict[str, float]] = {}  # what each member added to each of the optimizer's groups
        for member in self.members:
            self._set_up(member, plan)
        self._choose_acting()
        takes_images = any(member.overrides("images") or member.overrides("views") for member in self.members)
        self._in_bytes = any(member.needs_bytes for member in self.members) or (
            takes_images and plan.data.schema.pixels and holds_bytes(*plan.data.train.at_hand())
        )

    def _set_up(self, member: Regularizer, plan: Plan) -> None:
        vars(member)["_stack"] = self  # a user's dataclass may be frozen
        vars(member).setdefault("rng", self._rngs[member.name])
        learned = set(self.model.parameters())
        decays = {role: group.decay for role, group in self.optimizer.groups.items()}
        with seeded(plan.seed, f"setup/{member.name}"):
            member.setup(self.model, self.optimizer, plan, self._rngs[member.name])
        self._decays[member.name] = {role: self.optimizer.groups[role].decay - decays[role] for role in decays}
        owned = {
            f"{member.name}/{name}": part.to(plan.device) if isinstance(part, nn.Module) else part
            for name, part in vars(member).items()
            if _parameters(part) and learned.isdisjoint(_parameters(part))
        }
        self._owned |= owned
        if owned or learned != set(self.model.parameters()):
            own = [parameter for part in self._owned.values() for parameter in _parameters(part)]
            self.optimizer.attach(self.model.to(plan.device), own)

    def start_step(self, step: int) -> None:
        self.step = step
        if self.windows and any(member.acting != self._is_active(member) for member in self.members):
            self._choose_acting()

    def _is_active(self, member: Regularizer) -> bool:
        return member.name not in self.windows or self.step in self.windows[member.name]

    def _choose_acting(self) -> None:
        for member in self.members:
            vars(member)["acting"] = self._is_active(member)
        acting = [member for member in self.members if member.acting]
        self._at = {
            stage: [(member, self._rngs[member.name]) for member in acting if member.overrides(stage)]
            for stage in STEP_STAGES
        }
        self._late = {member.name for member in acting if member.on_embeddings and self._kind == "tokens"}
        for role, group in self.optimizer.groups.items():
            group.decay = sum(self._decays[member.name][role] for member in acting)

    @property
    def switches(self) -> set[int]:
        """The steps at which a regularizer's window opens or closes."""
        return {step for window in self.windows.values() for step in (window.start, window.stop)}

    def rates(self, rates: Rates) -> Rates:
        for member in self.members:
            rates = member.rates(rates)
        return rates

    def images(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        if self._kind == "signals" and images.ndim == 3:
            images, views = self.images(images.unsqueeze(2))
            return images.squeeze(2), {name: view.squeeze(2) for name, view in views.items()}
        if self._in_bytes:
            images = as_bytes(images)
        for member, rng in self._at["images"]:
            images = member.images(images, rng)
        return images, {name: x for member, rng in self._at["views"] for name, x in member.views(images, rng).items()}

    def batch(self, batch: Batch) -> Batch:
        return self._changed(batch, late=False)

    def _changed(self, batch: Batch, late: bool) -> Batch:
        for member, rng in self._at["batch"]:
            if (member.name in self._late) == late:
                batch = member.batch(batch, rng)
        for member, rng in self._at["attack"]:
            if (member.name in self._late) == late:
                batch = member.attack(self.model, batch, rng)
        return batch

    def loss(self, objective: Objective, batch: Batch) -> Tensor:
        if self._late:  # Embeddings depend on the weights, so each gradient that is taken needs its own.
            batch = self._changed(batch.map_inputs(self._embed), late=True)
        for member, _ in self._at["loss"]:
            objective = partial(member.loss, objective, self.model)
        return objective(batch).loss

    def gradient(self, compute: Callable[[], Tensor]) -> Tensor:
        for member, _ in self._at["gradient"]:
            compute = partial(member.gradient, compute, self.streams)
        return compute()

    def after_step(self, batch: Batch) -> None:
        for member, _ in self._at["after_step"]:
            member.after_step(self.optimizer, batch)

    def penalty(self) -> float:
        return float(sum(member.penalty() for member in self.members if member.acting))

    def scored(self) -> nn.Module:
        model = self.model
        for member in self.members:
            model = member.scored(model)
        return model

    def measure(self, model: nn.Module, scorer: Scorer) -> dict[str, float]:
        """Collects the regularizers' own figures.

        Each measurement draws the same random numbers every time, so that epochs differ by their weights alone.
        """
        figures: dict[str, float] = {}
        for member in self.members:
            if member.overrides("measure"):
                figures |= member.measure(model, scorer, Stream(0, f"measure/{member.name}", scorer.device))
        return figures

    def review(self, epoch: int, dev: Mapping[str, float]) -> Review:
        reviews = [member.review(epoch, dev) for member in self.members]
        return Review(keep=all(review.keep for review in reviews), stop=any(review.stop for review in reviews))

    def state_dict(self) -> dict[str, Any]:
        owned = {name: _tensors(part) for name, part in self._owned.items()}
        return {member.name: member.state_dict() for member in self.members} | owned

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for member in self.members:
            member.load_state_dict(state[member.name])
        for name, part in self._owned.items():
            for tensor, saved in zip(_tensors(part), state[name], strict=True):
                tensor.copy_(saved)


def _parameters(part: object) -> list[Tensor]:
    """Returns the learned parameters in a regularizer's attribute: a parameter, a module, or a list or dict of them."""
    part = list(part.values()) if isinstance(part, dict) else part
    if isinstance(part, list | tuple):
        return [parameter for item in part for parameter in _parameters(item)]
    found = part.parameters() if isinstance(part, nn.Module) else [part]
    return [tensor for tensor in found if isinstance(tensor, nn.Parameter) and tensor.requires_grad]


def _tensors(part: Any) -> list[Tensor]:
    part = list(part.values()) if isinstance(part, dict) else part
    if not isinstance(part, list | tuple | nn.Module | Tensor):
        return []
    if isinstance(part, list | tuple):
        return [tensor for item in part for tensor in _tensors(item)]
    return list(part.state_dict().values()) if isinstance(part, nn.Module) else [part.detach()]
