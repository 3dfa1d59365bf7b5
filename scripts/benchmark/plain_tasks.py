"""The peer for the commands that are not `train`: what a short script would do in their place.

usage: plain_tasks.py TASK WORK. Each task imports only what it needs.
"""

import sys
from pathlib import Path
from typing import Any

task, work = sys.argv[1], Path(sys.argv[2])


def saved_model() -> Any:
    import torch

    from networks import build_network
    from workload import Workload

    model = build_network(Workload(data=""), (1, 28, 28), 10)
    model.load_state_dict(torch.load(work / "peer.pt"))
    return model.eval()


def save() -> None:
    """Not timed: gives the peer the very weights that regbench is timed on."""
    import torch

    import regbench

    from networks import build_network
    from workload import Workload

    model, ours = build_network(Workload(data=""), (1, 28, 28), 10), regbench.load(work / "run").state_dict()
    model.load_state_dict(dict(zip(model.state_dict(), ours.values(), strict=True)))
    model[9].weight.data = model[9].weight.view(128, 49, 64).mT.flatten(1)  # regbench flattens by position
    torch.save(model.state_dict(), work / "peer.pt")


def load() -> None:
    import torch

    print(saved_model()(torch.zeros(1, 1, 28, 28)))


def evaluate() -> None:
    import numpy as np
    import torch
    from sklearn import metrics

    model, data = saved_model().requires_grad_(False), np.load(work / "fashion_small.peer.npz")
    mean, std, labels = float(data["mean"][0]), float(data["std"][0]), data["y_test"]
    clean, attacked, eps = [], [], 8 / 255
    images = torch.from_numpy(data["x_test"])[:, None] / 255
    for x, y in zip(images.split(256), torch.from_numpy(labels).split(256), strict=True):
        clean.append(model((x - mean) / std).softmax(1))
        moved = (x + torch.empty_like(x).uniform_(-eps, eps)).clamp(0, 1)
        for _ in range(20):
            loss = torch.nn.functional.cross_entropy(model((moved.requires_grad_() - mean) / std), y)
            moved = moved.detach() + eps / 8 * torch.autograd.grad(loss, moved)[0].sign()
            moved = moved.clamp(x - eps, x + eps).clamp(0, 1)
        attacked.append(model((moved - mean) / std).argmax(1))
    scores = torch.cat(clean).numpy()
    print(metrics.classification_report(labels, scores.argmax(1)), metrics.confusion_matrix(labels, scores.argmax(1)))
    print(metrics.roc_auc_score(labels, scores, multi_class="ovr"), metrics.accuracy_score(labels, torch.cat(attacked)))


def predict() -> None:
    import csv

    import torch
    from torchvision import datasets, transforms

    steps = [transforms.Grayscale(), transforms.ToTensor(), transforms.Normalize(0.29, 0.35)]
    images, model = datasets.ImageFolder(work / "pictures", transforms.Compose(steps)), saved_model()
    with torch.no_grad():
        loader = torch.utils.data.DataLoader(images, 256, num_workers=1)
        scores = torch.cat([model(x).softmax(1) for x, _ in loader])
    rows = zip(images.samples, scores.argmax(1).tolist(), scores.tolist(), strict=True)
    csv.writer(sys.stdout).writerows([path, best, *each] for (path, _), best, each in rows)


def report() -> None:
    import pandas as pd
    from scipy import stats
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    rows = []
    for file in (work / "sweep").glob("*/events*"):
        events = EventAccumulator(str(file)).Reload()
        figures = {tag: events.Scalars(tag)[-1].value for tag in ("accuracy/dev", "accuracy/test", "loss/dev")}
        rows.append({"group": file.parent.name.partition(",seed")[0], **figures})
    groups = pd.DataFrame(rows).groupby("group")
    print(groups.mean(), groups.sem() * stats.t.ppf(0.975, 4))


def search() -> None:
    """Only the rewards of `regbench search`, after its training: 4 rounds of 32 proposals, then 50 finalists."""
    import numpy as np
    import torch
    from torchvision import transforms

    from loaders import Images

    model, data = saved_model(), np.load(work / "fashion_small.peer.npz")
    steps = [transforms.AutoAugment(), transforms.ToTensor(), transforms.Normalize(0.29, 0.35)]
    images = Images(data["x_dev"], data["y_dev"], transforms.Compose(steps))
    looks = torch.utils.data.RandomSampler(images, num_samples=4 * 32 * 256 + 50 * 1024)
    with torch.no_grad(), torch.autocast("cpu", enabled=sys.argv[3] == "True"):
        loader = torch.utils.data.DataLoader(images, 256, sampler=looks, num_workers=1)
        print([(model(x).argmax(1) == y).float().mean().item() for x, y in loader])


if __name__ == "__main__":
    globals()[task]()
