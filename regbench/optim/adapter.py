"""Adapts any class of `torch.optim`, or any subclass of its `Optimizer`, to our own optimizers' interface."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from regbench.errors import BadInput, refusing, suggest
from regbench.optim.optimizers import Optimizer
from regbench.settings import Auto, Positive, convert, instantiate, locate

DECOUPLED = ("AdamW", "Adafactor", "Muon", "Lion")  # their `weight_decay` shrinks the weights and skips the gradient


@dataclass
class TorchOptimizer(Optimizer):
    """A run's optimizer that wraps a torch optimizer class.

    Weight decay is applied here and not by the class, since not every class has it or takes several groups.
    """

    target: str
    keys: dict[str, Any]

    def __post_init__(self) -> None:
        self.make = locate("optimizer._target_", self.target)
        parameters = inspect.signature(self.make).parameters
        if "weight_decay" in self.keys:
            raise BadInput("optimizer.weight_decay will not do: it is a regularizer. Add +reg=weight_decay.")
        unknown = sorted(self.keys.keys() - parameters.keys())
        if unknown and not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
            hint = suggest(unknown[0], list(parameters)[1:])
            raise BadInput(f"Unknown key optimizer.{unknown[0]}: {self.target} does not take it. {hint}")
        self.no_decay = {"weight_decay": 0.0} if "weight_decay" in parameters else {}
        decoupled = self.make.__name__ in DECOUPLED or self.keys.get("decoupled_weight_decay")
        self.kind = "adamw" if decoupled else "sgd" if self.make is torch.optim.SGD else "adam"
        usual = parameters["lr"].default if "lr" in parameters else None
        if self.lr == "auto" and self.kind != "sgd" and isinstance(usual, int | float) and usual != 1e-3:
            self.lr = float(usual)  # a default of 1e-3 is just Adam's, and our own `auto` rate suits better

    def as_config(self) -> dict[str, Any]:
        return {"_target_": self.target, "lr": self.lr, **self.keys}

    def attach(self, model: nn.Module, others: Sequence[Tensor] = ()) -> None:
        super().attach(model, others)
        advice = "Use optimizer=muon, which gives the rest to AdamW." if self.make.__name__ == "Muon" else ""
        with refusing(f"optimizer._target_={self.target} cannot be made", advice):
            self.inner = self.make(self.parameters, lr=self.lr, **self.keys, **self.no_decay)

    def step(self, overflowed: Tensor | None = None, recompute: Callable[[], Tensor] | None = None) -> None:
        if overflowed is not None and overflowed.item():
            return
        for group in self.inner.param_groups:
            group["lr"] = self.rate
        if not isinstance(self.inner, torch.optim.LBFGS):
            self._decay()
            self.inner.step()
            return

        def loss_and_gradients() -> Tensor:
            assert recompute
            loss = recompute()
            self._decay()
            return loss

        self.inner.step(loss_and_gradients)

    @torch.no_grad()
    def _decay(self) -> None:
        for group in self.groups.values():
            for parameter in group.parameters:
                if not group.decay or parameter.grad is None:
                    continue
                if self.kind == "adamw":
                    parameter.mul_(1 - self.rate * group.decay)
                else:
                    parameter.grad.add_(parameter, alpha=group.decay)

    def state_dict(self) -> dict[str, Any]:
        return self.inner.state_dict()

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.inner.load_state_dict(saved)


def choose_optimizer(node: Mapping[str, Any]) -> Optimizer:
    if node.get("_target_", "???") == "???":
        raise BadInput("optimizer._target_ is required: set it to a class, such as torch.optim.RMSprop.")
    found = locate("optimizer._target_", node["_target_"])
    if not (isinstance(found, type) and issubclass(found, torch.optim.Optimizer)):
        return instantiate("optimizer", node, Optimizer)
    keys = {name: value for name, value in node.items() if name not in ("choice", "_target_", "lr")}
    return TorchOptimizer(convert("optimizer.lr", node.get("lr", "auto"), Positive | Auto), node["_target_"], keys)
