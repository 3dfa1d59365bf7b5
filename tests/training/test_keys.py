"""The keys that every training script has, each against plain torch."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import regbench
from regbench.errors import BadInput
from regbench.optim.muon import orthogonalized
from regbench.regularizers import Batch
from tests.training.tiny import finish, run_command, state_of, trained, weights_of, write_images

PLAIN = ["model=mlp", "model.widths=[16,16]", "norm=none", "schedule=constant", "optimizer.lr=0.01"]


def beside_torch(state, make_optimizer, before_step=lambda model: None):
    """Trains the state, and a copy of its model on the same batches with plain torch. Returns both's weights."""
    model = copy.deepcopy(state.model)
    optimizer = make_optimizer(model)

    def step(batch):
        def loss():
            optimizer.zero_grad()
            value = F.cross_entropy(model(batch.inputs), batch.targets)
            value.backward()
            before_step(model)
            return value

        optimizer.step(loss)

    finish(state, step)
    return [torch.nn.utils.parameters_to_vector(each.parameters()).detach() for each in (state.model, model)]


@pytest.mark.parametrize("name", ["RMSprop", "Adagrad", "NAdam", "AdamW", "SGD"])
def test_a_torch_optimizer_takes_its_own_steps_and_decays_only_when_asked(tiny_images, name):
    for lam in 0, 0.5:
        overrides = [f"optimizer._target_=torch.optim.{name}", "+reg=weight_decay", f"reg.weight_decay.lam={lam}"]
        state = state_of(*tiny_images, *PLAIN, *overrides, "reg.weight_decay.include_bias=true")
        ours, theirs = beside_torch(state, lambda m: getattr(torch.optim, name)(m.parameters(), 0.01, weight_decay=lam))  # noqa: B023
        assert torch.allclose(ours, theirs, atol=1e-5)


def test_its_arguments_are_passed_on_and_one_that_needs_a_closure_gets_it(tiny_images):
    state = state_of(*tiny_images, *PLAIN, "optimizer._target_=torch.optim.LBFGS", "+optimizer.max_iter=3")
    assert torch.allclose(
        *beside_torch(state, lambda m: torch.optim.LBFGS(m.parameters(), 0.01, max_iter=3)), atol=1e-5
    )


def test_l1_acts_under_an_optimizer_whose_reach_is_unknown(tiny_images):
    runs = (
        trained(*tiny_images, *PLAIN, "optimizer._target_=torch.optim.RMSprop", *reg)
        for reg in ([], ["+reg=l1", "reg.l1.lam=0.1"])
    )
    plain, penalized = (state.history[-1]["weights/l1"] for state in runs)
    assert penalized < plain / 2


def test_muon_moves_the_hidden_layers_as_torchs_does(tiny_images):
    state = state_of(*tiny_images, *PLAIN, "optimizer=muon", "steps=1", "epochs=auto")
    model = copy.deepcopy(state.model)
    hidden = [model.body[1].weight, model.body[5].weight]
    start, optimizer = (
        [weight.detach().clone() for weight in hidden],
        torch.optim.Muon(hidden, 0.01, 0, adjust_lr_fn="match_rms_adamw"),
    )
    finish(state, lambda batch: F.cross_entropy(model(batch.inputs), batch.targets).backward())
    optimizer.step()
    for ours, theirs, first in zip(
        [state.model.body[1].weight, state.model.body[5].weight], hidden, start, strict=True
    ):
        agreement = F.cosine_similarity((ours - first).flatten(), (theirs - first).flatten(), 0)
        assert agreement > 0.9  # torch's works in bfloat16
    singular = torch.linalg.svdvals(orthogonalized(torch.randn(30, 8, generator=torch.Generator().manual_seed(0))))
    assert singular.min() > 0.6 and singular.max() < 1.3


def test_clipping_is_torchs(tiny_images):
    state = state_of(*tiny_images, *PLAIN, "clip_norm=0.1")
    sgd = lambda model: torch.optim.SGD(model.parameters(), 0.01, 0.9, nesterov=True)  # noqa: E731
    ours, theirs = beside_torch(state, sgd, lambda model: torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1))
    assert torch.allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("stack", ["none", "mixup+sam+l2", "augmix reg.augmix.consistency=1"])
def test_a_batch_in_pieces_gives_the_whole_batchs_step(tiny_images, stack):
    whole, pieces = (trained(*tiny_images, *PLAIN, *f"+reg={stack}".split(), f"accumulate={n}") for n in (1, 3))
    assert torch.allclose(weights_of(whole), weights_of(pieces), atol=1e-5)


def test_starting_weights_are_loaded_checked_for_leaks_and_passed_on(tmp_path):
    data = [*write_images(tmp_path / "a.npz"), *PLAIN]
    run_command(tmp_path / "first", *data)
    saved, start = regbench.load(tmp_path / "first"), f"model.init_from={tmp_path / 'first'}"
    assert torch.equal(state_of(*data, start, "seed=5").model.body[1].weight, saved.network.body[1].weight)

    other = [*write_images(tmp_path / "b.npz", classes=2, seed=1), *PLAIN]
    run_command(tmp_path / "second", *other, start)
    assert set(regbench.load(tmp_path / "second").trained_on) > set(saved.trained_on)
    with np.load(tmp_path / "a.npz") as first:
        leaky = write_images(tmp_path / "c.npz", seed=2, x_test=first["x_train"][:8])
    for overrides, words in (
        ([*leaky, *PLAIN], "8 of this run's dev and test"),
        ([*data, "model.widths=[4]"], "another network"),
    ):
        with pytest.raises(BadInput, match=words):
            state_of(*overrides, start)


@pytest.fixture
def rare(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 3)).astype(np.float32)
    np.savez(tmp_path / "rare.npz", x=x, y=(rng.random(4000) < 1 / (1 + np.exp(4 - 1.5 * x[:, 0]))).astype(int))
    return x, ["dataset=npz", f"dataset.path={tmp_path / 'rare.npz'}", "dataset.class_weight=balanced", "model=linear"]


def test_under_class_weights_an_example_weighs_as_its_class_and_its_target_keeps_its_direction(rare):
    state, batches = state_of(*rare[1], "+reg=label_smoothing", "epochs=1"), list[Batch]()
    finish(state, batches.append)
    batch, weights = batches[0], state.plan.data.class_weights
    labels = state.splits["train"].targets[batch.indices]
    assert torch.allclose(batch.targets, F.one_hot(labels, 2) * 0.9 + 0.05)
    outputs = torch.randn(len(labels), 2)
    expected = (F.cross_entropy(outputs, labels, label_smoothing=0.1, reduction="none") * weights[labels]).mean()
    assert torch.allclose(state.plan.task.loss(outputs, batch.targets, batch.weights), expected)


def test_under_class_weights_the_probabilities_are_those_of_the_data(rare, tmp_path):
    x, overrides = rare
    run = regbench.train(*overrides, folder=tmp_path / "run", quiet=True)
    truth = 1 / (1 + np.exp(4 - 1.5 * x[:, 0]))
    assert run.model.predict_proba(x)[:, 1].mean() == pytest.approx(truth.mean(), abs=0.015)
    assert run.metrics["test"]["balanced_accuracy"] > 0.7


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("optimizer._target_=torch.optim.RMSprop +optimizer.alfa=1", "Did you mean alpha"),
        ("optimizer._target_=torch.optim.Adam +optimizer.weight_decay=0.1", "reg=weight_decay"),
        ("optimizer._target_=torch.optim.Muon", "optimizer=muon"),
        ("optimizer._target_=torch.optim.SparseAdam", "dense gradients"),
        ("optimizer=muon model=linear", "has none"),
        ("accumulate=9", "more pieces"),
        ("clip_norm=1e39", "too large"),
        ("metric=mae", "does not fit"),
    ],
)
def test_bad_input(tiny_images, overrides, words, tmp_path):
    with pytest.raises(BadInput, match=words):
        regbench.train(*tiny_images, *overrides.split(), folder=tmp_path / "run")
    assert not (tmp_path / "run").exists()
