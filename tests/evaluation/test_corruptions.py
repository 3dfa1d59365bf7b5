import io
from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter

from regbench.evaluation import corruptions
from regbench.randomness import Stream
from tests.data.sources import load

RNG = Stream(0, "test")


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 13, 21), (4, 9, 8)])
def test_jpeg_in_bulk_is_pillows_one_at_a_time(shape, monkeypatch):
    monkeypatch.setattr(corruptions, "JPEG_HEIGHT", 70)
    images = np.random.default_rng(0).integers(0, 256, (5, *shape), np.uint8)

    def coded(pixels):
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=20, subsampling=0)
        return np.asarray(Image.open(file))

    colour = shape[0] == 3
    expected = [coded(x.transpose(1, 2, 0)).transpose(2, 0, 1) if colour else list(map(coded, x)) for x in images]
    assert np.array_equal((corruptions.jpeg(torch.tensor(images) / 255, 20, RNG) * 255).round(), expected)


def test_blur_is_scipys():
    images = torch.rand(2, 3, 20, 30)
    expected = gaussian_filter(images.numpy(), (0, 0, 1.0, 1.0), mode="nearest")
    assert np.allclose(corruptions.blur(images, 0.05, RNG), expected, atol=1e-5)


@pytest.mark.parametrize("corrupt", corruptions.CORRUPTIONS)
def test_each_severity_does_more_harm_and_stays_in_range(corrupt):
    images = load("fashion_small").test.stored(slice(50)) / 255
    before = images.clone()
    results = [corrupt(images, amount, RNG) for amount in corruptions.CORRUPTIONS[corrupt]]
    errors = [(result - images).square().mean() for result in results]
    assert len(errors) == 5 and all(less < more for less, more in pairwise([0, *errors]))
    assert all(x.shape == images.shape and x.min() >= 0 and x.max() <= 1 for x in results)
    assert torch.equal(images, before)
    assert corrupt(torch.rand(2, 3, 1, 2), corruptions.CORRUPTIONS[corrupt][-1], RNG).shape == (2, 3, 1, 2)
