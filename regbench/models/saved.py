"""`model.pt`: the weights with all that is needed to use them, as tensors and plain values alone."""

import dataclasses
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.files import replacing
from regbench.models.network import Architecture, Network
from regbench.models.norms import BatchNorm, GroupNorm, InstanceNorm, LayerNorm, NoNorm, Norm, OwnNorm
from regbench.models.residual import PreActResNet18, ResNet18, WideResNet
from regbench.models.simple import CNN, MLP, Linear
from regbench.models.vit import ViT
from regbench.settings import build

FORMAT = 1
MODEL = "model.pt"

# A file names its parts by these keys, so it can build nothing else, and classes may move without breaking it.
ARCHITECTURES: dict[str, type[Architecture]] = {
    "linear": Linear,
    "mlp": MLP,
    "cnn": CNN,
    "resnet18": ResNet18,
    "preact_resnet18": PreActResNet18,
    "wrn": WideResNet,
    "vit": ViT,
}
NORMS: dict[str, type[Norm]] = {
    "none": NoNorm,
    "batch": BatchNorm,
    "layer": LayerNorm,
    "instance": InstanceNorm,
    "group": GroupNorm,
    "own": OwnNorm,
}


class TrainedModel(nn.Module):
    """From raw inputs (images as NCHW floats in [0, 1], or rows) to logits, or values in the target's units."""

    target_mean: Tensor
    target_std: Tensor

    def __init__(self, network: Network, schema: Schema, trained_on: np.ndarray) -> None:
        super().__init__()
        self.network, self.schema, self.trained_on = network, schema, trained_on
        self.classes = list(schema.classes)
        self.register_buffer("target_mean", torch.tensor(schema.target_mean), persistent=False)
        self.register_buffer("target_std", torch.tensor(schema.target_std), persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.network(inputs)
        return outputs if self.classes else outputs * self.target_std + self.target_mean


def save(path: Path, model: TrainedModel, architecture: Architecture, norm: Norm, source: str) -> None:
    content = {
        "format": FORMAT,
        "schema": dataclasses.asdict(model.schema),
        "model": describe(architecture, ARCHITECTURES),
        "norm": describe(norm, NORMS),
        "weights": {name: value.cpu() for name, value in model.network.state_dict().items()},
        "source": source,
        "trained_on": torch.tensor(model.trained_on),
    }
    with replacing(path) as file:
        torch.save(content, file)


def load(path: str | PathLike[str]) -> TrainedModel:
    """The model of a run folder or a `model.pt`, on the CPU in eval mode."""
    file = model_file(path)
    try:
        content = torch.load(file, map_location="cpu", weights_only=True)
        if content["format"] > FORMAT:
            raise BadInput(
                f"{file} has format {content['format']}, and this regbench reads up to {FORMAT}. Upgrade it."
            )
        schema = Schema(**content["schema"])
        architecture = build("model", ARCHITECTURES[content["model"]["kind"]], content["model"]["keys"])
        norm = build("norm", NORMS[content["norm"]["kind"]], content["norm"]["keys"])
        with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to use up
            network = Network(architecture.build(schema, norm), schema)
        network.load_state_dict(content["weights"])
        trained_on = content["trained_on"].numpy()
    except BadInput:
        raise
    except Exception as error:  # damage shows as almost any error
        raise BadInput(f"{file} is damaged, or is not a model that regbench saved.") from error
    return TrainedModel(network.place(torch.device("cpu"), torch.float32), schema, trained_on).eval()


def model_file(path: str | PathLike[str]) -> Path:
    given = Path(path).expanduser()
    file = given / MODEL if given.is_dir() else given
    if not file.is_file():
        raise BadInput(f"{file} does not exist. Give the folder of a finished run, or its {MODEL}.")
    return file


def describe(settings: Any, kinds: dict[str, Any]) -> dict[str, Any]:
    kind = next(name for name, known in kinds.items() if known is type(settings))
    return {"kind": kind, "keys": dataclasses.asdict(settings)}
