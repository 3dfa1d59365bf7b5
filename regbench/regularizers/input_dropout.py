"""Dropping whole inputs."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from regbench.data.schema import Schema
from regbench.randomness import Stream
from regbench.regularizers.base import Batch, Regularizer
from regbench.regularizers.plan import Plan
from regbench.settings import ShareBelowOne


@dataclass
class InputDropout(Regularizer):
    """With probability p, replaces a pixel, a table's column, a signal's channel or a word with the mean one."""

    order = 15  # before mixing
    on_embeddings = True
    p: ShareBelowOne

    @property
    def idle(self) -> bool:
        return self.p == 0

    def adapt(self, plan: Plan) -> None:
        self.wholes = _wholes(plan.data.schema)
        if self.wholes.max() == 0:
            raise self.refuse("an example has only one input, and dropping it would leave nothing. Try noise")
        self.mean, self.table = plan.model.mean.to(plan.device), plan.model.table

    def batch(self, batch: Batch, rng: Stream) -> Batch:
        chances = rng.host.random((len(batch.inputs), self.wholes.max() + 1), np.float32)
        dropped = rng.put((chances < self.p)[:, self.wholes])
        return batch.map_inputs(lambda x: self._without(dropped, x))

    def _without(self, dropped: Tensor, inputs: Tensor) -> Tensor:
        if self.table is None:
            return torch.where(dropped, self.mean, inputs)
        is_word = inputs.ne(0).any(2, keepdim=True)  # padding is zeros, and a batch may end early
        return torch.where(dropped[:, : inputs.shape[1]] & is_word, self.table.weight.detach().mean(0), inputs)


def _wholes(schema: Schema) -> np.ndarray:
    """Numbers each value of an example by the input that it is dropped with: its pixel, column, channel or word.

    The result broadcasts to the example's shape.
    """
    if schema.kind == "images":
        _, height, width = schema.shape
        return np.arange(height * width).reshape(1, height, width)
    if schema.kind != "rows":
        return np.arange(schema.shape[0]).reshape(-1, 1)
    widths = [len(column["inputs"]) for column in schema.preparation.get("columns", ())] or [1] * schema.shape[0]
    return np.repeat(np.arange(len(widths)), widths)
