"""A network for tables: embedded numbers, and members that share their weights (TabM; Gorishniy et al., 2025).

In training the members take the rows in turn, so a regularizer sees one ordinary batch. In scoring every row goes to
all the members, and their answers are averaged.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn

from regbench.data.dataset import Split, as_raw
from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.models.columns import ColumnEmbedding
from regbench.models.dealing import DealtLinear, collect, deal
from regbench.models.memory import within_memory
from regbench.models.network import Architecture, LayerWithDropout, Network, refuse_kind
from regbench.models.norms import Norm, before_norm
from regbench.models.roles import Use
from regbench.models.simple import Width, check_layers, initialized
from regbench.settings import NonNegative, Range
from regbench.tasks.kinds import task_for

Few = Annotated[int, Range(1, 64)]
ROWS_FOR_BINS = 10_000


@dataclass(frozen=True)
class Tabular(Architecture):
    widths: list[Width]
    init_std: NonNegative | None
    members: Few  # of each network
    ensemble: Few  # independent networks

    @within_memory()
    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        if schema.kind != "rows":
            raise refuse_kind("rows", schema)
        if not schema.standardize:
            raise BadInput("model=tabular needs standardized inputs. Leave out dataset.standardize, or use model=mlp.")
        check_layers(self.widths, norm)
        return initialized(Ensemble(self, schema, norm), self.init_std)

    def fit_inputs(self, model: Network, train: Split) -> None:
        assert isinstance(model.body, Ensemble)
        sample = train.stored(slice(None, None, math.ceil(len(train) / ROWS_FOR_BINS)))
        model.body.embedding.place_bins((as_raw(sample) - model.mean) / model.std)

    def check_batch(self, examples: int) -> None:
        if examples < self.members * self.ensemble:
            raise BadInput(
                f"This model has {self.members * self.ensemble} members, and each needs a row of every batch. "
                "Raise batch_size, or use model=tabular with fewer model.members, or model=mlp."
            )


class Ensemble(nn.Module):
    """The tabular model, which deals the rows to its members in turn, and the members to its networks in turn.

    The networks share nothing that is learned, but for the norms.
    """

    def __init__(self, keys: Tabular, schema: Schema, norm: Norm) -> None:
        super().__init__()
        self.networks, self.members = keys.ensemble, keys.ensemble * keys.members
        self.task = task_for(schema)
        self.embedding = ColumnEmbedding(schema, self.networks)
        features = self.embedding.width
        # Each member multiplies the inputs by numbers of its own, which is what makes the members differ.
        self.multipliers = nn.Parameter(torch.randn(self.members, 1, features))
        self.parameter_uses = {"multipliers": Use("biases")}
        self.layers = nn.Sequential()
        for width in keys.widths:
            linear = before_norm(DealtLinear(features, width, self.networks), norm)
            self.layers.extend([linear, norm.layer(width), nn.ReLU(), LayerWithDropout("units")])
            features = width
        self.layers.append(DealtLinear(features, schema.outputs, self.members))

    def forward(self, x: Tensor) -> Tensor:
        return self._in_turn(x) if self.training else self._averaged(x)

    def _in_turn(self, x: Tensor) -> Tensor:
        outputs = self.layers(collect(deal(self.embedding(x), self.members) * self.multipliers, x.shape[0]))
        if self.networks == 1:
            return outputs
        # The loss is a mean over all the networks' rows. This gives each network the gradient that it would get alone.
        return outputs + (self.networks - 1) * (outputs - outputs.detach())

    def _averaged(self, x: Tensor) -> Tensor:
        embedded = self.embedding(x[:, None].expand(-1, self.networks, -1).flatten(0, 1))
        shape = (-1, self.networks, self.embedding.width)
        inputs = embedded.reshape(shape)[:, None] * self.multipliers.view(shape)
        outputs = self.layers(inputs.flatten(0, 2)).unflatten(0, (-1, self.members)).float()
        return self.task.averaged(outputs)
