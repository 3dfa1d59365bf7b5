"""What the terminal shows of a sweep."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from regbench.cli.single import resume_command, show_where
from regbench.cli.terminal import command, err, format_figure, progress_bar
from regbench.config.compose import Composer
from regbench.config.experiment import STUDY
from regbench.config.launchers import chosen_launcher, commands_in
from regbench.config.request import Request
from regbench.config.trust import foreign_code
from regbench.errors import BadInput
from regbench.runs.folder import claim_folder, give_up_folder, sweep_label
from regbench.sweeps.manifest import Manifest
from regbench.sweeps.runner import Ending, SweepWatcher, Task, result_so_far
from regbench.sweeps.sweep import Sweep, check_for

MOST_PLAIN_LINES = 100


def run_sweep(request: Request) -> int:
    return conclude(*train_sweep(request))


def train_sweep(request: Request, ablation: bool = False) -> tuple[Path, int]:
    """Checks and trains the runs under a live view, and prints no table. Returns their folder and the exit status."""
    launcher = chosen_launcher(request.composition.hydra)
    checked = check_for(launcher, request.runs)
    err.print(*checked.notes, sep="\n", end="\n" * bool(checked.notes))
    folder = claim_folder(request.folder, sweep_label(request.label))
    with shown(Manifest(folder, launcher, ablation=ablation), new=True) as sweep:
        sweep.launch(request.runs, checked)
    return folder, int(not sweep.all_finished)


def run_plugin_sweep(arguments: Sequence[str], composer: Composer) -> int:
    from regbench.sweeps.launcher import PluginSweep

    plugin = PluginSweep(arguments, composer)
    folder = claim_folder(plugin.folder, plugin.label)
    with shown(Manifest(folder, plugin.launcher), new=True) as sweep:
        plugin.run(sweep)
    return conclude(folder, int(not sweep.all_finished))


def resume_sweep(manifest: Manifest, arguments: Sequence[str], trust: bool) -> int:
    with shown(manifest, resumed_with=arguments) as sweep:
        sweep.resume()
    ablation = manifest.ablation and all(result_so_far(task.folder) for task in manifest.tasks)  # it needs every row
    return conclude(manifest.folder, int(not sweep.all_finished), trust, ablation)


def conclude(folder: Path, status: int, trust: bool = False, ablation: bool = False) -> int:
    from regbench.cli.report import print_study, print_table
    from regbench.report.ablation import ablate
    from regbench.report.study import gather

    if not status or any(map(result_so_far, folder.iterdir())):  # on a full disk there may be nothing to show
        if (folder / STUDY).is_file():
            from regbench.cli.study import present  # it draws, and matplotlib is slow to import

            present(folder, trust)
        elif ablation:
            print_study(found := gather([folder]), ablation=ablate(found))
        else:
            print_table([folder])
    show_where(folder)
    return status


@contextmanager
def shown(manifest: Manifest, new: bool = False, resumed_with: Sequence[str] = ()) -> Iterator[Sweep]:
    def to_resume() -> str:
        if resumed_with:  # such as --here or a new dataset.path, which sweep.json does not keep
            return command("regbench", "resume", *resumed_with)
        code = foreign_code(task.spec.config for task in manifest.tasks) + commands_in(manifest.launcher)
        return resume_command(manifest.folder, trust=bool(code))

    view = LiveView(manifest.folder)
    try:
        with Sweep(manifest, view) as sweep, view.bar:
            yield sweep
    except (KeyboardInterrupt, BadInput) as error:
        if isinstance(error, KeyboardInterrupt) and manifest.tasks:
            err.print(f"Interrupted. To go on: {to_resume()}")
        elif new and not any(task.folder.exists() for task in manifest.tasks):
            give_up_folder(manifest.folder)
        raise
    if view.counts["failed"]:
        err.print(f"To try the failed runs again: {to_resume()}")


class LiveView(SweepWatcher):
    """A bar at a terminal, and plain lines elsewhere. A run that goes wrong gets a line at once."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.total = folder, 0
        self.counts: Counter[str] = Counter()
        self.bar = progress_bar()
        self.bar.speed_estimate_period = 3600  # a run can take longer than the half minute that rich looks back
        self.task = self.bar.add_task("runs", total=None, note="")
        self.last_line = 0.0

    def began(self, runs: int, at_once: int) -> None:
        if not self.total:
            err.print(f"Training {runs:,} run{'s' * (runs > 1)}, {min(at_once, runs):,} at a time, in {self.folder}")
        self.total += runs
        self.bar.update(self.task, total=self.total)

    def tick(self, running: int, progress: float) -> None:
        counts = self.counts
        if counts.total() == self.total - 1:  # the last run leaves a core free for what the closing table needs
            import_module("regbench.cli.report")
        note = f"{counts['finished']:,} done, {running:,} running, {counts.total() - counts['finished']:,} failed"
        self.bar.update(self.task, completed=counts.total() + progress, note=f"{note} of {self.total:,}")

    def ended(self, task: Task, ending: Ending) -> None:
        self.counts[ending.status] += 1
        line = f"{self.counts.total()}/{self.total} {task.folder.name}"
        if ending.status != "finished":
            err.print(f"{line} {ending.status}. {ending.error}", style="red")
        elif not err.is_terminal and (self.total <= MOST_PLAIN_LINES or time.monotonic() > self.last_line + 1):
            self.last_line = time.monotonic()
            figure = None if ending.dev is None else f"dev {ending.metric} {format_figure(ending.metric, ending.dev)}"
            err.print(f"{line}: {figure or 'finished'}")
