"""Finishes a run, a sweep or a tuning that was interrupted. What has finished is left alone."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from regbench.cli.arguments import Parser
from regbench.config.catalogue import Catalogue
from regbench.config.launchers import commands_in
from regbench.config.overrides import format_override, parse_overrides, split_override
from regbench.config.request import RunSpec
from regbench.config.trust import find_code_of, foreign_code
from regbench.errors import BadInput
from regbench.files import user_path
from regbench.runs.folder import SWEEP, TUNING
from regbench.runs.inputs import check_same_data, check_same_files
from regbench.runs.lock import working_in
from regbench.runs.result import RESULT, SETTLED, read_result

EXAMPLES = """examples:
  regbench resume outputs/RUN
  regbench resume outputs/SWEEP workers=2
  regbench resume outputs/RUN device=cpu dataset.path=MOVED_FILE"""

CHANGEABLE = ("device", "workers", "dataset.path", "dataset.root")


def main(arguments: list[str]) -> int:
    parser = Parser("resume", __doc__, EXAMPLES)
    add = parser.add_argument
    add("path", type=Path, metavar="PATH", help="the folder of a run, a sweep or a tuning")
    add("changes", nargs="*", metavar="KEY=VALUE", help=f"where to go on: {', '.join(CHANGEABLE)}")
    add("--trust", action="store_true", help="run the code that the folder names: classes, or a launcher's commands")
    add("--here", action="store_true", help="finish a cluster's sweep on this machine")
    options = parser.parse(arguments)
    options.changes, options.typed = _changes(options.changes), arguments
    folder = user_path(options.path)
    folder = folder.parent if folder.is_file() else folder
    for file, resume in (TUNING, _tuning), (SWEEP, _sweep), (RESULT, _run):
        if (folder / file).is_file():
            return resume(folder, options)
    if not folder.exists():
        raise BadInput(f"{folder} does not exist. Give the folder of a run or a sweep.")
    inside = [file.parent for name in (TUNING, SWEEP, RESULT) for file in folder.glob(f"*/{name}")]
    latest = f", such as {max(inside, key=lambda one: one.stat().st_mtime)}" if inside else ""
    raise BadInput(f"{folder} is not a run or a sweep that has begun. Give the folder of one{latest}.")


def _run(folder: Path, options: argparse.Namespace) -> int:
    from regbench.cli.single import show_ending, train_and_show
    from regbench.training.job import prepare

    if read_result(folder)["status"] in SETTLED:  # without the lock, which a read-only folder cannot give
        return show_ending(read_result(folder), folder)
    with working_in(folder):
        result = read_result(folder)
        if result["status"] in SETTLED:
            return show_ending(result, folder)
        with _as_saved(folder / RESULT):
            spec = _changed(RunSpec(result["config"], result["overrides"], result["name"], ""), options)
            _check_trusted([spec], [], options)
            job = prepare(spec.config)
            check_same_files(spec.config, result["environment"].get("file_hashes", {}))
            check_same_data(spec.config, result["environment"]["data_hash"], job.plan.data.hash)
        return train_and_show(spec, job, folder)


def _sweep(folder: Path, options: argparse.Namespace) -> int:
    from regbench.cli.sweep import resume_sweep
    from regbench.sweeps.manifest import read_manifest

    manifest = read_manifest(folder)
    if options.here:
        manifest.launcher = {"kind": "workers"}
    with _as_saved(folder / SWEEP):
        manifest.tasks = [
            task._replace(spec=_with_moved_teacher(_changed(task.spec, options), folder)) for task in manifest.tasks
        ]
        _check_trusted([task.spec for task in manifest.tasks], commands_in(manifest.launcher), options)
    return resume_sweep(manifest, options.typed, options.trust)


def _tuning(folder: Path, options: argparse.Namespace) -> int:
    from regbench.cli.tuning import resume_tuning
    from regbench.tune.journal import read_journal

    with working_in(folder):
        journal = read_journal(folder)
        with _as_saved(folder / TUNING):
            journal.space.spec = _changed(journal.space.spec, options)
            _check_trusted([journal.space.spec], [], options)
        return resume_tuning(journal)


def _changed(spec: RunSpec, options: argparse.Namespace) -> RunSpec:
    config = spec.config | {"dataset": dict(spec.config["dataset"])}
    spec = replace(spec, config=config)
    for key, value in options.changes.items():
        group, _, name = key.rpartition(".")
        if not group:
            config[name] = value
        elif name in config[group]:
            config[group][name] = str(user_path(value).absolute())
        else:
            continue
        spec = _retyped(spec, key, value)
    return spec


def _with_moved_teacher(spec: RunSpec, folder: Path) -> RunSpec:
    """An experiment's teacher is in its folder, and moves with it."""
    stack = spec.config["reg"]
    before = Path(stack.get("distill", {}).get("teacher", "."))
    if before.exists() or not (now := folder.absolute() / before.name).is_dir():
        return spec
    config = spec.config | {"reg": stack | {"distill": stack["distill"] | {"teacher": str(now)}}}
    return _retyped(replace(spec, config=config), "reg.distill.teacher", str(now))


def _retyped(spec: RunSpec, key: str, value: Any) -> RunSpec:
    """So that its overrides still repeat the run."""
    kept = (word for word in spec.overrides if word.startswith("--") or split_override(word)[0] != key)
    return replace(spec, overrides=[*kept, format_override(key, value)])


def _changes(arguments: list[str]) -> dict[str, Any]:
    changes = {key: value for key, (value,) in parse_overrides(arguments, Catalogue().groups, multirun=False)}
    for key in sorted(changes.keys() - set(CHANGEABLE)):
        raise BadInput(f"{key} cannot change when a run is resumed. Only these can: {', '.join(CHANGEABLE)}.")
    return changes


def _check_trusted(specs: list[RunSpec], commands: list[str], options: argparse.Namespace) -> None:
    code = foreign_code(spec.config for spec in specs) + commands
    if code and not options.trust:
        raise BadInput(
            f"{options.path} names code from outside regbench: {code[0]!r}. If you trust the folder, add --trust."
        )
    if code:
        find_code_of(specs[0].overrides)


@contextmanager
def _as_saved(file: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise BadInput(f"{file} is damaged: its config is not one that regbench writes.") from error
