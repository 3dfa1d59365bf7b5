"""The regularizers that change inputs, on tokens and on signals."""

import numpy as np
import pytest
import torch

from regbench.errors import BadInput
from regbench.regularizers.base import Outcome
from regbench.training.batches import batches
from tests.training.tiny import state_of, trained, write_signals, write_tokens


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    return write_tokens(tmp_path_factory.mktemp("tokens") / "data.npz")


@pytest.fixture(scope="module")
def signals(tmp_path_factory):
    return write_signals(tmp_path_factory.mktemp("signals") / "data.npz", shape=(2, 40))


def first_batch(*overrides):
    """The network, the examples as they are stored, and the batch that the loss is given."""
    state, seen = state_of(*overrides), []

    def objective(batch):
        seen.append(batch)
        return Outcome(torch.zeros(()), batch.targets)

    batch = state.stack.batch(next(batches(state.splits["train"], state.plan, state.stack, state.streams["order"])))
    state.stack.loss(objective, batch)
    return state.model, state.splits["train"].subset(batch.indices.numpy()), seen[0]


def test_mixup_blends_embeddings_as_it_does_targets(tokens):
    network, clean, batch = first_batch(*tokens, "+reg=mixup", "reg.mixup.alpha=1")
    own = network.table.weight[clean.stored()][:, : batch.inputs.shape[1]]
    shares = batch.targets.gather(1, clean.targets[:, None])[:, :, None]
    differ = clean.targets != clean.targets.roll(1)
    torch.testing.assert_close(batch.inputs[differ], (shares * own + (1 - shares) * own.roll(1, 0))[differ])


@pytest.mark.parametrize("name", ["noise", "fgsm", "adversarial"])
def test_embeddings_move_in_their_own_units_and_padding_stays(tokens, name):
    network, clean, batch = first_batch(*tokens, f"+reg={name}")
    own, padding = network.embed(clean.stored()), clean.stored()[:, : batch.inputs.shape[1]] == 0
    assert padding.any() and not batch.inputs[padding].any()
    moved = ((batch.inputs - own) / own.square().mean(2, keepdim=True).sqrt())[~padding].detach()
    assert (moved.std() if name == "noise" else moved.abs().max()) == pytest.approx(0.1, rel=0.05)
    assert torch.autograd.grad(batch.inputs.sum(), network.table.weight)[0].any()


def test_they_stack_with_several_gradients_a_step(tokens):
    state = trained(*tokens, "+reg=mixup+noise+trades+sam", "reg.trades.steps=1", "accumulate=2")
    assert np.isfinite(state.history[-1]["robust_loss/dev"])
    assert not state.model.table.weight[0].any()


def test_crop_shifts_a_signal_in_time(signals):
    network, clean, batch = first_batch(*signals, "+reg=crop", "reg.crop.padding=3")
    edge = network.mean.expand(len(clean), 2, 3)
    windows = torch.cat([edge, clean.stored(), edge], 2).unfold(2, 40, 1)
    matches = (windows == batch.inputs[:, :, None]).all(3).all(1)
    assert matches.any(1).all() and matches.any(0).sum() > 2


@pytest.mark.parametrize("name", ["cutout", "cutmix"])
def test_a_span_of_time_is_replaced_in_every_channel(signals, name):
    network, clean, batch = first_batch(*signals, f"+reg={name}", *(["reg.cutmix.p=1"] if name == "cutmix" else []))
    x = clean.stored()
    span = (batch.inputs != x).all(1, keepdim=True)
    assert span.any() and (span.diff().sum(2) <= 2).all()
    torch.testing.assert_close(batch.inputs, torch.where(span, network.mean if name == "cutout" else x.roll(1, 0), x))
    if name == "cutout":
        assert span.sum(2).max() == 20
    else:
        targets = torch.eye(3)[clean.targets]
        torch.testing.assert_close(batch.targets, targets.lerp(targets.roll(1, 0), span.float().mean(2)))


def test_what_has_no_meaning_is_refused_with_advice_for_the_kind(tokens, signals):
    with pytest.raises(BadInput, match=r"has tokens\. Try dropout"):
        state_of(*tokens, "+reg=cutmix")
    with pytest.raises(BadInput, match=r"has signals\. Try crop"):
        state_of(*signals, "+reg=flip")
