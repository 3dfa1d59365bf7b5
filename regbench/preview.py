"""A picture of what regularizers do to the same few images, made by the code that training uses."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
import yaml
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from regbench.config.catalogue import Catalogue
from regbench.data.dataset import Split, as_bytes
from regbench.errors import BadInput
from regbench.progress import working
from regbench.regularizers.base import Regularizer
from regbench.regularizers.plan import Plan
from regbench.settings import locate
from regbench.training.batches import batches
from regbench.training.loop import train
from regbench.training.prepare import prepare
from regbench.training.state import State

STAGES = ("images", "views", "batch", "attack")
VICTIM_STEPS = 40  # enough for an attack to aim at more than the initial weights
ATTEMPTS = 50
SMALLEST_TILE, GAP, FONT_SIZE = 56, 4, 16


def input_methods(catalogue: Catalogue) -> list[str]:
    """Returns the regularizers that change inputs and need no key to be set, in the order that they would act."""
    places = {}
    for name, entry in catalogue.groups["reg"].items():
        node = yaml.safe_load(entry.text)
        kind = locate(f"reg.{name}._target_", node.get("_target_"))
        stages = [
            place for place, stage in enumerate(STAGES) if getattr(kind, stage) is not getattr(Regularizer, stage)
        ]
        # Manifold mixup would show only what mixup does.
        if stages and not kind.keeps_inputs and "???" not in node.values() and name != "manifold_mixup":
            places[name] = (stages[0], kind.order)
    return sorted(places, key=places.__getitem__)


def preview_rows(configs: Mapping[str, Mapping[str, Any]], count: int) -> dict[str, Tensor]:
    """Returns rows of images as bytes: first the originals, then what each config's stack shows the model."""
    first = next(iter(configs.values()))
    plain = prepare({**first, "reg": {}, "epochs": "auto", "steps": VICTIM_STEPS})
    data, choice = plain.data, first["dataset"]["choice"]
    if not data.schema.pixels:
        raise BadInput(f"dataset={choice} has no images that run from black to white, so there is nothing to draw.")
    shown = data.train.subset(np.random.default_rng(plain.seed).permutation(len(data.train))[:count])
    victim = cache(lambda: _trained_weights(plain))
    rows = {"original": as_bytes(shown.stored())}
    for name, config in configs.items():
        plan = prepare(config)
        if any(member.overrides("attack") for member in plan.stack):
            plan.model.load_state_dict(victim())
        rows[name] = _seen(plan, shown)
    return rows


def _trained_weights(plan: Plan) -> dict[str, Tensor]:
    state = State(plan)
    with working("Training a model to attack", VICTIM_STEPS) as advance:
        list(train(state, lambda batch: advance(1)))
    return state.model.state_dict()


def _seen(plan: Plan, shown: Split) -> Tensor:
    """Returns the images as the plan's stack changes them.

    It draws again while nothing has changed, since some regularizers skip whole batches.
    """
    state, clean = State(plan), as_bytes(shown.stored())
    for _ in range(ATTEMPTS):
        (batch,) = batches(shown, replace(plan, batch_size=len(shown), passes=1), state.stack, state.streams["order"])
        batch = state.stack.batch(batch)
        for inputs in (batch.inputs, *batch.views.values()):
            images = as_bytes(inputs.detach().clamp(0, 1))[batch.indices.argsort()].cpu()
            if not torch.equal(images, clean):
                return images
    return clean


def draw_rows(rows: Mapping[str, Tensor]) -> Image.Image:
    """Draws each row of images beside its name. Small images are enlarged by a whole factor, so pixels stay sharp."""
    font = ImageFont.load_default(FONT_SIZE)
    count, channels, *sides = rows["original"].shape
    height, width = (side * -(-SMALLEST_TILE // max(sides)) for side in sides)
    left = 4 * GAP + int(max(map(font.getlength, rows)))
    pitch = max(height, FONT_SIZE) + GAP
    sheet = Image.new("RGB", (left + count * (width + GAP), GAP + len(rows) * pitch), "white")
    for row, (name, images) in enumerate(rows.items()):
        top = GAP + row * pitch
        ImageDraw.Draw(sheet).text((left - 2 * GAP, top + height // 2), name, "black", font, anchor="rm")
        for column, image in enumerate(images.numpy()):
            tile = Image.fromarray(image[:3].transpose(1, 2, 0) if channels >= 3 else image[0])
            sheet.paste(tile.resize((width, height), Image.Resampling.NEAREST), (left + column * (width + GAP), top))
    return sheet
