import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from regbench.data.schema import Schema
from regbench.tasks.kinds import task_for


def figures(outputs, targets, schema):
    task = task_for(schema)
    return task.summarize({name: values.numpy() for name, values in task.judge(outputs, targets).items()})


ROWS = {"kind": "rows", "shape": (1,), "mean": (0.0,), "std": (1.0,)}


@given(st.integers(0, 999), st.integers(2, 6))
def test_class_figures_equal_independent_ones(seed, classes):
    rng = np.random.default_rng(seed)
    logits = torch.from_numpy(rng.normal(0, 2, (200, classes)))
    labels = np.concatenate([np.arange(classes), rng.integers(0, 2, 200 - classes)])
    schema = Schema(classes=tuple(map(str, range(classes))), **ROWS)
    probabilities = logits.softmax(1).numpy()
    guesses, confidence = probabilities.argmax(1), probabilities.max(1)
    bins = [(confidence > low / 15) & (confidence <= (low + 1) / 15) for low in range(15)]
    expected = {
        "loss": metrics.log_loss(labels, probabilities),
        "accuracy": metrics.accuracy_score(labels, guesses),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, guesses),
        "ece": sum(b.mean() * abs((guesses == labels)[b].mean() - confidence[b].mean()) for b in bins if b.any()),
    }
    expected["f1"] = metrics.f1_score(labels, guesses, average="macro" if classes > 2 else "binary")
    if classes == 2:
        expected["auc"] = metrics.roc_auc_score(labels, probabilities[:, 1])
        expected["average_precision"] = metrics.average_precision_score(labels, probabilities[:, 1])
    assert figures(logits, torch.from_numpy(labels), schema) == pytest.approx(expected)


@given(st.integers(0, 999))
def test_regression_figures_are_in_the_targets_units(seed):
    rng = np.random.default_rng(seed)
    targets, outputs = rng.normal(100, 20, (50, 1)), rng.normal(0, 1, (50, 1))
    schema = Schema(classes=(), target_mean=(100.0,), target_std=(20.0,), **ROWS)
    rmse = metrics.root_mean_squared_error(targets, outputs * 20 + 100)
    expected = {"loss": (rmse / 20) ** 2 / 2, "rmse": rmse, "r2": metrics.r2_score(targets, outputs * 20 + 100)}
    expected["mae"] = metrics.mean_absolute_error(targets, outputs * 20 + 100)
    assert figures(torch.from_numpy(outputs), torch.from_numpy(targets), schema) == pytest.approx(expected)
