"""Checks every run before the first one starts, and loads their data for the workers to inherit."""

import json
import math
import shutil
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from regbench.config.keys import Config
from regbench.config.launchers import Launcher
from regbench.config.own_code import foreign_parts
from regbench.config.request import RunSpec
from regbench.data.dataset import as_raw
from regbench.errors import BadInput
from regbench.execution.machine import Demand
from regbench.progress import silent, working
from regbench.regularizers.plan import Plan
from regbench.runs.record import unfinished_result
from regbench.runs.result import Result
from regbench.training.prepare import prepare
from regbench.training.rehearsal import rehearse

MODELS_BUILT_AT_ONCE = 20  # this many are built too quickly to need a progress bar
WORKER_BYTES = 400 * 2**20  # a worker's memory before it has a model
COPIES_OF_WEIGHTS = 8  # with gradients, the optimizer's state, an average, the selected epoch and casts
COPIES_OF_ACTIVATIONS = 2


class Checked(NamedTuple):
    results: list[Result]  # each run's result as it will be when the run begins
    demand: Demand
    notes: tuple[str, ...]  # remarks on the first run's data


def check_runs(specs: Sequence[RunSpec], launcher: Launcher) -> Checked:
    """Checks that every run can be trained, and estimates what the runs need of the machine.

    Runs that share their data, model and norm share one built model.
    """
    configs = [checkable(spec.config, launcher) for spec in specs]
    families = defaultdict(list)
    for index, config in enumerate(configs):
        families[json.dumps([config[key] for key in ("dataset", "model", "norm", "refit")], default=repr)].append(index)
    results: dict[int, Result] = {}
    notes, memory, data_bytes, rehearsed = [], 0, 0, set()
    with (working if len(families) > MODELS_BUILT_AT_ONCE else silent)("Checking the runs", len(specs)) as advance:
        for family, members in families.items():
            first = prepare(configs[members[0]])
            plans = [first, *(prepare(configs[index], like=first) for index in members[1:])]
            for index, plan in zip(members, plans, strict=True):
                results[index] = unfinished_result(specs[index], plan)
                kind = (family, *plan.config["reg"], *foreign_parts(plan.config).values())
                if kind not in rehearsed and not plan.idle:
                    rehearsed.add(kind)
                    rehearse(configs[index])
            memory = max(memory, _memory(first, max(plan.batch_size // plan.accumulate for plan in plans)))
            data_bytes = max(data_bytes, 0 if first.data.on_disk else first.data.train.store.nbytes)
            notes.append(first.data.notes)
            advance(len(members))
    workers, threads = ([int(c[key]) for c in configs if c[key] != "auto"] for key in ("workers", "threads"))
    devices = frozenset(spec.config["device"] for spec in specs)
    demand = Demand(min(workers, default=None), max(threads, default=None), devices, memory, data_bytes)
    return Checked([results[index] for index in range(len(specs))], demand, notes[0])


def checkable(config: Config, launcher: Launcher) -> Config:
    """Returns the config in a form that this machine can prepare.

    For Slurm, a CUDA device becomes the CPU, since the machine that sends the jobs seldom has their GPU.
    """
    if launcher["kind"] != "slurm":
        return config
    if not shutil.which("sbatch"):
        raise BadInput("hydra/launcher=submitit_slurm needs Slurm, and there is no sbatch here. Try submitit_local.")
    return config | {"device": "cpu"} if str(config["device"]).startswith("cuda") else config


def _memory(plan: Plan, batch_size: int) -> int:
    """Estimates the bytes that a worker needs to train this model."""
    model, values = plan.model, [2 * math.prod(plan.data.schema.shape)]
    for layer in model.modules():
        if not any(layer.children()) and not isinstance(layer, torch.jit.ScriptModule):
            layer.register_forward_hook(lambda _, __, out: values.append(out.numel() if isinstance(out, Tensor) else 0))
    with torch.no_grad():
        model.eval()(as_raw(plan.data.train.stored(torch.zeros(2, dtype=torch.int64))))
    activations = min(batch_size, len(plan.data.train)) * sum(values) // 2
    weights = sum(parameter.numel() for parameter in model.parameters())
    return WORKER_BYTES + 4 * (COPIES_OF_WEIGHTS * weights + COPIES_OF_ACTIVATIONS * activations)
