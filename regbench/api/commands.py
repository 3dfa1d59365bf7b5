"""The commands that train. Each returns its folder, and imports torch only once its overrides have been checked."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.types import RunMode

from regbench.config.compose import Composer
from regbench.config.keys import TEXT_KEY
from regbench.config.launchers import with_sweeper_plugin
from regbench.config.overrides import parse_overrides
from regbench.config.request import Request, expand
from regbench.errors import BadInput
from regbench.runs.folder import SAVED_CONFIG, SWEEP, TUNING, check_free
from regbench.runs.result import RESULT, Result
from regbench.studies.candidates import read_candidates
from regbench.studies.grid import Grid
from regbench.studies.search.asked import Asked

CHANGEABLE = ("device", "workers", "dataset.path", "dataset.root", "dataset.loader_workers")  # when a run is resumed


def has_sweeper_plugin(overrides: Sequence[str], multirun: bool, composer: Composer) -> bool:
    plugin = with_sweeper_plugin(overrides, composer)
    return plugin is not None and (multirun or plugin.hydra.mode == RunMode.MULTIRUN)


def train(request: Request) -> tuple[Path, Result]:
    if request.folder:
        check_free(request.folder)
    from regbench.runs.alone import train_alone

    return train_alone(request)


def sweep(overrides: Sequence[str], composer: Composer, typed: str, request: Request | None = None) -> Path:
    """Runs a sweep or an experiment, and returns its folder.

    `typed` is the whole command, which an experiment's page shows. Pass `request` if the overrides have already been
    expanded.
    """
    if has_sweeper_plugin(overrides, True, composer):
        from regbench.studies.sweeper import PluginSweep

        return PluginSweep(overrides, composer).run()
    request = request or expand(overrides, True, composer)
    if request.composition.study is not None:
        from regbench.studies.experiment import start_experiment

        return start_experiment(request, composer, typed)
    from regbench.studies.sweep import start_sweep

    return start_sweep(request)


def compare(grid: Grid, asked: Asked) -> Path:
    """Runs a comparison and returns its folder. An ablation is a comparison whose grid has other rows."""
    from regbench.studies.comparison import start_comparison

    return start_comparison(grid, asked)


def tune(overrides: Sequence[str], asked: Asked, composer: Composer, started: float) -> Path:
    candidates = read_candidates(overrides, asked, composer)
    if candidates.request.folder:
        check_free(candidates.request.folder, names=())
    from regbench.studies.tuning import start_tuning

    return start_tuning(candidates, asked, started)


def search(overrides: Sequence[str], composer: Composer) -> Path:
    for axis in parse_overrides(overrides, composer.catalogue.groups, multirun=True):
        if len(axis.values) > 1 and not TEXT_KEY.fullmatch(axis.key):
            raise BadInput(f"{axis.key} has several values, and a search takes one. Run a search for each.")
    request = expand(overrides, composer=composer)
    if len(request.runs) > 1:
        raise BadInput(f"These overrides make {len(request.runs)} runs, and a search takes one. Leave out +experiment.")
    if request.folder:
        check_free(request.folder, names=())
    from regbench.studies.policy.run import start_search

    return start_search(request)


def resume(folder: Path, changes: Mapping[str, Any], trust: bool, here: bool, typed: Sequence[str]) -> Result | None:
    """Finishes an interrupted run or study. Returns the result of a single run, and None for a study."""
    if fixed := sorted(changes.keys() - set(CHANGEABLE)):
        raise BadInput(f"{fixed[0]} cannot change when a run is resumed. Only these can: {', '.join(CHANGEABLE)}.")
    marks = [name for name in (TUNING, SWEEP, RESULT, SAVED_CONFIG) if (folder / name).is_file()]
    if not marks:
        raise _nothing_to_resume(folder)
    from regbench.studies.resume import Resumption, resume_run, resume_study

    how = Resumption(changes, trust, here, typed)
    if marks[0] not in (TUNING, SWEEP):
        return resume_run(folder, how)
    resume_study(folder / marks[0], how)
    return None


def _nothing_to_resume(folder: Path) -> BadInput:
    if not folder.exists():
        return BadInput(f"{folder} does not exist. Give the folder of a run or a sweep.")
    inside = [file.parent for name in (TUNING, SWEEP, RESULT) for file in folder.glob(f"*/{name}")]
    if not inside:
        return BadInput(f"Nothing has begun in {folder}. If a command was stopped as it started, run it again.")
    latest = max(inside, key=lambda one: one.stat().st_mtime)
    return BadInput(f"{folder} is not a run or a sweep that has begun. Give the folder of one, such as {latest}.")
