"""The numbers recorded for each epoch, under their TensorBoard tags."""

from collections.abc import Mapping

import torch
from torch import nn

from regbench.evaluation.metrics import Examples, summarize
from regbench.models.roles import parameters_by_role

Figures = dict[str, float]


def split_figures(examples: Mapping[str, Examples]) -> Figures:
    figures = {f"{name}/{split}": value for split in examples for name, value in summarize(examples[split]).items()}
    if "dev" in examples:  # each gap is how much better train looks than dev
        figures["gap/loss"] = figures["loss/dev"] - figures["loss/train"]
        if "accuracy/dev" in figures:
            figures["gap/accuracy"] = figures["accuracy/train"] - figures["accuracy/dev"]
        else:
            figures["gap/rmse"] = figures["rmse/dev"] - figures["rmse/train"]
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
