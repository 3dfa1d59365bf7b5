"""The training loop. It knows the stages that a regularizer may change, and no regularizer."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn

from regbench.regularizers.base import Batch, Outcome
from regbench.training.batches import batches
from regbench.training.figures import Figures, of_split
from regbench.training.sharing import average_gradients
from regbench.training.state import State


class Diverged(ArithmeticError):
    """The loss became NaN or infinite."""


def train(state: State, on_step: Callable[[Batch], None] = lambda batch: None) -> Iterator[Figures]:
    """Trains to the end from wherever `state` is, and yields each epoch's figures. `state` may be saved at a yield."""
    while not state.finished:
        epoch = state.epoch + 1
        state.streams.start(epoch)
        loss = float(train_epoch(state, on_step))
        with torch.no_grad():
            penalty = state.stack.penalty()
            model = state.stack.scored()
            figures = state.score(model)
        figures |= {"objective/train": loss + penalty, "objective/penalty": penalty}
        figures |= {"learning_rate": state.optimizer.rate}
        if not math.isfinite(figures["objective/train"] + figures.get("loss/train", 0)):
            raise Diverged(epoch)
        state.close_epoch(figures, model, state.stack.review(epoch, of_split(figures, "dev")))
        yield figures


def train_epoch(state: State, on_step: Callable[[Batch], None]) -> Tensor:
    """Trains for one epoch and returns the mean loss. Nothing in here waits for the device."""
    plan = state.plan
    first = state.epoch * plan.steps_per_epoch
    epoch = batches(state.splits["train"], plan, state.stack, state.streams["order"], first)
    total, examples = torch.zeros((), device=plan.device), 0
    state.model.train()
    for step in range(first, min(first + plan.steps_per_epoch, plan.steps)):
        state.stack.start_step(step)
        batch = state.stack.batch(next(epoch))
        total.add_(train_step(state, batch), alpha=len(batch.inputs))
        examples += len(batch.inputs)
        on_step(batch)
    return total / examples


def train_step(state: State, batch: Batch) -> Tensor:
    """Moves the weights once, and returns the batch's loss."""
    optimizer, stack = state.optimizer, state.stack
    compute = partial(stack.gradient, partial(_gradient, state, batch))
    loss = compute()
    with torch.no_grad():
        if state.plan.clip_norm:
            nn.utils.clip_grad_norm_(optimizer.parameters, state.plan.clip_norm)
        optimizer.rate = state.rates(stack.step)
        optimizer.step(state.loss_scale.overflowed, compute)
        state.loss_scale.update()
        stack.after_step(batch)
    return loss


def _gradient(state: State, batch: Batch) -> Tensor:
    """Replaces the parameters' gradients with those of the batch, and returns its loss."""

    def plain_loss(batch: Batch) -> Outcome:
        outputs = state.model(batch.inputs)
        return Outcome(state.plan.task.loss(outputs, batch.targets, batch.weights), outputs)

    state.optimizer.clear_gradients()
    losses = []
    for piece in batch.pieces(state.plan.accumulate):
        loss = state.stack.loss(plain_loss, piece)
        if piece is not batch:
            loss = loss * (len(piece.inputs) / len(batch.inputs))
        state.loss_scale.backward(loss)
        losses.append(loss.detach())
    average_gradients(state.optimizer.parameters)
    state.loss_scale.unscale(state.optimizer.parameters)
    return sum(losses[1:], losses[0])
