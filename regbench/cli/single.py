"""What the terminal shows of one run."""

import time
from pathlib import Path

from regbench.cli.terminal import command, err, format_figure, out, plain_table, progress_bar
from regbench.config.request import Request, RunSpec
from regbench.config.trust import foreign_code
from regbench.runs.execute import Watcher, execute
from regbench.runs.folder import claim_folder
from regbench.runs.lock import working_in
from regbench.runs.result import Result
from regbench.training.figures import Figures
from regbench.training.job import Job, prepare

SECONDS_BETWEEN_UPDATES = 0.1
MOST_PLAIN_LINES = 50


def run_single(request: Request) -> int:
    (spec,) = request.runs
    job = prepare(spec.config)
    folder = claim_folder(request.folder, request.label)
    with working_in(folder):
        return train_and_show(spec, job, folder)


def train_and_show(spec: RunSpec, job: Job, folder: Path) -> int:
    err.print(*job.plan.data.notes, announcement(job), sep="\n")
    watcher = ProgressWatcher(job)
    to_resume = resume_command(folder, trust=bool(foreign_code([job.config])))
    try:
        with watcher.bar:
            result = execute(spec, job, folder, watcher)
    except KeyboardInterrupt:
        err.print(f"Interrupted. To go on: {to_resume}")
        raise
    status = show_ending(result, folder)
    if result["status"] == "failed":
        err.print(f"To try again: {to_resume}")
    return status


def resume_command(folder: Path, trust: bool) -> str:
    return command("regbench", "resume", folder, *["--trust"] * trust)


def show_ending(result: Result, folder: Path) -> int:
    if result["status"] != "finished":
        err.print(f"The run {result['status']}. {result['error']}\nRun folder: {folder}")
        return 1
    show_result(result, folder)
    return 0


def announcement(job: Job) -> str:
    config, data = job.config, job.plan.data
    threads = f"{job.threads} thread{'s' * (job.threads > 1)}"
    return " · ".join(
        [
            f"{config['dataset']['choice']} ({data.schema.task})",
            f"{config['model']['choice']}, norm {config['norm']['choice']}",
            *(["+".join(config["reg"])] if config["reg"] else []),
            f"{job.plan.epochs:,} epoch{'s' * (job.plan.epochs > 1)}",
            f"{config['device']}, {config['precision']}" + (f", {threads}" if config["device"] == "cpu" else ""),
        ]
    )


def show_result(result: Result, folder: Path) -> None:
    metrics = result["metrics"]
    names = list(dict.fromkeys(name for figures in metrics.values() for name in figures))
    table = plain_table([""], metrics)
    for name in names:
        cells = (format_figure(name, figures[name]) if name in figures else "" for figures in metrics.values())
        table.add_row(name, *cells)
    table.add_row("examples", *(f"{result['data']['sizes'][split]:,}" for split in metrics))
    out.print(table)
    out.print(f"\nSaved epoch {result['selected_epoch']} of {result['epochs_run']}, in {result['seconds']:.1f} s.")
    show_where(folder)


def show_where(folder: Path) -> None:
    out.print(f"Folder: {folder}")
    logdir = "outputs" if folder.parts[:1] == ("outputs",) else folder
    out.print(f"Curves: {command('tensorboard', '--logdir', logdir)}")


class ProgressWatcher(Watcher):
    """A live bar at a terminal, and plain lines elsewhere."""

    def __init__(self, job: Job) -> None:
        self.plan, self.bar = job.plan, progress_bar()
        self.task = self.bar.add_task(f"epoch 1/{self.plan.epochs}", total=self.plan.steps, note="")
        self.steps, self.next_update = 0, 0.0

    def start(self, epochs_done: int) -> None:
        self.steps = epochs_done * self.plan.steps_per_epoch
        if epochs_done:
            err.print(f"Going on after epoch {epochs_done}.")
            self.bar.reset(self.task, completed=self.steps, description=f"epoch {epochs_done + 1}/{self.plan.epochs}")

    def step(self) -> None:
        self.steps += 1
        if (now := time.monotonic()) > self.next_update:
            self.next_update = now + SECONDS_BETWEEN_UPDATES
            self.bar.update(self.task, completed=self.steps)

    def epoch(self, epoch: int, figures: Figures) -> None:
        epochs = self.plan.epochs
        self.steps = epoch * self.plan.steps_per_epoch
        split = "dev" if "loss/dev" in figures else "train"
        names = dict.fromkeys(["loss", self.plan.metric, f"robust_{self.plan.metric}"])
        shown = (
            f"{name} {format_figure(name, figures[tag])}" for name in names if (tag := f"{name}/{split}") in figures
        )
        note = f"{split} {', '.join(shown)}"
        self.bar.update(self.task, description=f"epoch {min(epoch + 1, epochs)}/{epochs}", note=note)
        if not err.is_terminal and (epoch % -(-epochs // MOST_PLAIN_LINES) == 0 or epoch == epochs):
            err.print(f"epoch {epoch}/{epochs}: {note}")
