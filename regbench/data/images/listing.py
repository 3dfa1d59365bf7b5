"""The images under a folder, and their classes and splits."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from regbench.errors import BadInput, suggest

EXTENSIONS = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".avif",
    ".ppm",
    ".pgm",
    ".pbm",
)
LITTER = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass
class Tree:
    """A folder: its own images, its other files and its subfolders, each in order of name."""

    path: str
    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    folders: dict[str, "Tree"] = field(default_factory=dict)

    def walk(self) -> Iterator["Tree"]:
        yield self
        for folder in self.folders.values():
            yield from folder.walk()

    def all_images(self) -> list[str]:
        return [image for tree in self.walk() for image in tree.images]


def scan(path: str | Path, above: frozenset[str] = frozenset()) -> Tree:
    tree, real = Tree(str(path)), os.path.realpath(path)
    if real in above:  # a link that leads back up
        return tree
    try:
        entries = sorted(os.scandir(path), key=lambda entry: entry.name)
    except OSError as error:
        raise BadInput(f"The folder {path} cannot be read: {error.strerror}.") from error
    for entry in entries:
        name = entry.name.lower()
        if name.startswith(".") or name in LITTER:
            continue
        if entry.is_dir():
            tree.folders[readable(entry.name)] = scan(entry.path, above | {real})
        else:
            (tree.images if name.endswith(EXTENSIONS) else tree.others).append(entry.path)
    return tree


def readable(name: str) -> str:
    """One spelling of a file's name on every system: macOS stores accents as separate characters."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def split_folders(tree: Tree) -> dict[str, Tree]:
    """The train, dev and test folders that hold class folders; else the whole tree, as train."""
    filled = {name: folder for name, folder in tree.folders.items() if folder.all_images()}
    splits: dict[str, Tree] = {}
    for name, folder in filled.items():
        if (split := SPLIT_NAMES.get(name.lower())) and splits.setdefault(split, folder) is not folder:
            raise BadInput(f"{splits[split].path} and {folder.path} both look like the {split} split. Keep one.")
    if "train" not in splits or not splits["train"].folders or len(splits) == 1 < len(filled):
        if len(splits) > 1 and len(splits) == len(filled):
            raise BadInput(f"{tree.path} has folders for splits, but no train/ with a folder for each class.")
        for name, folder in filled.items():  # as in training_set/ and test_set/, which must not become the classes
            if re.search("train(ing)?([^a-z]|set|$)", name.lower()) and not folder.images and len([*folder.walk()]) > 2:
                raise BadInput(
                    f"{folder.path} holds only folders, so it may be the train split or a class. Name splits train, "
                    "val and test, or give that folder itself. If it is a class, move its images up into it."
                )
        return {"train": tree}  # "train" may well be a class, beside "car"
    return {split: splits[split] for split in ("train", "dev", "test") if split in splits and splits[split].folders}


def labelled(tree: Tree, classes: tuple[str, ...]) -> tuple[list[str], list[int]]:
    """The images in the tree's class folders, and their class numbers."""
    numbers = {name.casefold(): number for number, name in enumerate(classes)}
    numbers |= {name: number for number, name in enumerate(classes)}
    files: list[str] = []
    labels: list[int] = []
    for name, folder in tree.folders.items():
        images, number = folder.all_images(), numbers.get(name, numbers.get(name.casefold()))
        if number is not None:
            files += images
            labels += [number] * len(images)
        elif images:
            raise BadInput(f"{folder.path} is not a class of the training data. {suggest(name, classes)}")
    return files, labels


def left_out(tree: Tree, used: list[str]) -> list[str]:
    others = [file for folder in tree.walk() for file in folder.others]
    kinds = {
        "Files that are not images": others,
        "Images in no class folder": sorted(set(tree.all_images()) - set(used)),
    }
    return [f"{kind}, left out: {len(files):,}, such as {files[0]!r}." for kind, files in kinds.items() if files]


def no_images(tree: Tree) -> str:
    others = [file for folder in tree.walk() for file in folder.others]
    found = f", only other files such as {Path(others[0]).name}" if others else ""
    return f"{tree.path} holds no images (PNG, JPEG, BMP, GIF, TIFF, WebP, AVIF or PPM){found}."
