"""Turns a config into a job that is ready to train. Whatever is wrong with it shows here, before any training."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Annotated, Any, Literal

import torch

from regbench.config.own_code import make_importable
from regbench.config.trust import foreign_code
from regbench.data.dataset import Dataset
from regbench.data.source import Source
from regbench.errors import BadInput
from regbench.models.custom import choose_architecture, config_node
from regbench.models.network import Architecture, Network
from regbench.models.norms import Norm, check_batch_size
from regbench.models.saved import ARCHITECTURES, describe
from regbench.optim.optimizers import Optimizer
from regbench.optim.schedules import Schedule
from regbench.randomness import derive_seed
from regbench.regularizers.base import Plan
from regbench.regularizers.stack import build_regularizers, check_compatible, check_depth
from regbench.settings import Auto, Count, Natural, Range, as_config, build, instantiate
from regbench.training import defaults, hardware
from regbench.training.batches import batch_sizes
from regbench.training.hardware import Precision

MOST_EPOCHS = 100_000


@dataclass(frozen=True)
class Options:
    """The keys at the top of the config."""

    epochs: Annotated[int, Range(1, MOST_EPOCHS)] | Auto
    steps: Count | None
    batch_size: Count | Auto
    seed: Natural
    name: str | None
    metric: Literal["auto", "accuracy", "balanced_accuracy", "rmse", "loss"]
    refit: bool
    device: str
    precision: Precision | Auto
    threads: Annotated[int, Range(1, 1024)] | Auto
    workers: Count | Auto


@dataclass(frozen=True, kw_only=True)
class Job:
    """It holds the model and the regularizers themselves, so it is trained once."""

    plan: Plan
    architecture: Architecture
    norm: Norm
    optimizer: Optimizer
    schedule: Schedule
    threads: int
    idle: list[str]  # regularizers at zero strength
    config: dict[str, Any]  # with every `auto` resolved; preparing it gives the same job


def prepare(config: Mapping[str, Any]) -> Job:
    options = build("", Options, {key: value for key, value in config.items() if not isinstance(value, dict)})
    if foreign_code([dict(config)]):
        make_importable(None)
    architecture = choose_architecture(config["model"])
    norm = instantiate("norm", config["norm"], Norm)
    optimizer = instantiate("optimizer", config["optimizer"], Optimizer)
    schedule = instantiate("schedule", config["schedule"], Schedule)
    regularizers = build_regularizers(config["reg"])
    device = hardware.choose_device(options.device)
    data = load_data(config["dataset"], options.refit)

    architecture = architecture.for_data(data.schema)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(options.seed, "weights"))
        model = Network(architecture.build(data.schema, norm), data.schema)
    data = replace(data, notes=(*data.notes, *getattr(model.body, "notes", ())))
    batch_size = defaults.default_batch_size(data) if options.batch_size == "auto" else options.batch_size
    check_batch_size(model, min(batch_size, len(data.train)))
    steps_per_epoch = len(batch_sizes(len(data.train), batch_size))
    epochs, steps = _length(options, data, batch_size, steps_per_epoch)
    if optimizer.lr == "auto":
        optimizer.lr = defaults.default_learning_rate(data, architecture, optimizer.kind)
    work = hardware.batch_work(model, data.schema, min(batch_size, len(data.train)))
    precision = hardware.choose_precision(options.precision, device, work)
    threads = hardware.choose_threads(work) if options.threads == "auto" else options.threads

    plan = Plan(
        data=data,
        model=model,
        optimizer=optimizer.kind,
        metric=_metric(options.metric, data),
        epochs=epochs,
        steps=steps,
        steps_per_epoch=steps_per_epoch,
        warmup_steps=schedule.warmup_steps(steps),
        batch_size=batch_size,
        seed=options.seed,
        device=device,
        precision=hardware.DTYPES[precision],
        stack=regularizers,
    )
    for regularizer in regularizers:
        regularizer.adapt(plan)
    plan = replace(plan, stack=tuple(regularizer for regularizer in regularizers if not regularizer.idle))
    check_compatible(plan.stack)
    check_depth(plan)

    parts = {"model": architecture, "norm": norm, "optimizer": optimizer, "schedule": schedule}
    resolved = {**config, **asdict(options)}
    resolved |= {group: {"choice": config[group]["choice"], **config_node(part)} for group, part in parts.items()}
    if resolved["model"]["choice"] == "auto":
        resolved["model"]["choice"] = describe(architecture, ARCHITECTURES)["kind"]
    resolved["dataset"] = (
        {**config["dataset"], "task": data.schema.task} if "task" in config["dataset"] else config["dataset"]
    )
    resolved["reg"] = {reg.name: as_config(reg) for reg in sorted(regularizers, key=lambda reg: reg.name)}
    resolved |= {"epochs": epochs, "batch_size": batch_size, "metric": plan.metric}
    resolved |= {"device": str(device), "precision": precision, "threads": threads}
    return Job(
        plan=plan,
        architecture=architecture,
        norm=norm,
        optimizer=optimizer,
        schedule=schedule,
        threads=threads,
        idle=sorted(regularizer.name for regularizer in regularizers if regularizer.idle),
        config=resolved,
    )


def load_data(node: Mapping[str, Any], refit: bool) -> Dataset:
    """The runs of a sweep share one copy."""
    return _load_data(json.dumps(node, sort_keys=True), refit)


@lru_cache(maxsize=2)
def _load_data(node: str, refit: bool) -> Dataset:
    return instantiate("dataset", json.loads(node), Source).load(refit=refit)


def _length(options: Options, data: Dataset, batch_size: int, steps_per_epoch: int) -> tuple[int, int]:
    if options.steps is None:
        epochs = defaults.default_epochs(data, batch_size) if options.epochs == "auto" else options.epochs
        return epochs, epochs * steps_per_epoch
    epochs = math.ceil(options.steps / steps_per_epoch)
    if options.epochs not in ("auto", epochs):
        raise BadInput(f"steps={options.steps} and epochs={options.epochs} both set the run's length. Give one.")
    if epochs > MOST_EPOCHS:
        raise BadInput(f"steps={options.steps} makes {epochs:,} epochs, and {MOST_EPOCHS:,} is the most.")
    return epochs, options.steps


def _metric(name: str, data: Dataset) -> str:
    fitting = ("accuracy", "balanced_accuracy", "loss") if data.schema.classes else ("rmse", "loss")
    if name not in ("auto", *fitting):
        raise BadInput(f"metric={name} does not fit a {data.schema.task}. Choose from: {', '.join(fitting)}.")
    return data.metric if name == "auto" else name
