"""What every image regularizer must do, and each one against torchvision's."""

import pytest
import torch
from torchvision import transforms

from regbench.errors import BadInput
from tests.augment.support import MEAN, assert_same_distribution, augmented, copies, pictures, ready

THEIRS = {
    "crop": transforms.RandomCrop(24, padding=2),
    "resized_crop": transforms.RandomResizedCrop(24, scale=(0.5, 1)),
    "flip": transforms.RandomHorizontalFlip(),
    "random_erasing": transforms.RandomErasing(p=0.25),
    "autoaugment": transforms.AutoAugment(transforms.AutoAugmentPolicy.CIFAR10),
    "randaugment": transforms.RandAugment(),
    "trivialaugment": transforms.TrivialAugmentWide(),
    "augmix": transforms.AugMix(),
}
NAMES = [*THEIRS, "cutout", "pixmix"]


@pytest.mark.parametrize("name", THEIRS)
def test_it_draws_as_torchvision_does(name):
    image = pictures(1, 3, 24, 24)[0]
    torch.manual_seed(0)
    theirs = torch.stack([THEIRS[name](image) for _ in range(300 if name == "augmix" else 800)])
    assert_same_distribution(augmented(name, copies(image, 3000)), theirs, image)


@pytest.mark.parametrize("shape", [(1, 1, 28, 28), (40, 3, 9, 31), (40, 4, 17, 3), (40, 2, 8, 8)])
@pytest.mark.parametrize("name", NAMES)
def test_any_shape_comes_back_as_bytes_that_depend_only_on_the_seed(name, shape):
    images = pictures(*shape)
    result = augmented(name, images)
    assert (result.shape, result.dtype) == (images.shape, torch.uint8)
    assert torch.equal(result, augmented(name, images))
    assert len(images) == 1 or not torch.equal(result, augmented(name, images, seed=1))


@pytest.mark.parametrize("name", NAMES)
def test_each_example_has_its_own_draw_and_keeps_its_place(name):
    images = copies(pictures(1), 200)
    result = augmented(name, images)
    assert len(result.unique(dim=0)) >= (2 if name == "flip" else 20)
    images[::2] = pictures(100, seed=1)
    assert torch.equal(augmented(name, images)[1::2], result[1::2])


@pytest.mark.parametrize("name", NAMES)
def test_no_value_is_read_from_the_device(name):
    images = pictures(100).to("meta")
    assert augmented(name, images).shape == images.shape


@pytest.mark.parametrize("name", NAMES)
def test_rows_are_refused(name):
    with pytest.raises(BadInput, match=f"reg={name} .*rows"):
        ready(name, shape=(5,))


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("crop", "padding", 0),
        ("resized_crop", "scale", [1, 1]),
        ("flip", "p", 0),
        ("cutout", "size", 0),
        ("random_erasing", "p", 0),
        ("randaugment", "num_ops", 0),
    ],
)
def test_zero_strength_is_idle(name, key, value):
    assert ready(name, **{key: value}).idle and not ready(name).idle


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("crop", "padding", 20),
        ("resized_crop", "scale", [1, 0.5]),
        ("resized_crop", "ratio", 1),
        ("random_erasing", "scale", [0, 2]),
        ("randaugment", "magnitude", 31),
        ("augmix", "severity", 11),
        ("autoaugment", "policy", "missing.json"),
    ],
)
def test_a_value_that_cannot_work_is_named(name, key, value):
    with pytest.raises(BadInput, match=rf"^reg\.{name}\.{key}="):
        ready(name, **{key: value})


@pytest.mark.parametrize(("side", "padding", "least_area"), [(28, 2, 0.5), (32, 4, 0.5), (224, 28, 0.08)])
def test_auto_follows_the_side(side, padding, least_area):
    assert ready("crop", (3, side, side)).padding == padding
    assert ready("resized_crop", (3, side, side)).scale == [least_area, 1]


def test_crop_gives_every_window_of_the_padded_image_and_nothing_else():
    image = pictures(1, 3, 6, 9)
    padded = torch.nn.functional.pad(image, [2] * 4)
    expected = torch.cat([padded[..., top : top + 6, left : left + 9] for top in range(5) for left in range(5)])
    assert torch.equal(augmented("crop", copies(image, 400)).unique(dim=0), expected.unique(dim=0))


def test_resized_crop_resizes_a_box_of_the_images_own_shape():
    image = pictures(1, 3, 8, 16)
    resize = transforms.functional.resized_crop
    expected = torch.cat([resize(image, top, left, 4, 8, [8, 16]) for top in range(5) for left in range(9)])
    ours = augmented("resized_crop", copies(image, 400), scale=[0.25, 0.25], ratio=[1, 1])
    distances = torch.cdist(ours.flatten(1).float(), expected.flatten(1).float(), p=torch.inf)
    assert distances.amin(0).max() <= 1 and distances.amin(1).max() <= 1


def test_cutout_is_a_square_of_the_mean_around_any_centre_and_clipped():
    expected = torch.zeros(8 * 12, 3, 8, 12, dtype=torch.uint8)
    for image, (y, x) in zip(expected, torch.cartesian_prod(torch.arange(8), torch.arange(12)), strict=True):
        image[:, max(y - 2, 0) : y + 2, max(x - 2, 0) : x + 2] = round(MEAN * 255)
    ours = augmented("cutout", torch.zeros(1500, 3, 8, 12, dtype=torch.uint8))
    assert torch.equal(ours.unique(dim=0), expected.unique(dim=0))


@pytest.mark.parametrize(("value", "mean", "std"), [(1, 255, 0), ("mean", 102, 0), ("random", 127.5, 74)])
def test_erasing_fills_a_box_of_the_asked_shape(value, mean, std):
    blank = torch.full((300, 3, 16, 32), 7, dtype=torch.uint8)
    erased = augmented("random_erasing", blank, p=1, scale=[1 / 16, 1 / 16], ratio=[2, 2], value=value)
    changed = (erased != 7).any(1)
    assert (changed.any(2).sum(1) == 8).all() and (changed.any(1).sum(1) == 4).all()
    fill = erased.movedim(1, -1)[changed].float()
    assert (fill.mean(), fill.std()) == pytest.approx((mean, std), abs=1.5)
