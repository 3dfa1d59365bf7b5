"""A run on a table that today's defaults would read and split in another way keeps its own data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import regbench
from regbench.cli.main import main
from regbench.data.loading import load_data
from regbench.data.migration import from_format_1
from tests.data.sources import load

RUN, TABLE = (Path(__file__).parent / "format_1" / name for name in ("visits", "visits.csv"))
RESULT = json.loads((RUN / "result.json").read_text())
PREDICTIONS = pd.read_csv(RUN / "predictions.csv").prediction


def test_it_scores_as_it_did_on_the_same_split():
    data = load_data(from_format_1(RESULT["config"]["dataset"]) | {"path": str(TABLE)}, refit=False)
    model = regbench.load(RUN)
    assert (data.hash, data.source_hash) == (RESULT["environment"]["data_hash"], RESULT["data"]["source_hash"])
    assert data.schema.mean == pytest.approx(model.schema.mean)
    errors = model.predict(data.test.stored()).ravel() - data.test.targets.numpy().ravel()
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(RESULT["metrics"]["test"]["rmse"], rel=1e-4)
    assert load("csv", path=TABLE, target="level").resolved["group"] == "patient_id"


def test_it_predicts_as_it_did(tmp_path):
    assert main(["predict", str(RUN), str(TABLE), "--output", str(tmp_path / "new.csv")]) == 0
    assert np.allclose(pd.read_csv(tmp_path / "new.csv").prediction, PREDICTIONS, rtol=1e-4)
    assert np.allclose(regbench.load(RUN).predict(pd.read_csv(TABLE)).ravel(), PREDICTIONS, rtol=1e-4)
