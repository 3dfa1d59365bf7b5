import copy

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import regbench
from regbench.config.keys import with_values
from regbench.config.stored import NEW_IN_FORMAT_2, from_stored
from regbench.errors import BadInput
from regbench.models.dealing import DealtLinear
from regbench.models.export import export
from regbench.models.roles import parameters_by_role
from regbench.training.loop import train_epoch
from regbench.training.prepare import prepare
from tests.training.tiny import REGULARIZERS, config_of, finish, run_command, state_from, state_of, trained, weights_of

SMALL = ["model.widths=[16,16]", "epochs=2", "device=cpu"]


def write_table(path, rows=120, columns=("x", "wide", "colour")):
    """The label is a step in x, turned over for one colour. The amount is a staircase in x."""
    rng = np.random.default_rng(0)
    x, colour = rng.normal(size=rows), rng.choice(["red", "green", "blue"], rows)
    frame = pd.DataFrame({"x": x, "wide": rng.lognormal(size=rows), "colour": colour})[list(columns)]
    frame["label"] = np.where((x > 0) != (colour == "red"), "yes", "no")
    frame["amount"] = np.floor(2 * x) % 2 + rng.normal(0, 0.01, rows)
    frame.to_csv(path, index=False)
    return ["dataset=csv", f"dataset.path={path}", "dataset.target=label", "dataset.drop=[amount]"]


def as_regression(table):
    return [*table[:2], "dataset.target=amount", "dataset.drop=[label]"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("table") / "table.csv")


def choices(*overrides):
    config = prepare(config_of(*overrides)).config
    return [config[group]["choice"] for group in ("model", "norm", "optimizer")]


def test_auto_picks_it_for_a_table_and_what_is_typed_wins(table):
    assert choices(*table) == ["tabular", "none", "adamw"]
    assert choices(*table, "optimizer.momentum=0.5", "norm=layer") == ["tabular", "layer", "sgd"]
    assert choices(*table, "optimizer=adam") == ["tabular", "none", "adam"]
    for other in [*table, "model=mlp"], [*table, "dataset.standardize=false"], ["dataset=synthetic"]:
        assert choices(*other) == ["mlp", "batch", "sgd"]


def test_strengths_follow_the_model_and_are_recorded(table):
    def resolved(*overrides):
        config = prepare(config_of(*table, "+reg=dropout+weight_decay", "optimizer=adamw", *overrides)).config
        assert prepare(config).config == config
        return config["reg"]["dropout"]["p"], config["reg"]["weight_decay"]["lam"], config["optimizer"]["beta2"]

    assert resolved() == (0.1, 0.3, 0.95)
    assert resolved("model=mlp") == (0.5, 0.05, 0.999)
    assert resolved("reg.dropout.p=0.4", "reg.weight_decay.lam=2", "optimizer.beta2=0.9") == (0.4, 2, 0.9)


def test_a_format_1_config_still_gives_a_table_the_mlp(table):
    config = config_of(*table, "norm=batch", "optimizer=sgd")
    old = {key: value for key, value in config.items() if key not in NEW_IN_FORMAT_2}
    old["model"] = {"choice": "auto", "_target_": "regbench.models.simple.ByData", "widths": "auto", "init_std": None}
    assert prepare(from_stored(old, 1)).config == prepare(config_of(*table, "model=mlp", "threshold=null")).config


def test_it_learns_a_staircase_that_the_mlp_cannot(tmp_path):
    stairs = as_regression(write_table(tmp_path / "stairs.csv", rows=400))
    ours, mlp = (trained(*stairs, model).history[-1]["r2/test"] for model in ("model=tabular", "model=mlp"))
    assert ours > 0.6 > mlp


@given(st.integers(1, 20), st.integers(1, 5))
def test_each_row_meets_the_layer_whose_turn_it_is(rows, hands):
    layer, x = DealtLinear(3, 2, hands), torch.randn(rows, 3)
    every_layer = torch.nn.functional.linear(x, layer.weight, layer.bias).view(rows, hands, 2)
    torch.testing.assert_close(layer(x), every_layer[range(rows), torch.arange(rows) % hands])


@pytest.mark.parametrize("is_regression", [False, True])
def test_scoring_averages_what_the_members_give_in_training(table, is_regression):
    state = trained(*(as_regression(table) if is_regression else table), *SMALL, "model.ensemble=3")
    rows = state.splits["test"].stored()
    members = state.model.train()(rows.repeat_interleave(24, 0)).view(len(rows), 24, -1)
    assert members.std(1).min() > 0
    expected = members.mean(1) if is_regression else members.softmax(2).mean(1).log()
    torch.testing.assert_close(state.model.eval()(rows), expected)


def test_a_network_of_an_ensemble_gets_the_gradient_that_it_would_get_alone(table):
    together, alone = (state_of(*table, *SMALL, f"model.ensemble={count}") for count in (2, 1))

    def of_first_network(name, values):
        if name.startswith(("body.multipliers", "body.layers.8")):  # These belong to members, which alternate.
            return values.unflatten(0, (16, -1))[::2].flatten(0, 1)
        return values[: len(values) // 2]

    alone.model.load_state_dict({name: of_first_network(name, x) for name, x in together.model.state_dict().items()})
    rows = together.splits["train"].stored()[:32]
    together.model.train()(rows).square().mean().backward()
    alone.model.train()(rows[::2]).square().mean().backward()
    for name, parameter in together.model.named_parameters():
        torch.testing.assert_close(of_first_network(name, parameter.grad), alone.model.get_parameter(name).grad)


def test_bins_hold_equal_shares_of_train_and_a_wild_cell_does_no_more_than_a_large_one(table):
    state = trained(*table, *SMALL)
    model, rows = state.model.eval(), state.splits["train"].stored()
    z = ((rows - model.mean) / model.std)[:, 0]
    embedding = model.body.embedding
    lower_edges = (-embedding.offsets / embedding.slopes)[0, :, 0]
    quantiles = (z / (1 + z**2 / 9).sqrt()).quantile(torch.arange(32) / 32, interpolation="nearest")
    torch.testing.assert_close(lower_edges, quantiles, atol=1e-4, rtol=0)
    large, wild = (model(rows.index_fill(1, torch.tensor([0]), value)) for value in (1e3, 1e30))
    torch.testing.assert_close(large, wild, atol=1e-3, rtol=0)


def test_only_matrices_count_as_weights(table):
    model = state_of(*table, *SMALL).model
    names = {parameter: name.removeprefix("body.") for name, parameter in model.named_parameters()}
    weights = [names[parameter] for parameter in parameters_by_role(model)["weights"]]
    assert weights == ["embedding.of_bins", "embedding.of_waves", *(f"layers.{n}.weight" for n in (0, 4, 8))]
    assert len(model.hidden_layers) == 2


def test_it_takes_every_regularizer_that_the_mlp_takes(table, tmp_path, binding):
    run_command(tmp_path, *table, *SMALL)
    whole = config_of(*table, *SMALL, f"+reg={'+'.join(REGULARIZERS)}", *binding(*REGULARIZERS))
    whole = with_values(whole, {"reg.distill.teacher": str(tmp_path), "epochs": 3, "model.ensemble": 2})
    mlp, plain = config_of(*table, "model=mlp")["model"], weights_of(finish(state_from(whole | {"reg": {}})))
    for name in set(REGULARIZERS) - {"early_stopping"}:  # That one may keep the last epoch.
        config = whole | {"reg": {name: whole["reg"][name]}}
        try:
            prepare(config | {"model": mlp})
        except BadInput:
            continue
        weights = weights_of(finish(state_from(config)))
        assert weights.isfinite().all() and not torch.equal(weights, plain), name


@pytest.mark.parametrize("keys", ["norm=batch", "norm=layer", "norm=group", "optimizer=muon", "precision=bf16"])
def test_a_saved_ensemble_answers_as_it_was_scored(table, tmp_path, keys):
    result = run_command(tmp_path, *table, *SMALL, keys, "model.ensemble=2", "batch_size=21")
    test = state_of(*table).splits["test"]
    loss = torch.nn.functional.cross_entropy(regbench.load(tmp_path)(test.stored()), test.targets)
    assert loss.item() == pytest.approx(result["metrics"]["test"]["loss"], rel=1e-4)


@pytest.mark.parametrize(("suffix", "networks"), [(".onnx", 2), (".pt2", 1)])
def test_it_exports(table, tmp_path, suffix, networks):
    run_command(tmp_path, *table, *SMALL, f"model.ensemble={networks}")
    model, rows = regbench.load(tmp_path), state_of(*table).splits["test"].stored()
    file = tmp_path / f"model{suffix}"
    file.write_bytes(export(copy.deepcopy(model), suffix)[0])
    if suffix == ".onnx":
        answers = torch.tensor(onnxruntime.InferenceSession(file).run(None, {"inputs": rows.numpy()})[0])
    else:
        answers = torch.export.load(file).module()(rows)
    torch.testing.assert_close(answers, model(rows), atol=1e-4, rtol=0)


def test_a_table_of_categories_alone_trains(tmp_path):
    categories = write_table(tmp_path / "colours.csv", columns=["colour"])
    assert weights_of(trained(*categories, *SMALL, "+reg=l1+max_norm")).isfinite().all()


def test_an_epoch_reads_no_value_from_the_device(table, on_meta):
    assert train_epoch(state_of(*table, *SMALL, "model.ensemble=2"), lambda batch: None).is_meta


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("batch_size=4", "8 members"),
        ("model=tabular dataset.standardize=false", "needs standardized inputs"),
        ("model.ensemble=2 dataset.standardize=false", "only for a table"),
    ],
)
def test_bad_input(table, keys, words):
    with pytest.raises(BadInput, match=words):
        prepare(config_of(*table, *keys.split()))
