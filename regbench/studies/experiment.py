"""An experiment is a sweep with a claim. It may train a teacher first, and it ends with a page."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from regbench.config.compose import Composer
from regbench.config.keys import override_key
from regbench.config.launchers import chosen_launcher
from regbench.config.request import Request, RunSpec, expand
from regbench.errors import BadInput
from regbench.execution.checks import check_runs
from regbench.progress import tell
from regbench.runs.result import result_so_far
from regbench.settings import NonNegative, build
from regbench.studies.manifest import Listed
from regbench.studies.study import Study, listing, open_study

PAGE = "report.html"
TEACHER = "teacher"  # the label of its run
SHARED_WITH_TEACHER = ("experiment", "hydra.mode", "dataset", "device", "precision", "threads")


@dataclass(frozen=True)
class Experiment:
    """The `study` node of an experiment's file. It is no part of any run's config."""

    title: str | None = None
    claim: str = ""
    teacher: list[str] = field(default_factory=list)  # overrides of a run that trains first, for `distill`
    evaluate: bool = False  # whether to run `regbench eval` on every run
    pgd: list[NonNegative] = field(default_factory=list)  # the radii at which to score every run under attack
    baseline: str | None = None  # as `regbench report` takes it
    ablation: bool = False
    metric: str | None = None
    plot: list[str] = field(default_factory=list)
    extras: list[Literal["fits", "attacks", "costs", "weights"]] = field(default_factory=list)
    command: str = ""  # the command that started it


def read_experiment(node: Any) -> Experiment:
    if not isinstance(node, Mapping):
        raise BadInput(f"study={node} will not do: it must hold keys, such as title and claim.")
    return build("study", Experiment, node)


def start_experiment(request: Request, composer: Composer, command: str) -> Path:
    experiment = replace(read_experiment(request.composition.study), command=command)
    launcher, runs = chosen_launcher(request.composition.hydra), request.runs
    has_teacher = bool(experiment.teacher) and any(map(_lacks_teacher, runs))
    teachers = [_teacher(runs[0], experiment, composer)] if has_teacher else []
    untaught = [run.with_stack(run.stack - {"distill"}) if has_teacher else run for run in runs]
    checked = check_runs([*untaught, *teachers], launcher)
    tell(*checked.notes)
    with open_study("experiment", request.folder, request.label, launcher, [PAGE]) as study:
        study.manifest.state = asdict(experiment)
        if has_teacher:  # the students cannot be listed until their teacher is there
            study.manifest.templates = [listing(teachers[0], checked.results[-1]), *map(Listed, runs)]
            carry_on(study)
        else:
            study.manifest.templates = []
            study.train(runs, checked)
        return study.folder


def carry_on(study: Study) -> None:
    if not study.manifest.templates:
        study.finish_listed()
        return
    teacher, *students = study.manifest.templates
    tell("The teacher trains first.")
    (folder,) = study.train([teacher.spec], study.check_listed([teacher]))
    if (result := result_so_far(folder)) and result["status"] == "finished":
        if len(study.manifest.runs) == 1:  # the pool was sized for the teacher alone
            study.close_pool()
        taught = {"reg.distill.teacher": str(folder.absolute())}
        study.train([each.spec.with_values(taught) if _lacks_teacher(each.spec) else each.spec for each in students])


def _teacher(student: RunSpec, experiment: Experiment, composer: Composer) -> RunSpec:
    """Returns the spec of the teacher's run.

    It shares the students' data, so that it has seen none of their dev or test examples.
    """
    shared = [word for word in student.overrides if override_key(word).startswith(SHARED_WITH_TEACHER)]
    return replace(expand([*shared, *experiment.teacher], composer=composer).runs[0], label=TEACHER)


def _lacks_teacher(run: RunSpec) -> bool:
    return run.config["reg"].get("distill", {}).get("teacher") == "???"
