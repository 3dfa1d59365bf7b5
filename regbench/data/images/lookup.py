"""Finds the image that a table's cell names."""

from collections import defaultdict
from pathlib import Path

from regbench.data.images.labels import SPLIT_NAMES, split_in, words_in
from regbench.data.images.listing import Tree, readable

CONTAINER_WORDS = {"image", "images", "img", "imgs", "part", "batch", "data", "set"}  # in folders that are no class


class Images:
    """A folder's images, by each way to name one: with or without its extension and the folders above it."""

    def __init__(self, tree: Tree) -> None:
        self.root = Path(tree.path)
        self.folders: dict[str, list[str]] = {}  # from the root down to each image
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for file in tree.all_images():
            parts = [readable(part) for part in Path(file).relative_to(self.root).parts]
            self.folders[file] = parts[:-1]
            for start in range(len(parts)):
                name = "/".join(parts[start:])
                self._by_name[name].append(file)
                self._by_name[name.rpartition(".")[0]].append(file)

    def named(self, name: str) -> list[str]:
        """Returns the images that a table's cell may name.

        A table's paths may start with folders of another machine, so the longest end that matches decides.
        """
        parts = readable(name).replace("\\", "/").split("/")
        ends = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((self._by_name[end] for end in ends if end in self._by_name), [])

    def split_of(self, file: str) -> str | None:
        return next(filter(None, map(split_of_folder, self.folders[file])), None)


def split_of_folder(name: str) -> str | None:
    """Returns the split that a folder is named for, if any: test_images is a split, and test_tube is not."""
    return split_in(name) if is_container(name) else None


def is_container(name: str) -> bool:
    """Whether a folder is named for a split or for holding images, and so not for a class."""
    words = set(words_in(name))
    return bool(words) and (words <= SPLIT_NAMES.keys() or not words.isdisjoint(CONTAINER_WORDS))
