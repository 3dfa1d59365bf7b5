"""The parts that models of tokens share. None lets padding change what it gives for the real tokens."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.models.network import HiddenLayer
from regbench.models.shares import sum_over_shares

EMBEDDING_STD = 0.1  # torch's own 1 would leave a rare word's vector mostly noise


class Embedding(nn.Embedding):
    """A table of token embeddings in which padding is zeros, and stays so in training."""

    def __init__(self, schema: Schema, width: int) -> None:
        if schema.kind != "tokens":
            raise BadInput(
                f"This model takes text or token ids, and the data set has {schema.kind}. Use model=auto; or name a "
                "column in dataset.text, or set dataset.kind=tokens for arrays."
            )
        super().__init__(schema.vocabulary, width, schema.padding)
        self.weight.detach().mul_(EMBEDDING_STD)

    def presence(self, ids: Tensor) -> Tensor:
        """Returns a mask of shape (batch, length, 1) that is 1 for a token and 0 for padding."""
        padding = -1 if self.padding_idx is None else self.padding_idx
        return (ids != padding).unsqueeze(2).to(self.weight.dtype)


class AsIds(nn.Module):
    """The entrance of a foreign model of tokens. It turns the zeros that a trace feeds in into a real token's id."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.token = ((schema.padding or 0) + 1) % schema.vocabulary

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.long() + self.token if inputs.is_floating_point() else inputs


class TokenLayer(HiddenLayer):
    """A hidden layer of tokens. Regularizers see padding as zeros, and a place that they fill becomes a real token."""

    def __init__(self) -> None:
        super().__init__("tokens")

    def with_presence(self, tokens: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        if not (self.training and self.functions):
            return self(tokens), present
        tokens = self(tokens * present)
        return tokens, torch.maximum(present, tokens.ne(0).any(2, keepdim=True))


class MaskedNorm(nn.Module):
    """A feature map's norm with the tokens as its positions, and with statistics that leave out padding."""

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, tokens: Tensor, present: Tensor) -> Tensor:
        norm = self.norm
        if isinstance(norm, nn.GroupNorm):
            grouped = tokens.float().unflatten(2, (norm.num_groups, -1))
            weights = present.unsqueeze(3) / (present.sum(1).clamp(min=1) * grouped.shape[3])[:, None, None]
            centred = grouped - (grouped * weights).sum((1, 3), keepdim=True)
            variance = (centred.square() * weights).sum((1, 3), keepdim=True)
            return torch.addcmul(norm.bias, (centred * (variance + norm.eps).rsqrt()).flatten(2), norm.weight)
        if isinstance(norm, nn.modules.batchnorm._BatchNorm) and norm.training:
            return self._over_batch(norm, tokens, present)
        return norm(tokens.flatten(0, 1)).view(tokens.shape)

    @staticmethod
    def _over_batch(norm: nn.modules.batchnorm._BatchNorm, tokens: Tensor, present: Tensor) -> Tensor:
        assert norm.running_mean is not None and norm.running_var is not None and norm.momentum is not None
        with torch.autocast("cuda" if tokens.is_cuda else "cpu", enabled=False):
            values, count = tokens.float().flatten(0, 1), sum_over_shares(present.sum()).clamp(min=1)
            weights = present.flatten() / count
            centred = values - (mean := sum_over_shares(weights @ values))
            variance = sum_over_shares(weights @ centred.square())
        norm.running_mean.lerp_(mean.detach(), norm.momentum)
        norm.running_var.lerp_(variance.detach() * count / (count - 1).clamp(min=1), norm.momentum)
        return torch.addcmul(norm.bias, centred, norm.weight * (variance + norm.eps).rsqrt()).view(tokens.shape)


class EveryPlace(nn.Module):
    """Flattens the embeddings of the first `length` places into one row, cutting or padding to that length."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length

    def forward(self, tokens: Tensor) -> Tensor:
        return F.pad(tokens, (0, 0, 0, self.length - tokens.shape[1])).flatten(1)


def mean_over_tokens(tokens: Tensor, present: Tensor) -> Tensor:
    return (tokens * present).sum(1) / present.sum(1).clamp(min=1)
