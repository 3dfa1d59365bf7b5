"""One run from start to end: however it ends, its folder says so."""

import traceback
from pathlib import Path

import torch

from regbench.config.request import RunSpec
from regbench.regularizers.base import Batch
from regbench.runs.record import LOG, Record
from regbench.runs.result import Result
from regbench.training.figures import Figures
from regbench.training.job import Job
from regbench.training.loop import Diverged, train
from regbench.training.state import State


class Watcher:
    """Is told of a run's progress."""

    def step(self) -> None:
        pass

    def epoch(self, epoch: int, figures: Figures) -> None:
        pass


def execute(spec: RunSpec, job: Job, folder: Path, watcher: Watcher | None = None) -> Result:
    watcher = watcher or Watcher()
    record = Record(folder, spec, job)
    history: list[Figures] = []
    first_batch: list[Batch] = []

    def on_step(batch: Batch) -> None:
        if not history and not first_batch:
            first_batch.append(batch)  # drawn after the epoch, when waiting for the device costs nothing
        watcher.step()

    try:
        state = State(job)
        history = state.history
        for figures in train(state, on_step):
            if first_batch:
                record.first_batch(first_batch.pop())
            record.epoch(state.epoch, figures)
            watcher.epoch(state.epoch, figures)
        record.selected_model(state)
    except KeyboardInterrupt:
        record.close("interrupted", history)
        raise
    except Diverged:
        return record.close("diverged", history, _why_diverged(job, len(history) + 1))
    except Exception as error:
        record.log(traceback.format_exc())
        return record.close("failed", history, _why_failed(error, job, folder))
    return record.close("finished", history)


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
    return f"{type(error).__name__}: {error} (the traceback is in {folder / LOG})"
