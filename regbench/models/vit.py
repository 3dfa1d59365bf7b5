"""A small Vision Transformer (Dosovitskiy et al., 2021), with the norm before each branch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.models.attention import attend
from regbench.models.memory import within_memory
from regbench.models.network import Architecture, HiddenLayer, HiddenUnits, LayerWithDropout, ResidualBranch
from regbench.models.norms import LayerNorm, Norm, OwnNorm
from regbench.models.roles import Use
from regbench.models.tokens import MaskedNorm
from regbench.settings import Auto, Count, Range

PATCHES_A_SIDE = 8
MOST_TOKENS = 4096
UNSEEN = -3e4  # added to the scores of padding. It fits in fp16, and an example with no token left gives no NaN.


@dataclass(frozen=True)
class ViT(Architecture):
    patch: Count | Auto
    width: Annotated[int, Range(2, 2048)]
    depth: Annotated[int, Range(1, 48)]
    heads: Count

    def for_data(self, schema: Schema) -> "ViT":
        return replace(self, patch=self._patch(schema))

    @within_memory()
    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        patches = Patches(self.image_shape(schema), self._patch(schema), self.width)

        def norm_layer() -> nn.Module:
            if isinstance(norm, OwnNorm | LayerNorm):
                return nn.LayerNorm(self.width)
            return OnTokens(norm.layer(self.width, (patches.count, 1)))

        blocks = [
            Block(number + 1, self.width, self.heads, norm_layer, HiddenLayer("tokens")) for number in range(self.depth)
        ]
        head = [last_norm(norm_layer(), self.width), MeanOverTokens(), nn.Linear(self.width, schema.outputs)]
        return nn.Sequential(patches, LayerWithDropout("tokens"), *blocks, *head)

    def _patch(self, schema: Schema) -> int:
        return math.ceil(max(self.image_shape(schema)[1:]) / PATCHES_A_SIDE) if self.patch == "auto" else self.patch


def last_norm(norm: nn.Module, width: int) -> nn.Module:
    """Returns the norm to put before the mean over the tokens, or an identity in place of instance norm.

    Instance norm would make that mean the same for every example.
    """
    is_instance_norm = any(getattr(layer, "num_groups", 0) == width for layer in norm.modules())
    return nn.Identity() if is_instance_norm else norm


class Patches(nn.Module):
    def __init__(self, shape: tuple[int, ...], patch: int, width: int) -> None:
        super().__init__()
        channels, height, length = shape
        self.padding = (0, -length % patch, 0, -height % patch)  # so that no pixel is left out
        self.count = math.ceil(height / patch) * math.ceil(length / patch)
        if self.count > MOST_TOKENS:
            raise BadInput(
                f"model.patch={patch} makes {self.count:,} tokens, and {MOST_TOKENS:,} is the most. Raise it."
            )
        self.embed = nn.Conv2d(channels, width, patch, patch)
        self.positions = nn.Parameter(torch.randn(self.count, width) * 0.02)
        self.parameter_uses = {"positions": Use("biases")}  # they are added, so penalties leave them alone

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.embed(F.pad(images, self.padding)).flatten(2).mT
        return tokens + self.positions.to(tokens.dtype)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise BadInput(f"model.heads={heads} must divide model.width={width}.")
        self.heads = heads
        self.query_key_value = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)

    def forward(self, tokens: Tensor, present: Tensor | None = None) -> Tensor:
        by_head = self.query_key_value(tokens).unflatten(2, (3, self.heads, -1)).transpose(1, 3)
        query, key, value = by_head.unbind(2)
        bias = None if present is None else ((1 - present.mT) * UNSEEN).unsqueeze(1).to(query.dtype)
        return self.project(attend(query, key, value, bias).transpose(1, 2).flatten(2))


class Branch(nn.Sequential):
    """A sequence of layers that tells those which look across tokens which tokens are `present`, and not padding."""

    def forward(self, tokens: Tensor, present: Tensor | None = None) -> Tensor:
        for layer in self:
            tokens = layer(tokens, present) if isinstance(layer, Attention | MaskedNorm) else layer(tokens)
        return tokens


class Block(nn.Module):
    def __init__(
        self, number: int, width: int, heads: int, norm_layer: Callable[[], nn.Module], hidden: HiddenLayer
    ) -> None:
        super().__init__()
        self.attend = Branch(norm_layer(), Attention(width, heads), HiddenUnits(), ResidualBranch(number))
        mlp = [nn.Linear(width, 2 * width), nn.GELU(), HiddenUnits(), nn.Linear(2 * width, width), HiddenUnits()]
        self.transform = Branch(norm_layer(), *mlp, ResidualBranch(number))
        self.hidden = hidden

    def forward(self, tokens: Tensor) -> Tensor:
        return self.hidden(self.branches(tokens))

    def branches(self, tokens: Tensor, present: Tensor | None = None) -> Tensor:
        tokens = tokens + self.attend(tokens, present)
        return tokens + self.transform(tokens, present)


class OnTokens(nn.Module):
    """Applies a feature map's norm, with the tokens as its positions."""

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens.unsqueeze(2).permute(0, 3, 1, 2)).squeeze(3).mT


class MeanOverTokens(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens.mean(1)
