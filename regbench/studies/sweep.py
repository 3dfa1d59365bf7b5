"""A sweep trains just the runs that were typed."""

from pathlib import Path

from regbench.config.launchers import chosen_launcher
from regbench.config.request import Request
from regbench.execution.checks import check_runs
from regbench.progress import tell
from regbench.studies.study import Study, open_study


def start_sweep(request: Request, ablation: bool = False) -> Path:
    launcher = chosen_launcher(request.composition.hydra)
    checked = check_runs(request.runs, launcher)
    tell(*checked.notes)
    with open_study("sweep", request.folder, request.label, launcher) as study:
        study.manifest.state = {"ablation": ablation}
        study.train(request.runs, checked)
        return study.folder


def carry_on(study: Study) -> None:
    study.finish_listed()
