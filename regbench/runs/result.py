"""The files that record a run. Reading them needs no torch and runs nobody's code."""

import json
from pathlib import Path
from typing import Any, Literal, TypedDict

from regbench.errors import BadInput, check_format

FORMAT = 1

RESULT = "result.json"
CURVES = "curves.json"  # {tag: [its value after each epoch]}, with TensorBoard's tags
# For dev and test, one entry an example: SPLIT_row (its number in the source), SPLIT_target, SPLIT_prediction,
# SPLIT_loss and, for classes, SPLIT_confidence. A regression's target and prediction are (n, outputs), in its units.
EXAMPLES = "examples.npz"
EVALUATION = "eval.json"

Status = Literal["finished", "diverged", "failed", "interrupted"]
SETTLED = ("finished", "diverged")  # training such a run again would change nothing
Metrics = dict[str, dict[str, float]]  # split, then metric


class DataSummary(TypedDict):
    task: Literal["classification", "regression"]
    classes: list[str]
    sizes: dict[str, int]
    source_hash: str  # shared by the folds of one k-fold


class Result(TypedDict):
    """A run counts as interrupted from its start until it ends, so that the file is true after `kill -9`."""

    format: int
    status: Status
    error: str | None  # why it diverged or failed
    name: str
    overrides: list[str]  # `regbench train` with these repeats the run
    metric: str  # what "best on dev" means
    epochs_run: int
    selected_epoch: int | None
    seconds: float
    parameters: int
    idle: list[str]  # the regularizers that were at zero strength
    metrics: Metrics  # of the saved model; empty unless the run finished
    data: DataSummary
    config: dict[str, Any]  # with every `auto` resolved; a group's file is named by its key `choice`
    environment: dict[str, Any]  # versions, device, precision, threads and data_hash


def read_result(folder: Path) -> Result:
    path = folder / RESULT
    try:
        result = json.loads(path.read_bytes())
        check_format(path, result["format"], FORMAT)
    except BadInput:
        raise
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Give the folder of a run.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{path} is damaged: it is not the JSON that a run writes.") from error
    if missing := Result.__required_keys__ - result.keys():
        raise BadInput(f"{path} is damaged: it has no {', '.join(sorted(missing))}.")
    return result


def higher_is_better(metric: str) -> bool:
    return metric.endswith(("accuracy", "r2"))
