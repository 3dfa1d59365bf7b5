"""What a model must know of its data. It is plain enough to be stored in `model.pt` and in JSON."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Schema:
    kind: Literal["images", "rows"]
    shape: tuple[int, ...]  # (channels, height, width) or (columns,)
    classes: tuple[str, ...]  # empty for regression
    mean: tuple[float, ...]  # of the train split's raw inputs, for each channel or column
    std: tuple[float, ...]  # likewise; 1 where a column is constant, and at least 0.1 for a categorical one
    standardize: bool = True
    target_mean: tuple[float, ...] = ()  # for each output of a regression; 0 and 1 without `standardize`
    target_std: tuple[float, ...] = ()
    class_weights: tuple[float, ...] = ()  # by which training weighed each class, if it did
    pixels: bool = False  # raw inputs are images in [0, 1]
    categorical: tuple[int, ...] = ()  # the columns that noise and attacks leave alone
    preparation: dict[str, Any] = field(default_factory=dict)  # how the source made raw inputs of the user's files

    @property
    def task(self) -> Literal["classification", "regression"]:
        return "classification" if self.classes else "regression"

    @property
    def outputs(self) -> int:
        return len(self.classes or self.target_mean)

    @property
    def only_categories(self) -> bool:
        return len(self.categorical) == len(self.mean)
