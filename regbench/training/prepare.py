"""Turns a config into a plan that is ready to train. Whatever is wrong with it shows here, before any training."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

from regbench.config.catalogue import packaged_targets
from regbench.config.own_code import make_importable, own_code
from regbench.data.dataset import Dataset
from regbench.data.images.size import size_for
from regbench.data.loading import load_data
from regbench.errors import BadInput
from regbench.models.custom import choose_architecture
from regbench.models.network import Architecture, Network
from regbench.models.norms import Norm, check_batch_size
from regbench.models.transfer import start_from
from regbench.optim.adapter import choose_optimizer
from regbench.optim.schedules import Schedule
from regbench.randomness import seeded
from regbench.regularizers.building import with_stack
from regbench.regularizers.plan import Parts, Plan
from regbench.settings import Auto, Count, Natural, Positive, Range, as_config, build, convert, instantiate
from regbench.tasks.choosing import Threshold, choose_task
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
    accumulate: Count
    clip_norm: Positive | None
    seed: Natural
    name: str | None
    loss: str | None
    metric: str
    threshold: Threshold
    refit: bool
    device: str
    precision: Precision | Auto
    threads: Annotated[int, Range(1, 1024)] | Auto
    workers: Count | Auto


def prepare(config: Mapping[str, Any], like: Plan | None = None) -> Plan:
    """Checks a config and returns its plan.

    `like` lends its data and model, which makes this quick. The plan is then for checking, and not for training.
    """
    options = build("", Options, {key: value for key, value in config.items() if not isinstance(value, dict)})
    if own_code(config):
        make_importable()
    schedule = instantiate("schedule", config["schedule"], Schedule)
    device = hardware.choose_device(options.device)
    if like:
        architecture, data, model, chosen = like.parts.architecture, like.data, like.model, like.config
    else:
        architecture, data, model, chosen = _data_and_model(config, options)
    config = defaults.with_usual_parts(config, data, architecture)
    norm = instantiate("norm", config["norm"], Norm)
    optimizer = choose_optimizer(config["optimizer"])
    optimizer.check(model)
    task = choose_task(data, options.loss, options.metric, options.threshold)

    passes = defaults.passes_in_epoch(data, architecture)
    batch_size = defaults.default_batch_size(data, architecture) if options.batch_size == "auto" else options.batch_size
    largest_batch = min(batch_size, passes * len(data.train))
    examples_at_once = largest_batch // options.accumulate
    if not examples_at_once:
        raise BadInput(f"accumulate={options.accumulate} is more pieces than a batch has examples. Lower it.")
    check_batch_size(model, largest_batch)
    architecture.check_batch(examples_at_once)
    steps_per_epoch = len(batch_sizes(passes * len(data.train), batch_size))
    epochs, steps = _length(options, defaults.default_epochs(data, architecture, batch_size), steps_per_epoch)
    if optimizer.lr == "auto":
        optimizer.lr = defaults.default_learning_rate(data, architecture, optimizer.kind)
    work = hardware.batch_work(model, data.schema, examples_at_once)
    precision = hardware.choose_precision(options.precision, device, work)
    threads = hardware.choose_threads(work) if options.threads == "auto" else options.threads

    plan = Plan(
        data=data,
        task=task,
        model=model,
        parts=Parts(architecture, norm, optimizer, schedule),
        optimizer=optimizer.kind,
        metric=task.metric,
        epochs=epochs,
        steps=steps,
        steps_per_epoch=steps_per_epoch,
        passes=passes,
        warmup_steps=schedule.warmup_steps(steps),
        batch_size=batch_size,
        accumulate=options.accumulate,
        clip_norm=options.clip_norm,
        seed=options.seed,
        device=device,
        precision=hardware.DTYPES[precision],
        threads=threads,
    )
    plan, stack = with_stack(plan, defaults.usual_stack(config, plan))
    resolved = {**config, **asdict(options), "dataset": chosen["dataset"], "model": chosen["model"], "reg": stack}
    for group, part in {"norm": norm, "optimizer": optimizer, "schedule": schedule}.items():
        resolved[group] = {"choice": config[group]["choice"], **as_config(part)}
    resolved |= {"epochs": epochs, "batch_size": batch_size}
    resolved["metric"] = options.metric if task.own_metric else task.metric
    resolved["threshold"] = "auto" if task.fits_threshold else task.schema.threshold
    return replace(plan, config=resolved | {"device": str(device), "precision": precision, "threads": threads})


def _data_and_model(
    config: Mapping[str, Any], options: Options
) -> tuple[Architecture, Dataset, Network, dict[str, Any]]:
    """Returns the architecture, the data, the model, and the config's resolved `dataset` and `model` nodes."""
    architecture = choose_architecture({key: value for key, value in config["model"].items() if key != "init_from"})
    source = size_for(config["dataset"], architecture.pretrained_side)
    data = architecture.prepared(load_data(source, options.refit))
    if data.class_weights is not None:
        data = replace(data, schema=replace(data.schema, class_weights=tuple(data.class_weights.tolist())))
    architecture = architecture.for_data(data.schema)
    norm = instantiate("norm", defaults.with_usual_parts(config, data, architecture)["norm"], Norm)
    with seeded(options.seed, "weights"):
        model = Network(architecture.build(data.schema, norm), data.schema)
    architecture.fit_inputs(model, data.train)
    data = replace(data, notes=(*data.notes, *getattr(model.body, "notes", ())))

    model_node = {"choice": config["model"]["choice"], **as_config(architecture)}
    if model_node["choice"] == "auto":
        model_node["choice"] = next(n for n, t in packaged_targets()["model"].items() if t == model_node["_target_"])
    if saved_run := convert("model.init_from", config["model"].get("init_from"), str | None):
        data, model_node["init_from"] = start_from(saved_run, model, data), saved_run
    source |= data.resolved | ({"task": data.schema.task} if "task" in source else {})
    return architecture, data, model, {"dataset": source, "model": model_node}


def _length(options: Options, usual_epochs: int, steps_per_epoch: int) -> tuple[int, int]:
    """Returns the run's length in epochs and in steps."""
    if options.steps is None:
        epochs = usual_epochs if options.epochs == "auto" else options.epochs
        return epochs, epochs * steps_per_epoch
    epochs = math.ceil(options.steps / steps_per_epoch)
    if options.epochs not in ("auto", epochs):
        raise BadInput(f"steps={options.steps} and epochs={options.epochs} both set the run's length. Give one.")
    if epochs > MOST_EPOCHS:
        raise BadInput(f"steps={options.steps} makes {epochs:,} epochs, and {MOST_EPOCHS:,} is the most.")
    return epochs, options.steps
