import numpy as np
import pytest
import torch
from PIL import Image
from scipy import special, stats
from torch import nn
from torchvision import transforms
from torchvision.transforms.autoaugment import _apply_op

from regbench.augment import groups
from regbench.augment.fractals import draw_fractals
from regbench.errors import BadInput
from regbench.randomness import Stream
from regbench.regularizers.base import Batch, Outcome
from regbench.regularizers.blending import add, draw_weights, multiply
from tests.augment.support import assert_same_distribution, augmented, copies, pictures, ready


def test_consistency_trains_on_the_clean_image_and_adds_the_jensen_shannon_divergence():
    augmix, images, rng = ready("augmix", consistency=12), pictures(8), Stream(0, "augmix")
    assert torch.equal(augmix.images(images.clone(), rng), images)
    views = {name: view / 255 for name, view in augmix.views(images, rng).items()}
    assert len(torch.stack([images / 255, *views.values()]).unique(dim=0)) == 3
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(images[0].numel(), 4))
    nn.init.normal_(model[1].weight, std=1)
    batch = Batch(images / 255, torch.eye(4).repeat(2, 1), torch.arange(8), views)
    outcome = augmix.loss(lambda batch: Outcome(torch.tensor(1.0), model(batch.inputs)), model, batch)
    p = special.softmax([model(x).detach().numpy() for x in (batch.inputs, *views.values())], axis=-1)
    divergence = stats.entropy(p.mean(0), axis=-1).mean() - stats.entropy(p, axis=-1).mean()
    assert divergence > 0.002 and outcome.loss.item() == pytest.approx(1 + 12 * divergence, rel=1e-4)


def test_without_consistency_there_are_no_views_and_regression_is_fine():
    assert ready("augmix", classes=()).views(pictures(2), Stream(0, "augmix")) == {}
    with pytest.raises(BadInput, match="consistency=0"):
        ready("augmix", classes=(), consistency=12)


def test_the_two_mixes_follow_their_formulas_on_black_and_white_too():
    m, p = torch.cartesian_prod(*[torch.tensor([0, 0.1, 0.5, 1])] * 2).T[..., None].repeat(1, 1, 500)
    a, b = torch.tensor(np.array(draw_weights(np.random.default_rng(0), 3, 500))).float()
    torch.testing.assert_close(add(m.clone(), p.clone(), a, b), (a * (2 * m - 1) + b * (2 * p - 1) + 1) / 2)
    product = (2 * m) ** a * (2 * p).clamp(min=1e-37) ** b / 2
    torch.testing.assert_close(multiply(m.clone(), p.clone(), a, b).clamp(0, 1), product.clamp(0, 1))


@pytest.mark.parametrize("beta", [1e-3, 3, 1e6])
def test_black_times_black_is_finite_at_any_beta(beta):
    a, b = torch.tensor(np.array(draw_weights(np.random.default_rng(0), beta, 2000))).float()
    assert multiply(torch.zeros(2000), torch.zeros(2000), a, b).isfinite().all()


def test_the_weights_have_their_distributions():
    a, b = draw_weights(np.random.default_rng(0), 3, 4000)
    toward = b > 0
    assert toward.mean() == pytest.approx(0.5, abs=0.03)
    for sample, shape in [(a[toward], (3, 1)), (b[toward], (1, 3)), (a[~toward] - 1, (1, 3)), (-b[~toward], (1, 3))]:
        assert stats.kstest(sample, stats.beta(*shape).cdf).pvalue > 0.001


def test_pixmix_draws_as_a_plain_loop_over_images_does(monkeypatch):
    image, host = pictures(1, 3, 16, 16)[0], np.random.default_rng(0)
    fractals = draw_fractals(host, 500, (3, 16, 16))
    space = transforms.AugMix()._augmentation_space(10, (16, 16))

    def augment():
        name = host.choice(list(space))
        magnitudes, signed = space[name]
        amount = float(magnitudes.expand(10)[host.integers(3)]) * (host.choice([-1, 1]) if signed else 1)
        return _apply_op(image, name, float(amount), transforms.InterpolationMode.BILINEAR, None)

    def pixmix():
        m = (augment() if host.random() < 0.5 else image) / 255
        for _ in range(host.integers(5)):
            p = (augment() if host.random() < 0.5 else fractals[host.integers(500)]) / 255
            toward = host.random() < 0.5
            a, b = (host.beta(3, 1), host.beta(1, 3)) if toward else (1 + host.beta(1, 3), -host.beta(1, 3))
            both = a * (2 * m - 1) + b * (2 * p - 1) + 1, (2 * m) ** a * (2 * p).clamp(min=1e-37) ** b
            m = (both[host.integers(2)] / 2).clamp(0, 1)
        return (m * 255).round()

    monkeypatch.setattr(groups, "CACHED_VALUES", 300 * image.numel())
    plain = torch.stack([pixmix() for _ in range(1500)])
    assert_same_distribution(augmented("pixmix", copies(image, 4000)), plain, image)


def test_fractals_are_seeded_colourful_and_all_different():
    first, again = (draw_fractals(np.random.default_rng(0), 50, (3, 36, 40)) for _ in range(2))
    assert torch.equal(first, again) and len(first.unique(dim=0)) == 50
    assert first.float().std((2, 3)).amax(1).min() > 10
    assert first.float().std(1).mean() > 30


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_folder_of_pictures_takes_the_fractals_place(tmp_path, channels):
    (tmp_path / "deeper").mkdir()
    (tmp_path / ".DS_Store").write_bytes(b"?")
    Image.new("L", (50, 9), 255).save(tmp_path / "a.PNG")
    Image.new("RGB", (7, 80), "white").save(tmp_path / "deeper" / "b.jpg")
    grey = torch.full((200, channels, 12, 16), 128, dtype=torch.uint8)

    def flat_share(**keys):  # at severity 1 no operation moves pixels, so only a picture can add a pattern
        mixed = augmented("pixmix", grey, severity=1, **keys).flatten(1)
        return (mixed.amax(1) == mixed.amin(1)).float().mean()

    assert flat_share(pictures=str(tmp_path)) == 1 and flat_share() < 0.6


@pytest.mark.parametrize(
    ("files", "given", "cause"),
    [
        ([], ".", "holds no images"),
        (["a.png"], ".", "a.png is damaged"),
        (["a.png"], "a.png", "is a file"),
        ([], "b", "not exist"),
    ],
)
def test_unusable_pictures_are_refused(tmp_path, files, given, cause):
    for name in files:
        (tmp_path / name).write_text("not a picture")
    with pytest.raises(BadInput, match=rf"^reg\.pixmix\.pictures.*{cause}"):
        ready("pixmix", pictures=str(tmp_path / given))


@pytest.mark.parametrize(("one_pass", "sizes"), [(True, [24, 8]), (False, [8, 8, 16])])
def test_batch_norm_sees_the_three_views_together(one_pass, sizes):
    augmix, images = ready("augmix", consistency=12, one_pass=one_pass), pictures(8)
    views = {name: view / 255 for name, view in augmix.views(images, Stream(0, "augmix")).items()}
    model = nn.Sequential(nn.Flatten(), nn.Linear(images[0].numel(), 4), nn.BatchNorm1d(4))
    seen = []
    model[2].register_forward_pre_hook(lambda module, inputs: seen.append(len(inputs[0])))

    def inner(batch):  # another regularizer's loss, which calls the model twice
        outputs = model(batch.inputs)
        return Outcome(outputs.square().mean() + 0 * model(batch.inputs).sum(), outputs)

    outcome = augmix.loss(inner, model, Batch(images / 255, torch.eye(4).repeat(2, 1), torch.arange(8), views))
    assert seen == sizes
    if one_pass:
        outputs = model(torch.cat([images / 255, *views.values()])).detach().view(3, 8, 4)
        p = outputs.softmax(-1).numpy()
        divergence = stats.entropy(p.mean(0), axis=-1).mean() - stats.entropy(p, axis=-1).mean()
        assert outcome.loss.item() == pytest.approx(outputs[0].square().mean().item() + 12 * divergence, rel=1e-4)
