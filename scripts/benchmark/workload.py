"""The job that the peers do, written as their own tutorials would: the same network, data, steps and scoring."""

import argparse
import json
import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset, Subset
from torchvision import transforms

from networks import build_network

BATCH_FOR_SCORING = 256


@dataclass
class Workload:
    data: str  # an .npz of the very splits that regbench trains on
    model: str = "cnn"
    norm: str = "batch"
    epochs: int = 20
    batch_size: int = 128
    lr: float = 0.05
    seed: int = 0
    weight_decay: float = 0
    dropout: float = 0
    mixup: float = 0
    smoothing: float = 0
    augment: bool = False
    extra: str = ""  # adversarial, trades, sam or distill
    dev_only: bool = False  # as a trial of a search is scored
    # The peer's own flags.
    bf16: bool = False
    channels_last: bool = False
    loader_workers: int = 0
    threads: int = 0
    limit: int | None = None  # examples of each split, for the short trials that choose those flags


def read_workloads() -> list[Workload]:
    parser = argparse.ArgumentParser()
    parser.add_argument("workloads", type=json.loads, help="a JSON list of runs, done one after another")
    return [Workload(**keys) for keys in parser.parse_args().workloads]


class Images(Dataset):
    """Like torchvision's data sets: bytes in memory, through PIL and the transforms one example at a time."""

    def __init__(self, images: np.ndarray, labels: np.ndarray, transform: transforms.Compose) -> None:
        self.images, self.labels, self.transform = images, labels, transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.images[index])), int(self.labels[index])


def set_up(work: Workload) -> tuple[nn.Module, DataLoader, dict[str, DataLoader]]:
    """The model, the training loader, and the loaders scored after every epoch."""
    if work.threads:
        torch.set_num_threads(work.threads)
    torch.manual_seed(work.seed)
    arrays = dict(np.load(work.data))
    mean, std, shape = arrays["mean"], arrays["std"], tuple(arrays["shape"].tolist())

    def split(name: str, augment: bool = False) -> Dataset:
        x, y = arrays[f"x_{name}"][: work.limit], arrays[f"y_{name}"][: work.limit]
        if len(shape) == 1:
            return torch.utils.data.TensorDataset(torch.from_numpy((x - mean) / std).float(), torch.from_numpy(y))
        steps = [transforms.ToTensor(), transforms.Normalize(mean.tolist(), std.tolist())]
        if augment:
            crop = transforms.RandomCrop(shape[1:], padding=shape[1] // 8 if shape[1] >= 32 else 2)
            policy = transforms.AutoAugment(transforms.AutoAugmentPolicy.CIFAR10)
            steps = [crop, transforms.RandomHorizontalFlip(), policy, *steps]
        return Images(x, y, transforms.Compose(steps))

    def loader(data: Dataset, batch_size: int, shuffle: bool = False) -> DataLoader:
        workers = work.loader_workers
        return DataLoader(data, batch_size, shuffle, num_workers=workers, persistent_workers=workers > 0)

    sample = Subset(split("train"), range(min(len(split("dev")), len(split("train")))))
    scored = {"train": sample, "dev": split("dev"), "test": split("test")}
    scored = {"dev": scored["dev"]} if work.dev_only else scored
    model = build_network(work.model, work.norm, shape, int(arrays["y_train"].max()) + 1, work.dropout)
    if work.channels_last:
        model = model.to(memory_format=torch.channels_last)
    train = loader(split("train", work.augment), work.batch_size, shuffle=True)
    return model, train, {name: loader(data, BATCH_FOR_SCORING) for name, data in scored.items()}


def laid_out(x: torch.Tensor, work: Workload) -> torch.Tensor:
    return x.contiguous(memory_format=torch.channels_last) if work.channels_last and x.ndim == 4 else x


def training_loss(model: nn.Module, x: torch.Tensor, y: torch.Tensor, work: Workload) -> torch.Tensor:
    if not work.mixup:
        return F.cross_entropy(model(x), y, label_smoothing=work.smoothing)
    share, partners = float(np.random.beta(work.mixup, work.mixup)), torch.randperm(len(x), device=x.device)
    outputs = model(share * x + (1 - share) * x[partners])
    own, other = (F.cross_entropy(outputs, labels, label_smoothing=work.smoothing) for labels in (y, y[partners]))
    return share * own + (1 - share) * other


def optimizer_and_schedule(
    model: nn.Module, work: Workload, steps: int
) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": work.weight_decay},
        {"params": [p for p in model.parameters() if p.ndim <= 1]},
    ]
    optimizer = torch.optim.SGD(groups, work.lr, momentum=0.9, nesterov=True)
    warmup = max(steps // 10, 1)

    def factor(step: int) -> float:
        return (
            (step + 1) / warmup if step < warmup else (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
        )

    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
