"""What the terminal shows of a sweep."""

from regbench.cli.single import show_where
from regbench.cli.terminal import err
from regbench.config.request import Request
from regbench.runs.execute import execute
from regbench.runs.folder import claim_folder, distinct_names
from regbench.training.job import prepare


def run_sweep(request: Request) -> int:
    for spec in request.runs:
        prepare(spec.config)
    folder = claim_folder(request.folder, request.label)
    statuses = []
    for spec, name in zip(request.runs, distinct_names([spec.label for spec in request.runs]), strict=True):
        statuses.append(execute(spec, prepare(spec.config), folder / name)["status"])
        err.print(f"{len(statuses)}/{len(request.runs)} {name}: {statuses[-1]}")
    show_where(folder)
    return int(any(status != "finished" for status in statuses))
