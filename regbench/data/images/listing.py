"""The images under a folder."""

import os
import stat
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from regbench.errors import BadInput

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
MOST_LEVELS = 100


@dataclass
class Tree:
    """A folder: its own images, its other files and its subfolders, each in order of name."""

    path: str
    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    folders: dict[str, "Tree"] = field(default_factory=dict)

    def walk(self) -> Iterator["Tree"]:
        """Yields this folder and each one below it once, however many links lead to it."""
        waiting, seen = [self], set()
        while waiting:
            tree = waiting.pop()
            if tree.path not in seen:
                seen.add(tree.path)
                yield tree
                waiting += reversed(tree.folders.values())

    def all_images(self) -> list[str]:
        return [image for tree in self.walk() for image in tree.images]


def scan(path: str | Path) -> Tree:
    """Lists a folder and everything below it.

    Links are followed, except back up. A folder that several links lead to is read once, and is one `Tree`.
    """
    scanned: dict[str, Tree] = {}

    def visit(folder: str, above: tuple[str, ...]) -> Tree:
        tree, real = Tree(folder), os.path.realpath(folder)
        if real in above:
            return tree
        if real in scanned:
            return scanned[real]
        if len(above) > MOST_LEVELS:
            raise BadInput(f"{path} has folders more than {MOST_LEVELS} deep, which is the limit. Flatten them.")
        for entry in _entries(folder):
            if not _is_folder(entry):
                (tree.images if _is_image(entry) else tree.others).append(entry.path)
            elif (name := readable(entry.name)) in tree.folders:
                raise BadInput(f"Two folders in {folder} have names that read as {name!r}. Rename one.")
            else:
                tree.folders[name] = visit(entry.path, (*above, real))
        scanned[real] = tree
        return tree

    return visit(str(path), ())


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise BadInput(f"The folder {folder} cannot be read: {error.strerror}.") from error
    return [entry for entry in entries if not entry.name.startswith(".") and entry.name.lower() not in LITTER]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112 (a link may lead to itself)


def _is_image(entry: os.DirEntry[str]) -> bool:
    """Whether an entry is a file with an image's extension.

    A pipe or a device is not, since reading it may never end. A broken link is, and is reported later.
    """
    if not entry.name.lower().endswith(EXTENSIONS):
        return False
    try:
        return stat.S_ISREG(entry.stat().st_mode) if entry.is_symlink() else entry.is_file()
    except OSError:
        return True


def readable(name: str) -> str:
    """Returns one spelling of a file's name on every system: macOS stores accents as separate characters."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def left_out(tree: Tree, used: list[str]) -> list[str]:
    """Returns notes on the files that are not among `used`, which may name tables too."""
    used_files = set(used)
    others = [file for folder in tree.walk() for file in folder.others if file not in used_files]
    kinds = {
        "Files that are not images": others,
        "Images with no label": sorted(set(tree.all_images()) - used_files),
    }
    return [f"{kind}, left out: {len(files):,}, such as {files[0]!r}." for kind, files in kinds.items() if files]


def no_images(tree: Tree) -> str:
    others = [file for folder in tree.walk() for file in folder.others]
    found = f", only other files such as {Path(others[0]).name}" if others else ""
    return f"{tree.path} holds no images (PNG, JPEG, BMP, GIF, TIFF, WebP, AVIF or PPM){found}."
