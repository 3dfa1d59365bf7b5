"""Images to augment, and image regularizers built from their config files without a whole run."""

from pathlib import Path

import numpy as np
import torch
from omegaconf import OmegaConf

from regbench.data.dataset import Dataset, Split
from regbench.data.schema import Schema
from regbench.randomness import CPU, Stream
from regbench.regularizers.base import Regularizer
from regbench.regularizers.plan import Plan
from regbench.settings import instantiate
from regbench.tasks.kinds import task_for

CONF = Path(__file__).parents[2] / "conf" / "reg"
MEAN = 0.4


def pictures(count, channels=3, height=20, width=26, seed=0):
    """Smooth with some grain, and short of the full range, so that every operation changes them."""
    generator = torch.Generator().manual_seed(seed)
    coarse = torch.rand(count, channels, 4, 4, generator=generator)
    smooth = torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear")
    return (15 + 190 * smooth + 30 * torch.rand(smooth.shape, generator=generator)).to(torch.uint8)


def copies(image, count):
    return image.repeat(count, 1, 1, 1)


def ready(name, shape=(3, 20, 26), device=CPU, classes=("a", "b"), **keys):
    node = OmegaConf.to_container(OmegaConf.load(CONF / f"{name}.yaml")) | keys
    regularizer = instantiate(f"reg.{name}", node, Regularizer)
    regularizer.name = name
    kind = "images" if len(shape) == 3 else "rows"
    schema = Schema(
        kind=kind, shape=shape, classes=classes, mean=(MEAN,) * shape[0], std=(1,) * shape[0], pixels=kind == "images"
    )
    split = Split(torch.zeros(1, *shape), torch.arange(1), torch.arange(1), np.arange(1))
    splits = dict.fromkeys(["train", "dev", "test"], split)
    data = Dataset(schema=schema, hash="", source_hash="", held_out=np.arange(0), metric="accuracy", **splits)
    counts = dict.fromkeys(["epochs", "steps", "steps_per_epoch", "warmup_steps", "batch_size", "seed"], 1)
    counts |= {"accumulate": 1, "threads": 1, "clip_norm": None, "parts": None, "task": task_for(schema)}
    run = {"model": None, "optimizer": "sgd", "metric": "accuracy", "precision": torch.float32}
    plan = Plan(data=data, device=device, stack=(regularizer,), **run, **counts)
    regularizer.adapt(plan)
    regularizer.setup(None, None, plan, Stream(0, name, device))
    return regularizer


def augmented(name, images, seed=0, **keys):
    regularizer = ready(name, tuple(images.shape[1:]), images.device, **keys)
    return regularizer.images(images.clone(), Stream(seed, name, images.device))


def assert_same_distribution(ours, theirs, original):
    """Several summaries of what became of one image agree, within four standard errors and rounding."""

    def summaries(images):
        values = images.float().flatten(1)
        change = (values - original.flatten()).abs()
        shares = [255 * flags.float().mean(1) for flags in (values == 0, change > 8, change > 64)]
        return torch.stack([values.mean(1), values.std(1), change.mean(1), change.std(1), *shares])

    ours, theirs = summaries(ours), summaries(theirs)
    error = (ours.var(1) / ours.shape[1] + theirs.var(1) / theirs.shape[1]).sqrt()
    assert ((ours.mean(1) - theirs.mean(1)).abs() < 4 * error + 0.6).all(), (ours.mean(1), theirs.mean(1))
