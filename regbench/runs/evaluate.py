"""Scores a saved model again, and keeps what it finds in the run's eval.json."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from regbench.config.own_code import own_code
from regbench.data.dataset import Dataset, Split
from regbench.data.loading import load_data
from regbench.data.new_inputs import read_new
from regbench.data.schema import Schema
from regbench.errors import BadInput, check_format
from regbench.evaluation.classes import class_figures, fit_temperature
from regbench.evaluation.corruptions import under_corruptions
from regbench.evaluation.robustness import AttackSettings, under_attack
from regbench.evaluation.scoring import Scorer, fixed_sample
from regbench.files import user_path, write_json
from regbench.models.saved import TRUST_ADVICE
from regbench.models.trained import TrainedModel
from regbench.progress import Display, working
from regbench.runs.result import EVALUATION, EVALUATION_FORMAT, RESULT, read_result
from regbench.runs.trust import untrusted_source
from regbench.tasks.task import Task
from regbench.training.hardware import without_tf32

Findings = dict[str, Any]  # clean and, where they apply, calibrated, attacks and corruptions

MOST_LOGITS = 2**26  # figures that need every example's whole row of them are taken on a sample that has this many
ATTACK_KEYS = tuple(AttackSettings.__dataclass_fields__)


def run_data(folder: Path, model: TrainedModel, trust: bool = False, places: Mapping[str, str] = {}) -> Dataset:
    """The run's own splits. `places` are keys of `dataset` that say where its files are now."""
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
    names_differ = result["environment"].get("names_hash", data.names_hash) != data.names_hash
    shapes_differ = (data.schema.classes, data.schema.shape) != (model.schema.classes, model.schema.shape)
    if data.hash != expected or names_differ or shapes_differ:
        raise BadInput(
            f"The data of {folder} has changed since the run, so test may now hold examples that the model trained on. "
            "Restore it, or score other examples with --data PATH."
        )
    return data


def other_data(path: str, schema: Schema) -> tuple[Split, Sequence[str]]:
    """The examples at `path`, and notes on how they were read."""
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
    """In float32. Of `dev`, only a temperature is taken."""
    schema, network = model.schema, model.network.place(device, torch.float32)
    scorer = Scorer(model.task, {}, device)
    with without_tf32(device):
        found: Findings = {"clean": {"examples": len(split), **scorer.figures(network, split)}}
        if schema.classes:
            sample = fixed_sample(split, MOST_LOGITS // schema.outputs)
            logits = scorer.outputs(model, sample).cpu()
            predictions = model.task.predictions(model.task.outputs(logits))
            found["clean"] |= class_figures(logits, sample.targets, schema.classes, predictions)
        if schema.classes and dev is not None:
            dev = fixed_sample(dev, MOST_LOGITS // schema.outputs)
            temperature = fit_temperature(scorer.outputs(model, dev).cpu(), dev.targets)
            figures = _figures(model.task, logits / temperature, sample.targets)
            found["calibrated"] = {"temperature": temperature, "loss": figures["loss"], "ece": figures["ece"]}
    if attacks:
        found["attacks"] = [
            asdict(attack) | under_attack(network, scorer, split, attack, display) for attack in attacks
        ]
    if corruptions:
        found["corruptions"] = under_corruptions(network, scorer, split)
    return found


def _figures(task: Task, answers: torch.Tensor, targets: torch.Tensor) -> dict[str, float]:
    return task.summarize({name: values.numpy() for name, values in task.judge(task.outputs(answers), targets).items()})


def store(folder: Path, found: Findings, data_path: str | None = None) -> None:
    """Adds to what is there. Figures on other data go under `other_data`, by path, in place of earlier ones."""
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
