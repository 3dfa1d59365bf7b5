"""A run that is ready to train, which is also what a regularizer is told of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from regbench.data.dataset import Dataset
from regbench.models.network import Architecture, Network
from regbench.models.norms import Norm
from regbench.optim.optimizers import Optimizer
from regbench.optim.schedules import Schedule
from regbench.tasks.task import Task

if TYPE_CHECKING:
    from regbench.regularizers.base import Regularizer


class Parts(NamedTuple):
    """The config's groups as objects."""

    architecture: Architecture
    norm: Norm
    optimizer: Optimizer
    schedule: Schedule


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A run that is ready to train. It holds the model and the regularizers themselves, so it is trained once."""

    data: Dataset
    task: Task
    model: Network
    parts: Parts
    optimizer: str  # sgd, adam or adamw: the one that the run's optimizer is most like
    metric: str
    epochs: int
    steps: int
    steps_per_epoch: int
    passes: int = 1  # over the train split in an epoch
    warmup_steps: int
    batch_size: int
    accumulate: int
    clip_norm: float | None
    seed: int
    device: torch.device
    precision: torch.dtype
    threads: int
    stack: tuple[Regularizer, ...] = ()  # in order; by `setup`, the idle ones have been left out
    windows: Mapping[str, range] = field(default_factory=dict)  # the steps in which some of them act, by name
    idle: list[str] = field(default_factory=list)  # the names of those at zero strength
    config: dict[str, Any] = field(default_factory=dict)  # with every `auto` resolved; it gives the same plan again

    def steps_of(self, regularizer: Regularizer) -> range:
        """Returns the steps in which the regularizer acts."""
        return self.windows.get(regularizer.name, range(self.steps))
