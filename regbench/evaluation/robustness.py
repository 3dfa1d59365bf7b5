"""Scores a model under attack: each example counts at the worst point that was visited, the clean one included."""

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
from regbench.tasks.task import Task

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
    task, schema, device = scorer.task, scorer.schema, scorer.device
    if not can_be_attacked(model, schema):
        raise BadInput(f"--attack cannot act here: {NO_GRADIENT}.")
    if problem := why_not_embedded(model, schema):
        raise BadInput(f"--attack cannot act here: {problem}.")
    ball = Ball.around(schema, attack.eps, attack.norm, device)
    size = examples_per_pass(model, schema, device)
    clean = (task.harm(scorer.outputs(model, part).cpu(), task.dense(part.targets)) for part in scorer.in_parts(split))
    worst = torch.cat(list(clean))
    for restart in range(attack.restarts):
        rng = Stream(restart, "eval/attack", device)  # so that more restarts only add to the first ones
        left = _can_worsen(worst).any(1).nonzero()[:, 0] if restart else torch.arange(len(split))
        with display(f"{attack.method.upper()} at eps={attack.eps:.4g}", len(left)) as advance, held_still(model):
            for start in range(0, len(left), size):
                part = left[start : start + size]
                inputs = model.embed(as_raw(split.stored(part).to(device)))
                dense = task.dense(split.targets[part].to(device))
                worst[part] = _worst_harm(model, task, inputs, dense, worst[part].to(device), ball, attack, rng).cpu()
                advance(len(part))
    return task.harmed_figures(worst.numpy(), split.targets.numpy())


def _worst_harm(
    model: nn.Module,
    task: Task,
    inputs: Tensor,
    dense: Tensor,
    worst: Tensor,
    ball: Ball,
    attack: AttackSettings,
    rng: Stream,
) -> Tensor:
    """Attacks the inputs, and returns `worst` raised to the harm at each point that the attack visits."""
    places = torch.arange(len(inputs), device=inputs.device)
    is_pgd = attack.method == "pgd"
    delta = ball.random_point(inputs, rng) if is_pgd else torch.zeros_like(inputs)
    step_size = attack.eps * (min(TRAVEL / attack.steps, 2) if is_pgd else 1)
    for step in range(attack.steps + 1):
        if not (standing := _can_worsen(worst[places]).any(1)).all():
            places, inputs, dense, delta = places[standing], inputs[standing], dense[standing], delta[standing]
            if not len(places):
                break
        ball = ball.at(inputs)
        perturbed, delta = ball.perturb(inputs, delta)
        with torch.set_grad_enabled(step < attack.steps):
            outputs = model(perturbed.requires_grad_())
            worst[places] = worst[places].maximum(task.harm(outputs.detach(), dense))
            if step < attack.steps:
                loss = task.attack_loss(outputs, dense) * _can_worsen(worst[places])
                (gradient,) = torch.autograd.grad(loss.sum(), perturbed)
                delta = ball.ascend(delta, gradient, step_size)
    return worst


def _can_worsen(harm: Tensor) -> Tensor:
    """Marks the predictions that an attack can still make worse.

    Skipping those already wrong saves most of the time.
    """
    return ~harm if harm.dtype == torch.bool else torch.ones_like(harm, dtype=torch.bool)
