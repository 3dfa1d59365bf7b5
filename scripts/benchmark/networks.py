"""regbench's networks, loss and optimizer in torch's stock parts, for the peers."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from workload import Workload, rate_factor


def training_loss(model: nn.Module, x: Tensor, y: Tensor, work: Workload) -> Tensor:
    if not work.mixup:
        return F.cross_entropy(model(x), y, label_smoothing=work.smoothing)
    share, partners = float(np.random.beta(work.mixup, work.mixup)), torch.randperm(len(x), device=x.device)
    outputs = model(torch.lerp(x[partners], x, share))
    own, other = (F.cross_entropy(outputs, labels, label_smoothing=work.smoothing) for labels in (y, y[partners]))
    return share * own + (1 - share) * other


def optimizer_and_schedule(
    model: nn.Module, work: Workload, steps: int, fused: bool
) -> tuple[torch.optim.SGD, LambdaLR]:
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": work.weight_decay},
        {"params": [p for p in model.parameters() if p.ndim <= 1]},
    ]
    optimizer = torch.optim.SGD(groups, work.lr, momentum=0.9, nesterov=True, fused=fused)
    return optimizer, LambdaLR(optimizer, lambda step: rate_factor(step, steps))


def build_network(work: Workload, shape: tuple[int, ...], classes: int) -> nn.Module:
    return _network(work, shape, classes).to(memory_format=torch.channels_last)


def _network(work: Workload, shape: tuple[int, ...], classes: int) -> nn.Module:
    name, norm = work.model, work.norm

    def drop() -> list[nn.Module]:
        return [nn.Dropout(work.dropout)] if work.dropout else []

    if name == "linear":
        return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), classes))
    if name == "mlp":
        layers: list[nn.Module] = [nn.Flatten()]
        for features in math.prod(shape), 256:
            layers += [nn.Linear(features, 256, norm != "batch"), norm_layer(norm, 256, maps=False), nn.ReLU(), *drop()]
        return nn.Sequential(*layers, nn.Linear(256, classes))
    if name == "cnn":
        layers = []
        for channels, width in (shape[0], work.widths[0]), work.widths:
            conv = nn.Conv2d(channels, width, 3, padding=1, bias=norm != "batch")
            layers += [conv, norm_layer(norm, width), nn.MaxPool2d(2), nn.ReLU()]
        hidden = nn.Linear(width * (shape[1] // 4) * (shape[2] // 4), 128)
        return nn.Sequential(*layers, nn.Flatten(), hidden, nn.ReLU(), *drop(), nn.Linear(128, classes))
    return ViT(norm, shape, classes) if name == "vit" else residual_network(name, norm, shape, classes)


def norm_layer(norm: str, width: int, maps: bool = True) -> nn.Module:
    if norm == "batch":
        return nn.BatchNorm2d(width) if maps else nn.BatchNorm1d(width)
    if norm == "layer" and not maps:
        return nn.LayerNorm(width)
    return nn.Identity() if norm == "none" else nn.GroupNorm({"layer": 1, "group": 8, "instance": width}[norm], width)


def conv(channels: int, width: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Conv2d(channels, width, kernel, stride, kernel // 2, bias=False)


class Block(nn.Module):
    def __init__(self, channels: int, width: int, stride: int, norm: str, pre_activation: bool) -> None:
        super().__init__()
        self.before = nn.Sequential(norm_layer(norm, channels), nn.ReLU()) if pre_activation else None
        after = [] if pre_activation else [norm_layer(norm, width), norm_layer(norm, width)]
        first = [conv(channels, width, 3, stride), norm_layer(norm, width), nn.ReLU(inplace=True)]
        self.branch = nn.Sequential(*first, conv(width, width), *after[:1])
        reshapes = stride > 1 or channels != width
        self.shortcut = nn.Sequential(conv(channels, width, 1, stride), *after[1:]) if reshapes else None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        activated = self.before(x) if self.before else x
        total = self.branch(activated) + (self.shortcut(activated) if self.shortcut else x)
        return total if self.before else total.relu_()


def residual_network(name: str, norm: str, shape: tuple[int, ...], classes: int) -> nn.Module:
    pre_activation, large = name != "resnet18", shape[1] > 64
    channels, widths = (16, [32, 64, 128]) if name == "wrn" else (64, [64, 128, 256, 512])
    layers = [conv(shape[0], channels, 7, 2) if large else conv(shape[0], channels)]
    layers += [] if pre_activation else [norm_layer(norm, channels), nn.ReLU(inplace=True)]
    layers += [nn.MaxPool2d(3, 2, 1)] if large else []
    for stage, width in enumerate(widths):
        layers += [Block(channels, width, 2 if stage else 1, norm, pre_activation)]
        layers += [Block(width, width, 1, norm, pre_activation)]
        channels = width
    layers += [norm_layer(norm, channels), nn.ReLU(inplace=True)] if pre_activation else []
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))


class OnTokens(nn.Sequential):
    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return super().forward(tokens.mT.unsqueeze(3)).squeeze(3).mT


class ViT(nn.Module):
    def __init__(self, norm: str, shape: tuple[int, ...], classes: int) -> None:
        super().__init__()
        patch = math.ceil(shape[1] / 8)
        self.embed = nn.Conv2d(shape[0], 128, patch, patch)
        self.positions = nn.Parameter(torch.randn((shape[1] // patch) * (shape[2] // patch), 128) * 0.02)
        self.blocks = nn.Sequential()
        for _ in range(4):
            block = nn.TransformerEncoderLayer(128, 4, 256, 0, "gelu", batch_first=True, norm_first=True)
            block.norm1, block.norm2 = self.norm(norm), self.norm(norm)
            self.blocks.append(block)
        self.blocks.append(self.norm(norm))
        self.head = nn.Linear(128, classes)
        torch.backends.mha.set_fastpath_enabled(False)  # it knows only layer norm, and no CPU autocast

    @staticmethod
    def norm(name: str) -> nn.Module:
        return nn.LayerNorm(128) if name == "layer" else OnTokens(norm_layer(name, 128))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.blocks(self.embed(x).flatten(2).mT + self.positions).mean(1))
