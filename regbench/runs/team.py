"""The processes that torchrun starts for one run.

The first is the leader: it reads the command, and writes the folder and the screen. The others follow. They wait for
an order from it, carry it out in step with it, and write nothing.
"""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from regbench.config.own_code import foreign_parts
from regbench.errors import BadInput, refusing
from regbench.models.shares import exchanging
from regbench.regularizers.plan import Plan
from regbench.spinning import MOST_AUTO_THREADS
from regbench.training.hardware import keep_to, usable_gpus, without_tf32
from regbench.training.loop import Diverged, train
from regbench.training.prepare import prepare
from regbench.training.rehearsal import few_steps
from regbench.training.sharing import SMALLEST_SHARE, check_can_be_shared, shared
from regbench.training.state import State

SMALL_SHARE = 4  # examples for each process, in the steps that compare a shared run with one that is not
TOLERANCE = 0.01  # of the gradient's length

Order = Callable[[Plan], object]

_size = 1
_is_in_step = True  # false once the leader has given up in the middle of an order


def team_size() -> int:
    return _size


def join() -> None:
    """Waits for the other processes. Each takes the GPU with its own number on its machine."""
    global _size
    own, neighbours = int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
    has_cards = neighbours <= torch.cuda.device_count()
    keep_to(MOST_AUTO_THREADS, own if has_cards else None)
    uses_nccl = has_cards and dist.is_nccl_available() and usable_gpus()
    if uses_nccl:
        torch.cuda.set_device(own)
    with exchanging():
        dist.init_process_group("cpu:gloo,cuda:nccl" if uses_nccl else "gloo")
    _size = dist.get_world_size()


def follow() -> None:
    """Carries out the leader's orders until it has no more."""
    while message := _from_leader(None):
        order, config, data_hash, import_path = message
        sys.path += [folder for folder in import_path if folder not in sys.path]
        plan = prepare(config)
        _check_device(plan.device)
        if plan.data.hash != data_hash:
            raise BadInput("This machine's copy of the data is not the same as the first machine's. Copy it again.")
        order(plan)


def dismiss() -> None:
    """Tells the followers that there are no more orders.

    Followers that are in the middle of an order find out when the leader's process ends.
    """
    if _is_in_step:
        _from_leader(None)


def examples_each(plan: Plan) -> int:
    """Returns how many examples of a batch each process gets. Refuses a batch that is too small to share."""
    if _size > 1 and plan.batch_size < (fewest := SMALLEST_SHARE * _size * plan.accumulate):
        raise BadInput(
            f"batch_size={plan.batch_size} is the whole batch, and is too small to share among {_size} processes. "
            f"Raise it to {fewest} or more, or start fewer."
        )
    return plan.batch_size // _size


def check_shares_alike(plan: Plan) -> None:
    """Refuses a run that several processes would train differently from one, going by a few small steps each way."""
    if _size == 1:
        return
    _check_device(plan.device)
    state = _small_state(prepare(plan.config))
    check_can_be_shared(state.model)
    alone = _gradients(state)
    suspects = {"model": plan.config["model"]["choice"]} | foreign_parts(plan.config)
    parts = ", ".join(f"{key}={value}" for key, value in suspects.items())
    with refusing(f"With {parts}, a shared step fails", "Leave out torchrun."), _ordered(_shared_gradients, plan):
        in_team = _shared_gradients(prepare(plan.config))
    if in_team.shape != alone.shape or (in_team - alone).norm() > TOLERANCE * alone.norm():
        raise BadInput(
            f"With {parts}, {_size} processes get other gradients than one does. A model's forward and its hooks see "
            "only a share of the batch. Mix examples and draw numbers at a site or in a stage, and draw them from "
            "`rng`. Or leave out torchrun."
        )


@contextmanager
def together(state: State) -> Iterator[None]:
    """Has any followers train a copy of `state` in step with the block, which must train `state` to its end."""
    if _size == 1:
        yield
        return
    with shared(state.model):
        torch.save(state.state_dict(), saved := io.BytesIO())
        with _ordered(partial(_train_along, saved), state.plan):
            yield


def _train_along(saved: io.BytesIO, plan: Plan) -> None:
    state = State(plan)
    with shared(state.model), suppress(Diverged):  # the leader finds the same, and says so
        saved.seek(0)
        state.load_state_dict(torch.load(saved, map_location="cpu", weights_only=True))
        for _ in train(state):
            pass


@contextmanager
def _ordered(order: Order, plan: Plan) -> Iterator[None]:
    global _is_in_step
    _is_in_step = False
    _from_leader((order, plan.config | {"device": plan.device.type}, plan.data.hash, sys.path))
    try:
        yield
    except Diverged:
        _is_in_step = True
        raise
    _is_in_step = True


def _from_leader(message: Any) -> Any:
    """Broadcasts the leader's message, and returns it in every process."""
    box = [message]
    with exchanging():
        dist.broadcast_object_list(box, src=0, device=torch.device("cpu"))
    return box[0]


def _check_device(device: torch.device) -> None:
    own, neighbours = int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
    if device.type == "cuda" and neighbours > usable_gpus():
        raise BadInput(
            f"torchrun started {neighbours} processes on a machine with {usable_gpus()} GPU(s), and each needs its "
            "own. Lower --nproc-per-node, or use device=cpu."
        )
    if device not in (torch.device("cpu"), torch.device("cuda", own)):
        raise BadInput(
            f"device={device} cannot serve several processes. Use device=cpu or device=cuda, "
            "and choose the cards with CUDA_VISIBLE_DEVICES."
        )


def _small_state(plan: Plan) -> State:
    """Returns a training state with a small batch, for comparing gradients.

    Its weights stay fixed and regbench's attacks are left out, since updates and attacks magnify rounding errors.
    """
    own = foreign_parts(plan.config)
    stack = tuple(reg for reg in plan.stack if f"reg.{reg.name}._target_" in own or not reg.overrides("attack"))
    state = State(replace(plan, stack=stack, batch_size=SMALL_SHARE * _size, accumulate=1, precision=torch.float32))
    state.rates = lambda step: 0.0
    return state


def _shared_gradients(plan: Plan) -> Tensor:
    state = _small_state(plan)
    with shared(state.model):
        return _gradients(state)


def _gradients(state: State) -> Tensor:
    parameters = state.optimizer.parameters
    with without_tf32(state.plan.device):
        return torch.cat([p.grad.flatten().cpu() for _ in few_steps(state) for p in parameters if p.grad is not None])
