"""Sends each run to submitit as a job: on Slurm, or as a process of this machine.

Hydra's submitit launcher gives the settings. Its own loop is not used, since it hands back no jobs to watch or to
cancel, and gives up at the first that fails.
"""

import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from regbench.config.launchers import Launcher
from regbench.config.trust import find_code_of, foreign_code
from regbench.errors import BadInput
from regbench.sweeps.machine import Layout
from regbench.sweeps.runner import Ending, SweepWatcher, Task, failure, finish, result_so_far
from regbench.sweeps.workers import SECONDS_BETWEEN_TICKS, WorkerLost, take_seat

LOGS = ".submitit"
LARGEST_ARRAY = 1000  # Slurm's default limit
SECONDS_BETWEEN_POLLS = (1, 30)  # more as the sweep goes on
COMMON_SETTINGS = ("timeout_min", "cpus_per_task", "gpus_per_node", "tasks_per_node", "mem_gb", "nodes", "name")


class Finish(submitit.helpers.Checkpointable):
    """A job that is pre-empted or out of time is queued again as it was, and finds its run's checkpoint."""

    def __call__(self, task: Task, threads: int) -> None:
        take_seat(threads)
        if foreign_code([task.spec.config]):
            find_code_of(task.spec.overrides)
        finish(task)


def run_as_jobs(launcher: Launcher, layout: Layout, tasks: Sequence[Task], watcher: SweepWatcher) -> dict[Path, Ending]:
    queue = (_Slurm if launcher["kind"] == "slurm" else _Local)(launcher, layout, tasks[0].folder.parent)
    waiting, endings = deque(tasks), {}
    try:
        while waiting or queue.jobs:
            if batch := list(islice(waiting, queue.room)):
                queue.submit([waiting.popleft() for _ in batch])
                continue
            for job in queue.ended():
                task = queue.jobs.pop(job)
                endings[task.folder] = _ending(task, job)
                watcher.ended(task, endings[task.folder])
            watcher.tick(queue.running, 0)
            time.sleep(SECONDS_BETWEEN_TICKS)
    finally:
        if queue.jobs:
            queue.cancel()
    return endings


def _ending(task: Task, job: Any) -> Ending:
    """From the run's folder, and never from the job's pickle."""
    result = result_so_far(task.folder)
    if result and result["status"] != "interrupted":
        return Ending.of(result)
    return failure(task, WorkerLost(f"Its job {job.job_id} ended before the run did. See {job.paths.stderr}"))


class _Local:
    def __init__(self, launcher: Launcher, layout: Layout, folder: Path) -> None:
        self.layout, self.kind = layout, launcher["kind"]
        self.jobs: dict[Any, Task] = {}
        settings = {
            key if key in (*COMMON_SETTINGS, "stderr_to_stdout") else f"{self.kind}_{key}": value
            for key, value in launcher.items()
            if key != "kind" and value is not None
        }
        retries = {key: settings.pop(key) for key in ["slurm_max_num_timeout"] if key in settings}
        (folder / LOGS).mkdir(exist_ok=True)
        logs = Path(tempfile.mkdtemp(dir=folder / LOGS))  # new, since jobs load the pickles that they find there
        try:
            self.executor = submitit.AutoExecutor(logs / "%j", self.kind, **retries)
            self.executor.update_parameters(**settings)
        except (RuntimeError, ValueError, NameError, TypeError, AssertionError) as error:
            raise BadInput(f"hydra/launcher=submitit_{self.kind} will not do: {error}") from error

    @property
    def room(self) -> int:
        return self.layout.workers - len(self.jobs)

    @property
    def running(self) -> int:
        return len(self.jobs)

    def submit(self, tasks: list[Task]) -> None:
        anywhere = [task._replace(folder=task.folder.absolute()) for task in tasks]
        try:
            jobs = self.executor.map_array(Finish(), anywhere, [self.layout.threads] * len(tasks))
        except FailedJobError as error:
            raise BadInput(f"The jobs were refused: {' '.join(str(error).split())}. Check hydra.launcher.*") from error
        self.jobs |= dict(zip(jobs, tasks, strict=True))

    def ended(self) -> list[Any]:
        return [job for job in self.jobs if job.done()]

    def cancel(self) -> None:
        for job in self.jobs:
            job.cancel()
        while len(self.ended()) < len(self.jobs):
            time.sleep(SECONDS_BETWEEN_TICKS)


class _Slurm(_Local):
    """It asks squeue. submitit asks sacct, which knows nothing on a cluster that keeps no accounts."""

    room, running = LARGEST_ARRAY, 0

    def __init__(self, launcher: Launcher, layout: Layout, folder: Path) -> None:
        super().__init__(launcher, layout, folder)
        self.started = self.next_poll = time.monotonic()

    def ended(self) -> list[Any]:
        if (now := time.monotonic()) < self.next_poll:
            return []
        shortest, longest = SECONDS_BETWEEN_POLLS
        self.next_poll = now + min(max((now - self.started) / 20, shortest), longest)
        command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i %t"]
        answer = subprocess.run(command, capture_output=True, text=True)
        if answer.returncode:  # a busy controller times out now and then
            return []
        states = dict(line.split() for line in answer.stdout.splitlines())
        self.running = sum(states.get(job.job_id) == "R" for job in self.jobs)
        return [job for job in self.jobs if job.job_id not in states]

    def cancel(self) -> None:
        arrays = sorted({job.job_id.partition("_")[0] for job in self.jobs})
        # submitit's jobs ignore the SIGTERM of a plain scancel, and would run on until Slurm kills them.
        for flags in ["--state=PENDING"], ["--signal=INT"], []:
            subprocess.run(["scancel", *flags, *arrays], capture_output=True)
