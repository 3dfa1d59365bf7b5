"""The data as PyTorch's tutorials feed it: through a `DataLoader` and torchvision's transforms."""

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset, Subset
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
    model = build_network(work, shape, int(arrays["y_train"].max()) + 1)
    train = loader(split("train", work.augment), work.batch_size, shuffle=True)
    return model, train, {name: loader(data, BATCH_FOR_SCORING) for name, data in scored.items()}
