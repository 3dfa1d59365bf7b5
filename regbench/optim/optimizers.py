"""SGD, Adam and AdamW on torch's fused kernels.

These call the kernels themselves. The first use of a `torch.optim` class imports the compiler, which takes as long as
a small run, and its bookkeeping would be a tenth of a small model's step.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from regbench.models.roles import parameters_by_role
from regbench.settings import Auto, Positive, ShareBelowOne

ROLES = ("weights", "biases", "norms")


@dataclass
class ParameterGroup:
    parameters: list[Tensor]
    decay: float = 0.0  # with the meaning that torch.optim gives `weight_decay`


@dataclass
class Optimizer:
    """The base of the optimizers. It holds the keys under `optimizer`, and after `attach` the state of one run."""

    kind = "adam"  # sgd, adam or adamw: the one whose learning rate and weight decay it is most like
    lr: Positive | Auto

    def check(self, model: nn.Module) -> None:
        """Refuses a model that it cannot train."""

    def attach(self, model: nn.Module, others: Sequence[Tensor] = ()) -> None:
        """Groups the model's parameters by role, and starts their state afresh.

        It is called again when a regularizer adds parameters. `others` are a regularizer's own, and are never decayed.
        """
        if not hasattr(self, "groups"):
            self.rate = 0.0  # of the current step
            self.groups = {role: ParameterGroup([]) for role in ROLES}
            self.parameters: list[Tensor] = []
        by_role, own = parameters_by_role(model), set(others)
        for role, group in self.groups.items():  # the lists stay the same ones, since regularizers hold on to them
            group.parameters[:] = [parameter for parameter in by_role[role] if parameter not in own]
        self.others = ParameterGroup(list(dict.fromkeys(others)))
        self.parameters[:] = [parameter for group in self._all_groups for parameter in group.parameters]
        self.state = {id(parameter): self.initial_state(parameter) for parameter in self.parameters}

    def clear_gradients(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def step(self, overflowed: Tensor | None = None, recompute: Callable[[], Tensor] | None = None) -> None:
        """Updates the parameters from their gradients, unless `overflowed` is 1.

        `recompute` takes the gradients again, for an optimizer that needs to.
        """
        by_decay: dict[float, list[Tensor]] = {}
        for group in self._all_groups:
            by_decay.setdefault(group.decay, []).extend(p for p in group.parameters if p.grad is not None)
        for decay, parameters in by_decay.items():
            if parameters:
                self.update(parameters, decay, overflowed)

    def state_dict(self) -> dict[str, Any]:
        return {"state": list(self.state.values())}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for tensors, saved_tensors in zip(self.state.values(), saved["state"], strict=True):
            for tensor, value in zip(tensors, saved_tensors, strict=True):
                tensor.copy_(value)

    def initial_state(self, parameter: Tensor) -> list[Tensor]:
        return []

    def update(self, parameters: list[Tensor], decay: float, skip: Tensor | None) -> None:
        """Moves these parameters, which share one decay."""

    def reach(self, parameter: Tensor) -> Tensor | float | None:
        """Returns how far a steady gradient of 1 moves each value in a step, or None if unknown.

        Proximal steps need it.
        """
        return None

    @property
    def _all_groups(self) -> list[ParameterGroup]:
        return [*self.groups.values(), self.others]


@dataclass
class SGD(Optimizer):
    kind = "sgd"
    momentum: ShareBelowOne
    nesterov: bool

    def initial_state(self, parameter: Tensor) -> list[Tensor]:
        return [torch.zeros_like(parameter)] if self.momentum else []

    def update(self, parameters: list[Tensor], decay: float, skip: Tensor | None) -> None:
        torch._fused_sgd_(
            parameters,
            _gradients(parameters),
            [self.state[id(parameter)][0] for parameter in parameters] if self.momentum else [],
            lr=self.rate,
            weight_decay=decay,
            momentum=self.momentum,
            nesterov=self.nesterov and self.momentum > 0,
            dampening=0.0,
            maximize=False,
            is_first_step=False,  # the momentum starts at zero, which comes to the same
            found_inf=skip,
        )

    def reach(self, parameter: Tensor) -> float:
        return self.rate / (1 - self.momentum)


@dataclass
class Adam(Optimizer):
    kind = "adam"
    beta1: ShareBelowOne
    beta2: ShareBelowOne
    eps: Positive

    def initial_state(self, parameter: Tensor) -> list[Tensor]:
        return [torch.zeros_like(parameter), torch.zeros_like(parameter), torch.zeros((), device=parameter.device)]

    def update(self, parameters: list[Tensor], decay: float, skip: Tensor | None) -> None:
        means, squares, steps = zip(*(self.state[id(parameter)] for parameter in parameters), strict=True)
        torch._foreach_add_(steps, 1)
        (torch._fused_adamw_ if self.kind == "adamw" else torch._fused_adam_)(
            *(parameters, _gradients(parameters), means, squares, [], steps),
            lr=self.rate,
            weight_decay=decay,
            beta1=self.beta1,
            beta2=self.beta2,
            eps=self.eps,
            amsgrad=False,
            maximize=False,
            found_inf=skip,
        )
        if skip is not None:
            torch._foreach_sub_(steps, [skip] * len(steps))

    def reach(self, parameter: Tensor) -> Tensor | None:
        _, squares, steps = self.state[id(parameter)]
        return self.rate / (squares / (1 - self.beta2 ** steps.clamp(min=1))).sqrt_().add_(self.eps)


@dataclass
class AdamW(Adam):
    kind = "adamw"


def _gradients(parameters: list[Tensor]) -> list[Any]:
    return [parameter.grad for parameter in parameters]
