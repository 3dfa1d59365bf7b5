"""How the learning rate moves over a run, step by step."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from regbench.settings import Share, ShareBelowOne


@dataclass(frozen=True)
class Schedule(ABC):
    warmup: ShareBelowOne

    def warmup_steps(self, steps: int) -> int:
        return int(self.warmup * steps)

    def factor(self, step: int, steps: int) -> float:
        """Returns the share of `optimizer.lr` to use once `step` steps are done, in a run of `steps`."""
        warmup = self.warmup_steps(steps)
        return (step + 1) / warmup if step < warmup else self.after_warmup(step, warmup, steps)

    @abstractmethod
    def after_warmup(self, step: int, warmup: int, steps: int) -> float: ...


@dataclass(frozen=True)
class Cosine(Schedule):
    def after_warmup(self, step: int, warmup: int, steps: int) -> float:
        return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


@dataclass(frozen=True)
class Constant(Schedule):
    def after_warmup(self, step: int, warmup: int, steps: int) -> float:
        return 1.0


@dataclass(frozen=True)
class Step(Schedule):
    milestones: list[Share]
    gamma: Share

    def after_warmup(self, step: int, warmup: int, steps: int) -> float:
        return self.gamma ** sum(step >= round(milestone * steps) for milestone in self.milestones)
