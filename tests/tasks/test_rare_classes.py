import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import regbench
from regbench.cli.main import main
from regbench.models.export import description
from regbench.tasks.metrics import METRICS
from regbench.tasks.thresholds import FROM_COUNTS, best_threshold
from tests.tasks.judging import judged, task_with

SKLEARN = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1": metrics.f1_score,
}


def drawn(seed, task, count=400):
    """Logits with ties, and targets that follow them. The last class or label is rare."""
    generator = torch.Generator().manual_seed(seed)
    logits = (1.5 * torch.randn(count, task.schema.outputs, generator=generator)).round(decimals=1)
    logits[:, -1] -= 2
    if task.schema.labels:
        return logits, logits.sigmoid().bernoulli(generator=generator)
    return logits, logits.softmax(1).multinomial(1, generator=generator)[:, 0]


@given(st.integers(0, 999))
def test_many_classes_have_macro_figures_only_when_asked(seed):
    logits, targets = drawn(seed, plain := task_with(classes=4))
    assert all(values.ndim == 1 for values in judged(plain, logits, targets).values())
    logits += torch.rand(logits.shape, generator=torch.Generator().manual_seed(seed))
    for name, theirs in {"auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}.items():
        task = task_with(classes=4, metric=name)
        expected = theirs(np.eye(4)[targets], logits.double().softmax(1))
        assert task.summarize(judged(task, logits, targets))[name] == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["auc", "average_precision", "f1"])
@pytest.mark.parametrize("kind", [{"classes": 2}, {"classes": 2, "positive": 0}, {"classes": 3}, {"labels": 3}])
def test_influences_give_the_bootstraps_error(metric, kind):
    task = task_with(**kind, metric=metric)
    examples = judged(task, *drawn(0, task, 600))
    samples = np.random.default_rng(0).integers(600, size=(300, 600))
    figures = [task.summarize({name: values[rows] for name, values in examples.items()})[metric] for rows in samples]
    influence = METRICS[metric].influence(task.to_store(examples))
    assert influence.std() / np.sqrt(600) == pytest.approx(np.std(figures), rel=0.15)
    assert np.corrcoef(influence[samples].mean(1), figures)[0, 1] > 0.97


@pytest.mark.parametrize("metric", FROM_COUNTS)
def test_a_clearly_better_threshold_is_the_best_of_all(metric):
    rng = np.random.default_rng(0)
    positive = rng.random(300) < 0.2
    probabilities = (0.1 + 0.15 * positive + rng.normal(0, 0.05, 300)).clip(0.01).round(2)
    figures = [SKLEARN[metric](positive, probabilities >= value) for value in np.unique(probabilities)]
    found = best_threshold(probabilities, positive, metric, 0.5)
    assert SKLEARN[metric](positive, probabilities >= found) == pytest.approx(max(figures))


def test_a_small_dev_does_not_harm_a_model_whose_plain_threshold_is_ideal():
    task, gains = task_with(classes=2, metric="accuracy", fits_threshold=True), []
    test = judged(task, *drawn(1000, task, 3000))
    for seed in range(100):
        decided = task.decide({"dev": judged(task, *drawn(seed, task, 60)), "test": test})[1]["test"]
        gains.append(np.mean(decided["prediction"] == test["target"]) - np.mean(test["prediction"] == test["target"]))
    assert np.mean(gains) > -0.001


def test_a_threshold_fitted_to_noise_does_not_flatter_dev():
    task, reported, flattered = task_with(classes=2, metric="balanced_accuracy", fits_threshold=True), [], []
    for seed in range(150):
        logits, targets = drawn(seed, task, 100)[0], (torch.arange(100) < 20).long()
        fitted, decided = task.decide({"dev": judged(task, logits, targets)})
        reported.append(task.summarize(decided["dev"])["balanced_accuracy"])
        flattered.append(fitted.summarize(judged(fitted, logits, targets))["balanced_accuracy"])
    assert np.mean(reported) == pytest.approx(0.5, abs=0.012)
    assert np.mean(flattered) > 0.52


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 2))
    return pd.DataFrame(x, columns=["a", "b"]).assign(y=np.where(x[:, 0] + rng.normal(size=2000) > 1.9, "bad", "good"))


def train(frame, folder, **keys):
    return regbench.train(dataset=frame, target="y", model="linear", epochs=4, folder=folder, **keys)


@pytest.mark.parametrize("keys", [{"metric": "f1"}, {"metric": "accuracy", "dataset.class_weight": "balanced"}])
def test_everything_uses_the_saved_threshold(frame, keys, tmp_path, capsys):
    run = train(frame, tmp_path / "run", **keys)
    model, described = run.model, description(run.model.schema)
    assert (described["positive"], described["threshold"]) == ("bad", model.schema.threshold)
    probabilities, predicted = model.predict_proba(frame)[:, 0], model.predict(frame) == "bad"
    assert np.array_equal(predicted, probabilities >= model.threshold)

    rows = np.load(run.folder / "examples.npz")["test_row"]
    truth = (frame.y == "bad").to_numpy()[rows]
    expected = {name: figure(truth, predicted[rows]) for name, figure in SKLEARN.items()}
    expected["average_precision"] = metrics.average_precision_score(truth, probabilities[rows])
    assert {name: run.metrics["test"][name] for name in expected} == pytest.approx(expected)

    assert main(["eval", str(run.folder)]) == 0
    found = json.loads((run.folder / "eval.json").read_text())
    expected |= {"precision": metrics.precision_score(truth, predicted[rows]), "ece": run.metrics["test"]["ece"]}
    expected["recall"] = metrics.recall_score(truth, predicted[rows])
    assert {name: found["clean"][name] for name in expected} == pytest.approx(expected, rel=1e-5)

    frame.to_csv(tmp_path / "new.csv", index=False)
    assert main(["predict", str(run.folder), str(tmp_path / "new.csv"), "--calibrated", "-o", f"{tmp_path}/p.csv"]) == 0
    written, odds = pd.read_csv(tmp_path / "p.csv"), probabilities / (1 - probabilities)
    assert np.array_equal(written.prediction == "bad", predicted)
    np.testing.assert_allclose(
        written["p(bad)"], 1 / (1 + odds ** (-1 / found["calibrated"]["temperature"])), rtol=1e-3
    )


def test_the_threshold_changes_no_weight_and_needs_dev(frame, tmp_path):
    fitted, plain = (train(frame, tmp_path / str(t), threshold=t, reg="early_stopping") for t in ("auto", None))
    torch.testing.assert_close(fitted.model.state_dict(), plain.model.state_dict(), rtol=0, atol=0)
    assert fitted.model.threshold < plain.model.threshold == 0.5
    assert fitted.metrics["test"]["balanced_accuracy"] > plain.metrics["test"]["balanced_accuracy"] + 0.1
    assert train(frame, tmp_path / "refit", refit=True).model.threshold == 0.5
    assert train(frame, tmp_path / "given", refit=True, threshold=0.2).model.threshold == 0.2


def test_eval_does_not_call_the_usual_loss_by_the_name_of_the_runs_own(frame, tmp_path, capsys):
    run = train(frame, tmp_path / "run", loss="torch.nn.MSELoss")
    capsys.readouterr()
    assert main(["eval", str(run.folder), "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["clean"].keys() & {"loss", "usual_loss"} == {"usual_loss"}
    assert "a function of your own" in printed.err
