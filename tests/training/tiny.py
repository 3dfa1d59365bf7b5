"""Runs small enough to train in a few milliseconds."""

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


def config_of(*overrides):
    return expand(overrides, composer=COMPOSER).runs[0].config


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
