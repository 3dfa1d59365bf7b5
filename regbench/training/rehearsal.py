"""A few steps on a copy of a run, where it has code from outside regbench. They show what no check could foresee."""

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
    state = _after_steps(config, f"A step of training fails with {', '.join(f'{k}={v}' for k, v in parts.items())}")
    own = [member for member in state.stack.members if f"reg.{member.name}._target_" in parts]
    if any(member.overrides("setup") for member in own):
        _check_saving(state, config, "+".join(member.name for member in own))
    for member in own:
        if [stage for stage in STAGES if member.overrides(stage)] == ["setup"] and not member.varies_passes:
            others = {name: node for name, node in config["reg"].items() if name != member.name}
            without = _after_steps({**config, "reg": others}, "A step of training fails")
            if _are_equal(state.plain_weights(), without.plain_weights()):
                raise member.refuse("its `setup` changes nothing in the steps of this model")


def few_steps(state: State) -> Iterator[None]:
    """Takes the first step, one in the middle, and the last, which between them meet most windows."""
    plan = state.plan
    state.streams.start(1)
    state.model.train()
    for step in sorted({0, plan.steps // 2, plan.steps - 1, *state.stack.switches} - {plan.steps}):
        state.stack.start_step(step)
        few = fixed_sample(state.splits["train"], plan.batch_size)
        train_step(state, state.stack.batch(next(batches(few, plan, state.stack, state.streams["order"], step))))
        yield


def _after_steps(config: Mapping[str, Any], failure: str) -> State:
    plan = prepare({**config, "threads": 1})
    with refusing(failure):
        state = State(plan)
        for _ in few_steps(state):
            pass
    return state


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


def _are_equal(ours: Mapping[str, Tensor], theirs: Mapping[str, Tensor]) -> bool:
    return all(torch.equal(ours[name], theirs[name]) for name in ours)
