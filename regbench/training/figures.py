"""The numbers recorded for each epoch, under their TensorBoard tags."""

from collections.abc import Mapping

import torch
from torch import nn

from regbench.models.roles import parameters_by_role
from regbench.tasks.figures import Judged
from regbench.tasks.task import Task

Figures = dict[str, float]


def split_figures(task: Task, judged: Mapping[str, Judged]) -> Figures:
    figures = {f"{name}/{split}": value for split in judged for name, value in task.summarize(judged[split]).items()}
    if "train" in judged and "dev" in judged:
        for name in "loss", task.metrics[0]:  # each gap is how much better train looks than dev
            train, dev = figures[f"{name}/train"], figures[f"{name}/dev"]
            figures[f"gap/{name}"] = train - dev if task.higher_is_better(name) else dev - train
    return figures


def of_split(figures: Mapping[str, float], split: str) -> Figures:
    return {tag.partition("/")[0]: value for tag, value in figures.items() if tag.endswith(f"/{split}")}


def weight_figures(model: nn.Module) -> Figures:
    # In memory order, which flattens channels-last kernels without a copy.
    weights = [w.detach().as_strided((w.numel(),), (1,)) for w in parameters_by_role(model)["weights"]]
    if not weights:
        return {}
    sizes = (weight.abs() for weight in weights)
    sums = torch.stack([torch.stack([w.sum(), w.square().sum(), w.max(), w.sign().sum()]) for w in sizes])
    l1, squares, largest, nonzero = sums.cpu().double().T
    return {
        "weights/l1": float(l1.sum()),
        "weights/l2": float(squares.sum().sqrt()),
        "weights/linf": float(largest.max()),
        "weights/sparsity": 1 - float(nonzero.sum()) / sum(map(len, weights)),
    }
