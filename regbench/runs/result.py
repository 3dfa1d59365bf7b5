"""The files that record a run. Reading them needs no torch and runs nobody's code."""

import json
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict, get_args

from regbench.config.stored import as_stored, from_stored
from regbench.errors import MALFORMED, BadInput, NewerFormat, check_format
from regbench.files import is_sound_archive, write_json
from regbench.models import MODEL

FORMAT, EVALUATION_FORMAT = 2, 1

RESULT = "result.json"
CHECKPOINT = "checkpoint.pt"
LOG = "train.log"
CURVES = "curves.json"  # {tag: [its value after each epoch]}, with TensorBoard's tags
# For dev and test, one entry an example: SPLIT_row (its number in the source), SPLIT_target, SPLIT_prediction,
# SPLIT_loss and, for classes, SPLIT_confidence. A regression's target and prediction are (n, outputs), in its units.
# SPLIT_METRIC_influence is there for f1, auc and average_precision, where they are measured.
EXAMPLES = "examples.npz"
EVALUATION = "eval.json"

Status = Literal["finished", "diverged", "failed", "interrupted"]
Metrics = dict[str, dict[str, float]]  # split, then metric


class Result(TypedDict):
    """The content of result.json.

    A run counts as interrupted from its start until it ends, so that the file is true after `kill -9`.
    """

    format: int
    status: Status
    error: str | None  # why it diverged or failed
    name: str
    overrides: list[str]  # `regbench train` with these repeats the run
    metric: str  # what "best on dev" means
    higher_is_better: bool
    epochs_run: int
    selected_epoch: int | None
    threshold: NotRequired[float]  # the decision threshold chosen on dev, if it is not the plain one
    seconds: float
    parameters: int
    idle: list[str]  # the regularizers that were at zero strength
    metrics: Metrics  # of the saved model; empty unless the run finished
    data: dict[str, Any]  # task, classes, sizes and source_hash, which the folds of one k-fold share
    config: dict[str, Any]  # with every `auto` resolved; a group's file is named by its key `choice`
    environment: dict[str, Any]  # versions, hardware, and the hashes of the data, files and code that it read


def write_result(folder: Path, result: Result) -> None:
    write_json(folder / RESULT, result | {"config": as_stored(result["config"])})


def read_result(folder: Path) -> Result:
    """Reads a result of any format into the current form. Its `format` stays that of the file."""
    path = folder / RESULT
    try:
        result = json.loads(path.read_bytes())
        check_format(path, result["format"], FORMAT)
        result.setdefault("higher_is_better", result["metric"].endswith("accuracy"))  # format 1 did not say
        if missing := Result.__required_keys__ - result.keys():
            raise BadInput(f"{path} is damaged: it has no {', '.join(sorted(missing))}.")
        result["config"] = from_stored(result["config"], result["format"])
        _check_kinds(result)
    except BadInput:
        raise
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Give the folder of a run.") from error
    except MALFORMED as error:
        raise BadInput(f"{path} is damaged: it is not the JSON that a run writes.") from error
    return result


def result_so_far(folder: Path) -> Result | None:
    """Reads a run's result, or returns None if the run has not started or its result is damaged."""
    try:
        return read_result(folder)
    except NewerFormat:
        raise
    except BadInput:
        return None


def is_settled(result: Result, folder: Path, with_model: bool = True) -> bool:
    """Whether training the run again would change nothing: it diverged, or it finished and its files are sound."""
    if result["status"] != "finished":
        return result["status"] == "diverged"
    archives = (EXAMPLES, MODEL) if with_model else (EXAMPLES,)
    return (folder / CURVES).is_file() and all(is_sound_archive(folder / name) for name in archives)


def _check_kinds(result: Result) -> None:
    config, environment = result["config"], result["environment"]
    hashes = environment.get("file_hashes", {}) | environment.get("code_hashes", {})
    kinds: list[tuple[Any, Any]] = [
        (config["seed"], int),
        (config["dataset"].get("fold") or 0, int),
        (result["metric"], str),
        (result["seconds"], int | float),
        (result["selected_epoch"], int | None),
        (result["idle"], list),
        *((value, str) for value in (*hashes.values(), *result["overrides"])),
        *((size, int) for size in result["data"]["sizes"].values()),
        *((node, dict) for node in (*config["reg"].values(), *result["metrics"].values())),
    ]
    if result["status"] not in get_args(Status) or not all(isinstance(value, kind) for value, kind in kinds):
        raise TypeError
