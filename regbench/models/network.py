"""The `Network` that wraps every architecture, and the sites in a model at which regularizers act."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, Self, cast

import torch
from torch import Tensor, nn

from regbench.data.dataset import Dataset, Split
from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.models import fusing
from regbench.models.lookup import find_table
from regbench.models.norms import Norm
from regbench.models.roles import observe_uses

Carried = Literal["units", "feature_map", "tokens"]
MODELS_FOR = {
    "images": "Use model=cnn or resnet18. If these arrays are signals, set dataset.kind=signals.",
    "rows": "Use model=mlp, linear or cnn.",
    "signals": "Use model=fcn, cnn or mlp. If these arrays are images, set dataset.kind=images.",
    "tokens": "Use model=text_cnn, transformer or mlp.",
}


class Architecture(ABC):
    """A kind of model that can be built for a data set. Each subclass is a dataclass of the keys under `model`."""

    @property
    def fine_tunes(self) -> bool:
        """Whether training moves pretrained weights."""
        return False

    @property
    def pretrained_side(self) -> int | None:
        """The side of the images that its pretrained weights were made for. None if it has no such weights."""
        return None

    def prepared(self, data: Dataset) -> Dataset:
        """Returns the data as this model takes it, which differs only if the model brings a tokenizer."""
        return data

    def for_data(self, schema: Schema) -> "Architecture":
        """Returns this architecture with any `auto` replaced by what suits the data."""
        return self

    @abstractmethod
    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        """Builds a module that maps standardized inputs to `schema.outputs` numbers."""

    def rebuild(self, schema: Schema, norm: Norm) -> nn.Module:
        """Builds the same module for saved weights to be loaded into, without downloading anything."""
        return self.build(schema, norm)

    def fit_inputs(self, model: "Network", train: Split) -> None:  # noqa: B027 (most models need nothing)
        """Fits the parts of a new model that depend on the train split's inputs, before any training."""

    def check_batch(self, examples: int) -> None:  # noqa: B027
        """Refuses a batch of this many examples if it is too small for the model to train on."""

    def image_shape(self, schema: Schema) -> tuple[int, ...]:
        if schema.kind != "images":
            raise refuse_kind("images", schema)
        return schema.shape


def refuse_kind(takes: str, schema: Schema) -> BadInput:
    return BadInput(f"This model takes {takes}, and the data set has {schema.kind}. {MODELS_FOR[schema.kind]}")


class Site(nn.Module):
    """A place in a model where regularizers may change the values in training. Otherwise it passes its input on."""

    def __init__(self) -> None:
        super().__init__()
        self.functions: list[Callable[[Tensor], Tensor]] = []

    def attach(self, function: Callable[[Tensor], Tensor]) -> None:
        """Adds a function to run after those already attached. It must not change its input in place."""
        self.functions.append(function)

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            for function in self.functions:
                x = function(x)
        return x


class HiddenLayer(Site):
    """A site at the whole output of a hidden layer or block: no path from the input to the output goes around it.

    Units are (batch, units), a feature map is (batch, channels, *positions), and tokens are (batch, *positions, width).
    """

    def __init__(self, carries: Carried) -> None:
        super().__init__()
        self.carries = carries


class HiddenUnits(Site):
    """A site at which dropout acts."""


class LayerWithDropout(HiddenLayer, HiddenUnits):
    """A site that is a whole hidden layer, and at which dropout acts too."""


class InnerDropout(nn.Module):
    """Dropout inside one of torch's operations, a recurrent layer or attention, of which only the rate can be set."""

    choose_rate: Callable[[], float] | None = None

    def rate(self) -> float:
        return self.choose_rate() if self.choose_rate and self.training else 0.0


class ResidualBranch(Site):
    """A site at which stochastic depth acts: the end of a branch in block number `block`, counted from 1."""

    def __init__(self, block: int) -> None:
        super().__init__()
        self.block = block


class Network(nn.Module):
    """Takes raw inputs and returns float32, so that attacks and teachers need not know of statistics or precision.

    A network of tokens takes ids, (batch, length), and also what `embed` makes of them, (batch, length, width).
    """

    mean: Tensor
    std: Tensor

    def __init__(self, body: nn.Module, schema: Schema) -> None:
        super().__init__()
        self.body = body
        observe_uses(body, schema.shape)
        self.standardize = schema.standardize
        self.vocabulary, self.padding = schema.vocabulary, schema.padding
        self._table_path = find_table(body, schema) if schema.vocabulary else None
        self.precision = torch.float32
        # The last layers that were made for this data, in a model whose other weights may have been trained before.
        self.new_heads: list[nn.Module] = getattr(body, "new_heads", [])
        for name, values in ("mean", schema.mean), ("std", schema.std):
            self.register_buffer(name, torch.tensor(values).view(-1, *[1] * (len(schema.shape) - 1)), persistent=False)

    @property
    def hidden_layers(self) -> list[HiddenLayer]:
        """The site after each hidden layer or block, in the order in which they run."""
        return [module for module in self.modules() if isinstance(module, HiddenLayer)]

    def place(self, device: torch.device, precision: torch.dtype) -> Self:
        self.precision = precision
        layout = getattr(self.body, "memory_format", torch.channels_last)  # a user's model may need its own
        if device.type == "mps":  # there, batch norm's gradient is wrong in channels-last before torch 2.14
            layout = torch.contiguous_format
        return self.to(device, memory_format=layout)  # type: ignore[call-overload]

    @contextmanager
    def at(self, precision: torch.dtype) -> Iterator[None]:
        """Computes in another precision inside the block."""
        usual, self.precision = self.precision, precision
        try:
            yield
        finally:
            self.precision = usual

    @property
    def table(self) -> nn.Embedding | None:
        """The layer that looks the ids up, in a network of tokens."""
        return None if self._table_path is None else cast(nn.Embedding, self.body.get_submodule(self._table_path))

    def embed(self, inputs: Tensor) -> Tensor:
        """Returns inputs that can be blended and perturbed: embeddings in place of ids, and other inputs as they are.

        Padding becomes zeros, and a vector of zeros counts as padding. The embeddings lead back to the table, so take
        them afresh for each backward pass: in the `loss` stage, or with `Regularizer.on_embeddings`.
        """
        if not self.vocabulary or inputs.ndim == 3:
            return inputs
        ids, table = self._trimmed(inputs.long()), self.table
        assert table is not None
        return table(ids) if self.padding is None else table(ids) * (ids != self.padding).unsqueeze(2)

    def forward(self, inputs: Tensor) -> Tensor:
        are_ids = self.vocabulary and inputs.ndim != 3
        return self.on_examples(self._trimmed(inputs.long()) if are_ids else inputs)

    def on_examples(self, inputs: Tensor) -> Tensor:
        """Runs the part of `forward` that needs no look at the whole batch, and that processes can therefore share."""
        if self.vocabulary:
            return self._from_embeddings(inputs) if inputs.ndim == 3 else self._run(inputs)
        if self.mean.is_mps:
            inputs = inputs.contiguous()
        return self._run((inputs - self.mean) / self.std if self.standardize else inputs)

    def _trimmed(self, ids: Tensor) -> Tensor:
        """Cuts off the last places where the whole batch is padding, if the model ignores padding."""
        if self.padding is None or not getattr(self.body, "ignores_padding", False) or not fusing.may_read(ids):
            return ids
        used = ids.ne(self.padding).any(0).nonzero()
        return ids[:, : int(used[-1]) + 1] if len(used) else ids

    def _from_embeddings(self, embeddings: Tensor) -> Tensor:
        """Runs the body on ids that only show where the padding is, and replaces what the table gives for them."""
        table = self.table
        assert table is not None
        if self.padding is None:
            present, padding = torch.ones_like(embeddings[..., :1], dtype=torch.bool), 0
        else:
            present, padding = embeddings.ne(0).any(2, keepdim=True), self.padding
        ids = torch.where(present[..., 0], (padding + 1) % self.vocabulary, padding)
        with table.register_forward_hook(lambda _, __, looked_up: embeddings.where(present, looked_up.detach())):
            return self._run(ids)

    def _run(self, inputs: Tensor) -> Tensor:
        if self.precision == torch.float32:
            return self.body(inputs)
        with torch.autocast(inputs.device.type, self.precision):
            return self.body(inputs).float()


def is_convolutional(model: nn.Module) -> bool:
    return any(parameter.ndim > 2 for parameter in model.parameters())
