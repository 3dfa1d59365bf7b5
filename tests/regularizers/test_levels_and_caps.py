"""Flooding, the spectral norm and L2-SP."""

import numpy as np
import pytest
import torch

import regbench
from regbench.training.batches import batches
from regbench.training.loop import train_step
from tests.training.tiny import finish, run_command, state_of, trained, weights_of, write_images

MLP = ["model=mlp", "model.widths=[16]", "norm=none"]
PLAIN_STEPS = ["optimizer=sgd", "optimizer.lr=0.1", "optimizer.momentum=0", "schedule=constant", "batch_size=16"]


def first_step(state):
    """The loss, and how far each parameter moves."""
    before = [parameter.detach().clone() for parameter in state.model.parameters()]
    loss = train_step(state, next(batches(state.splits["train"], state.plan, state.stack, state.streams["order"])))
    return loss.item(), [after.detach() - start for after, start in zip(state.model.parameters(), before, strict=True)]


@pytest.mark.parametrize(("margin", "sign"), [(-0.001, 1), (0.001, -1)])
def test_flooding_turns_back_the_step_of_the_whole_batch_and_not_the_penalty(tiny_images, margin, sign):
    run = [*tiny_images, *MLP, *PLAIN_STEPS, "accumulate=4"]
    loss, plain = first_step(state_of(*run))
    state = state_of(*run, "+reg=flooding+l2", f"reg.flooding.level={loss + margin}", "reg.l2.lam=0.5")
    decay = -0.1 * 0.5 * state.model.body[1].weight.detach()
    flooded, moves = first_step(state)
    assert flooded == pytest.approx(abs(margin) + loss + margin)
    torch.testing.assert_close(moves[0], sign * plain[0] + decay)


@pytest.mark.parametrize("stack", ["flooding", "flooding+sam"])
def test_the_train_loss_settles_near_the_flood_level(tiny_images, stack):
    run = [*tiny_images, *MLP, *PLAIN_STEPS, "epochs=40", "optimizer.lr=0.02"]
    state = trained(*run, f"+reg={stack}", "reg.flooding.level=0.3")
    assert state.history[-1]["loss/train"] == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("keys", [[], ["reg.spectral_norm.active=[0.8,1]"]])
def test_the_spectral_cap_agrees_with_an_svd_in_the_saved_model(tiny_images, tmp_path, keys):
    cnn = ["model=cnn", "model.widths=[8,8]", "model.hidden=16"]
    run_command(tmp_path, *tiny_images, *cnn, "+reg=spectral_norm", "reg.spectral_norm.c=0.3", *keys)
    weights = [weight for weight in regbench.load(tmp_path).parameters() if weight.ndim > 1]
    largest = [torch.linalg.svdvals(weight.detach().flatten(1))[0].item() for weight in weights]
    assert largest == pytest.approx([0.3] * 4, rel=0.02)


def test_a_weight_below_the_spectral_cap_is_left_alone(tiny_images):
    runs = [trained(*tiny_images, *MLP, *keys) for keys in ([], ["+reg=spectral_norm", "reg.spectral_norm.c=99"])]
    assert torch.equal(*map(weights_of, runs))


def test_the_spectral_cap_holds_of_a_weight_that_was_zero_for_a_while(tiny_images):
    state = state_of(*tiny_images, "model=linear", "model.init_std=0", "+reg=spectral_norm", "reg.spectral_norm.c=0.01")
    rates = state.rates
    state.rates = lambda step: rates(step) if step > 1 else 0.0
    assert torch.linalg.svdvals(finish(state).model.body[1].weight)[0].item() == pytest.approx(0.01, rel=0.05)


def test_l2_sp_from_zero_is_l2(tiny_images):
    run = [*tiny_images, "model=linear", "model.init_std=0"]
    near, plain = (trained(*run, f"+reg={name}", f"reg.{name}.lam=0.3") for name in ("l2_sp", "l2"))
    assert torch.equal(weights_of(near), weights_of(plain))
    assert near.history[-1]["objective/penalty"] == pytest.approx(plain.history[-1]["objective/penalty"])


def pulled_toward(*run):
    """Where L2-SP draws each weight, as its gradient shows once the weights have moved."""
    state = state_of(*run, "+reg=l2_sp", "reg.l2_sp.lam=0.5")
    weights = state.optimizer.groups["weights"].parameters
    starts = [weight.detach().clone() for weight in weights]
    for weight in weights:
        weight.detach().add_(1)
        weight.grad = torch.zeros_like(weight)
    state.stack.gradient(lambda: torch.zeros(()))
    goals = [weight.detach() - weight.grad / 0.5 for weight in weights]
    names = {"start": starts, "zero": [torch.zeros_like(start) for start in starts]}
    return [name for at, goal in enumerate(goals) for name in names if torch.allclose(goal, names[name][at], atol=1e-5)]


def test_l2_sp_holds_old_weights_and_decays_a_new_head(tiny_images, tiny_teacher, tmp_path):
    warm = ["model=mlp", "model.widths=[16]", f"model.init_from={tiny_teacher}"]
    other_classes = write_images(tmp_path / "other.npz", classes=4, seed=1)
    assert pulled_toward(*tiny_images, *warm) == ["start", "start"]
    assert pulled_toward(*other_classes, *warm) == ["start", "zero"]
    small = write_images(tmp_path / "small.npz", shape=(1, 4, 4), classes=4)
    assert pulled_toward(*small, "model._target_=tests.models.zoo.Closure") == ["start", "zero"]
    library = pulled_toward(*tiny_images, "model=torchvision", "model.name=squeezenet1_1", "model.pretrained=false")
    assert np.unique(library[:-1]).tolist() == ["start"] and library[-1] == "zero"
