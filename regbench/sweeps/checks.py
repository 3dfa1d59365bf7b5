"""Checks every run of a sweep before the first one starts, and loads their data for the workers to inherit."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from regbench.config.compose import Config
from regbench.optim.optimizers import Optimizer
from regbench.progress import silent, working
from regbench.regularizers.base import Regularizer
from regbench.regularizers.stack import build_regularizers, check_compatible
from regbench.settings import build, instantiate
from regbench.sweeps.machine import Demand
from regbench.training.job import Job, Options, prepare

MODELS_BUILT_AT_ONCE = 20  # too quickly for a progress bar
WORKER_BYTES = 400 * 2**20  # before it has a model
COPIES_OF_WEIGHTS = 8  # with gradients, the optimizer's state, an average, the selected epoch and casts
COPIES_OF_ACTIVATIONS = 2


@dataclass(frozen=True)
class Checked:
    demand: Demand
    data_hashes: list[str]  # one a run
    metric: str  # of the first run
    notes: tuple[str, ...]  # on the first run's data


def check_runs(configs: Sequence[Config]) -> Checked:
    """Builds one model for all the runs that differ only in their seed, optimizer and regularizers."""
    families = defaultdict(list)
    for index, config in enumerate(configs):
        shape = {key: value for key, value in config.items() if key not in ("seed", "name", "optimizer", "reg")}
        families[json.dumps([shape, config["optimizer"]["_target_"]], default=repr)].append(index)
    hashes, memory, firsts = [""] * len(configs), 0, []
    with (working if len(families) > MODELS_BUILT_AT_ONCE else silent)("Checking the runs", len(configs)) as advance:
        for members in families.values():
            job = prepare(configs[members[0]])
            for index in members:
                check_variant(configs[index], job)
                hashes[index] = job.plan.data.hash
            memory = max(memory, _memory(job))
            firsts.append((job.plan.metric, job.plan.data.notes))
            advance(len(members))
    workers, threads = ([int(c[key]) for c in configs if c[key] != "auto"] for key in ("workers", "threads"))
    devices = frozenset(config["device"] for config in configs)
    return Checked(Demand(min(workers, default=None), max(threads, default=None), devices, memory), hashes, *firsts[0])


def check_variant(config: Config, like: Job) -> tuple[Regularizer, ...]:
    """For a config that differs from the job's in its seed, optimizer and stack at most. Returns the stack."""
    build("", Options, {key: value for key, value in config.items() if not isinstance(value, dict)})
    instantiate("optimizer", config["optimizer"], Optimizer)
    plan = replace(like.plan, stack=build_regularizers(config["reg"]))
    for regularizer in plan.stack:
        regularizer.adapt(plan)
    check_compatible([regularizer for regularizer in plan.stack if not regularizer.idle])
    return plan.stack


def _memory(job: Job) -> int:
    """Roughly, the bytes that a worker needs for the job."""
    model, shape = job.plan.model, job.plan.data.schema.shape
    values = [2 * math.prod(shape)]
    for layer in model.modules():
        if not any(layer.children()):
            layer.register_forward_hook(lambda _, __, out: values.append(out.numel() if isinstance(out, Tensor) else 0))
    with torch.no_grad():
        model.eval()(torch.zeros(2, *shape))
    activations = min(job.plan.batch_size, len(job.plan.data.train)) * sum(values) // 2
    weights = sum(parameter.numel() for parameter in model.parameters())
    return WORKER_BYTES + 4 * (COPIES_OF_WEIGHTS * weights + COPIES_OF_ACTIVATIONS * activations)
