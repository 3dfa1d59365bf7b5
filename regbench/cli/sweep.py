"""What the terminal shows of a sweep."""

from pathlib import Path

from regbench.cli.report import print_table
from regbench.cli.single import show_where
from regbench.cli.terminal import err, progress_bar
from regbench.config.request import Request
from regbench.runs.folder import claim_folder
from regbench.runs.lock import working_in
from regbench.sweeps.checks import check_runs
from regbench.sweeps.machine import lay_out
from regbench.sweeps.manifest import Manifest
from regbench.sweeps.runner import Ending, SweepWatcher, Task, run_tasks
from regbench.sweeps.workers import Workers


def run_sweep(request: Request) -> int:
    folder, status = train_sweep(request)
    print_table([folder])
    show_where(folder)
    return status


def train_sweep(request: Request) -> tuple[Path, int]:
    """Checks and trains the runs under a live view, and prints no table. Returns their folder and the exit status."""
    checked = check_runs([spec.config for spec in request.runs])
    layout = lay_out(checked.demand, len(request.runs))
    folder = claim_folder(request.folder, request.label)
    with working_in(folder):
        tasks = Manifest(folder, layout.threads).add(request.runs, checked.data_hashes)
        err.print(f"{len(tasks)} runs, {layout.workers} at a time, in {folder}")
        view = LiveView(len(tasks))
        with view.bar, Workers(layout) as workers:
            endings = run_tasks(workers, tasks, view)
    return folder, int(any(ending.status != "finished" for ending in endings.values()))


class LiveView(SweepWatcher):
    def __init__(self, total):
        self.total, self.bar, self.done = total, progress_bar(), 0
        self.task = self.bar.add_task("runs", total=total, note="")

    def tick(self, running: int, progress: float) -> None:
        self.bar.update(self.task, completed=self.done + progress, note=f"{self.done} done, {running} running")

    def ended(self, task: Task, ending: Ending) -> None:
        self.done += 1
        err.print(f"{self.done}/{self.total} {task.folder.name}: {ending.status} {ending.error or ''}")
