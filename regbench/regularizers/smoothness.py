"""Penalties on how much the model's result changes: from one pass to the next, or with its inputs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from regbench.errors import refusing
from regbench.evaluation.attacks import can_be_attacked, embedding_units, held_still, why_not_embedded
from regbench.models.adapted import Adapted
from regbench.models.tracing import EXAMPLES
from regbench.regularizers.base import Batch, Objective, Outcome, Regularizer
from regbench.regularizers.plan import Plan
from regbench.settings import NonNegative


@dataclass
class RDrop(Regularizer):
    """The mean loss of two passes, plus α times the mean of the two KLs between them (Liang et al., 2021)."""

    order = 40
    alpha: NonNegative

    @property
    def idle(self) -> bool:
        return self.alpha == 0

    def adapt(self, plan: Plan) -> None:
        self.task = plan.task
        ours = plan.steps_of(self)
        if self.idle or not ours or (isinstance(plan.model.body, Adapted) and plan.model.body.is_random):
            return
        theirs = [plan.steps_of(other) for other in plan.stack if other.varies_passes and not other.idle]
        if not any(max(steps.start, ours.start) < min(steps.stop, ours.stop) for steps in theirs):
            raise self.refuse(
                "nothing makes its two passes differ. Stack it with dropout, dropblock or stochastic_depth, "
                "or with a class of your own that sets `varies_passes`"
            )

    def loss(self, objective: Objective, model: nn.Module, batch: Batch) -> Outcome:
        first, second = objective(batch), objective(batch)
        there = self.task.divergence(first.outputs, second.outputs)
        back = self.task.divergence(second.outputs, first.outputs)
        return Outcome((first.loss + second.loss + self.alpha * (there + back)) / 2, first.outputs)


@dataclass
class GradientPenalty(Regularizer):
    """Adds λ‖∂loss/∂x‖² for each example, with x in standard deviations (Drucker and LeCun, 1992)."""

    order = 30
    on_embeddings = True
    lam: NonNegative

    @property
    def idle(self) -> bool:
        return self.lam == 0

    def adapt(self, plan: Plan) -> None:
        model, schema = plan.model, plan.data.schema
        if problem := why_not_embedded(model, schema):
            raise self.refuse(problem)
        if not can_be_attacked(model, schema):
            raise self.refuse(
                "this model gives no gradient of its inputs. Look for torch.no_grad, detach or a cast to integers"
            )
        self.task, self.std, self.has_tokens = plan.task, model.std.to(plan.device), schema.kind == "tokens"
        self.is_recurrent = any(isinstance(module, nn.RNNBase) for module in model.modules())
        with refusing(f"+reg={self.name} cannot act here: it takes second derivatives, and this model's fail"):
            self._try_second_derivatives(model, model.embed(model.std.new_ones(EXAMPLES, *schema.shape)).detach())

    def loss(self, objective: Objective, model: nn.Module, batch: Batch) -> Outcome:
        inputs = batch.inputs.clone().requires_grad_()  # embeddings still lead back to their table
        with self._twice_differentiable():
            loss, outputs = objective(batch._replace(inputs=inputs))
        total = self.task.loss(outputs, batch.targets) * len(inputs)
        (gradient,) = torch.autograd.grad(total, inputs, create_graph=True)
        units = embedding_units(inputs) if self.has_tokens else self.std
        squares = (gradient * units).square().flatten(1).sum(1, keepdim=True)
        if batch.weights is not None:
            squares = squares * batch.weights
        return Outcome(loss + self.lam * squares.mean(), outputs)

    def _try_second_derivatives(self, model: nn.Module, inputs: Tensor) -> None:
        with held_still(model), torch.enable_grad(), self._twice_differentiable():
            outputs = model(inputs.requires_grad_().clone())
            (gradient,) = torch.autograd.grad(outputs.square().sum(), inputs, create_graph=True)
            torch.autograd.grad(gradient.sum(), inputs)

    @contextmanager
    def _twice_differentiable(self) -> Iterator[None]:
        """Switches off torch's fused attention and cuDNN's recurrent layers, which have no second derivatives."""
        with ExitStack() as contexts:
            contexts.enter_context(sdpa_kernel(SDPBackend.MATH))
            if self.is_recurrent:
                contexts.enter_context(torch.backends.cudnn.flags(enabled=False))
            yield
