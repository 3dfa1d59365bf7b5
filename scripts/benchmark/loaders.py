"""The data as PyTorch's tutorials feed it: through a `DataLoader` and torchvision's transforms."""

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from networks import build_network
from workload import BATCH_FOR_SCORING, Workload


class Images(Dataset):
    """Like torchvision's data sets: bytes in memory, through PIL and the transforms one example at a time."""

    def __init__(self, images: np.ndarray, labels: np.ndarray, transform: transforms.Compose) -> None:
        self.images, self.labels, self.transform = images, labels, transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.images[index])), int(self.labels[index])


def datasets(file: str, augment: bool, limit: int | None = None) -> dict[str, Images]:
    """Train, dev and test. regbench is timed on these too, as a user's Datasets."""
    arrays = dict(np.load(file))
    mean, std, shape = arrays["mean"], arrays["std"], arrays["shape"].tolist()

    def split(name: str) -> Images:
        steps = [transforms.ToTensor(), transforms.Normalize(mean.tolist(), std.tolist())]
        if augment and name == "train":
            crop = transforms.RandomCrop(shape[1:], padding=shape[1] // 8 if shape[1] >= 32 else 2)
            policy = transforms.AutoAugment(transforms.AutoAugmentPolicy.CIFAR10)
            steps = [crop, transforms.RandomHorizontalFlip(), policy, *steps]
        return Images(arrays[f"x_{name}"][:limit], arrays[f"y_{name}"][:limit], transforms.Compose(steps))

    return {name: split(name) for name in ("train", "dev", "test")}


def set_up(work: Workload) -> tuple[nn.Module, DataLoader, dict[str, DataLoader]]:
    """The model, the training loader, and the loaders scored after every epoch."""
    if work.threads:
        torch.set_num_threads(work.threads)
    torch.manual_seed(work.seed)
    train, dev, test = datasets(work.data, work.augment, work.limit).values()
    sample = Images(train.images[: len(dev)], train.labels[: len(dev)], dev.transform)
    scored = {"dev": dev} if work.dev_only else {"train": sample, "dev": dev, "test": test}

    def loader(data: Dataset, batch_size: int, shuffle: bool = False) -> DataLoader:
        workers = work.loader_workers
        return DataLoader(data, batch_size, shuffle, num_workers=workers, persistent_workers=workers > 0)

    model = build_network(work, tuple(train[0][0].shape), int(train.labels.max()) + 1)
    scoring = {name: loader(data, BATCH_FOR_SCORING) for name, data in scored.items()}
    return model, loader(train, work.batch_size, shuffle=True), scoring
