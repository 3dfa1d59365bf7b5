import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from regbench.models.network import HiddenUnits, ResidualBranch
from regbench.randomness import Stream
from regbench.regularizers import Batch
from regbench.regularizers.mixing import CutMix, Mixup
from regbench.regularizers.targets import LabelSmoothing
from tests.tasks.judging import task_with
from tests.training.tiny import state_of, trained


def distinct_batch(count, shape=(1, 6, 14)):
    """Example i is all i, and of class i, so that any mixture shows where it came from."""
    indices = torch.arange(count)
    return Batch(indices.float().view(-1, 1, 1, 1).expand(count, *shape), torch.eye(count), indices)


def smoothed(batch, alpha):
    smoothing = LabelSmoothing(alpha)
    smoothing.task = task_with(classes=batch.targets.shape[1])
    return smoothing.batch(batch, Stream(0, "")).targets


def test_smoothing_three_classes():
    targets = smoothed(distinct_batch(3), 0.1)
    torch.testing.assert_close(targets[0], torch.tensor([0.9333, 0.0333, 0.0333]), atol=1e-4, rtol=0)


@given(st.floats(0, 1), st.integers(0, 99))
def test_smoothing_of_mixed_targets_equals_torchs(alpha, seed):
    mixed = Mixup(1.0).batch(distinct_batch(5), Stream(seed, ""))
    logits = torch.randn(5, 5, generator=torch.Generator().manual_seed(seed))
    ours = F.cross_entropy(logits, smoothed(mixed, alpha))
    torch.testing.assert_close(ours, F.cross_entropy(logits, mixed.targets, label_smoothing=alpha))


@given(st.sampled_from([Mixup(0.4), CutMix(1.0, 1.0)]), st.integers(1, 12), st.integers(1, 12), st.integers(0, 99))
def test_targets_mix_exactly_as_the_pixels_do(mixing, height, width, seed):
    batch = distinct_batch(8, (2, height, width))
    mixed = mixing.batch(batch._replace(views={"other": batch.inputs}), Stream(seed, ""))
    torch.testing.assert_close(mixed.inputs.mean((1, 2, 3)), mixed.targets @ torch.arange(8.0))
    torch.testing.assert_close(mixed.targets.sum(1), torch.ones(8))
    assert torch.equal(mixed.views["other"], mixed.inputs)


def test_each_example_draws_its_own_share_from_beta():
    shares = Mixup(0.4).batch(distinct_batch(2000, (1, 1, 1)), Stream(0, "")).targets.diagonal()
    assert stats.kstest(shares, stats.beta(0.4, 0.4).cdf).pvalue > 0.01


def test_cutmix_pastes_one_box_shaped_like_the_image():
    batch = distinct_batch(500, (1, 20, 60))
    pasted = (CutMix(1.0, 1.0).batch(batch, Stream(0, "")).inputs != batch.inputs)[:, 0]
    rows, columns = pasted.any(2), pasted.any(1)
    assert torch.equal(pasted, rows[:, :, None] & columns[:, None, :])
    assert columns.sum() / rows.sum() == pytest.approx(3, rel=0.05)


def test_a_batch_gets_cutmix_or_mixup_and_never_both(tiny_images):
    stack = state_of(*tiny_images, "+reg=mixup+cutmix", "reg.mixup.alpha=5").stack
    cut = []
    for _ in range(200):
        mixed = stack.batch(distinct_batch(8))
        whole_pixels = bool((mixed.inputs == mixed.inputs.round()).all())
        assert whole_pixels or bool((mixed.inputs == mixed.inputs[:, :, :1, :1]).all())
        assert (mixed.targets > 0).sum(1).max() <= 2
        cut.append(whole_pixels)
    assert np.mean(cut) == pytest.approx(0.5, abs=0.1)


def test_noise_is_gaussian_in_pixel_units(tiny_images):
    batch = distinct_batch(100)
    noise = state_of(*tiny_images, "+reg=noise").stack.batch(batch).inputs - batch.inputs
    assert stats.kstest(noise.flatten(), stats.norm(0, 0.1).cdf).pvalue > 0.01


@pytest.mark.parametrize(("name", "key"), [("noise", "std"), ("adversarial", "eps"), ("fgsm", "eps")])
def test_rows_move_in_standard_deviations_and_categories_stay(tmp_path, name, key):
    rng = np.random.default_rng(0)
    rows = (
        f"{rng.normal(0, 1000):.2f},{rng.choice(['red', 'green', 'blue'])},{rng.choice(['a', 'b'])}" for _ in range(300)
    )
    (tmp_path / "table.csv").write_text("size,colour,label\n" + "\n".join(rows))
    table = ["dataset=csv", f"dataset.path={tmp_path / 'table.csv'}", "dataset.target=label", "device=cpu"]
    state = state_of(*table, f"+reg={name}", f"reg.{name}.{key}=0.2")
    schema, inputs = state.plan.data.schema, state.splits["train"].stored()
    targets = F.one_hot(state.splits["train"].targets).float()
    moved = state.stack.batch(Batch(inputs, targets, torch.arange(len(inputs)))).inputs - inputs
    (number,) = set(range(inputs.shape[1])) - set(schema.categorical)
    assert not moved[:, schema.categorical].any()
    size = moved[:, number].std() if name == "noise" else moved[:, number].abs().max()
    assert size / inputs[:, number].std() == pytest.approx(0.2, rel=0.15)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_dropout_keeps_the_mean_and_is_off_when_scoring(tiny_images, p):
    model = state_of(*tiny_images, "model=mlp", "+reg=dropout", f"reg.dropout.p={p}").model
    sites = [module for module in model.modules() if isinstance(module, HiddenUnits)]
    assert len(sites) == 2
    ones = torch.ones(500, 1000, requires_grad=True)
    first, second = sites[0](ones), sites[1](ones)
    assert (first == 0).float().mean().item() == pytest.approx(p, abs=0.005)
    assert first.mean().item() == pytest.approx(1, abs=0.02)
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(p * p, abs=0.005)
    assert torch.equal(torch.autograd.grad(first.sum(), ones)[0], first)
    assert torch.equal(sites[0].eval()(ones), ones)


def test_stochastic_depth_drops_whole_examples_more_often_in_later_blocks(tiny_images):
    model = state_of(
        *tiny_images, "model=resnet18", "model.width=2", "+reg=stochastic_depth", "reg.stochastic_depth.p=0.8"
    ).model
    branches = [module for module in model.modules() if isinstance(module, ResidualBranch)]
    assert len(branches) == 8
    for block, branch in enumerate(branches, 1):
        out = branch(torch.ones(20_000, 2, 1, 1))
        assert torch.equal(out[:, 0], out[:, 1])
        assert (out == 0).float().mean().item() == pytest.approx(0.1 * block, abs=0.015)
        assert out.mean().item() == pytest.approx(1, abs=0.05)


def test_cutmix_takes_images_that_are_already_standardized(tmp_path):
    np.savez(tmp_path / "z.npz", x=np.random.default_rng(0).normal(size=(60, 8, 8)), y=np.arange(60) % 3)
    data = ["dataset=npz", f"dataset.path={tmp_path / 'z.npz'}", "epochs=1", "model=linear"]
    losses = [trained(*data, *stack).history[0]["loss/train"] for stack in ([], ["+reg=cutmix", "reg.cutmix.p=1"])]
    assert losses[0] != losses[1]
