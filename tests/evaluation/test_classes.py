import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from sklearn import metrics

from regbench.evaluation import calibration
from tests.tasks.judging import task_with


def class_figures(logits, targets):
    return task_with(classes=logits.shape[1]).details(logits, targets)


def fit_temperature(logits, targets):
    return calibration.fit_temperature(task_with(classes=logits.shape[1]), logits, targets)


def scored(seed, classes, count=300):
    generator = torch.Generator().manual_seed(seed)
    logits = 2 * torch.randn(count, classes, generator=generator)
    return logits, logits.softmax(1).multinomial(1, generator=generator)[:, 0]


@given(st.integers(0, 10**6), st.integers(2, 9))
def test_figures_equal_scikit_learns(seed, classes):
    logits, targets = scored(seed, classes)
    logits[::3] = logits[0].clone()  # ties
    figures = class_figures(logits, targets)
    predictions, probabilities = logits.argmax(1), logits.double().softmax(1).numpy()
    assert figures["macro_f1"] == pytest.approx(metrics.f1_score(targets, predictions, average="macro"))
    average = "macro" if classes > 2 else "binary"
    expected = metrics.precision_recall_fscore_support(targets, predictions, average=average, zero_division=0)
    assert (figures["precision"], figures["recall"]) == pytest.approx(expected[:2])
    scores = probabilities if classes > 2 else probabilities[:, 1]
    assert figures["auc"] == pytest.approx(metrics.roc_auc_score(targets, scores, multi_class="ovr"))
    matrix = metrics.confusion_matrix(targets, predictions)
    assert figures["confusion"] == matrix.tolist()
    commonest = figures["commonest_errors"][0]
    np.fill_diagonal(matrix, 0)
    assert matrix[int(commonest["true"]), int(commonest["predicted"])] == commonest["count"] == matrix.max()
    top5 = pytest.approx(metrics.top_k_accuracy_score(targets, probabilities, k=5)) if classes > 5 else None
    assert figures.get("top5_accuracy") == top5


def test_absent_classes_are_left_out():
    logits, targets = torch.tensor([[2.0, 0, 0], [0, 2, 0]]), torch.tensor([0, 1])
    figures = class_figures(logits, targets)
    assert (figures["macro_f1"], figures["auc"], figures["commonest_errors"]) == (1, 1, [])
    assert np.isnan(class_figures(logits[:1], targets[:1])["auc"])


@given(st.integers(0, 10**6), st.floats(0.05, 20))
def test_the_temperature_is_scipys(seed, scale):
    logits, targets = scored(seed, 4)
    loss = torch.nn.functional.cross_entropy
    best = minimize_scalar(lambda log: loss(logits.double() * scale / np.exp(log), targets).item(), bounds=(-6, 6))
    assert fit_temperature(logits * scale, targets) == pytest.approx(np.exp(best.x), rel=1e-3)


def test_a_dev_split_with_no_errors_does_not_make_the_model_certain():
    logits, _ = scored(0, 3)
    assert fit_temperature(logits, logits.argmax(1)) == 1
