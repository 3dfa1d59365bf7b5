"""What people pass from Python that is nearly right: it works, or it is refused by name."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import cohen_kappa_score, fbeta_score
from torch import nn

import regbench
from tests.training.tiny import write_signals, write_tokens

X = np.random.default_rng(0).normal(size=(90, 4))
Y = X[:, 0] > 0
train = partial(regbench.train, epochs=1, quiet=True)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Probabilities(nn.Linear):
    def forward(self, x):
        return super().forward(x)[:, None].softmax(-1).squeeze(1)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"dataset": (pd.DataFrame(X), None)}, "dataset="),
        ({"dataset": {}}, "dataset="),
        ({"dataset": (X * np.nan, Y)}, "the data in dataset="),
        ({"folder": 3}, "folder="),
        ({"optimizer": partial(torch.optim.SGD)}, "a name or a class"),
        ({"dataset": (X, Y), "model": Probabilities(4, 2)}, "softmax"),
    ],
)
def test_it_is_refused_by_name(keys, words):
    with pytest.raises(regbench.BadInput, match=words):
        train(**keys)


def test_labels_in_a_data_frame_are_kept_as_written():
    run = train(dataset=pd.DataFrame({"x": X[:, 0], "y": ["1.1", "1.10", "1.2"] * 30}), target="y")
    assert sorted(run.model.classes) == ["1.1", "1.10", "1.2"]


@pytest.mark.parametrize("metric", [partial(fbeta_score, beta=2), cohen_kappa_score])
def test_scikit_learns_other_metrics_work_and_predict_refuses_nan(metric):
    run = train(dataset={"train": (X[:50], Y[:50]), "test": (X[50:], Y[50:])}, metric=metric)
    expected = metric(Y[50:], run.model.predict(X[50:]) == "True")
    assert run.metrics["test"][run.result["metric"]] == pytest.approx(expected)
    with pytest.raises(regbench.BadInput, match="Example 1 holds NaN"):
        run.model.predict(np.array([X[0], X[1] * np.nan]))


def test_predict_takes_signals_as_they_were_given(tmp_path):
    overrides = write_signals(tmp_path / "signals.npz", shape=(2, 20))
    arrays = {name: array.mT if array.ndim == 3 else array for name, array in np.load(tmp_path / "signals.npz").items()}
    np.savez(tmp_path / "signals.npz", **arrays)
    model = train(*overrides).model
    assert np.array_equal(model.predict_proba(arrays["x_test"]), model.predict_proba(arrays["x_test"].mT))


class WithPositions(nn.Module):
    def __init__(self, words):
        super().__init__()
        self.positions, self.words, self.head = nn.Embedding(64, 8), nn.Embedding(words, 8), nn.Linear(8, 3)

    def forward(self, ids):
        return self.head((self.positions(torch.arange(ids.shape[1])) + self.words(ids)).mean(1))


def test_the_embedding_of_the_ids_is_told_from_that_of_positions_and_must_hold_them(tmp_path):
    overrides = write_tokens(tmp_path / "ids.npz")
    assert train(*overrides, model=WithPositions(1000), reg="mixup").status == "finished"
    with pytest.raises(regbench.BadInput, match="20 rows, and the data has ids up to 29"):
        train(*overrides, model=WithPositions(20))


def test_a_comparison_marks_a_column_that_does_not_fit_and_never_shrinks(tmp_path):
    compare = partial(regbench.compare, "dataset.dev_size=20", dataset=(X, Y), epochs=1, folder="both", quiet=True)
    first = compare(model=["linear", "resnet18"], reg=["l1"], trials=np.int64(4), seeds=3, html="page.html")
    assert "does not fit" in repr(first) and "does not fit" in (tmp_path / "page.html").read_text()
    grown = compare(model=["linear", "resnet18"], reg=["l2"], trials=2, seeds=2).groups
    assert list(grown["trials"]) == [4] * 3 and list(grown["n"]) == [3] * 3


def test_a_misspelt_range_is_refused(tmp_path):
    (tmp_path / "reg").mkdir()
    text = "_target_: regbench.regularizers.hidden.Dropout\n_ranges_: {pp: {log: [0.1, 0.5]}}\np: 0.1\n"
    (tmp_path / "reg/mine.yaml").write_text(f"# @package reg.mine\n{text}")
    with pytest.raises(regbench.BadInput, match=r"Did you mean reg\.mine\.p\?"):
        regbench.compare("+reg=mine", dataset=(X, Y), config_dir=tmp_path)
