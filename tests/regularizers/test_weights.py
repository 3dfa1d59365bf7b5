import numpy as np
import pytest
import torch
from sklearn.datasets import load_diabetes
from sklearn.linear_model import ElasticNet, Lasso, Ridge

from tests.training.tiny import finish, state_of, trained

ONE_PLAIN_STEP = ["epochs=1", "batch_size=16", "optimizer.momentum=0", "optimizer.lr=0.1", "schedule=constant"]


@pytest.fixture(scope="module")
def diabetes(tmp_path_factory):
    """The standardized table, and the overrides of a full-batch linear fit to it."""
    x, y = load_diabetes(return_X_y=True)
    x, y = (x - x.mean(0)) / x.std(0), (y - y.mean()) / y.std()
    path = tmp_path_factory.mktemp("diabetes") / "data.npz"
    np.savez(path, x_train=x, y_train=y, x_dev=x[:4] + 1, y_dev=y[:4], x_test=x[:4] + 2, y_test=y[:4])
    data = ["dataset=npz", f"dataset.path={path}", "dataset.task=regression", "dataset.standardize=false"]
    return x, y, [*data, "model=linear", "batch_size=442", "epochs=500", "optimizer.lr=0.05"]


def coefficients(state):
    return state.optimizer.groups["weights"].parameters[0].detach().numpy()[0]


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize(
    ("overrides", "oracle"),
    [
        (["+reg=l1", "reg.l1.lam=0.05"], Lasso(0.05, tol=1e-10)),
        (["+reg=l1", "reg.l1.lam=22.1", "reg.l1.per_example=true"], Lasso(0.05, tol=1e-10)),
        (["+reg=l2", "reg.l2.lam=0.3"], Ridge(0.3 * 442)),
        (
            ["+reg=elastic_net", "reg.elastic_net.lam=0.2", "reg.elastic_net.alpha=0.3"],
            ElasticNet(0.2, l1_ratio=0.3, tol=1e-10),
        ),
    ],
)
def test_penalties_reach_scikit_learns_solution_and_zeros(diabetes, optimizer, overrides, oracle):
    x, y, base = diabetes
    ours, theirs = coefficients(trained(*base, *overrides, f"optimizer={optimizer}")), oracle.fit(x, y).coef_
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    np.testing.assert_array_equal(ours == 0, theirs == 0)


def test_the_objective_holds_the_penalty(diabetes):
    x, y, base = diabetes
    state = trained(*base, "+reg=elastic_net", "reg.elastic_net.lam=0.2", "epochs=200")
    w = coefficients(state)
    penalty = 0.2 * (0.5 * np.abs(w).sum() + 0.25 * np.square(w).sum())
    assert state.history[-1]["objective/penalty"] == pytest.approx(penalty, rel=1e-5)
    assert state.history[-1]["objective/train"] == pytest.approx(np.mean((x @ w - y) ** 2) / 2 + penalty, rel=1e-3)
    assert state.history[-1]["weights/sparsity"] == pytest.approx(np.mean(w == 0))
    assert state.history[-1]["weights/linf"] == pytest.approx(np.abs(w).max())


def test_the_constraint_reaches_the_ridge_solution_of_its_size(diabetes):
    x, y, base = diabetes
    ridge = Ridge(0.5 * 442).fit(x, y).coef_
    state = trained(*base, "+reg=norm_constraint", f"reg.norm_constraint.theta={np.square(ridge).sum()}")
    np.testing.assert_allclose(coefficients(state), ridge, atol=1e-3)


@pytest.mark.parametrize("included", [(), ("bias",), ("norm",), ("bias", "norm")])
def test_one_step_of_decay_follows_the_formula(tiny_images, included):
    base = [*tiny_images, "model=mlp", "model.widths=[8]", *ONE_PLAIN_STEP]
    flags = [f"reg.weight_decay.include_{kind}=true" for kind in included]
    initial = dict(state_of(*base).model.named_parameters())
    plain = dict(trained(*base).model.named_parameters())
    decayed = dict(trained(*base, "+reg=weight_decay", "reg.weight_decay.lam=0.5", *flags).model.named_parameters())
    kinds = {"body.1.weight": "weight", "body.2.weight": "norm", "body.2.bias": "norm"}
    kinds |= {"body.5.weight": "weight", "body.5.bias": "bias"}
    assert kinds.keys() == initial.keys()
    for name, kind in kinds.items():
        lam = 0.5 if kind in ("weight", *included) else 0
        torch.testing.assert_close(decayed[name], plain[name] - 0.1 * lam * initial[name])


def test_the_default_decay_follows_the_optimizer(tiny_images):
    assert state_of(*tiny_images, "+reg=weight_decay").optimizer.groups["weights"].decay == 5e-4
    assert state_of(*tiny_images, "+reg=weight_decay", "optimizer=adamw").optimizer.groups["weights"].decay == 0.05


def test_max_norm_caps_each_units_incoming_weights(tiny_images):
    base = [*tiny_images, "model=cnn", *ONE_PLAIN_STEP]
    free, capped = trained(*base), finish(state_of(*base, "+reg=max_norm", "reg.max_norm.c=0.57"))
    for loose, tight in zip(free.model.parameters(), capped.model.parameters(), strict=True):
        torch.testing.assert_close(tight, loose.renorm(2, 0, 0.57) if loose.ndim > 1 else loose)


def test_l1_under_adam_does_not_wipe_out_a_layer_that_has_had_no_gradient_yet(tiny_images):
    state = state_of(*tiny_images, "model=mlp", "optimizer=adam", "+reg=l1", "epochs=1", "batch_size=16")
    first, *_, last = state.optimizer.groups["weights"].parameters
    last.detach().zero_()  # as many libraries start their residual branches
    before = first.norm().item()
    finish(state)
    assert 0.8 * before < first.norm().item() < before
