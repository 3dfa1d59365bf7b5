import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision import transforms
from torchvision.transforms.autoaugment import _apply_op

from regbench.augment import groups
from regbench.augment.operations import MOVES, OPERATIONS, SIGNED, Scale, amounts, apply
from regbench.regularizers import blending, policies
from tests.augment.support import pictures


def awkward(channels, height, width):
    """Ordinary images, noise over the whole range, and flat and nearly flat ones."""
    images = pictures(6, channels, height, width)
    images[1] = torch.randint(256, images[1].shape, generator=torch.Generator().manual_seed(1))
    images[2], images[3], images[4] = 0, 255, 200
    images[4, :, 0, :2] = 3
    return images


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 19, 32), (3, 2, 5)])
@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_matches_torchvision(name, shape):
    images, number = awkward(*shape), OPERATIONS.index(name)
    for scale in (Scale(), blending.SCALE, policies.wide_scale(5)):
        mode = transforms.InterpolationMode(scale.interpolation)
        sizes = np.unique(amounts(scale, *shape[1:])[number])
        for amount in [*sizes, *-sizes[-2:]] if SIGNED[number] else sizes:
            ours = apply(images, np.full(6, number), np.full(6, amount), scale.interpolation).int()
            # A point exactly between two pixels may be read from either.
            nudges = (1, 1 - 1e-4, 1 + 1e-4) if name.startswith(("Shear", "Rotate")) else (1,)
            theirs = torch.stack([_apply_op(images, name, float(amount) * nudge, mode, None) for nudge in nudges])
            rounds = SIGNED[number] and (name not in MOVES or scale.interpolation == "bilinear")
            assert (ours - theirs).abs().amin(0).max() <= int(rounds), (scale, amount)


@pytest.mark.parametrize(
    ("scale", "space"),
    [
        (Scale(), transforms.AutoAugment()._augmentation_space(10, (24, 40))),
        (Scale(31), transforms.RandAugment()._augmentation_space(31, (24, 40))),
        (policies.wide_scale(31), transforms.TrivialAugmentWide()._augmentation_space(31)),
        (blending.SCALE, transforms.AugMix()._augmentation_space(10, (24, 40))),
    ],
)
def test_magnitudes_mean_what_they_do_in_torchvision(scale, space):
    for name, (theirs, signed) in space.items():
        np.testing.assert_allclose(amounts(scale, 24, 40)[OPERATIONS.index(name)], theirs.numpy(), rtol=1e-6)
        assert SIGNED[OPERATIONS.index(name)] == signed


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 40), st.integers(1, 4), st.integers(1, 24), st.integers(1, 24), st.integers(0, 99))
def test_an_image_gets_the_same_in_a_crowd_as_alone(count, channels, height, width, seed):
    images, host = pictures(count, channels, height, width, seed), np.random.default_rng(seed)
    operations = host.integers(len(OPERATIONS), size=count)
    sizes = amounts(Scale(), height, width)[operations, host.integers(10, size=count)]
    before = images.clone()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(groups, "CACHED_VALUES", 2 * images[0].numel())
        together = apply(images, operations, sizes, "nearest")
    alone = [apply(images[[n]], operations[[n]], sizes[[n]], "nearest") for n in range(count)]
    assert torch.equal(together, torch.cat(alone))
    assert torch.equal(images, before)
