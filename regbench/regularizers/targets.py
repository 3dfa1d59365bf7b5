"""Softer targets: smoothed labels, and a teacher's outputs."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.evaluation.losses import dense_targets, losses_for
from regbench.evaluation.scoring import Scorer
from regbench.models.saved import load
from regbench.optim.optimizers import Optimizer
from regbench.randomness import Stream
from regbench.regularizers.base import Batch, Objective, Outcome, Plan, Regularizer
from regbench.settings import Positive, Share


@dataclass
class LabelSmoothing(Regularizer):
    """Spreads a share α of each target over all the classes (Szegedy et al., 2016)."""

    keeps_inputs = True
    alpha: Share

    @property
    def idle(self) -> bool:
        return self.alpha == 0

    def adapt(self, plan: Plan) -> None:
        self.require_classes(plan)

    def batch(self, batch: Batch, rng: Stream) -> Batch:
        classes = batch.targets.shape[1]
        return batch._replace(targets=batch.targets * (1 - self.alpha) + self.alpha / classes)


@dataclass
class Distill(Regularizer):
    """(1 − α)·loss + α·T²·KL(teacher ‖ student) at temperature T (Hinton et al., 2015)."""

    order = 10  # innermost, so that the teacher sees whichever inputs the student is given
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
            raise BadInput(f"reg.distill.teacher: {error}") from error
        self.schema = plan.data.schema
        if problem := self._unfit(plan):
            raise BadInput(f"reg.distill.teacher={self.teacher} {problem}.")

    def _unfit(self, plan: Plan) -> str | None:
        theirs, ours = self.model.schema, self.schema
        if (theirs.classes, theirs.outputs) != (ours.classes, ours.outputs):
            taught, wanted = (
                f"the classes {', '.join(s.classes[:12])}" if s.classes else f"{s.outputs} regression target(s)"
                for s in (theirs, ours)
            )
            return f"knows {taught}, and this data set has {wanted}. Train the teacher on the same classes"
        if (theirs.shape, theirs.categorical) != (ours.shape, ours.categorical):
            return f"takes other inputs, of shape {theirs.shape} against {ours.shape}. Train it on the same data set"
        if theirs.pixels != ours.pixels:
            return "takes inputs on another scale: only one of the two has pixels. Train it on the same data set"
        for its, our in zip(_input_names(theirs), _input_names(ours), strict=False):
            if its != our:
                return f"takes the column {its} where this table has {our}. Train it on the same columns, in this order"
        if leaked := np.isin(plan.data.held_out, self.model.trained_on).sum():
            return (
                f"trained on {leaked:,} of this run's dev and test examples, which would leak into their scores. "
                "Train it with the same dataset.split_seed and split sizes"
            )
        return None

    def setup(self, model: nn.Module, optimizer: Optimizer, plan: Plan, rng: Stream) -> None:
        self.model.to(plan.device).requires_grad_(False).network.place(plan.device, plan.precision)
        self.divergence = losses_for(self.schema).to_outputs
        self.cache = None
        if not any(regularizer.alters_inputs for regularizer in plan.stack):
            self.cache = self._as_student(Scorer(self.schema, {}, plan.device).outputs(self.model, plan.data.train))

    def loss(self, objective: Objective, model: nn.Module, batch: Batch) -> Outcome:
        loss, outputs = objective(batch)
        taught = self._as_student(self.model(batch.inputs)) if self.cache is None else self.cache[batch.indices]
        # For a regression the temperature cancels, and leaves half the squared error to the teacher.
        distilled = self.temperature**2 * self.divergence(outputs / self.temperature, taught / self.temperature)
        return Outcome((1 - self.alpha) * loss + self.alpha * distilled, outputs)

    def examples_seen(self) -> np.ndarray:
        return self.model.trained_on

    def _as_student(self, outputs: Tensor) -> Tensor:
        return outputs if self.schema.classes else dense_targets(outputs, self.schema)


def _input_names(schema: Schema) -> list[str]:
    """Only a table has any."""
    return [name for column in schema.preparation.get("columns", ()) for name in column["inputs"]]
