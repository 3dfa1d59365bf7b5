"""A peer: PyTorch as its tutorials write it."""

import copy
import tempfile
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from loaders import set_up
from networks import optimizer_and_schedule, training_loss
from workload import Workload, read_workloads

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
EPS = 8 / 255 / 0.35  # in standardized units


def run(work: Workload, folder: str) -> tuple[float, float]:
    model, train, scored = set_up(work)
    model.to(DEVICE)
    teacher = copy.deepcopy(model).eval().requires_grad_(False)
    optimizer, schedule = optimizer_and_schedule(model, work, work.epochs * len(train), fused=False)
    writer = SummaryWriter(folder)

    def autocast() -> torch.autocast:
        return torch.autocast(DEVICE.type, torch.bfloat16, enabled=work.bf16)

    def attack(x: Tensor, loss: Callable[[Tensor], Tensor], steps: int) -> Tensor:
        training = model.training
        model.eval()
        delta = torch.empty_like(x).uniform_(-EPS, EPS)
        for _ in range(steps):
            with torch.enable_grad(), autocast():
                (gradient,) = torch.autograd.grad(loss(model(x + delta.requires_grad_())), delta)
            delta = (delta.detach() + 2.5 * EPS / steps * gradient.sign()).clamp(-EPS, EPS)
        model.train(training)
        return x + delta

    def attacked(x: Tensor, y: Tensor, steps: int) -> Tensor:
        return attack(x, lambda outputs: F.cross_entropy(outputs, y), steps)

    def backward(x: Tensor, y: Tensor) -> None:
        optimizer.zero_grad()
        if work.extra == "adversarial":
            x = attacked(x, y, 7)
        if work.extra == "trades":
            with torch.no_grad(), autocast():
                clean = model(x)
            perturbed = attack(x, lambda outputs: divergence(outputs, clean), 10)
        with autocast():
            if work.extra == "trades":
                outputs = model(x)
                loss = F.cross_entropy(outputs, y) + 6 * divergence(model(perturbed), outputs)
            elif work.extra == "distill":
                outputs = model(x)
                loss = (F.cross_entropy(outputs, y) + 16 * divergence(outputs / 4, teacher(x) / 4)) / 2
            else:
                loss = training_loss(model, x, y, work)
        loss.backward()

    for epoch in range(1, work.epochs + 1):
        started = time.perf_counter()
        model.train()
        for x, y in train:
            x, y = x.to(DEVICE), y.to(DEVICE)
            backward(x, y)
            if work.extra == "sam":
                ascend_and_return(model, lambda x=x, y=y: backward(x, y))
            optimizer.step()
            schedule.step()
        model.eval()
        robust = {"robust": scored["dev"]} if work.extra in ("adversarial", "trades") else {}
        for name, loader in (robust | scored).items():
            loss = correct = torch.zeros((), device=DEVICE)
            for x, y in loader:
                x, y = x.to(DEVICE), y.to(DEVICE)
                x = attacked(x, y, 10) if name == "robust" else x
                with torch.no_grad(), autocast():
                    outputs = model(x)
                    loss = loss + F.cross_entropy(outputs, y, reduction="sum")
                correct = correct + (outputs.argmax(1) == y).sum()
            accuracy = correct.item() / len(loader.dataset)
            writer.add_scalar(f"loss/{name}", loss.item() / len(loader.dataset), epoch)
            writer.add_scalar(f"accuracy/{name}", accuracy, epoch)
    seconds = time.perf_counter() - started
    torch.save(model.state_dict(), f"{folder}/model.pt")
    writer.close()
    return accuracy, seconds


def divergence(outputs: Tensor, reference: Tensor) -> Tensor:
    return F.kl_div(outputs.log_softmax(1), reference.log_softmax(1), reduction="batchmean", log_target=True)


def ascend_and_return(model: nn.Module, backward: Callable[[], None]) -> None:
    scale = 0.05 / nn.utils.get_total_norm([p.grad for p in model.parameters()])
    moves = [(p.detach(), p.grad * scale) for p in model.parameters()]
    for parameter, move in moves:
        parameter.add_(move)
    backward()
    for parameter, move in moves:
        parameter.sub_(move)


if __name__ == "__main__":
    for work in read_workloads():
        with tempfile.TemporaryDirectory() as folder:
            print(*run(work, folder))
