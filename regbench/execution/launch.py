"""Trains runs into their folders on any launcher. A run that fails, or whose worker dies, harms no other."""

from dataclasses import replace
from pathlib import Path

from regbench.config.launchers import Launcher
from regbench.config.request import RunSpec
from regbench.errors import BadInput
from regbench.execution.machine import Allocation, Demand, allocate
from regbench.execution.pool import Pool, WorkerLost
from regbench.execution.workers import Workers
from regbench.runs.folder import working_in
from regbench.runs.result import LOG, Result, is_settled, result_so_far
from regbench.runs.run import run
from regbench.training.prepare import prepare


def allocation_for(launcher: Launcher, demand: Demand, most: int | None) -> Allocation:
    """Decides how many workers, threads and GPUs to use on this launcher.

    `most` is how many pieces of work there can be at once, if that is known.
    """
    if launcher["kind"] == "slurm":
        at_once = launcher["array_parallelism"]
        return Allocation(min(most or at_once, at_once), launcher["cpus_per_task"] or 1, gpus=0)
    if launcher["kind"] == "basic":
        demand = replace(demand, workers=1)
    return allocate(demand, most, shares_data=launcher["kind"] != "local")


def open_pool(launcher: Launcher, allocation: Allocation, folder: Path) -> Pool:
    if launcher["kind"] not in ("slurm", "local"):
        return Workers(allocation)
    from regbench.execution.cluster import LocalJobs, SlurmJobs  # submitit is an extra

    return (SlurmJobs if launcher["kind"] == "slurm" else LocalJobs)(launcher, allocation, folder)


def finish_run(work: tuple[RunSpec, Path]) -> Result:
    """Trains a run to its end in a worker, going on from whatever its folder holds."""
    spec, folder = work
    folder.mkdir(parents=True, exist_ok=True)
    with working_in(folder):
        earlier = result_so_far(folder)
        if earlier and is_settled(earlier, folder, spec.keeps_model):
            return earlier
        # A run keeps the threads and precision that it started with. One that never started has no log.
        has_begun = earlier and (folder / LOG).exists()
        begun = {key: earlier["config"][key] for key in ("threads", "precision")} if earlier and has_begun else {}
        return run(spec, prepare(spec.config | begun), folder)


def in_words(error: Exception) -> str:
    return str(error) if isinstance(error, BadInput | WorkerLost) else f"{type(error).__name__}: {error}"
