"""How many runs fit on this machine at once, within what the process may really use."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from regbench.errors import BadInput
from regbench.training.hardware import usable_gpus

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
MOST_WORKERS = 1024
SHARE_OF_MEMORY = 0.8
OMP_PAUSE_HARD = 2


@dataclass(frozen=True)
class Demand:
    """What the runs ask of the machine."""

    workers: int | None  # None where the user left it to us
    threads: int | None
    devices: frozenset[str]  # as the user gave them
    memory: int  # bytes for the largest run
    data: int = 0  # bytes of the largest data set, of which a worker that is not forked has its own copy


@dataclass(frozen=True)
class Allocation:
    workers: int
    threads: int  # the most that `threads=auto` gives a run
    gpus: int  # how many GPUs the workers are spread over

    def gpu_of(self, worker: int) -> int | None:
        return worker % self.gpus if self.gpus else None


def allocate(demand: Demand, runs: int | None = None, shares_data: bool = True) -> Allocation:
    """Decides how many workers, threads and GPUs to use. `runs` is the number of runs, if that is known."""
    cores = usable_cores()
    gpus = usable_gpus() if demand.devices & {"auto", "cuda"} else 0
    if demand.workers:
        if demand.workers > MOST_WORKERS:
            raise BadInput(f"workers={demand.workers} is too many: the most is {MOST_WORKERS:,}. Try workers={cores}.")
        planned = workers = min(demand.workers, runs or demand.workers)
    else:
        on_cpu = demand.devices <= {"cpu"} or (demand.devices <= {"cpu", "auto"} and not torch.mps.is_available())
        places = gpus or (cores // (demand.threads or 1) if on_cpu else len(demand.devices))
        needed = demand.memory + (0 if shares_data and can_fork() else demand.data)
        limit, free = usable_memory()
        # The thread count changes a run's exact results, so it follows total memory and not what is free just now.
        planned = max(min(places, runs or places, int(SHARE_OF_MEMORY * limit / needed)), 1)
        workers = max(min(planned, int(SHARE_OF_MEMORY * free / needed)), 1)
    return Allocation(workers, max(cores // planned, 1), gpus)


def can_fork() -> bool:
    """Whether workers can be forked, which shares torch and the data at no cost.

    CUDA and macOS do not survive a fork. Nor do OpenMP's idle threads, so this ends them.
    """
    if sys.platform != "linux" or torch.cuda.device_count():
        return False
    end_idle_threads = getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)
    return end_idle_threads is not None and end_idle_threads(OMP_PAUSE_HARD) == 0


def usable_cores() -> int:
    """Counts the cores that the process may use.

    It respects a container's quota, which `os.cpu_count` and the affinity mask both miss.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def usable_memory() -> tuple[int, int]:
    """Returns the most bytes that the process may ever use, and the bytes that are free for it now."""
    system = psutil.virtual_memory()
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    limit = min([system.total, *(limit for (limit,) in limits)])
    return limit, min(system.available, limit - psutil.Process().memory_info().rss)


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """Yields the numbers in the named files, for this process's control group and each one above it.

    For cgroups version 2, `controller` is empty.
    """
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            for level in own, *own.parents:
                with suppress(OSError, ValueError):  # there is no such file, or it says `max`
                    words = " ".join((CGROUPS / controller / level / name).read_text() for name in names).split()
                    if int(words[0]) > 0:
                        yield list(map(int, words))
