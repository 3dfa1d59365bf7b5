"""What `auto` means for the keys whose right value depends on the task."""

from regbench.data.dataset import Dataset
from regbench.models.network import Architecture


def default_batch_size(data: Dataset) -> int:
    return 128


def default_epochs(data: Dataset, batch_size: int) -> int:
    return 20


def default_learning_rate(data: Dataset, architecture: Architecture, optimizer: str) -> float:
    if optimizer != "sgd":
        return 1e-3
    # Squared error has no bound on its gradient, and 0.05 ruins a regression without ever reaching NaN.
    return 0.05 if data.schema.classes else 0.01
