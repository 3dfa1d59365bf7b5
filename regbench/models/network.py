"""What every architecture is wrapped in, and the places that it leaves open for regularizers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, Self

import torch
from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.models.norms import Norm
from regbench.models.roles import observe_uses

Carried = Literal["units", "feature_map", "tokens"]


class Architecture(ABC):
    """The keys under `model`, as a dataclass."""

    @property
    def fine_tunes(self) -> bool:
        """Whether training moves pretrained weights."""
        return False

    @property
    def pretrained_side(self) -> int | None:
        """The side of the images that its pretrained weights were made for. None if it has no such weights."""
        return None

    def for_data(self, schema: Schema) -> "Architecture":
        """Itself, with any `auto` replaced by what suits the data."""
        return self

    @abstractmethod
    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        """A module from standardized inputs to `schema.outputs` numbers."""

    def rebuild(self, schema: Schema, norm: Norm) -> nn.Module:
        """The same module, for saved weights to go into. It downloads nothing."""
        return self.build(schema, norm)

    def image_shape(self, schema: Schema) -> tuple[int, ...]:
        if schema.kind != "images":
            raise BadInput("This model takes images, and the data set has rows. Use model=mlp, linear or cnn.")
        return schema.shape


class Site(nn.Module):
    """A place in a model where regularizers may change the values in training. Otherwise it passes its input on."""

    def __init__(self) -> None:
        super().__init__()
        self.functions: list[Callable[[Tensor], Tensor]] = []

    def attach(self, function: Callable[[Tensor], Tensor]) -> None:
        """`function` runs after those that were attached before it. It must not change its input in place."""
        self.functions.append(function)

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            for function in self.functions:
                x = function(x)
        return x


class HiddenLayer(Site):
    """The whole output of a hidden layer or block: no path from the input to the output goes around it.

    Units are (batch, units), a feature map is (batch, channels, *positions), and tokens are (batch, *positions, width).
    """

    def __init__(self, carries: Carried) -> None:
        super().__init__()
        self.carries = carries


class HiddenUnits(Site):
    """Where dropout goes."""


class LayerWithDropout(HiddenLayer, HiddenUnits):
    """A whole hidden layer where dropout goes too."""


class InnerDropout(nn.Module):
    """Dropout inside one of torch's operations, a recurrent layer or attention, of which only the rate can be set."""

    choose_rate: Callable[[], float] | None = None

    def rate(self) -> float:
        return self.choose_rate() if self.choose_rate and self.training else 0.0


class ResidualBranch(Site):
    """Where stochastic depth goes: the end of a branch of the block with this number, counted from 1."""

    def __init__(self, block: int) -> None:
        super().__init__()
        self.block = block


class Network(nn.Module):
    """Takes raw inputs and returns float32, so that attacks and teachers need not know of statistics or precision."""

    mean: Tensor
    std: Tensor

    def __init__(self, body: nn.Module, schema: Schema) -> None:
        super().__init__()
        self.body = body
        observe_uses(body, schema.shape)
        self.standardize = schema.standardize
        self.precision = torch.float32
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

    def forward(self, inputs: Tensor) -> Tensor:
        if self.mean.is_mps:
            inputs = inputs.contiguous()
        if self.standardize:
            inputs = (inputs - self.mean) / self.std
        if self.precision == torch.float32:
            return self.body(inputs)
        with torch.autocast(inputs.device.type, self.precision):
            return self.body(inputs).float()


def is_convolutional(model: nn.Module) -> bool:
    return any(parameter.ndim > 2 for parameter in model.parameters())
