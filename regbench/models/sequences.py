"""Convolutional models for signals and for text."""

from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.models import fusing
from regbench.models.memory import within_memory
from regbench.models.network import Architecture, HiddenLayer, LayerWithDropout, refuse_kind
from regbench.models.norms import Norm, before_norm
from regbench.models.residual import MeanOverPositions
from regbench.models.tokens import Embedding, MaskedNorm, TokenLayer
from regbench.settings import Range

Size = Annotated[int, Range(1, 4096)]
KERNELS = (9, 5, 3)  # of the FCN's layers; any further ones have the last


@dataclass(frozen=True)
class FCN(Architecture):
    """Convolutions at full length, and their mean over time (Wang, Yan and Oates, 2017)."""

    widths: list[Size]

    @within_memory()
    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        if schema.kind not in ("signals", "rows"):
            raise refuse_kind("signals", schema)
        if not self.widths:
            raise BadInput("model.widths=[] leaves the FCN no layer. Give some, as in [32,64,32], or use model=linear.")
        channels, length = schema.shape if schema.kind == "signals" else (1, *schema.shape)
        layers: list[nn.Module] = [nn.Flatten(), nn.Unflatten(1, (channels, length))]
        for number, width in enumerate(self.widths):
            layers.append(SignalBlock(channels, width, KERNELS[min(number, len(KERNELS) - 1)], length, norm))
            channels = width
        return nn.Sequential(
            *layers, MeanOverPositions(), LayerWithDropout("units"), nn.Linear(channels, schema.outputs)
        )


class SignalBlock(nn.Module):
    """Conv, norm and ReLU. They work on an image that is one pixel high, for which torch's kernels are faster."""

    def __init__(self, channels: int, width: int, kernel: int, length: int, norm: Norm) -> None:
        super().__init__()
        self.conv = before_norm(nn.Conv2d(channels, width, (1, kernel), padding=(0, kernel // 2)), norm)
        self.norm = norm.layer(width, (1, length))
        self.hidden = HiddenLayer("feature_map")

    def forward(self, signals: Tensor) -> Tensor:
        images = signals.mT.unsqueeze(1).permute(0, 3, 1, 2)  # this way round keeps the channels last in memory
        return self.hidden(self.norm(self.conv(images)).relu().squeeze(2))


@dataclass(frozen=True)
class TextCNN(Architecture):
    """Convolutions of several lengths side by side, and their maximum over the text (Kim, 2014)."""

    width: Size
    filters: Size
    kernels: list[Annotated[int, Range(1, 64)]]

    @within_memory()
    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        if not self.kernels:
            raise BadInput("model.kernels=[] leaves the CNN no convolution. Give some, as in [3,4,5].")
        return TextConvolutions(self, schema, norm)


class TextConvolutions(nn.Module):
    ignores_padding = True

    def __init__(self, keys: TextCNN, schema: Schema, norm: Norm) -> None:
        super().__init__()
        features = keys.filters * len(keys.kernels)
        self.embedding, self.kernels = Embedding(schema, keys.width), keys.kernels
        # A convolution is a linear layer on each window of tokens, and on short texts that is the faster way.
        self.convs = nn.ModuleList(before_norm(nn.Linear(k * keys.width, keys.filters), norm) for k in keys.kernels)
        self.norm = MaskedNorm(norm.layer(features, schema.shape))
        self.hidden, self.pooled = TokenLayer(), LayerWithDropout("units")
        self.head = nn.Linear(features, schema.outputs)

    def forward(self, ids: Tensor) -> Tensor:
        tokens, present = self.embedding(ids), self.embedding.presence(ids)
        places = torch.arange(ids.numel(), device=ids.device)
        if fusing.may_read(ids):  # Most of a batch may be padding, and then most of the work is saved.
            places = places[present.flatten() > 0]
        features = self._convolved(tokens, places)
        by_example = isinstance(self.norm.norm, nn.GroupNorm)
        if not by_example:
            features = self.norm(features[None], present.view(1, -1, 1)[:, places])[0]
        tokens = (
            features.new_zeros(ids.numel(), features.shape[1]).index_copy(0, places, features).unflatten(0, ids.shape)
        )
        tokens, present = self.hidden.with_presence(self.norm(tokens, present) if by_example else tokens, present)
        return self.head(self.pooled((tokens * present).max(1).values.relu()))

    def _convolved(self, tokens: Tensor, places: Tensor) -> Tensor:
        """Returns the features of the windows around `places`, which are numbered through the whole flattened batch."""
        margin = max(self.kernels) // 2
        in_one_row = F.pad(tokens, (0, 0, margin, margin)).flatten(0, 1)
        centres = places + margin * (1 + 2 * (places // tokens.shape[1]))
        features = []
        for conv, kernel in zip(self.convs, self.kernels, strict=True):
            windows = centres[:, None] + torch.arange(kernel, device=tokens.device) - kernel // 2
            features.append(conv(F.embedding(windows, in_one_row).flatten(1)))
        return torch.cat(features, 1)
