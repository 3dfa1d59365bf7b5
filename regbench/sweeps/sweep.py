"""A sweep in its folder, from the checks to the last run. It takes one batch of runs, or many."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

from regbench.config.launchers import Launcher
from regbench.config.request import RunSpec
from regbench.errors import BadInput
from regbench.runs.inputs import check_same_data, check_same_files
from regbench.runs.lock import working_in
from regbench.runs.result import SETTLED
from regbench.sweeps.checks import Checked, check_runs
from regbench.sweeps.machine import Layout, lay_out
from regbench.sweeps.manifest import Manifest
from regbench.sweeps.runner import Ending, SweepWatcher, Task, result_so_far, run_tasks
from regbench.sweeps.workers import Workers


class Sweep:
    """Open it in a folder that has been claimed, and its workers stay warm until it is closed."""

    def __init__(self, manifest: Manifest, watcher: SweepWatcher | None = None) -> None:
        self.manifest, self.watcher = manifest, watcher or SweepWatcher()
        self.endings: dict[Path, Ending] = {}
        self._workers: Workers | None = None
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self._held.enter_context(working_in(self.manifest.folder))
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()

    @property
    def all_finished(self) -> bool:
        return all(ending.status == "finished" for ending in self.endings.values())

    def launch(self, specs: Sequence[RunSpec], checked: Checked) -> list[Ending]:
        """Adds these runs, which `check_for` has passed, and trains them."""
        layout = self._layout(checked, len(specs))
        self.manifest.threads = layout.threads
        tasks = self.manifest.add(specs, checked.data_hashes)
        self._run(tasks, layout)
        return [self.endings[task.folder] for task in tasks]

    def resume(self) -> None:
        """Trains the runs that were interrupted, failed or never began."""
        left, begun_with = [], {}
        for task, data_hash in zip(self.manifest.tasks, self.manifest.data_hashes, strict=True):
            if result := result_so_far(task.folder):  # a finished run's teacher may be a waiting one's too
                hashes = result["environment"].get("file_hashes", {})
                begun_with[str(hashes)] = task.spec.config, hashes
            if result and result["status"] in SETTLED:
                self.endings[task.folder] = Ending.of(result)
                continue
            left.append((task, data_hash))
            if task.folder.is_dir():
                with working_in(task.folder):  # a cluster's jobs outlive the command that sent them
                    pass
        if left:
            for config, hashes in begun_with.values():
                check_same_files(config, hashes)
            checked = check_for(self.manifest.launcher, [task.spec for task, _ in left])
            for (task, before), now in zip(left, checked.data_hashes, strict=True):
                check_same_data(task.spec.config, before, now)
            layout = replace(self._layout(checked, len(left)), threads=self.manifest.threads)
            self._run([task for task, _ in left], layout)

    def _layout(self, checked: Checked, runs: int) -> Layout:
        launcher = self.manifest.launcher
        if self._workers:
            return self._workers.layout
        if launcher["kind"] == "slurm":
            return Layout(min(runs, launcher["array_parallelism"]), launcher["cpus_per_task"] or 1, gpus=0)
        return lay_out(replace(checked.demand, workers=1) if launcher["kind"] == "basic" else checked.demand, runs)

    def _run(self, tasks: list[Task], layout: Layout) -> None:
        self.watcher.began(len(tasks), layout.workers)
        if self.manifest.launcher["kind"] in ("slurm", "local"):
            from regbench.sweeps.cluster import run_as_jobs

            self.endings |= run_as_jobs(self.manifest.launcher, layout, tasks, self.watcher)
        else:
            self._workers = self._workers or self._held.enter_context(Workers(layout))
            self.endings |= run_tasks(self._workers, tasks, self.watcher)


def check_for(launcher: Launcher, specs: Sequence[RunSpec]) -> Checked:
    if launcher["kind"] != "slurm":
        return check_runs([spec.config for spec in specs])
    if not shutil.which("sbatch"):
        raise BadInput("hydra/launcher=submitit_slurm needs Slurm, and there is no sbatch here. Try submitit_local.")
    # The machine that sends the jobs seldom has their GPU.
    return check_runs(
        [s.config | {"device": "cpu"} if s.config["device"].startswith("cuda") else s.config for s in specs]
    )
