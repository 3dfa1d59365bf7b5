"""What `auto` means for the keys whose right value depends on the task."""

import math

from regbench.data.dataset import Dataset
from regbench.models.network import Architecture
from regbench.models.simple import Linear

FEWEST_STEPS = 160  # for rows
MOST_ROWS_SEEN = 5_000_000


def _rows(data: Dataset) -> int:
    return data.nominal_size or len(data.train)


def default_batch_size(data: Dataset) -> int:
    """For rows: about eight batches an epoch in a small table, and about a thousand in a very large one."""
    if data.schema.kind == "images":
        return 128
    rows = _rows(data)
    size = max(16, min(rows / 8, 128), min(rows / 1000, 1024))
    return 2 ** round(math.log2(size))


def default_epochs(data: Dataset, batch_size: int) -> int:
    if data.schema.kind == "images":
        return 20
    rows = _rows(data)
    return max(5, min(20, MOST_ROWS_SEEN // rows), round(FEWEST_STEPS / math.ceil(rows / batch_size)))


def default_learning_rate(data: Dataset, architecture: Architecture, optimizer: str) -> float:
    if architecture.fine_tunes and "encoder" in data.schema.preparation and optimizer != "sgd":
        return 1e-4 if data.schema.preparation["encoder"]["hidden_size"] < 768 else 3e-5
    if architecture.fine_tunes:  # larger steps would wipe out what the weights have learned
        return 2e-4 if optimizer != "sgd" else 0.002 if data.schema.classes else 1e-4
    if optimizer != "sgd":
        # Adam moves a weight by about its rate a step, and a linear model's few weights have far to go.
        few_weights = isinstance(architecture, Linear) and data.schema.kind == "rows"
        return float(f"{max(1e-3, min(0.05, 5 / data.schema.shape[0])):.1g}") if few_weights else 1e-3
    # Squared error has no bound on its gradient, and 0.05 ruins a regression without ever reaching NaN.
    usual = 0.05 if data.schema.classes else 0.01
    if data.schema.kind == "images":
        return usual
    if isinstance(architecture, Linear):  # its loss curves no more sharply than it has standardized inputs
        rate = max(usual, min(0.05, 1 / data.schema.shape[0]))
    else:  # a small table is learned in few steps, and long ones would land on its noise
        rate = usual * min(1, max(_rows(data), 1000) / (5000 if data.schema.classes else 2500))
    return float(f"{rate:.1g}")
