"""Makes `Examples` of torch Datasets, in one pass over their items.

Small ones that are not random become arrays. Of others, only the targets and a hash of each input are kept.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from regbench.data import arrays
from regbench.data.examples import Examples, Inputs, Targets, fingerprints, given_splits
from regbench.data.images.depth import sample
from regbench.data.lazy.items import Items
from regbench.data.lazy.store import LazyStore, joined
from regbench.data.sequences import as_ids
from regbench.data.targets import class_targets, describe, label_text, several_targets
from regbench.errors import BadInput
from regbench.progress import working

MOST_HELD_BYTES = 2**29
WHERE = "the Dataset"
RANDOM_NOTE = (
    "Train's items are random. Its figures are taken on one fixed draw, in which a copy of a dev or test example "
    "may go unnoticed."
)


def scan(items: Items, lazy: str | bool, task: str, keys: arrays.InputKeys) -> Examples:
    items.random = _is_train_random(items)
    if items.random and lazy is False:
        raise BadInput("dataset.lazy=false would keep one draw of the Dataset's random transforms. Leave it auto.")
    shape = items.first.inputs.shape
    if keys.channels == "auto" and len(shape) == 3:  # torch has them first, unless the shape plainly says otherwise
        keys = keys._replace(channels="last" if shape[2] <= arrays.USUAL_CHANNELS < shape[0] else "first")
    if lazy == "auto":
        lazy = items.random or not _fits(items, len(items))
    inputs, prints, y = _lazily(items, keys) if lazy else _in_memory(items, keys)
    targets, note = _targets(y[:, 0] if y.shape[1:] == (1,) else y, _class_names(items), task)
    notes = [note, *arrays.notes_on(inputs, items.first.inputs[None], keys)]
    if items.random:
        notes.append(RANDOM_NOTE)
    given = given_splits(**{split: len(dataset) for split, dataset in items.datasets.items()})
    return Examples(inputs=inputs, targets=targets, fingerprints=prints, given=given, notes=tuple(notes))


def _is_train_random(items: Items) -> bool:
    """Whether train's items are random. Refuses random dev or test items, and a random train without both splits."""
    random = [split for split in items.names if _is_random(items, split)]
    advice = "Give train, dev and test in a dict, with random transforms on train alone."
    if scored := [split for split in random if split != "train"]:
        raise BadInput(f"The items of the {scored[0]} Dataset are random, and scoring must see clean inputs. {advice}")
    if random and len(items.names) < 3:
        raise BadInput(
            "The Dataset's items are random, so it needs a dev and a test of its own: scoring must see clean inputs. "
            + advice
        )
    return bool(random)


def _is_random(items: Items, split: str) -> bool:
    """Whether a split's inputs are random, judged by reading some of its items again with another seed."""
    rows = _probed(items, split)
    first, other = items.read(rows, seed=0), items.read(rows, seed=1)
    if (changed := first.targets != other.targets).any():
        raise BadInput(
            f"The target of {items.name(rows[np.argwhere(changed)[0, 0]])} changes each time that it is read, and "
            "splitting and scoring need it fixed. To mix or smooth targets, use +reg=mixup or label_smoothing."
        )
    if np.array_equal(first.inputs, other.inputs):
        return False
    if split == "train" and (changed := first.inputs != items.read(rows, seed=0).inputs).any():
        raise BadInput(
            f"The input of {items.name(rows[np.argwhere(changed)[0, 0]])} changes even when the global generators are "
            "seeded, so no run could be repeated. Draw with torch.rand, numpy.random or random, or seed a generator "
            "of your own from one of those for each item."
        )
    return True


def _probed(items: Items, split: str) -> np.ndarray:
    return sample(items.rows_of(split), items.first.inputs.size)


def _fits(items: Items, count: int) -> bool:
    return count * items.first.inputs.nbytes <= MOST_HELD_BYTES


def _blocks(items: Items, split: str, ys: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Yields the split's inputs, a few at a time, and adds their targets to `ys`."""
    rows = items.rows_of(split)
    with working(f"Reading the {split} items", len(rows)) as advance:
        for block in items.load(items.blocks_of(rows)):
            ys.append(block.targets)
            yield block.inputs
            advance(len(block.targets))


def _in_memory(items: Items, keys: arrays.InputKeys) -> tuple[Inputs, np.ndarray, np.ndarray]:
    """Reads every item into memory, and returns the inputs, their fingerprints and the targets."""
    ys: list[np.ndarray] = []
    xs = [joined(_blocks(items, split, ys), len(dataset)) for split, dataset in items.datasets.items()]
    inputs = arrays.inputs_of(xs, WHERE, keys)
    return inputs, fingerprints(inputs.store), np.concatenate(ys)


def _lazily(items: Items, keys: arrays.InputKeys) -> tuple[Inputs, np.ndarray, np.ndarray]:
    """Returns lazily read inputs, their fingerprints and the targets.

    A sample of each split, with its extremes, decides what the inputs are.
    """
    samples = [items.read(_probed(items, split)).inputs for split in items.names]
    where = f"a sample of {WHERE}"
    guess = arrays.inputs_of(samples, where, keys)
    kept = _kept_splits(items)
    held = np.empty((sum(len(items.datasets[split]) for split in kept), *samples[0].shape[1:]), samples[0].dtype)
    ys: list[np.ndarray] = []
    prints, filled = [], 0
    for place, split in enumerate(items.names):
        low = high = samples[place][0]
        for x in _blocks(items, split, ys):
            prints.append(fingerprints(_as_stored(guess, x)))
            flat = x.reshape(len(x), -1)
            low = min(low, x[flat.min(axis=1).argmin()], key=np.min).copy()
            high = max(high, x[flat.max(axis=1).argmax()], key=np.max).copy()
            if split in kept:
                held[filled : filled + len(x)] = x
                filled += len(x)
        samples[place] = np.concatenate([samples[place], [low, high]])
    inputs = arrays.inputs_of(samples, where, keys._replace(kind=guess.kind))
    inputs = replace(inputs, store=inputs.store[:1].copy())
    store = LazyStore(items, partial(_as_stored, inputs), held)
    return replace(inputs, lazy=store), np.concatenate(prints), np.concatenate(ys)


def _kept_splits(items: Items) -> list[str]:
    """Returns the splits that stay in memory for scoring, if they fit: dev, test, and one draw of a random train."""
    if items.random and _fits(items, len(items)):
        return items.names
    return items.names[1:] if _fits(items, len(items) - len(items.datasets["train"])) else []


def _as_stored(inputs: Inputs, x: np.ndarray) -> np.ndarray:
    """Converts items' inputs to their stored form.

    Floats that run to 255 stay floats, since the next ones may not be whole numbers.
    """
    if inputs.kind == "tokens":
        return as_ids(x, "a later draw of the Dataset", inputs.vocabulary)
    stored = arrays.as_store(x, inputs.preparation)
    return stored / np.float32(255) if stored.dtype == np.uint8 and x.dtype.kind == "f" else stored


def _class_names(items: Items) -> tuple[str, ...]:
    found = {split: names for split, dataset in items.datasets.items() if (names := _names_in(dataset))}
    if len(set(found.values())) > 1:
        listed = "; ".join(f"{split} has {len(names)}: {', '.join(names[:10])}" for split, names in found.items())
        raise BadInput(f"The Datasets have other classes, so one number would mean several things ({listed}).")
    return next(iter(found.values()), ())


def _names_in(dataset: Any) -> tuple[str, ...]:
    if isinstance(dataset, Subset) and not hasattr(dataset, "classes"):
        return _names_in(dataset.dataset)
    if isinstance(dataset, ConcatDataset) and len(found := set(map(_names_in, dataset.datasets))) == 1:
        return found.pop()
    classes = getattr(dataset, "classes", None)
    classes = classes.tolist() if isinstance(classes, np.ndarray) else classes
    names = tuple(map(label_text, classes)) if isinstance(classes, list | tuple) else ()
    return names if len(set(names)) == len(names) else ()


def _targets(y: np.ndarray, names: tuple[str, ...], task: str) -> tuple[Targets, str]:
    """Returns the targets, and a note on what they were taken for.

    The Dataset's class `names` are used if the targets are places in that list, or have a column for each name.
    """
    may_be_classes, has_columns = task in ("auto", "classification"), y.shape[1:] == (len(names),)
    if may_be_classes and has_columns and arrays.is_one_hot(y):
        targets = class_targets(names, y.argmax(axis=1), WHERE)
    elif has_columns:
        targets = several_targets(y, names, task, WHERE)
    elif may_be_classes and y.ndim == 1 and y.dtype.kind != "U" and np.isin(y, range(len(names))).all():
        targets = class_targets(names, y.astype(np.int64), WHERE)
    else:
        return arrays.targets_of(y, WHERE, task)
    return targets, describe(targets, "y")
