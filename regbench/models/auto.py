"""`model=auto`, which picks an architecture by the kind of data."""

from dataclasses import dataclass

from torch import nn

from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.models.network import Architecture
from regbench.models.norms import Norm
from regbench.models.sequences import FCN, TextCNN
from regbench.models.simple import CNN, MLP, Width
from regbench.models.tabular import Few, Tabular
from regbench.settings import Auto, NonNegative


@dataclass(frozen=True)
class ByData(Architecture):
    widths: list[Width] | Auto
    init_std: NonNegative | None
    ensemble: Few = 1

    def for_data(self, schema: Schema) -> Architecture:
        if schema.kind == "rows" and "columns" in schema.preparation and schema.standardize:
            return Tabular(self._widths(128, 128), self.init_std, members=8, ensemble=self.ensemble)
        if self.ensemble > 1:
            raise BadInput("model.ensemble is a key of model=tabular, which model=auto picks only for a table.")
        if schema.kind == "images":
            return CNN(self._widths(32, 64), 128, self.init_std)
        if schema.kind in ("signals", "tokens") and self.init_std is not None:
            raise BadInput(
                f"model.init_std is not a key of the model for {schema.kind}. Leave it out, or use model=mlp."
            )
        if schema.kind == "signals":
            return FCN(self._widths(32, 64, 32))
        if schema.kind == "tokens":
            if self.widths != "auto":
                raise BadInput("model.widths is not a key of the model for tokens. Set model=text_cnn and its keys.")
            return TextCNN(64, 64, [3, 4, 5])
        return MLP(self._widths(256, 256), self.init_std)

    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        return self.for_data(schema).build(schema, norm)

    def _widths(self, *usual: int) -> list[int]:
        return list(usual) if self.widths == "auto" else self.widths
