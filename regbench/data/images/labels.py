"""Which images are examples, and their targets and splits, where each class has a folder."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regbench.data.examples import Targets, given_splits
from regbench.data.images.listing import Tree, no_images
from regbench.data.targets import class_targets, describe
from regbench.errors import BadInput, suggest

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
NAMED_AS_TRAIN = re.compile("train(ing)?([^a-z]|set|$)")
TABLE_EXTENSIONS = (".csv", ".tsv", ".csv.gz", ".csv.zip", ".jsonl", ".parquet", ".xlsx")
MOST_TABLES = 20  # in one folder; more are each image's own notes


class Labelled(NamedTuple):
    files: list[str]
    targets: Targets
    given: np.ndarray  # as `Examples.given`
    notes: tuple[str, ...]
    groups: np.ndarray | None = None
    column: str | list[str] | None = None  # of the table that the labels came from
    tables: tuple[str, ...] = ()


def from_folders(tree: Tree, any_names: bool = False) -> Labelled:
    """Labels each image by its class folder.

    Without `any_names`, folders such as train_images/ and test_images/ are not taken for classes.
    """
    splits = split_folders(tree)
    classes = _classes(splits["train"])
    if not any_names and all(map(split_in, classes)) and len(set(map(split_in, classes))) > 1:
        raise _no_labels(tree)
    parts = {split: in_class_folders(folder, classes) for split, folder in splits.items()}
    files = [file for files, _ in parts.values() for file in files]
    targets = class_targets(classes, np.array([label for _, labels in parts.values() for label in labels]), tree.path)
    given = given_splits(**{split: len(files) for split, (files, _) in parts.items()})
    return Labelled(files, targets, given, (describe(targets, "folder"),))


def label_tables(tree: Tree) -> list[Path]:
    """Returns the tables that may hold labels: those at the top, in a split's folder, or in a folder with no images."""
    folders = [folder for name, folder in tree.folders.items() if split_in(name) or not folder.images]
    tables = []
    for folder in (tree, *folders):
        found = [Path(file) for file in folder.others if file.lower().endswith(TABLE_EXTENSIONS)]
        if len(found) <= MOST_TABLES:
            tables += [file for file in found if file.is_file() and "submission" not in file.name.lower()]
    return tables


def words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_in(name: str) -> str | None:
    """Returns the split that a name such as trainLabels.csv or test_images speaks of."""
    return next((SPLIT_NAMES[word] for word in words_in(name) if word in SPLIT_NAMES), None)


def split_folders(tree: Tree) -> dict[str, Tree]:
    """Returns the train, dev and test folders that hold class folders; else the whole tree, as train."""
    filled = {name: folder for name, folder in tree.folders.items() if folder.all_images()}
    splits: dict[str, Tree] = {}
    for name, folder in filled.items():
        if (split := SPLIT_NAMES.get(name.lower())) and splits.setdefault(split, folder) is not folder:
            raise BadInput(f"{splits[split].path} and {folder.path} both look like the {split} split. Keep one.")
    train_beside_classes = len(splits) == 1 and len(filled) > 1  # "train" may well be a class, beside "car"
    if "train" in splits and splits["train"].folders and not train_beside_classes:
        return {split: splits[split] for split in ("train", "dev", "test") if split in splits and splits[split].folders}
    if 1 < len(splits) == len(filled):
        raise _no_labels(tree)
    for name, folder in filled.items():  # as in training_set/ and test_set/, which must not become the classes
        if NAMED_AS_TRAIN.search(name.lower()) and not folder.images and len(list(folder.walk())) > 2:
            raise BadInput(
                f"{folder.path} holds only folders, so it may be the train split or a class. Name splits train, "
                "val and test, or give that folder itself. If it is a class, move its images up into it."
            )
    return {"train": tree}


def in_class_folders(tree: Tree, classes: tuple[str, ...]) -> tuple[list[str], list[int]]:
    """Returns the images in the tree's class folders, and their class numbers."""
    numbers = {name.casefold(): number for number, name in enumerate(classes)}
    numbers |= {name: number for number, name in enumerate(classes)}
    owners: dict[str, str] = {}
    files: list[str] = []
    labels: list[int] = []
    for name, folder in tree.folders.items():
        images, number = folder.all_images(), numbers.get(name, numbers.get(name.casefold()))
        if images and number is None:
            raise BadInput(f"{folder.path} is not a class of the training data. {suggest(name, classes)}")
        for inner in folder.walk():
            if inner.images and owners.setdefault(inner.path, name) != name:
                raise BadInput(
                    f"Through a link, the images of {inner.path} are in two classes, {owners[inner.path]!r} and "
                    f"{name!r}. Remove the link."
                )
        if number is not None:
            files += images
            labels += [number] * len(images)
    return files, labels


def _no_labels(tree: Tree) -> BadInput:
    return BadInput(
        f"{tree.path} has folders for splits, but no train/ with a folder for each class, and no table of file names "
        "and labels. If the table is elsewhere, give it as dataset.labels_path."
    )


def _classes(tree: Tree) -> tuple[str, ...]:
    if not tree.all_images():
        raise BadInput(f"{no_images(tree)} It needs a folder of images for each class.")
    if not tree.folders:
        raise BadInput(
            f"{tree.path} has images but no class folders. Give the folder above it, or a table of file names and "
            "labels as dataset.labels_path."
        )
    for folder in tree.folders.values():
        if not folder.all_images():
            raise BadInput(f"{no_images(folder)} Each folder is a class: fill it or remove it.")
    return tuple(sorted(tree.folders))
