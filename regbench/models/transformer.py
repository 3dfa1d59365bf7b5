"""A small Transformer encoder for tokens (Vaswani et al., 2017), of the Vision Transformer's blocks."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.models.memory import within_memory
from regbench.models.network import Architecture, HiddenUnits
from regbench.models.norms import LayerNorm, Norm, OwnNorm
from regbench.models.tokens import EMBEDDING_STD, Embedding, MaskedNorm, TokenLayer, mean_over_tokens
from regbench.models.vit import MOST_TOKENS, Block, Branch, last_norm
from regbench.settings import Count, Range

LONGEST_WAVE = 10_000  # in positions, over 2π


@dataclass(frozen=True)
class Transformer(Architecture):
    width: Annotated[int, Range(2, 2048)]
    depth: Annotated[int, Range(1, 48)]
    heads: Count

    @within_memory()
    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        return Encoder(self, schema, norm)


class Encoder(nn.Module):
    ignores_padding = True

    def __init__(self, keys: Transformer, schema: Schema, norm: Norm) -> None:
        super().__init__()
        self.embedding, self.embedded = Embedding(schema, keys.width), HiddenUnits()
        if schema.shape[0] > MOST_TOKENS:
            raise BadInput(
                f"The examples have {schema.shape[0]:,} tokens, and a transformer takes {MOST_TOKENS:,} at most. "
                "Shorten them, or use model=text_cnn."
            )

        def norm_layer() -> nn.Module:
            if isinstance(norm, OwnNorm | LayerNorm):
                return nn.LayerNorm(keys.width)
            return MaskedNorm(norm.layer(keys.width, schema.shape))

        self.blocks = nn.ModuleList(
            Block(number + 1, keys.width, keys.heads, norm_layer, TokenLayer()) for number in range(keys.depth)
        )
        self.last = Branch(last_norm(norm_layer(), keys.width))
        self.head = nn.Linear(keys.width, schema.outputs)

    def forward(self, ids: Tensor) -> Tensor:
        tokens, present = self.embedding(ids), self.embedding.presence(ids)
        blocks: Any = self.blocks
        places = present.cumsum(1)  # so that padding may also come first
        tokens = self.embedded(tokens + EMBEDDING_STD * waves(places, tokens.shape[2]))
        for block in blocks:
            tokens, present = block.hidden.with_presence(block.branches(tokens, present), present)
        return self.head(mean_over_tokens(self.last(tokens, present), present))


def waves(places: Tensor, width: int) -> Tensor:
    """Returns sines and cosines of each token's place, at frequencies that fall along the width."""
    channels = torch.arange(width, device=places.device)
    odd = channels % 2
    return torch.sin(places * LONGEST_WAVE ** ((odd - channels) / width) + odd * torch.pi / 2)
