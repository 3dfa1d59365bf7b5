"""Trains one run from start to end, and records in its folder how it ended."""

import time
import traceback
from contextlib import closing, suppress
from pathlib import Path

import torch

from regbench.config.request import RunSpec
from regbench.errors import NO_ROOM
from regbench.models.adapted import Adapted
from regbench.models.shares import ProcessLost
from regbench.progress import Bar, tell, working
from regbench.regularizers.base import Batch
from regbench.regularizers.plan import Plan
from regbench.runs.checkpoint import Checkpoints
from regbench.runs.identity import run_identity
from regbench.runs.record import Record, why_unwritten
from regbench.runs.result import LOG, Result
from regbench.runs.team import team_size, together
from regbench.tasks.task import Task
from regbench.training.figures import Figures
from regbench.training.hardware import is_out_of_memory
from regbench.training.loop import Diverged, train
from regbench.training.state import State
from regbench.wording import counted, format_figure

SECONDS_BETWEEN_UPDATES = 0.1
MOST_PLAIN_LINES = 50


def run(spec: RunSpec, plan: Plan, folder: Path) -> Result:
    """Trains the plan from its folder's checkpoint, or from the start. The caller holds the folder's lock."""
    tell(*plan.data.notes, announcement(plan))
    record = Record(folder, spec, plan)
    checkpoints = Checkpoints(folder, run_identity(record.result))
    try:
        record.begin()
        state = State(plan)
        saved = checkpoints.read(model_is_packaged=not isinstance(plan.model.body, Adapted))
        if saved:
            state.load_state_dict(saved["state"])
            tell(f"Going on after epoch {state.epoch}.")
        seconds = saved["seconds"] if saved else 0.0
        with together(state), closing(record.follow(state.history, seconds)), working("") as bar:
            progress = _Progress(state, bar)
            for figures in train(state, progress.step):
                record.epoch(figures, progress.first_batch)
                checkpoints.save_if_due(state, record.seconds)  # after the curves, which then have no gap
                progress.epoch(figures)
        record.selected_model(state)
        if "threshold" in record.result:
            record.log(note := _threshold_note(state.task))
            tell(note)
        result = record.end("finished")
    except KeyboardInterrupt:
        record.end("interrupted")
        raise
    except Diverged:
        result = record.end("diverged", _why_diverged(plan, len(record.history) + 1))
    except Exception as error:
        with suppress(OSError):
            record.log(traceback.format_exc())
        result = record.end("failed", _why_failed(error, plan, folder))
    if result["status"] != "failed":
        checkpoints.discard()
    return result


def announcement(plan: Plan) -> str:
    config = plan.config
    hardware = [config["device"], config["precision"]]
    if plan.device.type == "cpu":
        hardware.append(counted(plan.threads, "thread"))
    if team_size() > 1:
        hardware.append(f"in each of {team_size()} processes")
    parts = [
        f"{config['dataset']['choice']} ({plan.data.schema.task})",
        f"{config['model']['choice']}, norm {config['norm']['choice']}",
        "+".join(config["reg"]),
        counted(plan.epochs, "epoch"),
        ", ".join(hardware),
    ]
    return " · ".join(filter(None, parts))


def _threshold_note(task: Task) -> str:
    return (
        f"The model predicts {task.description()['positive']!r} from a probability of {task.threshold:.4g}, which is "
        f"best on dev for {task.metric}. Its figures are taken there; threshold=null keeps the plain one."
    )


class _Progress:
    def __init__(self, state: State, bar: Bar) -> None:
        self.state, self.bar, self.note, self.next_update = state, bar, "", 0.0
        self.first_batch: Batch | None = None  # it is drawn after the epoch, when waiting for the device costs nothing

    def step(self, batch: Batch) -> None:
        plan, step = self.state.plan, self.state.stack.step
        if step == 0:
            self.first_batch = batch
        if (now := time.monotonic()) > self.next_update:
            self.next_update = now + SECONDS_BETWEEN_UPDATES
            self.bar.show(step + 1, plan.steps, f"epoch {self.state.epoch + 1}/{plan.epochs}  {self.note}")

    def epoch(self, figures: Figures) -> None:
        plan, epoch = self.state.plan, self.state.epoch
        split = "dev" if "loss/dev" in figures else "train"
        names = [name for name in ("loss", plan.metric, f"robust_{plan.metric}") if f"{name}/{split}" in figures]
        shown = (f"{name} {format_figure(name, figures[f'{name}/{split}'])}" for name in dict.fromkeys(names))
        self.note, self.first_batch = f"{split} {', '.join(shown)}", None
        if epoch % -(-plan.epochs // MOST_PLAIN_LINES) == 0 or epoch == plan.epochs:
            self.bar.log(f"epoch {epoch}/{plan.epochs}: {self.note}")


def _why_diverged(plan: Plan, epoch: int) -> str:
    lr = float(plan.parts.optimizer.lr)
    strengths = {name: keys.get("lam") for name, keys in plan.config["reg"].items()}
    others = [f"reg.{name}.lam={lam:g}" for name, lam in strengths.items() if isinstance(lam, float) and lam * lr > 0.1]
    if plan.precision == torch.float16:
        others.append("precision=fp16")
    if not plan.data.schema.standardize:
        others.append("dataset.standardize=false")
    return (
        f"The loss became NaN or infinite in epoch {epoch}. The likely cause is too high a learning rate: "
        f"try optimizer.lr={lr / 10:g} in place of {lr:g}." + (f" Also suspect {', '.join(others)}." if others else "")
    )


def _why_failed(error: Exception, plan: Plan, folder: Path) -> str:
    if isinstance(error, ProcessLost):
        return str(error)
    if is_out_of_memory(error):
        return (
            f"Out of memory on {plan.device}. Lower batch_size (now {plan.batch_size}), raise accumulate or, "
            "in a sweep, lower workers."
        )
    for cause in error, error.__context__:  # torch.save hides it behind an error of its own
        if isinstance(cause, OSError) and cause.errno in NO_ROOM:
            return why_unwritten(cause)
    return f"{type(error).__name__}: {error} (the traceback is in {folder / LOG})"
