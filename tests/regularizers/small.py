"""A model of images that has a place for every regularizer, and takes a step in about a millisecond."""

from dataclasses import dataclass

from torch import nn

from regbench.models.network import Architecture, HiddenLayer, LayerWithDropout, ResidualBranch


@dataclass(frozen=True)
class Residual(Architecture):
    def build(self, schema, norm):
        head = [nn.AdaptiveAvgPool2d(2), nn.Flatten(), LayerWithDropout("units"), nn.Linear(16, schema.outputs)]
        return nn.Sequential(nn.Conv2d(schema.shape[0], 4, 3, 2), Block(norm), HiddenLayer("feature_map"), *head)


class Block(nn.Sequential):
    def __init__(self, norm):
        super().__init__(norm.layer(4, (3, 4)), nn.ReLU(), nn.Conv2d(4, 4, 1), ResidualBranch(1))

    def forward(self, x):
        return x + super().forward(x)
