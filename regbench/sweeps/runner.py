"""Trains runs into their folders on the workers. A run that fails, or whose worker dies, harms no other."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from regbench.config.request import RunSpec
from regbench.errors import BadInput
from regbench.runs.execute import Watcher, execute
from regbench.runs.folder import LOG
from regbench.runs.lock import Busy, working_in
from regbench.runs.record import record_failure
from regbench.runs.result import RESULT, SETTLED, Result, Status, read_result
from regbench.sweeps.workers import WorkerLost, Workers, prepare_here, tell_progress
from regbench.training.job import prepare


class Task(NamedTuple):
    spec: RunSpec
    folder: Path


@dataclass(frozen=True)
class Ending:
    """The little that a sweep keeps of each run."""

    status: Status
    error: str | None = None
    metric: str = ""
    dev: float | None = None  # the saved model's figure in that metric
    seconds: float = 0.0

    @classmethod
    def of(cls, result: Result) -> "Ending":
        metric = result["metric"]
        dev = result["metrics"].get("dev", {}).get(metric)
        return cls(result["status"], result["error"], metric, dev, result["seconds"])


class SweepWatcher:
    """Is told of a sweep's progress."""

    def began(self, runs: int, at_once: int) -> None:
        """A batch of runs."""

    def tick(self, running: int, progress: float) -> None:
        """Several times a second. `progress` is how much of the running runs is done, in runs."""

    def ended(self, task: Task, ending: Ending) -> None:
        pass


def run_tasks(
    workers: Workers,
    tasks: Iterable[Task],
    watcher: SweepWatcher | None = None,
    work: Callable[[Task], Ending] | None = None,
) -> dict[Path, Ending]:
    """By folder. Each run goes on from whatever its folder holds. `work` wraps `finish`."""
    told, endings = watcher or SweepWatcher(), {}
    for task, outcome in workers.each(work or finish, tasks, lambda: told.tick(workers.running, workers.progress)):
        endings[task.folder] = outcome if isinstance(outcome, Ending) else failure(task, outcome)
        told.ended(task, endings[task.folder])
    return endings


def finish(task: Task) -> Ending:
    spec, folder = task
    folder.mkdir(parents=True, exist_ok=True)
    with working_in(folder):
        earlier = result_so_far(folder)
        if earlier and earlier["status"] in SETTLED:
            return Ending.of(earlier)
        # What `auto` came to when the run started holds to its end. One that never started has no log.
        keys = ("threads", "precision") if (folder / LOG).exists() else ()
        begun = {key: earlier["config"][key] for key in keys} if earlier else {}
        job = prepare_here(spec.config | begun)
        return Ending.of(execute(spec, job, folder, _Progress(job.plan.steps, job.plan.steps_per_epoch)))


def result_so_far(folder: Path) -> Result | None:
    """None if the run has not started, or must start again."""
    try:
        return read_result(folder) if (folder / RESULT).exists() else None
    except BadInput:
        return None


def failure(task: Task, error: Exception) -> Ending:
    """Records an error that came from outside the run's training."""
    why = in_words(error)
    if (result := result_so_far(task.folder)) and result["status"] in SETTLED:
        return Ending.of(result)
    if not isinstance(error, Busy):
        with suppress(Exception):  # the same cause may stop this too
            record_failure(task.folder, task.spec, prepare(task.spec.config), why)
    return Ending("failed", why)


def in_words(error: Exception) -> str:
    return str(error) if isinstance(error, BadInput | WorkerLost) else f"{type(error).__name__}: {error}"


class _Progress(Watcher):
    def __init__(self, steps: int, steps_per_epoch: int) -> None:
        self.steps, self.steps_per_epoch, self.done = steps, steps_per_epoch, 0

    def start(self, epochs_done: int) -> None:
        self.done = epochs_done * self.steps_per_epoch

    def step(self) -> None:
        self.done += 1
        tell_progress(self.done / self.steps)
