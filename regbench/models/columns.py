"""Gives each number of a table several learned features (Gorishniy et al., 2022), so a network can bend sharply."""

import math

import torch
from torch import Tensor, nn

from regbench.data.schema import Schema
from regbench.models.dealing import collect, deal
from regbench.models.roles import Use

BOUND = 3  # standard deviations, which no input passes
BINS, WAVES, FEATURES = 32, 16, 4  # for each number
FREQUENCY = 2.0  # the spread of the waves' first frequencies, in radians for each standard deviation
NARROWEST_BIN = 1e-4
SCALE_SPEED = 6  # Adam moves the inputs' scales this many times as fast as the other weights


class ColumnEmbedding(nn.Module):
    """Keeps each input, bounded, and adds features made of each number's quantile bins and of waves over its range.

    A category arrives with an input for each of its values, so the next layer's weights are its embedding.
    Each network of an ensemble has weights of its own, and the networks take the rows in turn.
    """

    numbers: Tensor
    slopes: Tensor
    offsets: Tensor

    def __init__(self, schema: Schema, networks: int) -> None:
        super().__init__()
        numbers = sorted(set(range(schema.shape[0])) - set(schema.categorical))
        self.networks, self.width = networks, schema.shape[0] + FEATURES * len(numbers)
        count = networks * len(numbers)
        self.register_buffer("numbers", torch.tensor(numbers, dtype=torch.int64), persistent=False)
        self.register_buffer("slopes", torch.zeros(count, BINS, 1))
        self.register_buffer("offsets", torch.zeros(count, BINS, 1))
        self.scales = nn.Parameter(torch.zeros(networks, 1, self.width))
        self.parameter_uses = dict.fromkeys(["scales", "frequencies", "phases"], Use("biases"))
        self.parameter_uses |= dict.fromkeys(["of_bins", "of_waves"], Use("weights", (0, 1)))
        if numbers:
            self.frequencies = nn.Parameter(FREQUENCY * torch.randn(count, WAVES, 1))
            self.phases = nn.Parameter(2 * math.pi * torch.rand(count, WAVES, 1))
            self.of_bins = nn.Parameter(torch.zeros(count, FEATURES, BINS))
            self.of_waves = nn.Parameter((2 * torch.rand(count, FEATURES, WAVES) - 1) / math.sqrt(WAVES))

    def place_bins(self, inputs: Tensor) -> None:
        """Places the bins at the quantiles of the inputs.

        A bin's value rises from 0 to 1 across it. Where ties leave a bin empty, its value stays 0.
        """
        ordered = _bounded(inputs[:, self.numbers]).T.sort().values
        edges = ordered[:, torch.linspace(0, len(inputs) - 1, BINS + 1).round().long(), None]
        edges = edges.repeat(self.networks, 1, 1)
        widths = edges.diff(dim=1)
        self.slopes = torch.where(widths > NARROWEST_BIN, 1 / widths, 0)
        self.offsets = -edges[:, :-1] * self.slopes

    def forward(self, x: Tensor) -> Tensor:
        inputs = deal(_bounded(x), self.networks)
        if len(self.numbers):
            inputs = torch.cat([inputs, self._features(inputs.mT.index_select(1, self.numbers)).mT], 2)
        return collect(inputs * (1 + SCALE_SPEED * self.scales), x.shape[0])

    def _features(self, numbers: Tensor) -> Tensor:
        """Computes the learned features, from (networks, numbers, rows) to (networks, features, rows)."""
        z = numbers.flatten(0, 1)[:, None]
        bins = (z * self.slopes).add_(self.offsets).clamp(0, 1)
        waves = (z * self.frequencies).add_(self.phases).cos()
        features = torch.baddbmm(self.of_bins @ bins, self.of_waves, waves)
        return features.unflatten(0, (self.networks, -1)).flatten(1, 2)


def _bounded(x: Tensor) -> Tensor:
    """Squashes x smoothly to within ±BOUND, and barely changes small values. The clamp keeps the square finite."""
    x = x.clamp(-1e4, 1e4)
    return x * (1 + (x / BOUND).square()).rsqrt()
