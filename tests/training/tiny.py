"""Runs small enough to train in a few milliseconds."""

import csv
import json

import numpy as np
import torch

from regbench.cli.main import main
from regbench.config.compose import Composer
from regbench.config.request import expand
from regbench.training.loop import train
from regbench.training.prepare import prepare
from regbench.training.state import State

COMPOSER = Composer()
REGULARIZERS = sorted(COMPOSER.catalogue.groups["reg"])
SMALL_WRN = ["model=wrn", "model.depth=10", "model.width=1"]


def write_images(path, train=16, held_out=8, shape=(3, 8, 10), classes=3, seed=0, **replaced):
    """Each class is its own pattern under noise."""
    rng = np.random.default_rng(seed)
    patterns = rng.integers(0, 200, (classes, *shape))
    arrays = {}
    for split, count in {"train": train, "dev": held_out, "test": held_out}.items():
        arrays[f"y_{split}"] = np.arange(count) % classes
        arrays[f"x_{split}"] = (patterns[arrays[f"y_{split}"]] + rng.integers(0, 56, (count, *shape))).astype(np.uint8)
    np.savez(path, **arrays | replaced)
    return ["dataset=npz", f"dataset.path={path}", "dataset.channels=first", "epochs=3", "batch_size=8", "device=cpu"]


def write_signals(path, train=16, held_out=8, shape=(2, 20), classes=3, seed=0):
    """Each class is a wave of its own frequency, at any phase and under noise."""
    rng = np.random.default_rng(seed)

    def signals(labels):
        phases = rng.uniform(0, 2 * np.pi, (len(labels), shape[0], 1))
        waves = np.sin(np.arange(shape[1]) * 0.7 * (1 + labels[:, None, None]) + phases)
        return waves + rng.normal(0, 0.1, waves.shape)

    return _write_splits(path, signals, train, held_out, classes)


def write_tokens(path, train=16, held_out=8, length=9, classes=3, seed=0):
    """Ids below 30, with zeros as padding at the end. One token of each example, from 1 up, gives its class away."""
    rng = np.random.default_rng(seed)

    def tokens(labels):
        ids, lengths = rng.integers(1 + classes, 30, (len(labels), length)), rng.integers(3, length + 1, len(labels))
        ids[np.arange(len(labels)), rng.integers(lengths)] = 1 + labels
        return ids * (np.arange(length) < lengths[:, None])

    return [*_write_splits(path, tokens, train, held_out, classes), "dataset.kind=tokens"]


def write_texts(path, rows=60, **columns):
    """A table of short reviews, in which one word decides the mood."""
    rng = np.random.default_rng(0)
    filler, moods = ["the", "plot", "was", "cast", "and", "quite", "film", "so"], ["bad", "good"] * (rows // 2)
    texts = [" ".join([*rng.choice(filler, rng.integers(3, 8)), mood]).capitalize() + ", really!" for mood in moods]
    with path.open("w", newline="") as file:
        table = {"review": texts, "mood": moods} | columns
        csv.writer(file).writerows([table, *zip(*table.values(), strict=True)])
    return ["dataset=csv", f"dataset.path={path}", "dataset.target=mood", "epochs=3", "batch_size=8", "device=cpu"]


def _write_splits(path, inputs_for, train, held_out, classes):
    arrays = {}
    for split, count in {"train": train, "dev": held_out, "test": held_out}.items():
        arrays[f"y_{split}"] = np.arange(count) % classes
        arrays[f"x_{split}"] = inputs_for(arrays[f"y_{split}"])
    np.savez(path, **arrays)
    return ["dataset=npz", f"dataset.path={path}", "epochs=3", "batch_size=8", "device=cpu"]


def config_of(*overrides):
    return expand(overrides, composer=COMPOSER).runs[0].config


def write_regression(path, train=16, held_out=8):
    """Rows, with a target that is linear in them."""
    return _write_rows(path, train, held_out, lambda rows: rows @ [1, -2, 0.5, 0])


def write_multilabel(path, train=16, held_out=8):
    """Rows, with a label for the sign of each of their first three columns."""
    return _write_rows(path, train, held_out, lambda rows: rows[:, :3] > 0)


def _write_rows(path, train, held_out, targets_for):
    rng, arrays = np.random.default_rng(0), {}
    for split, count in {"train": train, "dev": held_out, "test": held_out}.items():
        arrays[f"x_{split}"] = rng.normal(size=(count, 4))
        arrays[f"y_{split}"] = targets_for(arrays[f"x_{split}"])
    np.savez(path, **arrays)
    return ["dataset=npz", f"dataset.path={path}", "epochs=3", "batch_size=8", "device=cpu"]


def state_from(config):
    return State(prepare(config))


def state_of(*overrides):
    return state_from(config_of(*overrides))


def finish(state, on_step=lambda batch: None):
    for _ in train(state, on_step):
        pass
    return state


def trained(*overrides):
    return finish(state_of(*overrides))


def weights_of(state):
    return torch.cat([value.flatten().double() for value in state.selected_weights.values()])


def run_command(folder, *overrides):
    assert main(["train", *overrides, f"hydra.run.dir={folder}"]) == 0
    return json.loads((folder / "result.json").read_text())
