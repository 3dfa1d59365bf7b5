"""Softer targets: smoothed labels, and a teacher's outputs."""

from dataclasses import dataclass

import numpy as np
from torch import nn

from regbench.errors import BadInput
from regbench.evaluation.scoring import Scorer
from regbench.models.saved import load
from regbench.models.transfer import leak, other_inputs, other_targets
from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream
from regbench.regularizers.base import Batch, Objective, Outcome, Regularizer
from regbench.regularizers.plan import Plan
from regbench.settings import Positive, Share


@dataclass
class LabelSmoothing(Regularizer):
    """Spreads a share α of each target over all the classes, or moves each label toward ½ (Szegedy et al., 2016)."""

    keeps_inputs = True
    alpha: Share

    @property
    def idle(self) -> bool:
        return self.alpha == 0

    def adapt(self, plan: Plan) -> None:
        if not plan.task.gives_logits:
            raise self.refuse("it needs classes or labels, and this task is a regression")
        self.task = plan.task

    def batch(self, batch: Batch, rng: Stream) -> Batch:
        return batch._replace(targets=self.task.smoothed(batch.targets, self.alpha))


@dataclass
class Distill(Regularizer):
    """(1 − α)·loss + α·T²·KL(teacher ‖ student) at temperature T (Hinton et al., 2015)."""

    order = 10  # innermost, so that the teacher sees whichever inputs the student is given
    switchable = True
    teacher: str
    alpha: Share
    temperature: Positive
    trust: bool

    @property
    def idle(self) -> bool:
        return self.alpha == 0

    def adapt(self, plan: Plan) -> None:
        try:
            self.model = load(self.teacher, self.trust)
        except BadInput as error:
            raise BadInput(f"reg.{self.name}.teacher: {error}") from error
        self.task, data, theirs = plan.task, plan.data, self.model.schema
        problem = (
            other_targets(theirs, data.schema) or other_inputs(theirs, data.schema) or leak(self.model.trained_on, data)
        )
        if problem:
            raise BadInput(f"reg.{self.name}.teacher={self.teacher} {problem}.")
        if theirs.kind == "tokens" and (others := [reg.name for reg in plan.stack if reg.on_embeddings]):
            raise self.refuse(f"{others[0]} changes the student's embeddings, which the teacher cannot read")

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        self.model.to(plan.device).requires_grad_(False).network.place(plan.device, plan.precision)
        self.cache = None
        if not any(regularizer.alters_inputs for regularizer in plan.stack):
            self.cache = self.task.outputs(Scorer(self.task, {}, plan.device).outputs(self.model, plan.data.train))

    def loss(self, objective: Objective, model: nn.Module, batch: Batch) -> Outcome:
        loss, outputs = objective(batch)
        taught = self.task.outputs(self.model(batch.inputs)) if self.cache is None else self.cache[batch.indices]
        if batch.hidden_shares is not None:  # this equals mixing the teacher's last hidden layer
            taught = taught.lerp(taught.roll(1, 0), batch.hidden_shares)
        # For a regression the temperature cancels, and leaves half the squared error to the teacher.
        distilled = self.temperature**2 * self.task.divergence(outputs / self.temperature, taught / self.temperature)
        return Outcome((1 - self.alpha) * loss + self.alpha * distilled, outputs)

    def examples_seen(self) -> np.ndarray:
        return self.model.trained_on
