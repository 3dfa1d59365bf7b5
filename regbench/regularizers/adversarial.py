"""Training on inputs that an attack has perturbed."""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn

from regbench.evaluation.attacks import (
    NO_GRADIENT,
    TRAVEL,
    AttackNorm,
    Ball,
    can_be_attacked,
    default_eps,
    held_still,
    pgd,
)
from regbench.evaluation.scoring import Scorer, fixed_sample
from regbench.models.network import Network
from regbench.randomness import Stream
from regbench.regularizers.base import Batch, Objective, Outcome, Regularizer
from regbench.regularizers.plan import Plan
from regbench.settings import Auto, NonNegative, Positive, Range, Share

Steps = Annotated[int, Range(1, 1000)]

ROBUST_SAMPLE = 1000  # dev examples attacked after each epoch
ROBUST_STEPS = 10


@dataclass
class Attack(Regularizer):
    exclusive = "attack"
    order = 80  # its loss goes around the others, so that they apply to the clean inputs too
    on_embeddings = True
    eps: NonNegative | Auto
    norm: AttackNorm

    @property
    def idle(self) -> bool:
        return self.eps == 0

    @property
    def watched(self) -> str:
        return f"robust_{self.metric}"

    def adapt(self, plan: Plan) -> None:
        self.require_numbers(plan)
        schema = plan.data.schema
        if not can_be_attacked(plan.model, schema):
            raise self.refuse(NO_GRADIENT)
        if self.eps == "auto":
            self.eps = default_eps(schema, self.norm)
        if schema.pixels and self.norm == "linf" and self.eps >= 1:
            raise self.refuse(
                f"pixels run from 0 to 1, so reg.{self.name}.eps={self.eps:g} erases the image. Try 8/255"
            )
        self.ball = Ball.around(schema, self.eps, self.norm, plan.device)
        self.task, self.metric = plan.task, plan.metric

    def against_targets(
        self, model: nn.Module, x: Tensor, y: Tensor, steps: int, size: float, rng: Stream, train_mode: bool = False
    ) -> Tensor:
        start = self.ball.random_point(x, rng)
        return pgd(
            model,
            x,
            lambda out: self.task.loss(out, y),
            ball=self.ball,
            start=start,
            steps=steps,
            step_size=size,
            train_mode=train_mode,
        )

    def measure(self, model: nn.Module, scorer: Scorer, rng: Stream) -> dict[str, float]:
        """Returns the figures on a sample of dev under attack.

        The attack is always PGD, which exposes a model that has only learned to defeat a weaker one.
        """
        if "dev" not in scorer.splits:
            return {}

        assert isinstance(model, Network)

        def attack(inputs: Tensor, targets: Tensor) -> Tensor:
            return self.against_targets(
                model, model.embed(inputs), targets, ROBUST_STEPS, TRAVEL * self.ball.eps / ROBUST_STEPS, rng
            )

        figures = scorer.figures(model, fixed_sample(scorer.splits["dev"], ROBUST_SAMPLE), attack)
        shown = {self.task.metrics[0], "loss", self.metric}
        return {f"robust_{name}/dev": value for name, value in figures.items() if name in shown}


@dataclass
class Adversarial(Attack):
    """Trains on PGD examples from a random start (Madry et al., 2018)."""

    steps: Steps
    step_size: Positive | Auto
    weight: Share
    train_mode: bool = False

    @property
    def idle(self) -> bool:
        return self.eps == 0 or self.weight == 0

    def adapt(self, plan: Plan) -> None:
        super().adapt(plan)
        if self.step_size == "auto" and self.ball.eps:
            self.step_size = TRAVEL * self.ball.eps / self.steps

    def attack(self, model: nn.Module, batch: Batch, rng: Stream) -> Batch:
        perturbed = self.against_targets(
            model, batch.inputs, batch.targets, self.steps, float(self.step_size), rng, self.train_mode
        )
        return batch._replace(inputs=perturbed, views={**batch.views, "clean": batch.inputs})

    def loss(self, objective: Objective, model: nn.Module, batch: Batch) -> Outcome:
        loss, outputs = objective(batch)
        if self.weight < 1:
            clean = objective(batch._replace(inputs=batch.views["clean"]))
            loss = self.weight * loss + (1 - self.weight) * clean.loss
        return Outcome(loss, outputs)


@dataclass
class FGSM(Attack):
    """One step of 1.25 eps from a random start (Wong et al., 2020)."""

    train_mode: bool = False

    def attack(self, model: nn.Module, batch: Batch, rng: Stream) -> Batch:
        perturbed = self.against_targets(
            model, batch.inputs, batch.targets, 1, 1.25 * self.ball.eps, rng, self.train_mode
        )
        return batch._replace(inputs=perturbed)


@dataclass
class TRADES(Attack):
    """The clean loss plus β·KL(clean ‖ perturbed), with the perturbation that raises it most (Zhang et al., 2019)."""

    beta: NonNegative
    steps: Steps

    @property
    def idle(self) -> bool:
        return self.eps == 0 or self.beta == 0

    def attack(self, model: nn.Module, batch: Batch, rng: Stream) -> Batch:
        with held_still(model), torch.no_grad():
            clean = model(batch.inputs)
        perturbed = pgd(
            model,
            batch.inputs,
            lambda outputs: self.task.divergence(outputs, clean),
            ball=self.ball,
            start=0.001 * rng.normal(batch.inputs),
            steps=self.steps,
            step_size=TRAVEL * self.ball.eps / self.steps,
        )
        return batch._replace(views={**batch.views, "perturbed": perturbed})

    def loss(self, objective: Objective, model: nn.Module, batch: Batch) -> Outcome:
        loss, outputs = objective(batch)
        return Outcome(loss + self.beta * self.task.divergence(model(batch.views["perturbed"]), outputs), outputs)
