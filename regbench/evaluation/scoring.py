"""Scores a model on clean inputs, in eval mode, with the plain loss."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from regbench.data.dataset import Split, as_raw
from regbench.data.schema import Schema
from regbench.models.network import is_convolutional
from regbench.tasks.figures import Judged
from regbench.tasks.task import Task
from regbench.transfer import send

Alteration = Callable[[Tensor, Tensor], Tensor]  # from raw inputs and dense targets to other inputs

# Input values in one forward pass on a CPU. Feature maps are many times the input, and should stay in the cache.
CONVOLUTIONAL_VALUES = 200_000
DENSE_VALUES = 800_000
GPU_FACTOR = 8
MOST_EXAMPLES = 2048
MOST_OUTPUTS_HELD = 2**23


@dataclass(frozen=True)
class Scorer:
    task: Task
    splits: dict[str, Split]
    device: torch.device

    @property
    def schema(self) -> Schema:
        return self.task.schema

    def outputs(self, model: nn.Module, split: Split, alter: Alteration | None = None) -> Tensor:
        size = examples_per_pass(model, self.schema, self.device)
        model.eval()
        # Small pieces, kept among the freed feature maps, would stop their memory from being used again.
        outputs = torch.empty(len(split), self.schema.outputs, device=self.device)
        with torch.no_grad():
            parts = [slice(start, start + size) for start in range(0, len(split), size)]
            for part, stored in zip(parts, split.in_turn(parts), strict=True):
                inputs = as_raw(send(stored, self.device))
                if alter:
                    inputs = alter(inputs, self.task.dense(split.targets[part].to(self.device)))
                outputs[part] = model(inputs)
        return outputs

    def in_parts(self, split: Split) -> Iterator[Split]:
        """Yields the split in parts whose outputs fit in memory, however many classes there are."""
        size = max(MOST_OUTPUTS_HELD // self.schema.outputs, 1)
        for start in range(0, len(split), size):
            yield split if size >= len(split) else split.subset(np.arange(start, min(start + size, len(split))))

    def examples(self, model: nn.Module, split: Split, alter: Alteration | None = None) -> Judged:
        """Returns each example's result. `model` must give a network's outputs, not a saved model's answers."""
        parts = [
            self.task.judge(self.outputs(model, part, alter).cpu(), part.targets.cpu()) for part in self.in_parts(split)
        ]
        return {name: np.concatenate([part[name].numpy() for part in parts]) for name in parts[0]}

    def figures(self, model: nn.Module, split: Split, alter: Alteration | None = None) -> dict[str, float]:
        return self.task.summarize(self.examples(model, split, alter))


def examples_per_pass(model: nn.Module, schema: Schema, device: torch.device) -> int:
    values = CONVOLUTIONAL_VALUES if is_convolutional(model) else DENSE_VALUES
    examples = min(max(values // schema.size, 4), MOST_EXAMPLES)
    return examples if device.type == "cpu" else examples * GPU_FACTOR


def fixed_sample(split: Split, size: int) -> Split:
    """Returns a sample of at most `size` examples, which is the same in every epoch and for every seed."""
    if size >= len(split):
        return split
    return split.subset(np.sort(np.random.default_rng(0).choice(len(split), size, replace=False)))
