"""Dropping whole inputs."""

from dataclasses import dataclass

import numpy as np
import torch

from regbench.data.schema import Schema
from regbench.randomness import Stream
from regbench.regularizers.base import Batch, Plan, Regularizer
from regbench.settings import ShareBelowOne


@dataclass
class InputDropout(Regularizer):
    """Replaces each pixel or column with its mean, with probability p."""

    order = 15  # before mixing
    p: ShareBelowOne

    @property
    def idle(self) -> bool:
        return self.p == 0

    def adapt(self, plan: Plan) -> None:
        self.wholes = _wholes(plan.data.schema)
        if self.wholes.max() == 0:
            raise self.refuse("each example is a single input, and dropping it would leave nothing. Try noise")
        self.mean = plan.model.mean.to(plan.device)

    def batch(self, batch: Batch, rng: Stream) -> Batch:
        chances = rng.host.random((len(batch.inputs), self.wholes.max() + 1), np.float32)
        dropped = rng.put((chances < self.p)[:, self.wholes])
        return batch.map_inputs(lambda x: torch.where(dropped, self.mean, x))


def _wholes(schema: Schema) -> np.ndarray:
    """For each value of an example, the number of the pixel or column that it is part of. It broadcasts."""
    if schema.kind == "images":
        _, height, width = schema.shape
        return np.arange(height * width).reshape(1, height, width)
    widths = [len(column["inputs"]) for column in schema.preparation.get("columns", ())] or [1] * schema.shape[0]
    return np.repeat(np.arange(len(widths)), widths)
