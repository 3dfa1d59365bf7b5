"""Scores a model on clean inputs, in eval mode, with the plain loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from regbench.data.dataset import Split, as_raw
from regbench.data.schema import Schema
from regbench.evaluation.losses import dense_targets
from regbench.evaluation.metrics import Examples
from regbench.models.network import is_convolutional
from regbench.transfer import send

Alteration = Callable[[Tensor, Tensor], Tensor]  # from raw inputs and dense targets to other inputs

# Input values in one forward pass on a CPU. Feature maps are many times the input, and should stay in the cache.
CONVOLUTIONAL_VALUES = 200_000
DENSE_VALUES = 800_000
GPU_FACTOR = 8
MOST_EXAMPLES = 2048


@dataclass(frozen=True)
class Scorer:
    schema: Schema
    splits: dict[str, Split]
    device: torch.device

    def outputs(self, model: nn.Module, split: Split, alter: Alteration | None = None) -> Tensor:
        size = examples_per_pass(model, self.schema, self.device)
        model.eval()
        outputs = torch.empty(0)
        with torch.no_grad():
            for start in range(0, len(split), size):
                part = slice(start, start + size)
                inputs = as_raw(send(split.stored(part), self.device))
                if alter:
                    inputs = alter(inputs, dense_targets(split.targets[part].to(self.device), self.schema))
                piece = model(inputs)
                if not start:  # small pieces, kept among the freed feature maps, would stop their memory being reused
                    outputs = piece.new_empty(len(split), *piece.shape[1:])
                outputs[part] = piece
        return outputs

    def examples(self, model: nn.Module, split: Split, alter: Alteration | None = None) -> Examples:
        """Each example's result, for a model whose regression outputs are standardized."""
        return judge(self.outputs(model, split, alter).cpu(), split.targets.cpu(), self.schema)


def examples_per_pass(model: nn.Module, schema: Schema, device: torch.device) -> int:
    values = CONVOLUTIONAL_VALUES if is_convolutional(model) else DENSE_VALUES
    examples = min(max(values // math.prod(schema.shape), 4), MOST_EXAMPLES)
    return examples if device.type == "cpu" else examples * GPU_FACTOR


def judge(outputs: Tensor, targets: Tensor, schema: Schema) -> Examples:
    if schema.classes:
        log_probabilities = outputs.log_softmax(1)
        highest, prediction = log_probabilities.max(1)
        loss = F.nll_loss(log_probabilities, targets, reduction="none")
        results = {"prediction": prediction, "confidence": highest.exp(), "loss": loss}
    else:
        loss = (outputs - dense_targets(targets, schema)).square().mean(1) / 2
        prediction = outputs * torch.tensor(schema.target_std) + torch.tensor(schema.target_mean)
        results = {"prediction": prediction, "loss": loss}
    return {name: values.numpy() for name, values in {"target": targets, **results}.items()}


def fixed_sample(split: Split, size: int) -> Split:
    """The same examples in every epoch and for every seed."""
    if size >= len(split):
        return split
    return split.subset(np.sort(np.random.default_rng(0).choice(len(split), size, replace=False)))
