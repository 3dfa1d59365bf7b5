import io
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from torch import nn

import regbench
from regbench.cli.main import main
from regbench.regularizers import Outcome, Regularizer
from tests.training.tiny import run_command

QUICK = {"epochs": 2, "device": "cpu", "quiet": True}
SMALL = {"model": {"choice": "mlp", "widths": [8]}, **QUICK}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 4)).astype(np.float32)
    return x, (x[:, 0] + rng.normal(size=200) > 0).astype(int)


@pytest.fixture
def frame(arrays):
    x, y = arrays
    colour = np.where(y == 1, "red", np.where(x[:, 3] > 0, "blue", "red"))
    price = (3 * x[:, 0] + x[:, 2]).round(2)
    return pd.DataFrame({"a": x[:, 0].round(3), "b": x[:, 1].round(3), "colour": colour, "price": price})


def same_weights(ours, theirs):
    ours, theirs = (torch.load(folder / "model.pt")["weights"] for folder in (ours, theirs))
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)


def scaled_loss(factor):
    """Its class cannot be imported, like one in a notebook."""

    @dataclass
    class Scaled(Regularizer):
        by: float = 0.5

        def loss(self, objective, model, batch):
            loss, outputs = objective(batch)
            return Outcome(factor * self.by * loss, outputs)

    return Scaled


def test_it_gives_the_bits_of_the_command_line_and_leaves_the_process_as_it_was(tiny_images, tmp_path):
    run_command(tmp_path / "typed", *tiny_images, "+reg=mixup+dropout", "norm=group", "reg.mixup.alpha=0.3", "seed=4")
    torch.set_num_threads(3)
    random_state = torch.get_rng_state()
    with torch.no_grad():
        run = regbench.train(
            *tiny_images, reg=["mixup", "dropout"], norm="group", seed=np.int64(4), **{"reg.mixup.alpha": 0.3}
        )
    assert same_weights(run.folder, tmp_path / "typed")
    assert torch.equal(torch.get_rng_state(), random_state) and torch.get_num_threads() == 3
    assert tmp_path.samefile(".")
    assert list(run.curves.index) == [1, 2, 3] and run.curves["loss/dev"].iloc[-1] == run.metrics["dev"]["loss"]


def test_a_frame_and_arrays_train_as_their_files_do(frame, arrays, tmp_path):
    frame.to_parquet("table.parquet")
    np.savez("arrays.npz", x=arrays[0], y=arrays[1])
    small = ["model=mlp", "model.widths=[8]", "epochs=2", "device=cpu"]
    run_command(tmp_path / "table", "dataset=csv", "dataset.path=table.parquet", "dataset.target=price", *small)
    run_command(tmp_path / "arrays", "dataset=npz", "dataset.path=arrays.npz", *small)
    for run in (
        regbench.train(dataset=frame, target="price", **SMALL),
        regbench.train(dataset=(frame.drop(columns="price"), frame["price"]), **SMALL),
    ):
        assert same_weights(run.folder, tmp_path / "table") and run.model.predict(frame).shape == (200,)
    for pair in arrays, tuple(map(torch.tensor, arrays)):
        assert same_weights(regbench.train(dataset=pair, **SMALL).folder, tmp_path / "arrays")


def test_given_splits_are_kept(arrays):
    x, y = arrays
    splits = {"train": (x[:100], y[:100]), "dev": (x[100:130], y[100:130]), "test": (x[130:], y[130:])}
    run = regbench.train(dataset=splits, **SMALL)
    assert run.result["data"]["sizes"] == {"train": 100, "dev": 30, "test": 70}
    assert np.mean(run.model.predict(x[130:]) == y[130:].astype(str)) == run.metrics["test"]["accuracy"]


def test_a_module_is_copied_and_its_model_opens_elsewhere_only_on_trust(arrays, tmp_path):
    class Net(nn.Sequential):
        pass

    module = Net(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 2))
    before = {name: value.clone() for name, value in module.state_dict().items()}
    run = regbench.train(dataset=arrays, model=module, **QUICK)
    assert all(torch.equal(value, before[name]) for name, value in module.state_dict().items())
    with pytest.raises(regbench.BadInput, match="trust"):
        regbench.load(run.folder)
    Path(run.config["model"]["_target_"]).unlink()
    model = f"regbench.load({str(run.folder)!r}, trust=True)"
    program = f"import regbench, numpy; print({model}.predict_proba(numpy.ones((1, 4)))[0, 0])"
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert float(printed) == pytest.approx(run.model.predict_proba(np.ones((1, 4)))[0, 0])


@pytest.mark.parametrize("forks", [True, False])
def test_a_local_class_reaches_the_workers_of_a_sweep(arrays, forks, monkeypatch):
    if not forks:
        monkeypatch.setattr("regbench.execution.workers.can_fork", lambda: False)
    study = regbench.sweep(dataset=arrays, reg=[[], [scaled_loss(1)(by=0.25)]], seed=[0, 1], workers=1, **SMALL)
    assert sorted(study.groups["label"]) == ["none", "scaled"] and list(study.runs["status"]) == ["finished"] * 4
    assert set(study.runs["reg.scaled.by"].dropna()) == {0.25}
    assert study.groups["dev.loss.mean"].nunique() == 2


def test_groups_have_the_columns_of_the_csv_and_a_study_shows_itself(tiny_images, capsys):
    study = regbench.sweep(*tiny_images, "+reg=none,mixup", "seed=0,1", model="mlp", folder="first", quiet=True)
    assert main(["report", "first", "--format", "csv"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(study.groups.columns) == list(printed.columns) == list(regbench.results("first").groups.columns)
    assert list(study.groups["test.loss.mean"]) == pytest.approx(list(printed["test.loss.mean"]))
    assert "mixup" in repr(study) and "<table" in study._repr_html_() and "<img" in study.best._repr_html_()


def test_an_edit_to_the_users_code_makes_another_group_and_the_same_code_is_reused(arrays):
    for factor, seeds in (1, [0, 1]), (1, [0, 1]), (2, [2, 3]):
        study = regbench.sweep(dataset=arrays, reg=scaled_loss(factor)(), seed=seeds, folder="edits", **SMALL)
    assert list(study.groups["n"]) == [2, 2] and len(list(study.folder.glob("*/result.json"))) == 4


def test_a_users_regularizer_is_searched_around_its_value(arrays):
    study = regbench.compare(
        dataset=arrays, reg=["dropout", scaled_loss(1)(by=0.5)], trials=4, seeds=2, **SMALL, **{"dataset.dev_size": 40}
    )
    rows = study.groups.set_index("label")
    assert sorted(rows.index) == ["dropout", "none", "scaled"] and rows["tuned"].all()
    tried = {
        trial["setting"]["reg.scaled.by"]
        for group in study.report.groups
        if group.label == "scaled"
        for trial in group.search.trials
    }
    assert 0.5 in tried and len(tried) > 1


def test_a_loss_and_a_metric_of_ones_own_lead_early_stopping_and_verdicts(arrays):
    x, _ = arrays
    data = x, 100 + 10 * x[:, 0] + np.random.default_rng(1).exponential(5, 200)

    def pinball(outputs, targets):
        return torch.maximum(0.9 * (targets - outputs), 0.1 * (outputs - targets)).mean()

    def worst(outputs, targets):
        return (outputs - targets).abs().max()

    keys = {"dataset": data, "model": "linear", "device": "cpu", "quiet": True}
    run = regbench.train(
        loss=pinball, metric=worst, reg="early_stopping", epochs=60, **keys, **{"reg.early_stopping.patience": 99}
    )
    with np.load(run.folder / "examples.npz") as saved:
        errors = saved["dev_prediction"] - saved["dev_target"]
    assert (
        run.metrics["dev"]["worst"]
        == pytest.approx(np.abs(errors).max())
        == pytest.approx(run.curves["worst/dev"].min())
    )
    standardized = torch.tensor(errors / run.model.schema.target_std[0])
    assert run.metrics["dev"]["loss"] == pytest.approx(float(pinball(standardized, 0 * standardized)), rel=1e-4)
    assert np.mean(regbench.train(loss=pinball, epochs=60, **keys).model.predict(x) > data[1]) == pytest.approx(
        0.9, abs=0.06
    )

    study = regbench.sweep(
        "reg.l2.lam=5", reg=[[], ["l2"]], seed=[0, 1, 2], metric=metrics.explained_variance_score, **keys
    )
    assert list(study.groups["label"]) == ["none", "l2"] and study.groups["vs_baseline.verdict"][1] == "hurts"


def test_tune_has_its_best_run(arrays):
    tuning = regbench.tune(dataset=arrays, reg=["dropout"], trials=3, **SMALL, **{"dataset.dev_size": 40})
    assert tuning.best.folder.name == "best" and tuning.best.model.predict(arrays[0]).shape == (200,)


class Locked(Regularizer):
    def __init__(self):
        self.lock = threading.Lock()

    def batch(self, batch, rng):
        return batch


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"dataset": (np.zeros((50, 2)), np.zeros(49))}, "50 inputs and 49 targets"),
        ({"dataset": pd.DataFrame({"a": range(50)})}, "needs target="),
        ({"dataset": 7}, "takes a name"),
        ({"model": nn.Linear(4, 7)}, "7 output"),
        ({"model": nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 7))}, "7 output"),
        ({"model": nn.Linear(9, 2)}, "fails on inputs"),
        ({"reg": [Locked()]}, "cannot be sent to workers"),
        ({"reg": [print]}, "takes names"),
        ({"epoch": 3}, "Did you mean epochs"),
        ({"loss": lambda outputs, targets: outputs.gather(1, targets)}, "distributions"),
        ({"metric": lambda outputs, targets: 1.0}, "higher_is_better"),
        ({"folder": "."}, "holds something else"),
    ],
)
@pytest.mark.parametrize("function", [regbench.train, regbench.sweep])
def test_bad_input_is_raised_before_any_training(function, arrays, keys, words, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(regbench.BadInput, match=words):
        function(**{"dataset": arrays, **QUICK} | keys)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]
