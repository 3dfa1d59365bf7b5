"""The training loop. It knows the stages that a regularizer may change, and no regularizer."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import torch
from torch import Tensor

from regbench.evaluation.losses import losses_for
from regbench.regularizers.base import Batch, Outcome
from regbench.training.batches import batches
from regbench.training.figures import Figures, of_split, weight_figures
from regbench.training.state import State


class Diverged(ArithmeticError):
    pass


def train(state: State, on_step: Callable[[Batch], None] = lambda batch: None) -> Iterator[Figures]:
    """Trains to the end from wherever `state` is, and yields each epoch's figures. `state` may be saved at a yield."""
    while not state.finished:
        epoch = state.epoch + 1
        state.streams.start(epoch)
        loss = float(train_epoch(state, on_step))
        with torch.no_grad():
            penalty = state.stack.penalty()
            model = state.stack.scored()
            figures = state.score(model, exact=epoch == state.plan.epochs) | weight_figures(model)
        figures |= {"objective/train": loss + penalty, "objective/penalty": penalty}
        figures |= {"learning_rate": state.optimizer.rate}
        if not math.isfinite(figures["objective/train"] + figures["loss/train"]):
            raise Diverged(epoch)
        state.close_epoch(figures, model, state.stack.review(epoch, of_split(figures, "dev")))
        yield figures


def train_epoch(state: State, on_step: Callable[[Batch], None]) -> Tensor:
    """Returns the mean loss. Nothing in here waits for the device."""
    plan, model, optimizer, stack = state.plan, state.model, state.optimizer, state.stack
    criterion = losses_for(plan.data.schema).to_targets

    def plain_loss(batch: Batch) -> Outcome:
        outputs = model(batch.inputs)
        targets = batch.targets if state.class_weights is None else batch.targets * state.class_weights
        return Outcome(criterion(outputs, targets), outputs)

    objective = stack.objective(plain_loss)

    def gradient(batch: Batch) -> Tensor:
        optimizer.clear_gradients()
        loss = objective(batch).loss
        state.loss_scale.backward(loss, optimizer.parameters)
        return loss.detach()

    model.train()
    total, examples = torch.zeros((), device=plan.device), 0
    first = state.epoch * plan.steps_per_epoch
    epoch = batches(state.splits["train"], plan.data.schema, plan.batch_size, stack, state.streams["order"])
    for step, clean in enumerate(islice(epoch, plan.steps - first), first):
        batch = stack.batch(clean)
        loss = stack.gradient(partial(gradient, batch))
        with torch.no_grad():
            optimizer.rate = state.rates(step)
            optimizer.step(state.loss_scale.overflowed)
            state.loss_scale.update()
            stack.after_step(batch)
        total.add_(loss, alpha=len(batch.inputs))
        examples += len(batch.inputs)
        on_step(batch)
    return total / examples
