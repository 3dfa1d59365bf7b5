"""Trains a single run, outside any study, in the current process."""

from pathlib import Path

import yaml

from regbench.config.request import Request, RunSpec
from regbench.config.stored import NEW_IN_FORMAT_2, from_stored
from regbench.errors import MALFORMED, BadInput
from regbench.progress import tell
from regbench.regularizers.plan import Plan
from regbench.runs.folder import HYDRA, SAVED_CONFIG, new_folder
from regbench.runs.result import RESULT, Result, read_result, result_so_far
from regbench.runs.run import run
from regbench.runs.team import check_shares_alike, examples_each
from regbench.runs.trust import resume_command
from regbench.training.prepare import prepare
from regbench.training.rehearsal import rehearse


def train_alone(request: Request) -> tuple[Path, Result]:
    (spec,) = request.runs
    plan = prepare(spec.config)
    rehearse(spec.config | {"batch_size": examples_each(plan)})  # one device may not hold the whole batch
    check_shares_alike(plan)
    with new_folder(request.folder, request.label) as folder:
        return folder, run_with_advice(spec, plan, folder)


def run_with_advice(spec: RunSpec, plan: Plan, folder: Path) -> Result:
    """Trains the run, and says how to go on if it is interrupted or fails."""
    to_resume = resume_command(folder, [plan.config])
    try:
        result = run(spec, plan, folder)
    except KeyboardInterrupt:
        tell(f"Interrupted. To go on: {to_resume}")
        raise
    if result["status"] == "failed":
        has_begun = (folder / SAVED_CONFIG).exists()
        result["error"] = f"{result['error']}\nTo try again: {to_resume if has_begun else 'the same command'}"
    return result


def saved_spec(folder: Path) -> RunSpec:
    """Reads a run's spec from result.json or, if that is missing or damaged, from the config as it was given."""
    if result := result_so_far(folder):
        return RunSpec(result["config"], result["overrides"], result["name"], "")
    if not (folder / SAVED_CONFIG).is_file():
        read_result(folder)  # this raises an error that says what is wrong with result.json
    try:
        config, overrides = (
            yaml.safe_load((folder / HYDRA / f"{n}.yaml").read_bytes()) for n in ("config", "overrides")
        )
        file_format = 2 if config.keys() >= NEW_IN_FORMAT_2.keys() else 1
        return RunSpec(from_stored(config, file_format), list(map(str, overrides)), folder.name, "")
    except (OSError, yaml.YAMLError, *MALFORMED) as error:
        raise BadInput(f"{folder / RESULT} and {folder / SAVED_CONFIG} are damaged. Train the run again.") from error
