"""The source that `dataset._target_=module.function` names: a torch Dataset, or a dict of them by split."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from torch.utils.data import DataLoader, IterableDataset

from regbench.data.arrays import InputKeys
from regbench.data.examples import Examples, Inputs
from regbench.data.lazy.items import Items, repeatable
from regbench.data.lazy.scanning import scan
from regbench.data.memo import remembered
from regbench.data.schema import Kind
from regbench.data.source import Source, named_files
from regbench.errors import BadInput, refusing, suggest
from regbench.settings import Auto, Natural, build, instantiate, locate

SPLITS = {"train": "train", "dev": "dev", "val": "dev", "test": "test"}
# The keys that custom.yaml adds to those of every source. One that the user's code takes goes to that code.
ADDED_KEYS = ("kind", "channels", "padding", "lazy", "loader_workers")


@dataclass(frozen=True, kw_only=True)
class TorchSource(Source):
    make: Any  # the user's function or class
    arguments: dict[str, Any]
    kind: Auto | Kind = "auto"
    channels: Literal["auto", "first", "last"] = "auto"
    padding: Literal["auto", "none"] | Natural = "auto"
    lazy: Auto | bool = "auto"
    loader_workers: Natural | Auto = "auto"

    def files(self) -> list[Path]:
        return named_files(self.arguments)

    def read(self) -> Examples:
        keys = InputKeys(self.kind, self.channels, "auto", self.padding, legacy=False)
        how = self.loader_workers, self.lazy, self.task, keys
        examples = remembered(self.files(), _read, self.make, json.dumps(self._checked_arguments()), *how)
        assert isinstance(examples.inputs, Inputs)
        if self.folds and examples.inputs.lazy and examples.inputs.lazy.items.random:
            raise BadInput(
                f"dataset.folds={self.folds} would score train's items, and they have random transforms. "
                "Give a Dataset without them, and augment with +reg=."
            )
        return examples

    def _checked_arguments(self) -> dict[str, Any]:
        """Returns the arguments for the user's function or class, and refuses unknown or missing ones.

        A parameter named `root` gets `dataset.root`, so torchvision's classes need no function around them.
        """
        parameters = inspect.signature(self.make).parameters.values()
        named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        arguments = dict(self.arguments)
        if "root" in named and (self.root or named["root"].default is inspect.Parameter.empty):
            arguments["root"] = str(self.root_folder)
        unknown = arguments.keys() - named.keys()
        if unknown and not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
            known = [*named, *_keys()]
            raise BadInput(f"Unknown key dataset.{min(unknown)}. {suggest(min(unknown), known)}")
        for name, parameter in named.items():
            if name not in arguments and parameter.default is parameter.empty:
                if name in _keys() and name not in ADDED_KEYS:
                    raise BadInput(f"dataset._target_ takes {name}, which is a key of regbench's own. Rename it.")
                raise BadInput(f"dataset.{name} is required by dataset._target_. Add +dataset.{name}=VALUE.")
        return arguments


def choose_source(node: Mapping[str, Any]) -> Source:
    """Builds the source that a `dataset` node names. This runs its code, so a saved node must be trusted first."""
    if node.get("_target_", "???") == "???":
        raise BadInput("dataset._target_ is required: set it to a function that returns a Dataset, as module.function.")
    found = locate("dataset._target_", node["_target_"])
    if isinstance(found, Source):
        return instantiate("dataset", node, Source)
    with refusing(f"dataset._target_={node['_target_']} is not a class or a function"):
        taken = inspect.signature(found).parameters
    if isinstance(found, type) and issubclass(found, Source):
        unused = set(ADDED_KEYS) - taken.keys() if node.get("choice") == "custom" else set()
        return instantiate("dataset", {key: value for key, value in node.items() if key not in unused}, Source)
    theirs = [key for key in ADDED_KEYS if key in taken and node.get(key) != "auto"]
    ours = {key: value for key, value in node.items() if key in _keys() and key not in theirs}
    arguments = {key: value for key, value in node.items() if key not in (*ours, "choice", "_target_")}
    return build("dataset", TorchSource, ours | {"make": found, "arguments": arguments})


def by_split(made: Any) -> dict[str, Any]:
    """Checks what the user's code made, and returns its Datasets keyed by train, dev and test, in that order."""
    given = made if isinstance(made, Mapping) else {"train": made}
    given = {name: dataset for name, dataset in given.items() if dataset is not None}
    if "train" not in given or not given.keys() <= SPLITS.keys():
        found = ", ".join(map(str, given)) or "nothing"
        raise BadInput(f"dataset._target_ returns {found}. It takes a Dataset, or a dict of train, dev and test.")
    datasets = {split: given[name] for name, split in SPLITS.items() if name in given}
    for split, dataset in datasets.items():
        what = f"The {split} data is a {type(dataset).__name__}"
        if isinstance(dataset, IterableDataset):
            raise BadInput(
                f"{what}, and an IterableDataset cannot be split, shuffled or resumed exactly. "
                "Give a Dataset with __len__ and __getitem__."
            )
        if isinstance(dataset, DataLoader):
            raise BadInput(f"{what}. Give its .dataset: regbench makes the batches.")
        if isinstance(dataset, tuple | str) or not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
            raise BadInput(f"{what}. It must be a Dataset with __len__ and __getitem__; several go in a dict by split.")
        with refusing(f"{what} whose length fails"):
            if not len(dataset):
                raise BadInput(f"{what} with no items.")
    return datasets


def _keys() -> list[str]:
    return [field.name for field in fields(TorchSource) if field.name not in ("make", "arguments")]


def _read(make: Callable[..., Any], arguments: str, workers: int, lazy: str | bool, task: str, keys: Any) -> Examples:
    with repeatable(), refusing("dataset._target_ fails"):
        made = make(**json.loads(arguments))
    return scan(Items(by_split(made), workers), lazy, task, keys)
