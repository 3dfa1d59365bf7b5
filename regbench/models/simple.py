"""The small models, for images and rows of any size."""

import math
from dataclasses import dataclass
from typing import Annotated

from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.models.memory import within_memory
from regbench.models.network import Architecture, HiddenLayer, LayerWithDropout, refuse_kind
from regbench.models.norms import NoNorm, Norm, OwnNorm, before_norm, normalize_and_pool
from regbench.models.tokens import Embedding, EveryPlace
from regbench.settings import NonNegative, Range

Width = Annotated[int, Range(1, 16_384)]
EMBEDDING_WIDTH = 32  # of the MLP's tokens


@dataclass(frozen=True)
class Linear(Architecture):
    init_std: NonNegative | None

    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        return MLP([], self.init_std).build(schema, norm)


@dataclass(frozen=True)
class MLP(Architecture):
    widths: list[Width]
    init_std: NonNegative | None

    @within_memory()
    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        check_layers(self.widths, norm)
        layers: list[nn.Module] = [nn.Flatten()]
        features = math.prod(schema.shape)
        if schema.kind == "tokens":
            layers = [Embedding(schema, EMBEDDING_WIDTH), EveryPlace(features)]
            features *= EMBEDDING_WIDTH
        for width in self.widths:
            linear = before_norm(nn.Linear(features, width), norm)
            layers += [linear, norm.layer(width), nn.ReLU(), LayerWithDropout("units")]
            features = width
        return initialized(nn.Sequential(*layers, nn.Linear(features, schema.outputs)), self.init_std)


@dataclass(frozen=True)
class CNN(Architecture):
    widths: list[Width]
    hidden: Width
    init_std: NonNegative | None

    @within_memory()
    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        check_layers(self.widths, norm)
        if schema.kind == "tokens":
            raise refuse_kind("images, signals or rows", schema)
        shape = schema.shape
        layers: list[nn.Module] = []
        if schema.kind != "images":  # A signal is an image that is one pixel high, and a row has one channel.
            shape = (math.prod(shape[:-1]), 1, shape[-1])
            layers.append(nn.Unflatten(1, shape if schema.kind == "rows" else shape[:2]))
        channels, size = shape[0], shape[1:]
        for width in self.widths:
            layers.append(block := ConvBlock(channels, width, size, norm))
            channels, size = width, block.pooled_size
        linear = nn.Linear(channels * math.prod(size), self.hidden)
        layers += [FlattenByPosition(), linear, nn.ReLU(), LayerWithDropout("units")]
        return initialized(nn.Sequential(*layers, nn.Linear(self.hidden, schema.outputs)), self.init_std)


class ConvBlock(nn.Module):
    """3×3 conv, norm, ReLU and 2×2 max pool. Pooling before the ReLU is the same function for a quarter of the work."""

    def __init__(self, channels: int, width: int, size: tuple[int, ...], norm: Norm) -> None:
        super().__init__()
        height, length = size
        self.window = (min(height, 2), min(length, 2))
        self.pooled_size = (height // self.window[0], length // self.window[1])
        self.conv = before_norm(
            nn.Conv2d(channels, width, (3 if height > 1 else 1, 3), padding=(int(height > 1), 1)), norm
        )
        self.norm = norm.layer(width, size)
        self.hidden = HiddenLayer("feature_map")

    def forward(self, x: Tensor) -> Tensor:
        return self.hidden(normalize_and_pool(self.norm, self.conv(x), self.window).relu())


class FlattenByPosition(nn.Module):
    """Flattens in the order of channels-last memory, which needs no copy."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


def check_layers(widths: list[int], norm: Norm) -> None:
    if not widths and not isinstance(norm, NoNorm | OwnNorm):
        raise BadInput("This model has no hidden layer for a norm to act on. Use norm=none, or model=mlp with widths.")


def initialized(model: nn.Module, std: float | None) -> nn.Module:
    for layer in model.modules():
        if std is not None and isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.normal_(layer.weight, std=std)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return model
