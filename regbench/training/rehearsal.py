"""Rehearses a few steps on a copy of a run that has code from outside regbench, to find faults that no check could."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from regbench.config.own_code import foreign_parts
from regbench.errors import BadInput, refusing
from regbench.evaluation.scoring import fixed_sample
from regbench.regularizers.base import STAGES
from regbench.training.batches import batches
from regbench.training.loop import train_step
from regbench.training.prepare import prepare
from regbench.training.state import State

EXAMPLES_SCORED = 8
TOLERANCE = 1e-3


def rehearse(config: Mapping[str, Any]) -> None:
    """Refuses a run whose steps raise, whose model could not be saved, or whose own regularizer changes nothing."""
    parts = foreign_parts(config)
    if not parts:
        return
    failure = f"A step of training fails with {', '.join(f'{key}={value}' for key, value in parts.items())}"
    state, losses = _after_steps(config, failure)
    own = [member for member in state.stack.members if f"reg.{member.name}._target_" in parts]
    if any(member.overrides("setup") for member in own):
        _check_saving(state, config, "+".join(member.name for member in own))
    for member in own:
        has_only_setup = [stage for stage in STAGES if member.overrides(stage)] == ["setup"]
        if (has_only_setup and not member.varies_passes) or member.overrides("loss"):
            others = {name: node for name, node in config["reg"].items() if name != member.name}
            without, losses_without = _after_steps({**config, "reg": others}, "A step of training fails")
            if not _are_equal(_outcome(state), _outcome(without)):
                continue
            if has_only_setup:
                raise member.refuse("its `setup` changes nothing in the steps of this model")
            if losses != losses_without:  # A term that is zero so far, as a hinge can be, may act later.
                raise member.refuse("what it adds to the loss has no gradient. Look for .data, .detach() or .item()")


def few_steps(state: State) -> Iterator[Tensor]:
    """Takes the first step, a middle one, the last, and each at which a window opens or closes, yielding each loss."""
    plan = state.plan
    state.streams.start(1)
    state.model.train()
    for step in sorted({0, plan.steps // 2, plan.steps - 1, *state.stack.switches} - {plan.steps}):
        state.stack.start_step(step)
        few = fixed_sample(state.splits["train"], plan.batch_size)
        yield train_step(state, state.stack.batch(next(batches(few, plan, state.stack, state.streams["order"], step))))


def _after_steps(config: Mapping[str, Any], failure: str) -> tuple[State, list[float]]:
    plan = prepare({**config, "threads": 1})
    with refusing(failure):
        state = State(plan)
        return state, list(map(float, few_steps(state)))


def _check_saving(state: State, config: Mapping[str, Any], names: str) -> None:
    plan, sample = state.plan, fixed_sample(state.splits["train"], EXAMPLES_SCORED)
    rebuilt = prepare(config).model.place(plan.device, torch.float32)
    with refusing(f"+reg={names} changes the model's layers so that model.pt could not hold it"):
        rebuilt.load_state_dict(state.plain_weights())
    with state.model.at(torch.float32):
        saved, trained = (state.scorer.outputs(model, sample) for model in (rebuilt, state.model))
    if not torch.allclose(saved, trained, TOLERANCE, TOLERANCE, equal_nan=True):
        raise BadInput(
            f"+reg={names} changes the model's outputs in eval mode too, so the saved model would not be the one that "
            "was scored. Let its hooks act only while `module.training` is true, or make the change part of the model."
        )


def _outcome(state: State) -> list[Tensor]:
    """Returns the weights, and the last gradients, which show a term that is too small to move them yet."""
    return [*state.plain_weights().values(), *(p.grad for p in state.optimizer.parameters if p.grad is not None)]


def _are_equal(ours: list[Tensor], theirs: list[Tensor]) -> bool:
    return len(ours) == len(theirs) and all(map(torch.equal, ours, theirs))
