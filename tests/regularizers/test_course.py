"""Early stopping, averaging and SAM."""

import copy
from itertools import pairwise

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from regbench.models.network import HiddenUnits
from tests.training.tiny import finish, state_of, trained

NOISY = ["model=mlp", "model.widths=[64]", "dataset.train_size=300", "dataset.dev_size=200", "dataset.test_size=50"]
NOISY += ["dataset.label_noise=0.5", "batch_size=32", "precision=fp32", "device=cpu"]


def stop_epoch(state, scores):
    return next(
        (epoch for epoch, score in enumerate(scores, 1) if state.stack.review(epoch, {"accuracy": score}).stop), None
    )


@pytest.mark.parametrize(
    ("overrides", "scores", "expected"),
    [
        ([], [0.1, 0.2, 0.3, 0.4] + [0.4] * 16, 9),  # patience is a quarter of the epochs
        ([], [0.9] + [0.1] * 19, 7),  # counted after the two epochs of warm-up
        (["+reg=swa", "reg.swa.start=0.5"], [0.9] + [0.1] * 19, 15),
        (["reg.early_stopping.min_delta=0.1"], np.linspace(0.5, 0.6, 20), 7),
        ([], np.linspace(0.5, 0.6, 20), None),
    ],
)
def test_when_it_stops(tiny_images, overrides, scores, expected):
    assert stop_epoch(state_of(*tiny_images, "epochs=20", "+reg=early_stopping", *overrides), scores) == expected


@pytest.mark.parametrize(("patience", "runs_out"), [(2, False), (100, True)])
@pytest.mark.parametrize("others", ["none", "ema"])
def test_the_best_epochs_weights_and_statistics_are_selected(patience, runs_out, others):
    keys = [f"reg.early_stopping.patience={patience}", "reg.early_stopping.monitor=loss"]
    state = trained(*NOISY, "epochs=12", "+reg=early_stopping", f"+reg={others}", *keys)
    losses = [figures["loss/dev"] for figures in state.history]
    assert (len(losses) == 12) == runs_out
    assert state.selected_epoch == 1 + np.argmin(losses) < len(losses)
    assert state.selected()[1]["loss/dev"] == min(losses)


def trajectory(state):
    """The last layer's weights after each step, and the rate of each."""
    weight, weights, rates = state.optimizer.groups["weights"].parameters[-1], [], []
    finish(state, lambda batch: (weights.append(weight.detach().clone()), rates.append(state.optimizer.rate)))
    return torch.stack(weights), rates, state.selected_weights["body.5.weight"]


def test_swa_is_the_mean_of_the_late_weights_at_a_level_rate():
    weights, rates, saved = trajectory(state_of(*NOISY, "epochs=4", "+reg=swa"))
    torch.testing.assert_close(saved, weights[30:].mean(0))
    assert len(set(rates[30:])) == 1
    assert rates[29] > rates[30] > 0


def test_ema_follows_its_decay():
    weights, _, saved = trajectory(state_of(*NOISY, "epochs=6", "+reg=ema", "reg.ema.decay=0.5"))
    expected = sum(0.5 ** (age + 1) * weight for age, weight in enumerate(weights.flip(0)))
    torch.testing.assert_close(saved, expected)


def test_a_short_run_is_not_dragged_toward_its_start():
    weights, _, saved = trajectory(state_of(*NOISY, "epochs=2", "+reg=ema", "reg.ema.decay=0.999"))
    assert (saved - weights[-1]).norm() < 0.05 * (weights[0] - weights[-1]).norm()


@pytest.mark.parametrize("name", ["ema", "swa"])
def test_batch_norm_statistics_fit_the_average(name):
    state = trained(*NOISY, "epochs=4", "batch_size=100", "schedule=constant", f"+reg={name}")
    model = state.selected()[0]
    before_norm = model.body[:2]((state.splits["train"].stored() / 255 - model.mean) / model.std)
    torch.testing.assert_close(model.body[2].running_mean, before_norm.mean(0), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(model.body[2].running_var, before_norm.var(0), atol=0, rtol=0.05)


def test_averaging_follows_projection():
    state = trained(*NOISY, "epochs=1", "+reg=ema+max_norm", "reg.max_norm.c=0.1")
    assert state.selected_weights["body.1.weight"].norm(dim=1).max() <= 0.1 + 1e-6


def test_a_sam_step_follows_the_formula_and_moves_the_statistics_once(tiny_images):
    plain = ["epochs=1", "batch_size=16", "optimizer.momentum=0", "optimizer.lr=0.1", "schedule=constant"]
    state = state_of(*tiny_images, *plain, "model=mlp", "+reg=sam", "reg.sam.rho=0.5")
    model, split = copy.deepcopy(state.model), state.splits["train"]

    def gradients(model):
        return torch.autograd.grad(
            F.cross_entropy(model(split.stored() / 255), split.targets), list(model.parameters())
        )

    first, worst = gradients(model), copy.deepcopy(model)
    length = torch.cat([gradient.flatten() for gradient in first]).norm()
    for parameter, gradient in zip(worst.parameters(), first, strict=True):
        parameter.data += 0.5 * gradient / length
    for parameter, gradient in zip(model.parameters(), gradients(worst), strict=True):
        parameter.data -= 0.1 * gradient
    torch.testing.assert_close(finish(state).model.state_dict(), model.state_dict(), atol=1e-5, rtol=1e-4)


def test_both_of_sams_passes_see_the_same_attack_and_masks(tiny_images):
    state = state_of(*tiny_images, "epochs=1", "model=mlp", "+reg=sam+dropout+fgsm+mixup")
    site = next(module for module in state.model.modules() if isinstance(module, HiddenUnits))
    inputs, masks, drop = [], [], site.functions.pop()
    state.model.register_forward_pre_hook(lambda model, args: inputs.append(args[0]) if model.training else None)
    site.attach(lambda x: (masks.append(drop(torch.ones_like(x))), x * masks[-1])[1])
    finish(state)
    for seen in inputs, masks:
        assert [torch.equal(a, b) for a, b in pairwise(seen)] == [True, False, True]


def test_an_epoch_whose_dev_figure_is_nan_does_not_hide_later_ones(tiny_images):
    stack = state_of(*tiny_images, "+reg=early_stopping", "reg.early_stopping.monitor=loss").stack
    kept = [stack.review(epoch, {"loss": loss}).keep for epoch, loss in enumerate([2, np.nan, 3, 1], 1)]
    assert kept == [True, False, False, True]
