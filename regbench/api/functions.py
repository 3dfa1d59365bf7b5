"""The Python functions that train. Strings are overrides, as on the command line, and keywords are keys or options."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from regbench.api import commands
from regbench.api.keywords import Call
from regbench.api.results import Results, Run
from regbench.config.keys import override_key
from regbench.config.overrides import format_override
from regbench.config.request import expand
from regbench.data.loading import forget_data
from regbench.errors import BadInput, Unfinished, refusing
from regbench.files import user_path
from regbench.objects import objects_folder
from regbench.progress import Screen, show_on, tell
from regbench.randomness import seeded
from regbench.runs.code import hash_of_target
from regbench.runs.folder import LOCK, check_free
from regbench.screens import fitting_screen
from regbench.studies.grid import read_grid
from regbench.studies.manifest import manifest_file
from regbench.studies.outcome import closing_report
from regbench.studies.search.asked import SpaceFile, read_asked
from regbench.wording import command

Folder = str | os.PathLike[str] | None


def train(*overrides: str, folder: Folder = None, quiet: bool = False, **keys: Any) -> Run:
    """Trains one run. A run that diverges is returned with that status, and one that fails raises `Unfinished`."""
    with _calling(overrides, keys, folder, quiet, sweeps=False) as call:
        request = expand(call.overrides, composer=call.composer)
        if request.multirun:
            raise BadInput("This experiment is a sweep. Use regbench.sweep.")
        place, result = commands.train(request)
        if result["status"] == "failed":
            raise Unfinished(f"The run failed. {result['error']}")
        if result["status"] == "diverged":
            tell(f"The run diverged. {result['error']}", trouble=True)
        return Run(place, trust=True)


def sweep(*overrides: str, folder: Folder = None, quiet: bool = False, **keys: Any) -> Results:
    """Trains every combination of the values that are listed, several at a time."""
    with _calling(overrides, keys, folder, quiet) as call:
        place = commands.sweep(call.overrides, call.composer, command("regbench", "train", "-m", *call.overrides))
        return Results(place, trust=True, report=closing_report(place, trust=True, every_metric=True))


def compare(
    *overrides: str,
    trials: int | None = None,
    budget: str | float | None = None,
    seeds: int | None = None,
    base: Any = None,
    space: SpaceFile = None,
    html: Folder = None,
    figures: Folder = None,
    folder: Folder = None,
    quiet: bool = False,
    **keys: Any,
) -> Results:
    """Gives the baseline and each item of `reg` the same search, and judges them on test over fresh seeds."""
    with _calling(overrides, keys, folder, quiet, each_is_a_row=True) as call:
        return _compared(call, trials, budget, seeds, call.stack(base), space, is_ablation=False).save(html, figures)


def ablate(
    *overrides: str,
    trials: int | None = None,
    budget: str | float | None = None,
    seeds: int | None = None,
    base: Any = None,
    space: SpaceFile = None,
    html: Folder = None,
    figures: Folder = None,
    folder: Folder = None,
    quiet: bool = False,
    **keys: Any,
) -> Results:
    """Finds what each regularizer of one stack adds alone, and what the stack loses without it."""
    with _calling(overrides, keys, folder, quiet) as call:
        return _compared(call, trials, budget, seeds, call.stack(base), space, is_ablation=True).save(html, figures)


def tune(
    *overrides: str,
    trials: int | None = None,
    budget: str | float | None = None,
    base: Any = None,
    space: SpaceFile = None,
    folder: Folder = None,
    quiet: bool = False,
    **keys: Any,
) -> Results:
    """Searches for the best stack and settings. The winner is the result's `best`."""
    started = time.monotonic()
    with _calling(overrides, keys, folder, quiet, sweeps=False) as call:
        stack, composer = call.stack(base), call.composer
        asked = read_asked(composer, trials, budget, stack, space)
        return Results(commands.tune(call.overrides, asked, composer, started), trust=True)


def _compared(
    call: Call, trials: int | None, budget: Any, seeds: int | None, base: str, space: SpaceFile, is_ablation: bool
) -> Results:
    composer = call.composer
    asked = read_asked(composer, trials, budget, base, space)
    return Results(commands.compare(read_grid(call.overrides, asked, seeds, composer, is_ablation), asked), trust=True)


@contextmanager
def _calling(
    overrides: Sequence[str],
    keys: dict[str, Any],
    folder: Folder,
    quiet: bool,
    sweeps: bool = True,
    each_is_a_row: bool = False,
) -> Iterator[Call]:
    """Yields a call's arguments as overrides, and afterwards restores the global random states and torch's threads."""
    call = Call(sweeps)
    call.add_strings(overrides)
    if folder is not None:
        with refusing("folder= is not a path"):
            folder = os.fspath(folder)
        _check_folder(folder)
        call.overrides += [format_override(key, folder) for key in ("hydra.run.dir", "hydra.sweep.dir")]
    hash_of_target.cache_clear()  # the user's code may have changed since the last call
    threads, screen = torch.get_num_threads(), show_on(Screen() if quiet else fitting_screen())
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with seeded(0, "call"), torch.random.fork_rng(gpus), torch.inference_mode(False), torch.enable_grad():
            call.add_keywords(keys, each_is_a_row)
            if "dataset._target_" in map(override_key, call.overrides):
                forget_data()  # what a Dataset reads may have changed too
            yield call
    except BadInput as error:  # Hide the cache file's name, which means nothing to the user.
        file = rf"{re.escape(str(objects_folder()))}.(table|arrays)-\w+\.\w+"
        error.args = (re.sub(file, "the data in dataset=", str(error)),)
        raise
    finally:
        show_on(screen)
        torch.set_num_threads(threads)


def _check_folder(folder: str) -> None:
    path = user_path(folder)
    if os.path.isdir(path) and not manifest_file(path):  # noqa: PTH112 (Path's own raises on a name that is too long)
        check_free(folder)
        if others := sorted(each.name for each in path.iterdir() if each.name != LOCK):
            raise BadInput(f"{path} holds something else, such as {others[0]}. Give a new folder, or an empty one.")
