"""What a model must know of its data. It is plain enough to be stored in `model.pt` and in JSON."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["images", "rows", "signals", "tokens"]
TaskName = Literal["classification", "multilabel", "regression"]
VALUES_OF_A_TOKEN = 64  # about as many input values take as much memory in a network as one id does


@dataclass(frozen=True, kw_only=True)
class Schema:
    kind: Kind
    shape: tuple[int, ...]  # (channels, height, width), (columns,), (channels, length) or (length,), in that order
    classes: tuple[str, ...]  # of a classification
    labels: tuple[str, ...] = ()  # of a multi-label task
    mean: tuple[float, ...]  # of the train split's raw inputs, for each channel or column
    std: tuple[float, ...]  # likewise; 1 where a column is constant, and at least 0.1 for a categorical one
    standardize: bool = True
    target_mean: tuple[float, ...] = ()  # for each output of a regression; 0 and 1 without `standardize`
    target_std: tuple[float, ...] = ()
    class_weights: tuple[float, ...] = ()  # the weight that training gave each class, if it weighed them
    positive: int | None = None  # the rarer of two classes
    threshold: float | None = None  # the least probability that predicts `positive` or a label; None is the default
    pixels: bool = False  # raw inputs are images in [0, 1]
    categorical: tuple[int, ...] = ()  # the columns that noise and attacks leave alone
    vocabulary: int = 0  # the number of token ids: every id is below it
    padding: int | None = None  # the id that stands for no token, if one does
    preparation: dict[str, Any] = field(default_factory=dict)  # how the source made raw inputs of the user's files

    @property
    def task(self) -> TaskName:
        return "classification" if self.classes else "multilabel" if self.labels else "regression"

    @property
    def outputs(self) -> int:
        return len(self.classes or self.labels or self.target_mean)

    @property
    def size(self) -> int:
        """How large an example is, in input values, for deciding how many to compute at once."""
        return math.prod(self.shape) * (VALUES_OF_A_TOKEN if self.kind == "tokens" else 1)

    @property
    def only_categories(self) -> bool:
        return len(self.categorical) == len(self.mean)
