"""What `auto` means for the keys whose right value depends on the data and the model."""

import math
from collections.abc import Mapping
from typing import Any

from regbench.config.catalogue import packaged_node
from regbench.config.keys import Config, flatten, with_values
from regbench.data.dataset import Dataset
from regbench.models.hugging_face import HuggingFace
from regbench.models.network import Architecture
from regbench.models.sequences import FCN, TextCNN
from regbench.models.simple import Linear
from regbench.models.tabular import Tabular
from regbench.models.transformer import Transformer
from regbench.regularizers.plan import Plan
from regbench.tasks.kinds import task_for

FEWEST_STEPS = 160  # for rows
MOST_ROWS_SEEN = 5_000_000
ROWS_IN_AN_EPOCH = 32_768  # of model=tabular: it goes over a smaller table several times
USUAL_ROWS_SEEN = 384_000  # by one network of model=tabular


def with_usual_parts(config: Mapping[str, Any], data: Dataset, architecture: Architecture) -> Config:
    """Returns the config with the norm and the optimizer that suit the model, where it says `auto`."""
    is_tabular = isinstance(architecture, Tabular)
    norm, optimizer = config["norm"], config["optimizer"]
    if norm["choice"] == "auto":
        norm = packaged_node("norm", "none" if is_tabular else "batch")
    if optimizer["choice"] == "auto":
        given = {key: value for key, value in optimizer.items() if value != "auto"}
        has_key_of_sgd = given.keys() & {"momentum", "nesterov"}
        suits_adamw = is_tabular or _are_sequences(data, architecture)
        optimizer = packaged_node("optimizer", "adamw" if suits_adamw and not has_key_of_sgd else "sgd") | given
    parts = {**config, "norm": norm, "optimizer": optimizer}
    return _filled(parts, {"optimizer.beta2": 0.95 if is_tabular else 0.999})


def usual_stack(config: Mapping[str, Any], plan: Plan) -> Config:
    """Returns the config's `reg` with the strengths that depend on the model.

    A regularizer settles any other `auto`.
    """
    if not isinstance(plan.parts.architecture, Tabular):
        is_transformer = isinstance(plan.parts.architecture, HuggingFace | Transformer)
        return _filled(config["reg"], {"dropout.p": 0.1 if is_transformer else 0.5})
    # Much of a run's gain comes as the rate falls at its end, so early stopping waits longer than usual.
    usual = {"dropout.p": 0.1 if plan.task.gives_logits else 0.05}
    usual["early_stopping.patience"] = math.ceil(plan.epochs / 2)
    if plan.optimizer == "adamw":
        usual["weight_decay.lam"] = 0.3
    return _filled(config["reg"], usual)


def _filled(node: Mapping[str, Any], usual: Mapping[str, Any]) -> Config:
    return with_values(node, {key: usual[key] for key, value in flatten(node) if key in usual and value == "auto"})


def _rows(data: Dataset) -> int:
    return data.nominal_size or len(data.train)


def _are_sequences(data: Dataset, architecture: Architecture) -> bool:
    return data.schema.kind in ("signals", "tokens") or isinstance(architecture, FCN)


def passes_in_epoch(data: Dataset, architecture: Architecture) -> int:
    """Returns how many passes over the train split make an epoch: one, except for model=tabular.

    Its members share out the rows, and on a small table one pass would be less work than scoring it afterwards.
    """
    if not isinstance(architecture, Tabular):
        return 1
    return architecture.ensemble * min(architecture.members, math.ceil(ROWS_IN_AN_EPOCH / _rows(data)))


def default_batch_size(data: Dataset, architecture: Architecture) -> int:
    """Returns the batch size for `auto`.

    Rows get about eight batches an epoch in a small table, and about a thousand in a very large one.
    """
    if data.schema.kind == "images":
        return 128
    rows = _rows(data)
    if isinstance(architecture, Tabular):
        for_a_member = max(32, min(rows / 2000, 128))
        return architecture.ensemble * architecture.members * 2 ** round(math.log2(for_a_member))
    if _are_sequences(data, architecture):
        return 2 ** round(math.log2(max(16, min(rows / 64, 32 if isinstance(architecture, HuggingFace) else 128))))
    size = max(16, min(rows / 8, 128), min(rows / 1000, 1024))
    return 2 ** round(math.log2(size))


def default_epochs(data: Dataset, architecture: Architecture, batch_size: int) -> int:
    if data.schema.kind == "images":
        return 20
    rows = _rows(data)
    if isinstance(architecture, Tabular):
        return _epochs_of_tabular(data, architecture)
    if isinstance(architecture, HuggingFace):
        return 3
    if _are_sequences(data, architecture):
        # Words are quick to learn, and a mean over time is slow.
        steps, fewest, most = (400, 8, 50) if data.schema.kind == "tokens" else (2000, 20, 200)
        return max(fewest, min(most, round(steps / math.ceil(rows / batch_size))))
    return max(5, min(20, MOST_ROWS_SEEN // rows), round(FEWEST_STEPS / math.ceil(rows / batch_size)))


def _epochs_of_tabular(data: Dataset, architecture: Tabular) -> int:
    """Returns the number of epochs for model=tabular.

    A small table gets few, since this model soon learns its noise, and sooner for classes than for values.
    """
    rows = _rows(data)
    before_noise = max(12, rows / (40 if task_for(data.schema).gives_logits else 15))
    rows_seen = max(USUAL_ROWS_SEEN, min(32 * rows, MOST_ROWS_SEEN)) * architecture.members / 8
    affordable = rows_seen * architecture.ensemble / (rows * passes_in_epoch(data, architecture))
    return max(5, round(min(before_noise, affordable)))


def default_learning_rate(data: Dataset, architecture: Architecture, optimizer: str) -> float:
    if isinstance(architecture, HuggingFace) and architecture.fine_tunes and optimizer != "sgd":
        return 1e-4 if data.schema.preparation["encoder"]["hidden_size"] < 768 else 3e-5
    task = task_for(data.schema)
    if architecture.fine_tunes:  # larger steps would wipe out what the weights have learned
        return 2e-4 if optimizer != "sgd" else 0.002 if task.gives_logits else 1e-4
    if isinstance(architecture, Tabular):
        return 0.01 if optimizer != "sgd" else 0.2 if task.gives_logits else 0.05
    if optimizer != "sgd" and isinstance(architecture, FCN | TextCNN | Transformer):
        return 0.01 if isinstance(architecture, TextCNN) else 3e-3
    if optimizer != "sgd":
        # Adam moves a weight by about its rate a step, and a linear model's few weights have far to go.
        few_weights = isinstance(architecture, Linear) and data.schema.kind == "rows"
        return float(f"{max(1e-3, min(0.05, 5 / data.schema.shape[0])):.1g}") if few_weights else 1e-3
    # Squared error has no bound on its gradient, and 0.05 ruins a regression without ever reaching NaN.
    usual = 0.05 if task.gives_logits else 0.01
    # A mean over labels shrinks each label's gradient by their number, and that of layers they share by its root.
    usual *= task.losses_averaged if isinstance(architecture, Linear) else min(math.sqrt(task.losses_averaged), 4)
    if data.schema.kind == "images":
        rate = usual
    elif isinstance(architecture, Linear):  # its loss curves no more sharply than it has standardized inputs
        rate = max(usual, min(0.05, 1 / data.schema.shape[0]))
    else:  # a small table is learned in few steps, and long ones would land on its noise
        rate = usual * min(1, max(_rows(data), 1000) / (5000 if task.gives_logits else 2500))
    return float(f"{rate:.1g}")
