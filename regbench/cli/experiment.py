"""Trains an experiment: its teacher, if it has one, and then its sweep."""

from dataclasses import replace

from regbench.cli.single import train_and_show
from regbench.cli.sweep import conclude, shown
from regbench.cli.terminal import err
from regbench.config.compose import Composer
from regbench.config.experiment import TEACHER, StudyKeys, write_study
from regbench.config.launchers import chosen_launcher
from regbench.config.overrides import format_override, split_override
from regbench.config.request import Request, RunSpec, expand
from regbench.runs.folder import claim_folder
from regbench.sweeps.manifest import Manifest
from regbench.sweeps.sweep import check_for
from regbench.training.job import prepare

SHARED_WITH_TEACHER = ("experiment", "hydra.mode", "dataset", "device", "precision", "threads")


def run_experiment(request: Request, keys: StudyKeys, composer: Composer) -> int:
    launcher, runs = chosen_launcher(request.composition.hydra), request.runs
    taught = bool(keys.teacher) and any(map(_lacks_teacher, runs))
    checked = check_for(launcher, [_untaught(run) for run in runs] if taught else runs)
    teacher = _teacher(runs[0], keys, composer) if taught else None
    job = teacher and prepare(teacher.config)
    folder = claim_folder(request.folder, request.label)
    if teacher and job:
        err.print("The teacher trains first.")
        try:
            if status := train_and_show(teacher, job, claim_folder(str(folder / TEACHER), TEACHER)):
                return status
        except KeyboardInterrupt:
            err.print(
                "That finishes the teacher alone. No student has begun, so for those, start the experiment again."
            )
            raise
        runs = [_taught_by(run, str((folder / TEACHER).absolute())) for run in runs]
        checked = check_for(launcher, runs)
    err.print(*checked.notes, sep="\n", end="\n" * bool(checked.notes))
    write_study(folder, keys)
    with shown(Manifest(folder, launcher), new=True) as sweep:
        sweep.launch(runs, checked)
    return conclude(folder, int(not sweep.all_finished), trust=True)  # these runs are of the user's own config


def _teacher(student: RunSpec, keys: StudyKeys, composer: Composer) -> RunSpec:
    """It shares the students' data, so that it has seen none of their dev or test examples."""
    given = [argument for argument in student.overrides if not argument.startswith("--")]
    shared = [argument for argument in given if split_override(argument)[0].startswith(SHARED_WITH_TEACHER)]
    return replace(expand([*shared, *keys.teacher], composer=composer).runs[0], label=TEACHER)


def _lacks_teacher(run: RunSpec) -> bool:
    return run.config["reg"].get("distill", {}).get("teacher") == "???"


def _untaught(run: RunSpec) -> RunSpec:
    stack = {name: node for name, node in run.config["reg"].items() if name != "distill"}
    return replace(run, config=run.config | {"reg": stack})


def _taught_by(run: RunSpec, teacher: str) -> RunSpec:
    if not _lacks_teacher(run):
        return run
    stack = run.config["reg"] | {"distill": run.config["reg"]["distill"] | {"teacher": teacher}}
    overrides = [*run.overrides, format_override("reg.distill.teacher", teacher)]
    return replace(run, config=run.config | {"reg": stack}, overrides=overrides)
