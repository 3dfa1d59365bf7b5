"""Manifold mixup, DropBlock, input dropout, R-Drop and the gradient penalty, each against its formula."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F

import regbench
from regbench.errors import BadInput
from regbench.regularizers import Batch, Outcome
from tests.training.tiny import (
    config_of,
    finish,
    state_from,
    state_of,
    weights_of,
    write_images,
    write_signals,
    write_tokens,
)

MLP = ["model=mlp", "model.widths=[6,5]", "norm=none"]
CNN = ["model=cnn", "model.widths=[4]", "model.hidden=5"]


def whole_train_split(state, weighted=False):
    split = state.splits["train"]
    weights = (split.targets[:, None] + 1.0) / 2 if weighted else None
    return Batch(split.stored() / 255, F.one_hot(split.targets).float(), torch.arange(len(split)), weights=weights)


def stacked_loss(state, batch):
    def plain(batch):
        outputs = state.model(batch.inputs)
        return Outcome(state.plan.task.loss(outputs, batch.targets, batch.weights), outputs)

    return state.stack.loss(plain, state.stack.batch(batch))


def kl(reference, other):
    p, q = reference.softmax(1), other.softmax(1)
    return (p * (p / q).log()).sum(1).mean()


def test_manifold_mixup_at_the_input_is_mixup(tiny_images):
    config = config_of(*tiny_images, *MLP, "+reg=mixup+manifold_mixup", "reg.mixup.alpha=2", "accumulate=2")
    limited = config["reg"]["manifold_mixup"] | {"layers": [0]}
    # Under one name, the two draw from the same stream.
    runs = [finish(state_from(config | {"reg": {"mixup": node}})) for node in (limited, config["reg"]["mixup"])]
    assert torch.equal(*map(weights_of, runs))


@pytest.mark.parametrize(("layer", "depth"), [(1, 5), (2, 9)])
def test_manifold_mixup_blends_a_hidden_layer_and_the_weighted_losses_alike(tiny_images, layer, depth):
    state = state_of(*tiny_images, *MLP, "+reg=manifold_mixup", f"reg.manifold_mixup.layers=[{layer}]")
    batch, model = whole_train_split(state, weighted=True), state.model
    with state.streams.rewound_after():
        shares = torch.tensor(state.streams["reg/manifold_mixup"].host.beta(2, 2, (16, 1))).float()
    hidden = model.body[:depth]((batch.inputs - model.mean) / model.std)
    outputs = model.body[depth:]((1 - shares) * hidden + shares * hidden.roll(1, 0))
    weighted = batch.targets * batch.weights
    expected = F.cross_entropy(outputs, (1 - shares) * weighted + shares * weighted.roll(1, 0))
    assert stacked_loss(state, batch).item() == pytest.approx(expected.item(), rel=1e-5)
    assert torch.equal(model(batch.inputs), model.eval()(batch.inputs))  # it mixes only within its own loss


def test_manifold_mixup_blends_a_teacher_s_outputs_too(tiny_images, tiny_teacher):
    keys = [f"reg.distill.teacher={tiny_teacher}", "reg.distill.alpha=1", "reg.manifold_mixup.layers=[1]"]
    state = state_of(*tiny_images, "model=mlp", "model.widths=[16]", "+reg=manifold_mixup+distill", *keys)
    state.model.load_state_dict(regbench.load(tiny_teacher).network.state_dict())
    state.model.body[2].eval()  # the teacher's batch norm is in eval mode
    assert stacked_loss(state, whole_train_split(state)).item() == pytest.approx(0, abs=1e-5)


def test_manifold_mixup_draws_a_layer_for_each_batch(tiny_images):
    state, chosen = state_of(*tiny_images, *CNN, "+reg=manifold_mixup", "batch_size=2"), set()
    finish(state, lambda batch: chosen.add(state.stack.members[0].chosen))
    assert sorted(chosen) == state.plan.config["reg"]["manifold_mixup"]["layers"] == [0, 1]


@pytest.mark.parametrize(
    ("sides", "size", "p"),
    [((14, 14), 5, 0.1), ((7, 7), 7, 0.3), ((3, 20), 9, 0.7), ((1, 1), 5, 0.1), ((60,), 7, 0.2), ((4, 5, 6), 2, 0.5)],
)
def test_dropblock_drops_a_share_p_in_blocks_and_keeps_the_mean(tiny_images, sides, size, p):
    state = state_of(*tiny_images, *CNN, "+reg=dropblock", f"reg.dropblock.p={p}", f"reg.dropblock.size={size}")
    mask = state.model.hidden_layers[0](torch.ones(200, 30, *sides))
    dropped = (mask == 0).float()
    assert dropped.mean().item() == pytest.approx(p, abs=0.01)
    assert (dropped.mean((0, 1)) - p).abs().max() < 0.03  # at the edges as in the middle
    assert mask.mean().item() == pytest.approx(1, rel=1e-4) and len(mask.unique()) == 2
    gaps = "|".join("".join("x" if value else "." for value in line) for line in dropped[:9].flatten(0, -2).tolist())
    assert not any(f".{'x' * length}." in gaps for length in range(1, size))


def test_input_dropout_greys_whole_pixels(tiny_images):
    state = state_of(*tiny_images, *MLP, "+reg=input_dropout", "reg.input_dropout.p=0.3")
    batch = whole_train_split(state)
    inputs = state.stack.batch(batch).inputs
    dropped = inputs != batch.inputs
    assert torch.equal(dropped.any(1), dropped.all(1))
    assert dropped.float().mean().item() == pytest.approx(0.3, abs=0.04)
    assert torch.equal(inputs[dropped], state.model.mean.expand_as(inputs)[dropped])


def test_input_dropout_takes_a_category_as_one(tmp_path):
    rng = np.random.default_rng(0)
    table = {"size": rng.normal(size=400), "colour": rng.choice(["red", "tan", "sky"], 400), "y": rng.random(400) > 0.5}
    pd.DataFrame(table).to_csv(tmp_path / "t.csv", index=False)
    data = ["dataset=csv", f"dataset.path={tmp_path / 't.csv'}", "dataset.target=y", "model=linear"]
    state = state_of(*data, "+reg=input_dropout", "reg.input_dropout.p=0.5")
    rows = state.splits["train"].stored()
    dropped = state.stack.batch(Batch(rows, rows, rows)).inputs != rows
    assert {tuple(row) for row in dropped.int().tolist()} == {(0, 0, 0, 0), (1, 0, 0, 0), (0, 1, 1, 1), (1, 1, 1, 1)}


def test_rdrop_follows_the_formula(tiny_images):
    state = state_of(*tiny_images, *MLP, "+reg=dropout+rdrop", "reg.rdrop.alpha=3")
    batch = whole_train_split(state)
    with state.streams.rewound_after():
        first, second = state.model(batch.inputs), state.model(batch.inputs)
    losses = F.cross_entropy(first, batch.targets) + F.cross_entropy(second, batch.targets)
    apart = kl(first, second) + kl(second, first)
    assert apart > 1e-3
    assert stacked_loss(state, batch).item() == pytest.approx((losses / 2 + 3 * apart / 2).item(), rel=1e-5)


class Noisy(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x.flatten(1) + self.training * torch.randn_like(x.flatten(1)))


def test_rdrop_takes_a_model_s_own_randomness(tiny_images):
    assert state_of(*tiny_images, f"model._target_={__name__}.Noisy", "+reg=rdrop").stack.members


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("standardize", [True, False])
def test_the_gradient_penalty_of_a_linear_model_has_a_closed_form(tiny_images, weighted, standardize):
    keys = ["+reg=gradient_penalty", "reg.gradient_penalty.lam=0.7", f"dataset.standardize={standardize}"]
    state = state_of(*tiny_images, "model=linear", *keys)
    batch, weight = whole_train_split(state, weighted), state.model.body[1].weight
    per_deviation = weight if standardize else weight * batch.inputs.std((0, 2, 3), correction=0).repeat_interleave(80)
    outputs = state.model(batch.inputs)
    squares = ((outputs.softmax(1) - batch.targets) @ per_deviation).square().sum(1)
    each = F.cross_entropy(outputs, batch.targets, reduction="none") + 0.7 * squares
    expected, loss = (each * batch.weights[:, 0] if weighted else each).mean(), stacked_loss(state, batch)
    torch.testing.assert_close(loss, expected, rtol=1e-3, atol=0)
    torch.testing.assert_close(*(torch.autograd.grad(x, weight) for x in (loss, expected)), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("norm", ["none", "batch", "layer", "instance", "group"])
def test_the_gradient_penalty_s_gradient_is_that_of_torch_s_own_kernels(tiny_images, norm, monkeypatch):
    def gradients():
        keys = ["model=cnn", "model.widths=[8,8]", "model.hidden=5", f"norm={norm}", "reg.gradient_penalty.lam=50"]
        state = state_of(*tiny_images, *keys, "+reg=gradient_penalty", "precision=fp32")
        return torch.autograd.grad(stacked_loss(state, whole_train_split(state)), state.optimizer.parameters)

    ours = gradients()
    monkeypatch.setattr("regbench.models.cpu_kernels.suits", lambda x: False)
    torch.testing.assert_close(ours, gradients(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (["model=linear", "+reg=manifold_mixup"], "no hidden layer"),
        ([*MLP, "+reg=manifold_mixup", "reg.manifold_mixup.layers=[3]"], "1 to 2"),
        ([*MLP, "+reg=manifold_mixup", "reg.manifold_mixup.layers=[]"], "one or more"),
        ([*MLP, "+reg=dropblock"], "no feature map"),
        ([*MLP, "+reg=rdrop+noise+mixup"], "nothing makes its two passes differ"),
        ([*MLP, "+reg=rdrop+dropout", "reg.dropout.p=0"], "nothing makes"),
        ([*MLP, "+reg=rdrop+dropout", "reg.dropout.active=[0,0.5]", "reg.rdrop.active=[0.5,1]"], "nothing makes"),
    ],
)
def test_it_is_refused_where_it_cannot_act(tiny_images, keys, words):
    with pytest.raises(BadInput, match=words):
        state_of(*tiny_images, *keys)


def test_input_dropout_is_refused_where_an_example_is_one_input(tmp_path):
    with pytest.raises(BadInput, match="would leave nothing"):
        state_of(*write_images(tmp_path / "dots.npz", shape=(3, 1, 1)), "model=linear", "+reg=input_dropout")


def test_input_dropout_takes_a_signal_s_channel_as_one(tmp_path):
    state = state_of(*write_signals(tmp_path / "waves.npz"), "model=linear", "+reg=input_dropout")
    signals = torch.rand(2000, 2, 20)
    dropped = state.stack.batch(Batch(signals, signals, signals)).inputs != signals
    assert torch.equal(dropped.any(2), dropped.all(2))
    assert dropped.float().mean((0, 2)).tolist() == pytest.approx([0.1, 0.1], abs=0.02)


def test_input_dropout_replaces_words_and_leaves_padding(tmp_path):
    state = state_of(*write_tokens(tmp_path / "ids.npz"), *MLP, "+reg=input_dropout", "reg.input_dropout.p=0.5")
    ids, seen = state.splits["train"].stored(), []
    state.stack.loss(lambda batch: Outcome(seen.append(batch.inputs), None), Batch(ids, ids, ids))
    embedded = state.model.embed(ids)
    is_word, dropped = ids[:, : embedded.shape[1]] != 0, (seen[0] != embedded).any(2)
    assert not dropped[~is_word].any() and dropped[is_word].float().mean().item() == pytest.approx(0.5, abs=0.15)
    assert (seen[0][dropped] == state.model.table.weight.mean(0)).all()


def test_the_gradient_penalty_of_tokens_is_that_of_their_embeddings(tmp_path):
    state = state_of(*write_tokens(tmp_path / "ids.npz"), *MLP, "+reg=gradient_penalty", "reg.gradient_penalty.lam=9")
    split, model = state.splits["train"], state.model
    embedded = model.embed(split.stored())
    total = F.cross_entropy(model(embedded), split.targets, reduction="sum")
    (gradient,) = torch.autograd.grad(total, embedded, create_graph=True)
    expected = (total + 9 * (gradient.square().sum(2) * embedded.detach().square().mean(2)).sum()) / 16
    loss = stacked_loss(state, whole_train_split(state)._replace(inputs=split.stored()))
    torch.testing.assert_close(*(torch.autograd.grad(x, model.table.weight) for x in (loss, expected)))
