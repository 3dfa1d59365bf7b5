"""The two losses that each task has: against targets, and against another model's outputs."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from regbench.data.schema import Schema
from regbench.transfer import send

Loss = Callable[[Tensor, Tensor], Tensor]


class Losses(NamedTuple):
    """Each is a mean over the batch."""

    to_targets: Loss
    to_outputs: Loss


def losses_for(schema: Schema) -> Losses:
    if schema.classes:
        return Losses(F.cross_entropy, kl_divergence)
    return Losses(half_squared_error, half_squared_error)


def half_squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return F.mse_loss(outputs, targets) / 2


def kl_divergence(logits: Tensor, reference_logits: Tensor) -> Tensor:
    """KL(reference ‖ logits), summed over the classes."""
    return F.kl_div(logits.log_softmax(1), reference_logits.log_softmax(1), reduction="batchmean", log_target=True)


def dense_targets(targets: Tensor, schema: Schema) -> Tensor:
    """What the losses take: labels as distributions, and a regression's targets standardized."""
    if schema.classes:
        return torch.zeros(len(targets), schema.outputs, device=targets.device).scatter_(1, targets[:, None], 1.0)
    mean, std = send(torch.tensor([schema.target_mean, schema.target_std]), targets.device)
    return (targets - mean) / std
