import math
from dataclasses import replace

import pytest

from regbench.models.simple import MLP
from regbench.training.defaults import default_batch_size, default_epochs
from tests.data.sources import load
from tests.training.tiny import trained


@pytest.mark.parametrize("rows", [2, 30, 140, 1000, 50_000, 1_000_000])
def test_a_table_of_any_size_gets_enough_steps_and_not_too_many(rows):
    data = replace(load("curve"), nominal_size=rows)
    batch_size = default_batch_size(data, MLP([8], None))
    assert 100 <= default_epochs(data, MLP([8], None), batch_size) * math.ceil(rows / batch_size) <= 20_000


def test_images_keep_their_defaults():
    data = load("fashion_small", train_size=50)
    assert (default_batch_size(data, MLP([8], None)), default_epochs(data, MLP([8], None), 128)) == (128, 20)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
def test_a_linear_model_fits_linear_data_under_any_optimizer(optimizer):
    assert trained("dataset=synthetic", "model=linear", f"optimizer={optimizer}").history[-1]["r2/train"] > 0.95
