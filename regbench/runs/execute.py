"""One run from start to end: however it ends, its folder says so."""

import errno
import traceback
from contextlib import suppress
from pathlib import Path

import torch

from regbench.config.request import RunSpec
from regbench.regularizers.base import Batch
from regbench.runs.checkpoint import Checkpoints
from regbench.runs.folder import LOG
from regbench.runs.record import Record, why_unwritten
from regbench.runs.result import SETTLED, Result
from regbench.training.figures import Figures
from regbench.training.job import Job
from regbench.training.loop import Diverged, train
from regbench.training.state import State

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Watcher:
    """Is told of a run's progress."""

    def start(self, epochs_done: int) -> None:
        pass

    def step(self) -> None:
        pass

    def epoch(self, epoch: int, figures: Figures) -> None:
        pass


def execute(spec: RunSpec, job: Job, folder: Path, watcher: Watcher | None = None) -> Result:
    """Trains the job from its folder's checkpoint, or from the start. The caller holds the folder's lock."""
    record, checkpoints = Record(folder, spec, job), Checkpoints(folder)
    try:
        _train(job, record, checkpoints, watcher or Watcher())
        result = record.close("finished")
    except KeyboardInterrupt:
        record.close("interrupted")
        raise
    except Diverged:
        result = record.close("diverged", _why_diverged(job, len(record.history) + 1))
    except Exception as error:
        with suppress(OSError):
            record.log(traceback.format_exc())
        result = record.close("failed", _why_failed(error, job, folder))
    if result["status"] in SETTLED:
        checkpoints.discard()
    return result


def _train(job: Job, record: Record, checkpoints: Checkpoints, watcher: Watcher) -> None:
    record.open()
    state = State(job)
    if saved := checkpoints.read():
        state.load_state_dict(saved["state"])
    record.follow(state.history, saved["seconds"] if saved else 0.0)
    watcher.start(state.epoch)
    first_batch: list[Batch] = []

    def on_step(batch: Batch) -> None:
        if not state.history and not first_batch:
            first_batch.append(batch)  # drawn after the epoch, when waiting for the device costs nothing
        watcher.step()

    for figures in train(state, on_step):
        if first_batch:
            record.first_batch(first_batch.pop())
        record.epoch(state.epoch, figures)
        checkpoints.save_if_due(state, record.seconds)  # after the curves, which then have no gap
        watcher.epoch(state.epoch, figures)
    record.selected_model(state)


def _why_diverged(job: Job, epoch: int) -> str:
    lr = float(job.optimizer.lr)
    others = [
        *(
            f"reg.{name}.lam={keys['lam']:g}"
            for name, keys in job.config["reg"].items()
            if keys.get("lam", 0) * lr > 0.1
        ),
        *(["precision=fp16"] if job.plan.precision == torch.float16 else []),
        *([] if job.plan.data.schema.standardize else ["dataset.standardize=false"]),
    ]
    return (
        f"The loss became NaN or infinite in epoch {epoch}. The likely cause is too high a learning rate: "
        f"try optimizer.lr={lr / 10:g} in place of {lr:g}." + (f" Also suspect {', '.join(others)}." if others else "")
    )


def _why_failed(error: Exception, job: Job, folder: Path) -> str:
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error):
        return (
            f"Out of memory on {job.plan.device}. Lower batch_size (now {job.plan.batch_size}) or, in a sweep, workers."
        )
    for cause in error, error.__context__:  # torch.save hides it behind an error of its own
        if isinstance(cause, OSError) and cause.errno in NO_ROOM:
            return why_unwritten(cause)
    return f"{type(error).__name__}: {error} (the traceback is in {folder / LOG})"
