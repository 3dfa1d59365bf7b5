"""Common corruptions at five severities, after Hendrycks and Dietterich (2019). Images are floats in [0, 1]."""

import io
import math
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from regbench.data.dataset import Split, as_bytes, as_raw
from regbench.evaluation.scoring import Scorer
from regbench.progress import working
from regbench.randomness import Stream

JPEG_BLOCK = 8
JPEG_HEIGHT = 65_000  # about the most that the format allows


def noise(images: Tensor, std: float, rng: Stream) -> Tensor:
    return torch.add(images, rng.normal(images), alpha=std).clamp_(0, 1)


def blur(images: Tensor, share: float, rng: Stream) -> Tensor:
    """Blurs with a Gaussian whose σ is `share` of the shorter side. The edge pixels are repeated outward."""
    sigma = share * min(images.shape[2:])
    reach = math.ceil(4 * sigma)
    offsets = torch.arange(-reach, reach + 1, device=images.device)
    weights = (-0.5 * (offsets / sigma) ** 2).softmax(0)

    def along(length: int) -> Tensor:
        sources = (torch.arange(length, device=images.device)[:, None] + offsets).clamp(0, length - 1)
        return images.new_zeros(length, length).scatter_add_(1, sources, weights.expand_as(sources))

    return (along(images.shape[2]) @ images @ along(images.shape[3]).T).clamp_(0, 1)


def contrast(images: Tensor, kept: float, rng: Stream) -> Tensor:
    return images.mean((2, 3), keepdim=True).lerp(images, kept)


def brightness(images: Tensor, added: float, rng: Stream) -> Tensor:
    return (images + added).clamp_(0, 1)


def pixelation(images: Tensor, share: float, rng: Stream) -> Tensor:
    """Shrinks the images to `share` of each side, and enlarges them again as blocks.

    This runs on the CPU, since MPS averages over areas only where one size divides the other.
    """
    size = images.shape[2:]
    coarse = F.interpolate(images.cpu(), [max(round(side * share), 1) for side in size], mode="area")
    return F.interpolate(coarse, size, mode="nearest-exact").to(images.device)


def jpeg(images: Tensor, quality: float, rng: Stream) -> Tensor:
    """Compresses the images as JPEG and decodes them again.

    Many go through the codec as one tall picture. Each fills whole blocks, so none affects another.
    """
    height, width = images.shape[2:]
    planes = images if images.shape[1] == 3 else images.reshape(-1, 1, height, width)
    padded = as_bytes(F.pad(planes, (0, 0, 0, -height % JPEG_BLOCK), "replicate")).permute(0, 2, 3, 1).cpu()
    pieces = []
    for part in padded.split(max(JPEG_HEIGHT // padded.shape[1], 1)):
        picture = Image.fromarray(part.flatten(0, 1).squeeze(2).numpy())
        picture.save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=0)
        pieces.append(torch.from_numpy(np.array(Image.open(file))).view(part.shape))
    decoded = torch.cat(pieces)[:, :height].permute(0, 3, 1, 2).reshape(images.shape)
    return as_raw(decoded.to(images.device))


CORRUPTIONS: dict[Callable[[Tensor, float, Stream], Tensor], tuple[float, ...]] = {
    noise: (0.04, 0.08, 0.12, 0.18, 0.26),
    blur: (0.015, 0.022, 0.03, 0.04, 0.055),
    contrast: (0.75, 0.55, 0.4, 0.28, 0.15),
    brightness: (0.06, 0.12, 0.2, 0.3, 0.45),
    pixelation: (0.8, 0.65, 0.5, 0.38, 0.25),
    jpeg: (60, 35, 20, 12, 6),
}


def under_corruptions(model: nn.Module, scorer: Scorer, split: Split) -> dict[str, Any]:
    metric = scorer.task.metrics[0]

    def alter(corrupt: Callable[..., Tensor], amount: float, rng: Stream, images: Tensor, targets: Tensor) -> Tensor:
        return corrupt(images, amount, rng)

    by_kind: dict[str, list[float]] = {}
    with working("Corrupting images", sum(map(len, CORRUPTIONS.values()))) as advance:
        for corrupt, amounts in CORRUPTIONS.items():
            for amount in amounts:
                altered = partial(alter, corrupt, amount, Stream(0, "eval/corruptions", scorer.device))
                figures = scorer.figures(model, split, altered)
                by_kind.setdefault(corrupt.__name__, []).append(figures[metric])
                advance(1)
    return {metric: fmean(map(fmean, by_kind.values())), "by_kind": by_kind}
