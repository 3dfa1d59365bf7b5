"""`model.pt`: the weights with all that is needed to use them, as tensors and plain values alone."""

import dataclasses
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from regbench.data.schema import Schema
from regbench.errors import BadInput, check_format, refusing
from regbench.files import is_sound_archive, replacing, user_path
from regbench.models import MODEL
from regbench.models.custom import choose_architecture
from regbench.models.hugging_face import HuggingFace
from regbench.models.libraries import Timm, Torchvision
from regbench.models.network import Architecture, Network
from regbench.models.norms import BatchNorm, GroupNorm, InstanceNorm, LayerNorm, NoNorm, Norm, OwnNorm
from regbench.models.residual import PreActResNet18, ResNet18, WideResNet
from regbench.models.sequences import FCN, TextCNN
from regbench.models.simple import CNN, MLP, Linear
from regbench.models.tabular import Tabular
from regbench.models.trained import TrainedModel
from regbench.models.transformer import Transformer
from regbench.models.vit import ViT
from regbench.objects import is_object_file, load_object
from regbench.settings import as_config, build, instantiate

FORMAT = 2
CUSTOM = "custom"  # the kind of a part that is the user's own code
TRUST_ADVICE = "If you trust its author, add --trust (reg.distill.trust=true for a teacher, trust=True in Python)."

# A file names its parts by these keys, so it can build nothing else, and classes may move without breaking it.
ARCHITECTURES: dict[str, type[Architecture]] = {
    "linear": Linear,
    "mlp": MLP,
    "tabular": Tabular,
    "cnn": CNN,
    "resnet18": ResNet18,
    "preact_resnet18": PreActResNet18,
    "wrn": WideResNet,
    "vit": ViT,
    "fcn": FCN,
    "text_cnn": TextCNN,
    "transformer": Transformer,
    "torchvision": Torchvision,
    "timm": Timm,
    "hf": HuggingFace,
}
NORMS: dict[str, type[Norm]] = {
    "none": NoNorm,
    "batch": BatchNorm,
    "layer": LayerNorm,
    "instance": InstanceNorm,
    "group": GroupNorm,
    "own": OwnNorm,
}


class Saved(NamedTuple):
    schema: Schema
    weights: dict[str, torch.Tensor]
    trained_on: np.ndarray  # the fingerprints of every example that the weights have learned from
    parts: Mapping[str, Any] = {}  # how to build the `model` and its `norm`


def save(path: Path, model: Saved, architecture: Architecture, norm: Norm, source: str) -> None:
    content = {
        "format": FORMAT,
        "schema": dataclasses.asdict(model.schema),
        "model": _describe(architecture, ARCHITECTURES),
        "norm": _describe(norm, NORMS),
        "weights": {name: value.cpu() for name, value in model.weights.items()},
        "source": source,
        "trained_on": torch.tensor(model.trained_on),
    }
    with replacing(path) as file:
        torch.save(content, file)


def read_model(path: str | PathLike[str]) -> Saved:
    """Reads what a saved model's file holds. Nothing is built, so no code is run."""
    file = model_file(path)
    with _unless_damaged(file):
        if not is_sound_archive(file):
            raise ValueError("a checksum is wrong")
        content = torch.load(file, map_location="cpu", weights_only=True)
        check_format(file, content["format"], FORMAT)
        parts = {group: content[group] for group in ("model", "norm")}
        return Saved(Schema(**content["schema"]), content["weights"], content["trained_on"].numpy(), parts)


def load(path: str | PathLike[str], trust: bool = False) -> TrainedModel:
    """Loads the model of a run folder or a `model.pt`, on the CPU in eval mode.

    A model or norm of the user's own needs `trust`, since the class that the file names is run.
    """
    file = model_file(path)
    schema, weights, trained_on, parts = read_model(file)
    with _unless_damaged(file):
        architecture, norm = (_part(group, parts[group], file, trust) for group in ("model", "norm"))
        with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to use up
            network = Network(architecture.rebuild(schema, norm), schema)
        is_custom = parts["model"]["kind"] == CUSTOM
        with refusing(f"The weights in {file} do not fit their class as it is now") if is_custom else nullcontext():
            network.load_state_dict(weights)
    return TrainedModel(network.place(torch.device("cpu"), torch.float32), schema, trained_on).eval()


@contextmanager
def _unless_damaged(file: Path) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except Exception as error:  # damage shows as almost any error
        raise BadInput(f"{file} is damaged, or is not a model that regbench saved.") from error


def model_file(path: str | PathLike[str]) -> Path:
    given = user_path(path)
    file = given / MODEL if given.is_dir() else given
    if not file.is_file():
        raise BadInput(f"{file} does not exist. Give the folder of a finished run, or its {MODEL}.")
    return file


def _describe(settings: Any, kinds: dict[str, Any]) -> dict[str, Any]:
    for kind, known in kinds.items():
        if known is type(settings):
            return {"kind": kind, "keys": dataclasses.asdict(settings)}
    node = as_config(settings)
    if is_object_file(node["_target_"]):  # the model must outlive the cache that holds that file
        pickled = torch.frombuffer(bytearray(Path(node["_target_"]).read_bytes()), dtype=torch.uint8)
        return {"kind": CUSTOM, "keys": node, "pickled": pickled}
    package = sys.modules[re.split("[.:]", node["_target_"])[0]]
    place = next(iter(getattr(package, "__path__", ())), None) or getattr(package, "__file__", None) or "here"
    return {"kind": CUSTOM, "keys": node, "folder": str(Path(place).absolute().parent)}


def _part(group: str, saved: dict[str, Any], file: Path, trust: bool) -> Any:
    kinds: dict[str, Any] = ARCHITECTURES if group == "model" else NORMS
    if saved["kind"] != CUSTOM:
        return build(group, kinds[saved["kind"]], saved["keys"])
    if not trust:
        raise BadInput(f"Loading {file} would import and run {saved['keys']['_target_']!r}. {TRUST_ADVICE}")
    if "pickled" in saved:
        load_object(saved["keys"]["_target_"], saved["pickled"].numpy().tobytes())
    else:
        sys.path += [folder for folder in (str(Path.cwd()), saved["folder"]) if folder not in sys.path]
    return choose_architecture(saved["keys"]) if group == "model" else instantiate(group, saved["keys"], Norm)
