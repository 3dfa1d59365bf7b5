"""Image methods on values that bytes would not hold: each keeps them, or is refused."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from regbench.errors import BadInput
from regbench.regularizers import Regularizer
from regbench.training.batches import batches, splits_on
from regbench.training.prepare import prepare
from regbench.training.state import State
from tests.augment.support import augmented, pictures
from tests.data.sources import load
from tests.data.test_folder import fill
from tests.training.tiny import config_of, state_of

GEOMETRIC = ["flip", "crop", "resized_crop", "cutout", "random_erasing"]
ON_BYTES = ["autoaugment", "randaugment", "trivialaugment", "augmix", "pixmix"]
RANDOM = np.random.default_rng(0)
SHAPE = (40, 12, 12)
IMAGES = {
    "narrow": RANDOM.integers(3000, 3100, SHAPE).astype(np.uint16),
    "negative": RANDOM.uniform(-60, -40, SHAPE).astype(np.float32),
    "full": RANDOM.integers(0, 2**16, SHAPE).astype(np.uint16),
    "bytes": RANDOM.integers(0, 256, SHAPE, np.uint8),
}
IMAGES["shares"] = IMAGES["bytes"] / 255


@dataclass
class OnBytes(Regularizer):
    def images(self, images, rng):
        self.given = images.dtype
        return images


@dataclass
class OnAnything(OnBytes):
    any_depth = True


@pytest.fixture
def run(tmp_path):
    def overrides(kind):
        x, y = IMAGES[kind], np.arange(len(IMAGES[kind])) % 2
        np.savez(
            path := tmp_path / f"{kind}.npz", x=x[8:], y=y[8:], x_dev=x[:4], y_dev=y[:4], x_test=x[4:8], y_test=y[4:8]
        )
        return "dataset=npz", f"dataset.path={path}", "model=linear", "device=cpu"

    return overrides


def seen(state):
    """The train images as they are stored and as the model gets them."""
    train = state.splits["train"]
    (batch,) = batches(train, replace(state.plan, batch_size=len(train)), state.stack, state.streams["order"])
    return train.stored(), batch.inputs[batch.indices.argsort()]


@pytest.mark.parametrize("kind", ["narrow", "negative", "full"])
@pytest.mark.parametrize("name", GEOMETRIC)
def test_geometric_methods_keep_the_depth_and_the_range(run, name, kind):
    stored, shown = seen(state_of(*run(kind), f"+reg={name}"))
    low, high = (0, 1) if kind == "full" else (stored.min() - 1e-3, stored.max() + 1e-3)
    assert not torch.equal(stored, shown) and low <= shown.min() <= shown.max() <= high
    if name == "flip":
        assert all(torch.equal(a, b) or torch.equal(a, b.flip(-1)) for a, b in zip(stored, shown, strict=True))
    elif name == "resized_crop":
        assert len(shown.unique()) > 1000
    else:
        assert len(shown[~torch.isin(shown, stored)].unique()) <= 1  # the fill


def test_random_erasing_draws_noise_in_the_range(run):
    stored, shown = seen(state_of(*run("negative"), "+reg=random_erasing", "reg.random_erasing.value=random"))
    noise = shown[shown != stored]
    assert -60 <= noise.min() < -58 and -42 < noise.max() <= -40


@pytest.mark.parametrize("name", GEOMETRIC)
def test_floats_get_what_bytes_get_but_for_rounding(name):
    images = pictures(30)
    assert (augmented(name, images / 255) * 255 - augmented(name, images)).abs().max() <= 0.51


@pytest.mark.parametrize("name", ON_BYTES)
def test_methods_on_bytes_take_pixels_and_refuse_measurements(run, name):
    with pytest.raises(BadInput, match=f"reg={name} .*bytes"):
        state_of(*run("narrow"), f"+reg={name}")
    if name == "randaugment":
        assert seen(state_of(*run("full"), f"+reg={name}"))[1].std() > 0.2


@pytest.mark.parametrize("name", ["resized_crop", "randaugment"])
def test_bytes_divided_by_255_are_treated_as_bytes(run, name):
    of_bytes, of_shares = (seen(state_of(*run(kind), f"+reg={name}"))[1] * 255 for kind in ("bytes", "shares"))
    for shown in of_bytes, of_shares:
        assert (shown - shown.round()).abs().max() < 1e-3


def test_a_users_stage_gets_bytes_unless_it_takes_any_depth(run):
    def given(kind, images):
        config = config_of(*run(images)) | {"reg": {"mine": {"_target_": f"{__name__}.{kind.__name__}"}}}
        seen(state := State(prepare(config)))
        return state.stack.members[0].given

    assert given(OnBytes, "full") == given(OnAnything, "bytes") == torch.uint8
    assert given(OnAnything, "narrow") == torch.float32
    with pytest.raises(BadInput, match=r"reg=mine .*bytes"):
        given(OnBytes, "narrow")


def test_a_store_on_disk_stays_on_the_host(tmp_path):
    mapped = load("folder", path=fill(tmp_path / "pets"), root=tmp_path / "cache")
    assert splits_on(torch.device("meta"), mapped)["train"].store.is_cpu
    assert splits_on(torch.device("meta"), load("curve"))["train"].store.is_meta


@pytest.mark.parametrize(
    "key", ["noise.std", "mixup.alpha", "augmix.alpha", "augmix.consistency", "pixmix.beta", "resized_crop.ratio"]
)
def test_a_value_that_would_overflow_is_refused(run, key):
    with pytest.raises(BadInput, match=f"reg.{key}="):
        state_of(*run("bytes"), f"+reg={key.split('.')[0]}", f"reg.{key}=1e39")
