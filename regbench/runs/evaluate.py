"""Scores a saved model again, and keeps what it finds in the run's eval.json."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from regbench.config.own_code import is_own_metric, own_code
from regbench.data.dataset import Dataset, Split
from regbench.data.examples import Targets
from regbench.data.loading import load_data
from regbench.data.new_inputs import read_new
from regbench.data.schema import Schema
from regbench.data.targets import positive_class
from regbench.errors import MALFORMED, BadInput, check_format
from regbench.evaluation.calibration import calibrated, fit_temperature
from regbench.evaluation.corruptions import under_corruptions
from regbench.evaluation.robustness import AttackSettings, under_attack
from regbench.evaluation.scoring import Scorer, fixed_sample
from regbench.files import user_path, write_json
from regbench.models.saved import TRUST_ADVICE
from regbench.models.trained import TrainedModel
from regbench.models.transfer import other_targets
from regbench.progress import Display, working
from regbench.runs.result import EVALUATION, EVALUATION_FORMAT, RESULT, read_result
from regbench.runs.trust import untrusted_source
from regbench.settings import Positive, convert
from regbench.tasks.kinds import task_for
from regbench.training.hardware import without_tf32

Findings = dict[str, Any]  # clean and, where they apply, calibrated, attacks and corruptions

MOST_LOGITS = 2**26  # figures that need every logit of every example use a sample with at most this many logits
DECISION_KEYS = ("positive", "threshold")
ATTACK_KEYS = tuple(AttackSettings.__dataclass_fields__)


def run_data(folder: Path, model: TrainedModel, trust: bool = False, places: Mapping[str, str] = {}) -> Dataset:
    """Loads the run's own splits. `places` are keys of `dataset` that say where its files are now."""
    result = read_result(folder)
    try:
        node, refit = dict(result["config"]["dataset"]), result["config"].get("refit") is True
        target, expected = node["_target_"], result["environment"]["data_hash"]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise BadInput(f"{folder / RESULT} is damaged: it does not say what data the run used.") from error
    if not trust and own_code({"dataset": {"_target_": str(target)}}):
        raise BadInput(f"Reading the data of {folder} would import and run {target!r}. {TRUST_ADVICE}")
    node |= places
    try:
        data = load_data(node if trust else untrusted_source(node, places, refit), refit)
    except BadInput as error:
        raise BadInput(f"The data of {folder} cannot be read: {error} If it moved, add dataset.path=PLACE.") from error
    if "tokenizer" in model.schema.preparation and data.texts is not None:
        data = data.tokenized_as(replace(model.schema, classes=data.schema.classes))
    names_differ = result["environment"].get("names_hash", data.names_hash) != data.names_hash
    shapes_differ = other_targets(model.schema, data.schema) or data.schema.shape != model.schema.shape
    if data.hash != expected or names_differ or shapes_differ:
        raise BadInput(
            f"The data of {folder} has changed since the run, so test may now hold examples that the model trained on. "
            "Restore it, or score other examples with --data PATH."
        )
    return data


def other_data(path: str, schema: Schema) -> tuple[Split, Sequence[str]]:
    """Returns the examples at `path`, and notes on how they were read."""
    new = read_new(schema, path, targets=True)
    if new.targets is None:
        column = schema.preparation.get("target")
        needs = f"the column {column}" if column else "a folder for each class, or an npz file with x and y"
        raise BadInput(f"--data {path} has no targets to score against: it needs {needs}. See: regbench predict")
    return Split(new.inputs, torch.arange(len(new.inputs)), new.targets, np.empty(0, np.int64)), new.notes


def check_fit(schema: Schema, attacks: Sequence[AttackSettings], corruptions: bool) -> None:
    if corruptions and not schema.pixels:
        raise BadInput("--corruptions needs images of pixels, and this model takes other inputs. Try --attack pgd.")
    if attacks and schema.only_categories:
        raise BadInput("--attack leaves categories alone, and this model's table has nothing else.")
    for attack in attacks:
        if schema.pixels and attack.norm == "linf" and attack.eps >= 1:
            raise BadInput(f"Pixels run from 0 to 1, so --eps {attack.eps:g} erases the image. Try 8/255.")


def evaluate(
    model: TrainedModel,
    split: Split,
    dev: Split | None,
    device: torch.device,
    attacks: Sequence[AttackSettings] = (),
    corruptions: bool = False,
    display: Display = working,
) -> Findings:
    """Scores the model on `split`, in float32. `dev` is used only to fit a temperature."""
    schema, network = model.schema, model.network.place(device, torch.float32)
    if schema.positive is None:  # Format 1 did not store it.
        schema = replace(schema, positive=positive_class(Targets(split.targets.numpy(), schema.classes)))
    task = task_for(schema)
    scorer = Scorer(task, {}, device)
    with without_tf32(device):
        found: Findings = {"clean": {"examples": len(split), **scorer.figures(network, split)}}
        if task.gives_logits:
            sample = fixed_sample(split, MOST_LOGITS // schema.outputs)
            logits = scorer.outputs(model, sample).cpu()
            found["clean"] |= task.details(logits, sample.targets)
        if task.threshold is not None:
            found["decision"] = {key: value for key, value in task.description().items() if key in DECISION_KEYS}
        if task.gives_logits and dev is not None:
            dev = fixed_sample(dev, MOST_LOGITS // schema.outputs)
            temperature = fit_temperature(task, scorer.outputs(model, dev).cpu(), dev.targets)
            found["calibrated"] = calibrated(task, logits, sample.targets, temperature)
    if attacks:
        found["attacks"] = [
            asdict(attack) | under_attack(network, scorer, split, attack, display) for attack in attacks
        ]
    if corruptions:
        found["corruptions"] = under_corruptions(network, scorer, split)
    return found


def set_apart(found: Findings, folder: Path) -> list[str]:
    """Renames each figure that has the name of the run's own loss or metric, since eval runs neither. Returns notes."""
    result, notes = read_result(folder), []
    own = ["loss"] if result["config"]["loss"] else []
    if is_own_metric(result["config"]["metric"]):
        own.append(result["metric"])
    for name in own:
        for figures in found["clean"], found.get("calibrated", {}):
            if name in figures:
                figures[f"usual_{name}"] = figures.pop(name)
        instead = f" usual_{name} is regbench's." if f"usual_{name}" in found["clean"] else ""
        notes.append(f"The run's {name} is a function of your own, which eval does not run.{instead}")
    return notes


def fitted_temperature(folder: Path) -> float:
    try:
        return convert(
            "temperature", json.loads((folder / EVALUATION).read_bytes())["calibrated"]["temperature"], Positive
        )
    except (OSError, *MALFORMED) as error:
        raise BadInput(
            f"--calibrated finds no temperature in {folder / EVALUATION}. `regbench eval` fits one on dev: run it "
            "first. A regression has none, nor has a run with refit=true."
        ) from error


def store(folder: Path, found: Findings, data_path: str | None = None) -> None:
    """Adds findings to the run's eval.json.

    Figures on other data go under `other_data`, by path, in place of earlier ones for that path.
    """
    path = folder / EVALUATION
    try:
        saved = json.loads(path.read_bytes())
        check_format(path, saved["format"], EVALUATION_FORMAT)
        attacks = {_identity(attack): attack for attack in saved.get("attacks", [])}
        others = dict(saved.get("other_data", {}))
    except BadInput:
        raise
    except (FileNotFoundError, ValueError, KeyError, TypeError):  # a damaged file is made anew
        saved, attacks, others = {"format": EVALUATION_FORMAT}, {}, {}
    if data_path:
        saved["other_data"] = others | {str(user_path(data_path).absolute()): found}
    else:
        attacks |= {_identity(attack): attack for attack in found.get("attacks", [])}
        saved |= found | {"attacks": [attacks[key] for key in sorted(attacks)]}
    write_json(path, saved)


def _identity(attack: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(attack[key] for key in ATTACK_KEYS)
