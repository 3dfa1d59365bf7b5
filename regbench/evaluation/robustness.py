"""Scores a model under attack: each example counts at the worst point that was visited, the clean one included."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from regbench.data.dataset import Split, as_raw
from regbench.errors import BadInput
from regbench.evaluation.attacks import (
    NO_GRADIENT,
    TRAVEL,
    AttackNorm,
    Ball,
    can_be_attacked,
    held_still,
    why_not_embedded,
)
from regbench.evaluation.scoring import Scorer, examples_per_pass
from regbench.models.network import Network
from regbench.progress import Display, working
from regbench.randomness import Stream
from regbench.tasks.figures import balanced_accuracy

PGD_STEPS = 20


@dataclass(frozen=True)
class AttackSettings:
    method: Literal["fgsm", "pgd"]
    norm: AttackNorm
    eps: float
    steps: int
    restarts: int


def under_attack(
    model: Network, scorer: Scorer, split: Split, attack: AttackSettings, display: Display = working
) -> dict[str, float]:
    schema, device = scorer.schema, scorer.device
    if not can_be_attacked(model, schema):
        raise BadInput(f"--attack cannot act here: {NO_GRADIENT}.")
    if problem := why_not_embedded(model, schema):
        raise BadInput(f"--attack cannot act here: {problem}.")
    ball = Ball.around(schema, attack.eps, attack.norm, device)
    size = examples_per_pass(model, schema, device)
    units = None if schema.classes else torch.tensor(schema.target_std, device=device)
    worst = torch.zeros(len(split), device=device)
    for restart in range(attack.restarts):
        rng = Stream(restart, "eval/attack", device)  # so that more restarts only add to the first ones
        # A misclassified example can get no worse, and leaving those out is most of the speed.
        left = torch.arange(len(split)) if units is not None else (worst == 0).nonzero()[:, 0].cpu()
        with display(f"{attack.method.upper()} at eps={attack.eps:.4g}", len(left)) as advance, held_still(model):
            for part in left.split(size) if len(left) else ():
                inputs = model.embed(as_raw(split.stored(part).to(device)))
                targets = scorer.task.dense(split.targets[part].to(device))
                worst[part] = worst[part].maximum(_harm_done(model, inputs, targets, units, ball, attack, rng))
                advance(len(part))
    if not schema.classes:
        return {"rmse": math.sqrt(worst.cpu().double().mean())}
    robust = (worst == 0).cpu().numpy()
    return {"accuracy": float(robust.mean()), "balanced_accuracy": balanced_accuracy(robust, split.targets.numpy())}


def _harm_done(
    model: nn.Module,
    inputs: Tensor,
    targets: Tensor,
    units: Tensor | None,
    ball: Ball,
    attack: AttackSettings,
    rng: Stream,
) -> Tensor:
    """For each example, 1 if it was ever misclassified, or its greatest squared error in the target's `units`."""

    def harm(outputs: Tensor, targets: Tensor) -> Tensor:
        if units is None:
            return (outputs.argmax(1) != targets.argmax(1)).float()
        return ((outputs.detach() - targets) * units).square().mean(1)

    worst, places = harm(model(inputs), targets), torch.arange(len(inputs), device=inputs.device)
    is_pgd = attack.method == "pgd"
    delta = ball.random_point(inputs, rng) if is_pgd else torch.zeros_like(inputs)
    step_size = attack.eps * (min(TRAVEL / attack.steps, 2) if is_pgd else 1)
    for step in range(attack.steps + 1):
        if units is None and not (standing := worst[places] == 0).all():
            places, inputs, targets, delta = places[standing], inputs[standing], targets[standing], delta[standing]
            if not len(places):
                break
        ball = ball.at(inputs)
        perturbed, delta = ball.perturb(inputs, delta)
        with torch.set_grad_enabled(step < attack.steps):
            outputs = model(perturbed.requires_grad_())
            worst[places] = worst[places].maximum(harm(outputs, targets))
            if step < attack.steps:
                loss = _log_odds_against(outputs, targets) if units is None else ((outputs - targets) * units).square()
                delta = ball.ascend(delta, torch.autograd.grad(loss.sum(), perturbed)[0], step_size)
    return worst


def _log_odds_against(logits: Tensor, targets: Tensor) -> Tensor:
    """Its gradient points where cross-entropy's does, but never rounds to zero for a confident model."""
    return logits.masked_fill(targets > 0, -math.inf).logsumexp(1) - (logits * targets).sum(1)
