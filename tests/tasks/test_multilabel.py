import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn import metrics
from torch.distributions import Bernoulli, kl_divergence

import regbench
from regbench.cli.main import main
from regbench.data.loading import load_data
from regbench.data.migration import from_format_1
from regbench.models.export import description
from tests.data.sources import load
from tests.tasks.judging import judged, task_with
from tests.training.tiny import REGULARIZERS, SMALL_WRN, config_of, trained, write_images

SPLITS = ("train", "dev", "test")
LABELS = ["red", "007", "très rare"]


@pytest.fixture(scope="module")
def frame():
    x = np.random.default_rng(0).normal(size=(600, 3))
    flags = x + np.random.default_rng(1).normal(0, 0.3, x.shape) > [-0.5, 0.3, 1.8]
    return pd.DataFrame(x, columns=["a", "b", "c"]).join(pd.DataFrame(flags.astype(int), columns=LABELS))


@pytest.fixture(scope="module")
def table(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("multilabel") / "table.csv"
    frame.assign(red=frame.red.map({0: "no", 1: "yes"})).to_csv(path, index=False)
    return path


def data_of(path, target, *overrides):
    config = config_of("dataset=csv", f"dataset.path={path}", f"dataset.target={target}", *overrides)
    return load_data(config["dataset"], refit=False)


@given(st.integers(0, 999))
def test_figures_and_losses_equal_independent_ones(seed):
    task, generator = task_with(labels=4), torch.Generator().manual_seed(seed)
    logits, others = torch.randn(2, 100, 4, generator=generator)
    targets = logits.sigmoid().bernoulli(generator=generator)
    expected = {
        "loss": metrics.log_loss(targets.ravel(), logits.sigmoid().ravel()),
        "f1": metrics.f1_score(targets, logits > 0, average="micro"),
        "auc": metrics.roc_auc_score(targets, logits),
        "average_precision": metrics.average_precision_score(targets, logits),
    }
    assert task.summarize(judged(task, logits, targets)) == pytest.approx(expected, rel=1e-5)
    assert task.loss(logits, targets).item() == pytest.approx(expected["loss"], rel=1e-5)
    divergence = kl_divergence(Bernoulli(logits=others), Bernoulli(logits=logits)).mean()
    torch.testing.assert_close(task.divergence(logits, others), divergence)
    members = torch.stack([logits, others], 1)
    torch.testing.assert_close(task.averaged(members).sigmoid(), members.sigmoid().mean(1))
    torch.testing.assert_close(task.smoothed(targets, 0.2), torch.where(targets > 0, 0.9, 0.1))


def test_each_label_has_its_share_of_every_split(table, frame):
    data = data_of(table, "[red,007,très rare]")
    assert (data.schema.labels, data.schema.shape, data.metric) == (tuple(LABELS), (3,), "f1")
    for split in data.splits.values():
        assert np.array_equal(split.targets, frame[LABELS].to_numpy()[split.origins])
        np.testing.assert_allclose(split.targets.sum(0), frame[LABELS].mean() * len(split), atol=2)


def test_a_run_is_scored_attacked_predicted_and_taught_from(table, frame, tmp_path):
    keys = {"dataset": frame, "target": LABELS, "model": "linear", "epochs": 8, "optimizer.lr": 0.5}
    run = regbench.train(**keys, reg=["mixup", "label_smoothing"], folder=tmp_path / "run")
    test = frame.iloc[np.load(run.folder / "examples.npz")["test_row"]]
    f1 = metrics.f1_score(test[LABELS], run.model.predict(test), average="micro")
    assert run.metrics["test"]["f1"] == pytest.approx(f1) and f1 > 0.85
    assert (description(run.model.schema)["classes"], run.model.threshold) == (LABELS, 0.5)

    assert main(["eval", str(run.folder), "--attack", "pgd", "--eps", "0,0.2,9"]) == 0
    found = json.loads((run.folder / "eval.json").read_text())
    unharmed, harmed, ruined = (attack["f1"] for attack in found["attacks"])
    assert found["clean"]["f1"] == unharmed == pytest.approx(f1) and f1 > harmed > 0.5 and ruined < 0.05
    assert main(["eval", str(run.folder), "--data", str(table)]) == 0

    assert main(["predict", str(run.folder), str(table), "-o", str(tmp_path / "new.csv")]) == 0
    written = pd.read_csv(tmp_path / "new.csv")
    np.testing.assert_allclose(written[[f"p({name})" for name in LABELS]], run.model.predict_proba(frame), rtol=1e-4)
    assert np.array_equal(written[LABELS], run.model.predict_proba(frame) >= 0.5)

    taught = {"reg": "distill", "reg.distill.teacher": run.folder, "reg.distill.alpha": 1}
    student = regbench.train(**keys, **taught, folder=tmp_path / "student").model
    np.testing.assert_allclose(student.predict_proba(frame), run.model.predict_proba(frame), atol=0.05)


@pytest.mark.parametrize("name", REGULARIZERS)
def test_a_regularizer_trains_on_labels_or_is_refused(name, binding, tmp_path):
    flags = {f"y_{split}": np.eye(3)[np.arange(8) % 3] + np.eye(3)[np.arange(8) % 2] > 0 for split in SPLITS}
    images = write_images(tmp_path / "images.npz", train=8, **flags)
    try:
        state = trained(*images, *SMALL_WRN, "epochs=2", f"+reg={name}", *binding(name))
    except regbench.BadInput:
        assert name in ("augmix", "distill", "rdrop")  # The teacher knows classes, and rdrop needs dropout.
    else:
        assert state.history[-1]["loss/train"] < 2


def test_several_amounts_are_a_regression_and_brackets_may_be_a_name(frame, tmp_path):
    frame.rename(columns={"c": "[kg]", "b": "[kg] net"}).to_csv(path := tmp_path / "table.csv", index=False)
    both = data_of(path, "[a,'[kg]']")
    np.testing.assert_allclose(both.test.targets, frame[["a", "c"]].to_numpy()[both.test.origins], rtol=1e-6)
    assert both.schema.task == "regression"
    for typed, meant in {"[kg]": "[kg]", "[kg] net": "[kg] net", "[a]": "a"}.items():
        assert data_of(path, typed).schema.preparation["target"] == meant


@pytest.mark.parametrize(
    ("changed", "overrides", "message"),
    [
        ({"red": lambda f: f.red.mask(f.index == 4, 2)}, [], "'red' .* is 2 in example 5"),
        ({"red": lambda f: f.red.map({0: "pale", 1: "dark"})}, [], "must be 0 or 1"),
        ({"copy": lambda f: 1 - f["007"]}, [], "'copy' is the target in another form"),
        ({}, ["dataset.task=classification"], "a class is one"),
        ({}, ["dataset.label_noise=0.1"], "needs classes"),
        ({}, ["dataset.target=[red,red]"], "twice"),
    ],
)
def test_bad_labels_are_refused(frame, changed, overrides, message, tmp_path):
    frame.assign(**changed).to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(regbench.BadInput, match=message):
        data_of(tmp_path / "table.csv", "[red,007]", *overrides)


def test_a_multi_hot_array_is_labels_except_in_a_format_1_run(frame, tmp_path):
    np.savez(path := tmp_path / "arrays.npz", x=frame[["a", "b"]], y=frame[LABELS].astype(bool))
    assert load("npz", path=path).schema.labels == ("0", "1", "2")
    node = config_of("dataset=npz", f"dataset.path={path}")["dataset"]
    del node["legacy"]
    assert load_data(from_format_1(node), refit=False).schema.task == "regression"


def test_images_take_labels_from_a_table(frame, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    rows = frame[LABELS][:30].rename(columns={"007": "round"}).assign(file=[f"{number}.png" for number in range(30)])
    for number, name in enumerate(rows.file):
        Image.new("L", (8, 8), number).save(photos / name)
    rows.to_csv(photos / "labels.csv", index=False)
    config = config_of(
        "dataset=folder", f"dataset.path={photos}", "dataset.target=[red,round]", f"dataset.root={tmp_path}"
    )
    train = load_data(config["dataset"], refit=False).train
    assert np.array_equal(train.targets, rows[["red", "round"]].to_numpy()[train.stored()[:, 0, 0, 0]])
