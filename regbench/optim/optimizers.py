"""SGD, Adam and AdamW on torch's fused kernels.

These call the kernels themselves. The first use of a `torch.optim` class imports the compiler, which takes as long as
a small run, and its bookkeeping would be a tenth of a small model's step.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from regbench.models.roles import parameters_by_role
from regbench.settings import Auto, Positive, ShareBelowOne


@dataclass
class Group:
    parameters: list[Tensor]
    decay: float = 0.0  # with the meaning that torch.optim gives `weight_decay`


@dataclass
class Optimizer(ABC):
    """The keys under `optimizer`, and after `attach` the state of one run."""

    kind: ClassVar[str]
    lr: Positive | Auto

    def attach(self, model: nn.Module) -> None:
        self.rate = 0.0  # of the current step
        self.groups = {name: Group(parameters) for name, parameters in parameters_by_role(model).items()}
        self.parameters = [parameter for group in self.groups.values() for parameter in group.parameters]
        self.state = {id(parameter): self.initial_state(parameter) for parameter in self.parameters}

    def clear_gradients(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def step(self, overflowed: Tensor | None = None) -> None:
        """Moves nothing if `overflowed` is 1."""
        by_decay: dict[float, list[Tensor]] = {}
        for group in self.groups.values():
            by_decay.setdefault(group.decay, []).extend(p for p in group.parameters if p.grad is not None)
        for decay, parameters in by_decay.items():
            if parameters:
                state = list(zip(*(self.state[id(p)] for p in parameters), strict=True))
                self.update(parameters, [p.grad for p in parameters], state, decay, overflowed)

    def state_dict(self) -> dict[str, Any]:
        return {"state": list(self.state.values())}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for tensors, saved_tensors in zip(self.state.values(), saved["state"], strict=True):
            for tensor, value in zip(tensors, saved_tensors, strict=True):
                tensor.copy_(value)

    @abstractmethod
    def initial_state(self, parameter: Tensor) -> list[Tensor]: ...

    @abstractmethod
    def update(
        self, parameters: list[Tensor], gradients: Any, state: Any, decay: float, skip: Tensor | None
    ) -> None: ...

    @abstractmethod
    def reach(self, parameter: Tensor) -> Tensor | float:
        """How far a steady gradient of 1 moves each value in a step. A proximal step must keep pace with this."""


@dataclass
class SGD(Optimizer):
    kind = "sgd"
    momentum: ShareBelowOne
    nesterov: bool

    def initial_state(self, parameter: Tensor) -> list[Tensor]:
        return [torch.zeros_like(parameter)] if self.momentum else []

    def update(self, parameters: list[Tensor], gradients: Any, state: Any, decay: float, skip: Tensor | None) -> None:
        torch._fused_sgd_(
            parameters,
            gradients,
            state[0] if self.momentum else [],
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

    def update(self, parameters: list[Tensor], gradients: Any, state: Any, decay: float, skip: Tensor | None) -> None:
        means, squares, steps = state
        torch._foreach_add_(steps, 1)
        (torch._fused_adamw_ if self.kind == "adamw" else torch._fused_adam_)(
            *(parameters, gradients, means, squares, [], steps),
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

    def reach(self, parameter: Tensor) -> Tensor:
        _, squares, steps = self.state[id(parameter)]
        return self.rate / (squares / (1 - self.beta2 ** steps.clamp(min=1))).sqrt_().add_(self.eps)


@dataclass
class AdamW(Adam):
    kind = "adamw"
