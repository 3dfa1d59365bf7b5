"""Dynamic loss scaling, which keeps fp16 gradients from underflowing.

`torch.amp.GradScaler` unscales once a step, and a regularizer may take several gradients in one.
"""

import torch
from torch import Tensor

INITIAL_SCALE = 2.0**12
STEPS_BETWEEN_DOUBLINGS = 2000


class LossScale:
    def __init__(self, device: torch.device, precision: torch.dtype) -> None:
        self.scale = torch.full((), INITIAL_SCALE, device=device)
        self.good_steps = torch.zeros((), dtype=torch.int32, device=device)
        self.overflowed = torch.zeros((), device=device) if precision == torch.float16 else None

    def backward(self, loss: Tensor) -> None:
        (loss if self.overflowed is None else loss * self.scale).backward()

    def unscale(self, parameters: list[Tensor]) -> None:
        if self.overflowed is None:
            return
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        torch._amp_foreach_non_finite_check_and_unscale_(gradients, self.overflowed, self.scale.reciprocal())
        for gradient in gradients:  # the step will be skipped, and nothing should meet a NaN before then
            gradient.nan_to_num_(0, 0, 0)

    def update(self) -> None:
        if self.overflowed is not None:
            torch._amp_update_scale_(self.scale, self.good_steps, self.overflowed, 2.0, 0.5, STEPS_BETWEEN_DOUBLINGS)
            self.overflowed.zero_()

    def state_dict(self) -> dict[str, Tensor]:
        return {"scale": self.scale, "good_steps": self.good_steps}

    def load_state_dict(self, saved: dict[str, Tensor]) -> None:
        self.scale.copy_(saved["scale"])
        self.good_steps.copy_(saved["good_steps"])
