"""A peer: PyTorch as an expert writes it, with the data in one tensor, a fused optimizer and forked workers."""

import math
import multiprocessing
import os
import tempfile
import time
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from networks import build_network, optimizer_and_schedule, training_loss
from workload import BATCH_FOR_SCORING, Workload, read_workloads, standardized_splits

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def tensors(file: str, limit: int | None) -> dict[str, tuple[Tensor, Tensor]]:
    return {
        name: (torch.from_numpy(np.moveaxis(x, -1, 1).copy()).to(DEVICE), torch.from_numpy(y).to(DEVICE))
        for name, (x, y) in standardized_splits(file, limit).items()
    }


def run(work: Workload) -> tuple[float, float]:
    """A trial of a search scores dev once, at its end."""
    torch.manual_seed(work.seed)
    splits = tensors(work.data, work.limit)
    inputs, labels = splits["train"]
    model = build_network(work, inputs.shape[1:], int(labels.max()) + 1).to(DEVICE)
    steps = work.epochs * math.ceil(len(labels) / work.batch_size)
    optimizer, schedule = optimizer_and_schedule(model, work, steps, fused=True)
    autocast = torch.autocast(DEVICE.type, torch.bfloat16, enabled=work.bf16)

    @torch.inference_mode()
    def accuracy_on(name: str) -> float:
        x, y = splits[name]
        with autocast:
            outputs = torch.cat([model.eval()(part) for part in x.split(BATCH_FOR_SCORING)])
        return outputs.argmax(1).eq(y).float().mean().item()

    with tempfile.TemporaryDirectory() as folder, SummaryWriter(folder) as writer:
        for epoch in range(work.epochs):
            started = time.perf_counter()
            model.train()
            for rows in torch.randperm(len(labels), device=DEVICE).split(work.batch_size):
                optimizer.zero_grad()
                with autocast:
                    loss = training_loss(model, inputs[rows], labels[rows], work)
                loss.backward()
                optimizer.step()
                schedule.step()
            for name in () if work.dev_only else ("sample", "dev", "test"):
                writer.add_scalar(f"accuracy/{name}", accuracy := accuracy_on(name), epoch)
        seconds = time.perf_counter() - started
        if work.dev_only:
            return accuracy_on("dev"), seconds
        torch.save(model.state_dict(), f"{folder}/model.pt")
    return accuracy, seconds


def forked_workers(work: Workload) -> multiprocessing.Pool:
    """One for each core. They share the data that is read here."""
    torch.set_num_threads(1)
    tensors(work.data, work.limit)
    return multiprocessing.get_context("fork").Pool(os.cpu_count())


if __name__ == "__main__":
    runs = read_workloads()
    is_sweep = len(runs) > 1 and DEVICE.type == "cpu"
    for result in forked_workers(runs[0]).map(run, runs, 1) if is_sweep else map(run, runs):
        print(*result)
