"""Sends each piece of work to submitit as a job: on Slurm, or as a process of this machine.

Hydra's submitit launcher gives the settings. Its own loop is not used, since it hands back no jobs to watch or to
cancel, and gives up at the first that fails.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import submitit
import torch
from submitit.core.utils import FailedJobError

from regbench.config.launchers import Launcher
from regbench.config.overrides import MOST_RUNS
from regbench.errors import BadInput
from regbench.execution.machine import Allocation
from regbench.execution.pool import SECONDS_BETWEEN_TICKS, Pool, WorkerLost
from regbench.runs.folder import JOB_LOGS
from regbench.training.hardware import keep_to

LARGEST_ARRAY = 1000  # Slurm's default limit
SECONDS_BETWEEN_POLLS = (1, 30)  # the shortest and the longest; the wait grows as the study goes on
COMMON_SETTINGS = ("timeout_min", "cpus_per_task", "gpus_per_node", "tasks_per_node", "mem_gb", "nodes", "name")


class Work(NamedTuple):
    function: Callable[[Any], Any]
    item: object
    threads: int
    cards: str | None  # what a local job gets as CUDA_VISIBLE_DEVICES
    import_path: list[str]


class Perform(submitit.helpers.Checkpointable):
    """The callable that a job runs. It returns the work's value, or the error that the work raised.

    A job that is pre-empted or out of time is queued again as it was, and a run then finds its checkpoint.
    """

    def __call__(self, work: Work) -> Any:
        if work.cards is not None:  # submitit has overwritten this, and CUDA has not read it yet
            os.environ["CUDA_VISIBLE_DEVICES"] = work.cards
        sys.path += [folder for folder in work.import_path if folder not in sys.path]
        keep_to(work.threads, None)
        try:
            return work.function(work.item)
        except Exception as error:
            return error


class LocalJobs(Pool):
    def __init__(self, launcher: Launcher, allocation: Allocation, folder: Path) -> None:
        self.allocation, self.size, kind = allocation, allocation.workers, launcher["kind"]
        self.waiting: list[Work] = []  # work not yet sent, which goes out together as job arrays
        self.jobs: dict[Any, Work] = {}
        settings = {
            key if key in (*COMMON_SETTINGS, "stderr_to_stdout") else f"{kind}_{key}": value
            for key, value in launcher.items()
            if key != "kind" and value is not None
        }
        retries = {key: settings.pop(key) for key in ["slurm_max_num_timeout"] if key in settings}
        if not str(folder.absolute()).isprintable():
            raise BadInput(f"The folder {str(folder.absolute())!r} cannot go into a job's script. Choose another.")
        (folder / JOB_LOGS).mkdir(exist_ok=True)
        logs = Path(tempfile.mkdtemp(dir=folder / JOB_LOGS))  # a new one, since the pickles in it are loaded
        try:
            self.executor = submitit.AutoExecutor(logs / "%j", kind, **retries)
            self.executor.update_parameters(**settings)
        except (RuntimeError, ValueError, NameError, TypeError, AssertionError) as error:
            raise BadInput(f"hydra/launcher=submitit_{kind} will not do: {error}") from error

    @property
    def running(self) -> int:
        return len(self.jobs) + len(self.waiting)

    def submit(self, function: Callable[[Any], Any], item: object) -> None:
        self.waiting.append(Work(function, item, self.allocation.threads, self._cards(), sys.path))

    def ended(self) -> Iterator[tuple[Any, Any]]:
        while self.waiting:
            array, self.waiting = self.waiting[:LARGEST_ARRAY], self.waiting[LARGEST_ARRAY:]
            try:
                self.jobs |= dict(zip(self.executor.map_array(Perform(), array), array, strict=True))
            except FailedJobError as error:
                raise BadInput(
                    f"The jobs were refused: {' '.join(str(error).split())}. Check hydra.launcher.*"
                ) from error
        time.sleep(SECONDS_BETWEEN_TICKS)
        for job in self._over():
            yield self.jobs.pop(job).item, _value(job)

    def abandon(self) -> None:
        if self.jobs:
            self._cancel()
        self.jobs, self.waiting = {}, []

    def _cards(self) -> str | None:
        """Returns the GPUs that the next job may see, which is usually the one with the fewest jobs.

        Where the runs name their own, as in device=cuda:1, a job sees them all.
        """
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(torch.cuda.device_count()))))
        in_use = [work.cards for work in (*self.jobs.values(), *self.waiting)]
        return min(visible.split(",")[: self.allocation.gpus], key=in_use.count, default=visible)

    def _over(self) -> list[Any]:
        return [job for job in self.jobs if job.done()]

    def _cancel(self) -> None:
        for job in self.jobs:
            job.cancel()
        while len(self._over()) < len(self.jobs):
            time.sleep(SECONDS_BETWEEN_TICKS)


class SlurmJobs(LocalJobs):
    """A pool of Slurm jobs, which it watches with squeue.

    submitit would ask sacct, which knows nothing on a cluster that keeps no accounts.
    """

    def __init__(self, launcher: Launcher, allocation: Allocation, folder: Path) -> None:
        super().__init__(launcher, allocation, folder)
        self.size = MOST_RUNS  # Slurm does the queueing
        self.started = self.next_poll = time.monotonic()

    def _cards(self) -> None:
        """Returns None, since Slurm gives each job its GPUs."""

    def _over(self) -> list[Any]:
        if (now := time.monotonic()) < self.next_poll:
            return []
        shortest, longest = SECONDS_BETWEEN_POLLS
        self.next_poll = now + min(max((now - self.started) / 20, shortest), longest)
        command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
        answer = subprocess.run(command, capture_output=True, text=True)
        if answer.returncode:  # a busy controller times out now and then
            return []
        queued = set(answer.stdout.split())
        return [job for job in self.jobs if job.job_id not in queued]

    def _cancel(self) -> None:
        arrays = sorted({job.job_id.partition("_")[0] for job in self.jobs})
        # submitit's jobs ignore the SIGTERM of a plain scancel, and would run on until Slurm kills them.
        for flags in ["--state=PENDING"], ["--signal=INT"], []:
            subprocess.run(["scancel", *flags, *arrays], capture_output=True)


def _value(job: Any) -> Any:
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        outcome, value = pickle.loads(job.paths.result_pickle.read_bytes())
        if outcome == "success":
            return value
    return WorkerLost(f"Its job {job.job_id} ended before its work did. See {job.paths.stderr}")
