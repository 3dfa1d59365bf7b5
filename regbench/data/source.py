"""The base of every data set: a subclass reads examples, and this makes a `Dataset` of them."""

import json
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from platformdirs import user_cache_path
from xxhash import xxh3_64

from regbench.data.dataset import Dataset, Split
from regbench.data.examples import Examples, Inputs, Targets
from regbench.data.lazy.store import at_hand
from regbench.data.ordering import distinct, draws
from regbench.data.schema import Schema, TaskName
from regbench.data.splits import Splitter
from regbench.data.statistics import moments
from regbench.data.targets import positive_class
from regbench.errors import BadInput
from regbench.files import user_path
from regbench.settings import Auto, Share

LOPSIDED = 3  # the commonest class has more than this many times the examples of the rarest
LEAST_CATEGORY_STD = 0.1  # or standardizing would make a rare category an input of hundreds


@dataclass(frozen=True, kw_only=True)
class Source(Splitter, ABC):
    task: Auto | TaskName
    standardize: bool
    label_noise: Share
    class_weight: Literal["none", "balanced"] | None
    root: str | None

    @abstractmethod
    def read(self) -> Examples:
        """Returns all the examples. Slow reading belongs in a function under `regbench.data.memo.remembered`."""

    @property
    def root_folder(self) -> Path:
        return user_path(self.root) if self.root else user_cache_path("regbench")

    def files(self) -> list[Path]:
        """Returns what `read` depends on: each file that a key names, and each folder under a key ending in `path`."""
        return named_files(vars(self))

    def load(self, refit: bool = False) -> Dataset:
        """Reads the examples and splits them into a `Dataset`. With `refit`, dev joins train."""
        examples = self.read()
        targets, prints = examples.targets, examples.fingerprints
        self._check_task(targets)
        pool, dev, test, outside_test, split_notes = self.divide(examples)
        train = self.sample("train_size", examples, pool)
        held = np.concatenate([dev, test])
        nominal = len(train)
        if self.folds:
            nominal = self.count("train_size", len(outside_test) * (self.folds - 1) // self.folds)
        if refit:
            train, held = np.concatenate([train, dev]), test
        inputs = examples.inputs(train) if callable(examples.inputs) else examples.inputs
        store = inputs.lazy or as_tensor(inputs.store)

        def split(rows: np.ndarray, values: np.ndarray) -> Split:
            groups, origins = (None if each is None else each[rows] for each in (examples.groups, examples.origins))
            return Split(store, torch.from_numpy(rows), torch.from_numpy(values), prints[rows], groups, origins)

        labels = self._with_noise(targets.values[train], examples.keys[train], len(targets.classes))
        splits = [split(train, labels), *(split(rows, targets.values[rows]) for rows in (dev, test))]
        metric, class_notes = _metric(targets, outside_test)
        class_notes += _absent_classes(targets, train=train, dev=dev, test=test)
        may_repeat = examples.given.any() or examples.keys is not prints
        if may_repeat and (twins := np.isin(prints[held], prints[train]).sum()):
            split_notes += (f"Dev or test examples with the same inputs as one in train: {twins:,}.",)
        used = [splits[0], splits[2]] if refit else splits
        return Dataset(
            schema=replace(self._schema(inputs, targets, train), positive=positive_class(targets, outside_test)),
            train=splits[0],
            dev=None if refit else splits[1],
            test=splits[2],
            hash=_digest(*(part for one in used for part in (one.fingerprints, one.targets.numpy()))),
            source_hash=_digest(prints, targets.values, test),
            names_hash=_names_hash(targets, inputs),
            held_out=_only_in(prints, held),
            on_disk=isinstance(inputs.store, np.memmap) or inputs.lazy is not None,
            metric=metric,
            class_weights=_balancing(labels, len(targets.classes)) if self.class_weight == "balanced" else None,
            notes=examples.notes + inputs.notes + split_notes + class_notes,
            nominal_size=nominal,
            resolved=examples.resolved,
            texts=inputs.texts,
        )

    def _check_task(self, targets: Targets) -> None:
        found = f"this is a {targets.task} task"
        if self.task not in ("auto", targets.task):
            several = " Labels are several columns of 0 or 1." if self.task == "multilabel" else ""
            raise BadInput(f"dataset.task={self.task} will not do: {found}.{several}")
        if not targets.classes and self.label_noise:
            raise BadInput(f"dataset.label_noise={self.label_noise} needs classes, and {found}.")
        if not targets.classes and self.class_weight == "balanced":
            raise BadInput(f"dataset.class_weight=balanced needs classes, and {found}.")

    def _with_noise(self, labels: np.ndarray, keys: np.ndarray, classes: int) -> np.ndarray:
        """Returns the labels with exactly the share `label_noise` of them moved, each to one of the other classes."""
        if not self.label_noise:
            return labels
        keys = distinct(keys)
        chosen = np.argsort(draws(keys, self.split_seed, "noisy"))[: round(self.label_noise * len(labels))]
        steps = 1 + (draws(keys[chosen], self.split_seed, "new label") % np.uint64(classes - 1)).astype(np.int64)
        noisy = labels.copy()
        noisy[chosen] = (labels[chosen] + steps) % classes
        return noisy

    def _schema(self, inputs: Inputs, targets: Targets, train: np.ndarray) -> Schema:
        mean, std = ((0.0,), (1.0,)) if inputs.vocabulary else moments(*at_hand(inputs.lazy or inputs.store, train))
        categorical = set(inputs.categorical)
        std = tuple(max(one, LEAST_CATEGORY_STD) if at in categorical else one for at, one in enumerate(std))
        outputs = targets.values.shape[1] if targets.task == "regression" else 0
        plain = (0.0,) * outputs, (1.0,) * outputs
        target_mean, target_std = moments(targets.values, train) if outputs and self.standardize else plain
        return Schema(
            kind=inputs.kind,
            shape=inputs.store.shape[1:],
            classes=targets.classes,
            labels=targets.labels,
            mean=mean,
            std=std,
            standardize=self.standardize,
            target_mean=target_mean,
            target_std=target_std,
            pixels=inputs.pixels,
            categorical=inputs.categorical,
            vocabulary=inputs.vocabulary,
            padding=inputs.padding,
            preparation=inputs.preparation,
        )


def named_files(keys: Mapping[str, object]) -> list[Path]:
    named = {key: user_path(value) for key, value in keys.items() if value and isinstance(value, str)}
    return [path for key, path in named.items() if key.endswith("path") or os.path.isfile(path)]  # noqa: PTH113


def as_tensor(store: np.ndarray) -> torch.Tensor:
    """Returns a tensor that shares the store's memory.

    A store mapped from disk is read-only. torch's warning about that is hidden, since nothing writes to a store.
    """
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(store)


def _metric(targets: Targets, rows: np.ndarray) -> tuple[str, tuple[str, ...]]:
    """Returns what `metric=auto` means for these targets, and notes for the user.

    `rows` are train and dev together, so that every fold and `train_size` gets the same metric.
    """
    if not targets.classes:
        return "f1" if targets.labels else "rmse", ()
    counts = np.bincount(targets.values[rows])
    if counts.max() <= LOPSIDED * counts[counts > 0].min():
        return "accuracy", ()
    return "balanced_accuracy", (
        f"The classes are lopsided, so metric=auto is balanced accuracy. Always guessing "
        f"{targets.classes[counts.argmax()]!r} has {counts.max() / counts.sum():.1%} accuracy and "
        f"{1 / np.count_nonzero(counts):.1%} balanced accuracy.",
    )


def _absent_classes(targets: Targets, **splits: np.ndarray) -> tuple[str, ...]:
    if not (names := targets.classes or targets.labels):
        return ()
    what, notes = "Labels" if targets.labels else "Classes", []
    for split, rows in splits.items():
        values = targets.values[rows]
        counts = values.sum(0) if targets.labels else np.bincount(values, minlength=len(names))
        if len(absent := np.flatnonzero(counts == 0)):
            notes.append(f"{what} with no example in {split}: {len(absent):,}, such as {names[absent[0]]!r}.")
    return tuple(notes)


def _balancing(labels: np.ndarray, classes: int) -> torch.Tensor:
    counts = np.bincount(labels, minlength=classes)
    weights = len(labels) / (np.count_nonzero(counts) * counts.clip(1))
    return torch.from_numpy(np.where(counts > 0, weights, 1)).float()


def _only_in(prints: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns the fingerprints of `rows` that no other example has, sorted."""
    inside, others = np.sort(prints[rows]), np.sort(np.delete(prints, rows))
    return inside[others[np.searchsorted(others, inside).clip(max=len(others) - 1)] != inside]


def _names_hash(targets: Targets, inputs: Inputs) -> str:
    names = [column["inputs"] for column in inputs.preparation.get("columns", ())]
    return xxh3_64(json.dumps([targets.classes or targets.labels, names]).encode()).hexdigest()


def _digest(*arrays: np.ndarray) -> str:
    digest = xxh3_64()
    for array in arrays:
        digest.update(np.int64(array.size).tobytes() + array.tobytes())
    return digest.hexdigest()
