import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch

import regbench
from regbench.cli import export
from regbench.cli.main import main
from regbench.data.schema import Schema
from regbench.models.export import description
from tests.data.tables import plants
from tests.training.tiny import SMALL_WRN, run_command

WITHOUT_REGBENCH = """
import sys
sys.modules["regbench"] = None
import torch
for file in sys.argv[1:]:
    model = torch.export.load(file).module()
    for inputs, expected in torch.load(file + ".pairs"):
        torch.testing.assert_close(model(inputs), expected, atol=1e-4, rtol=0)
"""
MODELS = [
    ["model=cnn", "norm=group", "+reg=dropout"],
    [*SMALL_WRN, "norm=batch"],
    ["model=vit", "model.width=8", "model.depth=1"],
    ["model=timm", "model.name=test_resnet", "model.size=16", "norm=layer", "+reg=stochastic_depth"],
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, tiny_images):
    folders = [tmp_path_factory.mktemp("export") for _ in MODELS]
    for folder, overrides in zip(folders, MODELS, strict=True):
        run_command(folder, *tiny_images, *overrides, "epochs=1")
    return folders


def pairs_of(run):
    model = regbench.load(run).requires_grad_(False)
    return [(inputs := torch.rand(count, *model.schema.shape), model(inputs)) for count in (1, 2, 37)]


def in_onnx_runtime(file, inputs):
    return onnxruntime.InferenceSession(file).run(["outputs"], {"inputs": np.asarray(inputs, np.float32)})[0]


def test_programs_run_at_any_batch_size_without_regbench(runs):
    for run in runs:
        assert main(["export", str(run), str(run / "model.pt2")]) == 0
        torch.save(pairs_of(run), run / "model.pt2.pairs")
    subprocess.run([sys.executable, "-c", WITHOUT_REGBENCH, *(run / "model.pt2" for run in runs)], check=True)


@pytest.mark.parametrize("number", [0, 2])
def test_onnx_runs_at_any_batch_size(runs, number):
    assert main(["export", str(runs[number]), str(file := runs[number] / "model.ONNX")]) == 0
    for inputs, expected in pairs_of(runs[number]):
        assert np.abs(in_onnx_runtime(file, inputs) - expected.numpy()).max() < 1e-4
    described = json.loads((runs[number] / "model.ONNX.json").read_text())
    assert (described["inputs"]["shape"], described["classes"]) == (["batch", 3, 8, 10], ["0", "1", "2"])


def test_a_tables_description_is_enough_to_make_the_inputs(tmp_path):
    frame = plants()[["height", "soil", "seeds"]]
    frame.to_csv(tmp_path / "plants.csv", index=False)
    data = ["dataset=csv", f"dataset.path={tmp_path / 'plants.csv'}", "dataset.target=seeds", "dataset.task=regression"]
    run_command(tmp_path / "run", *data, "epochs=2")
    assert main(["export", str(tmp_path / "run"), str(tmp_path / "model.onnx")]) == 0
    columns = []
    for step in json.loads((tmp_path / "model.onnx.json").read_text())["preparation"]["columns"]:
        values = frame[step["name"]]
        if step["kind"] == "category":
            columns += [values == category for category in step["categories"]]
        else:
            columns += [values.fillna(step["fill"]), *[values.isna()] * step["flag_missing"]]
    predictions = in_onnx_runtime(tmp_path / "model.onnx", np.column_stack(columns))[:, 0]
    assert predictions == pytest.approx(regbench.load(tmp_path / "run").predict(frame), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "message"),
    [("model.pt", "unknown type"), ("model.onnx", "pip install"), ("nowhere/model.pt2", "cannot be written")],
)
def test_mistakes_are_named_and_nothing_is_written(runs, tmp_path, name, message, capsys, monkeypatch):
    monkeypatch.setattr(export, "find_spec", lambda package: None)
    assert main(["export", str(runs[0]), str(tmp_path / name)]) == 2
    assert message in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_the_description_says_how_deep_images_are_scaled():
    def meaning(**facts):
        schema = Schema(kind="images", shape=(1, 4, 4), classes=("a", "b"), mean=(0,), std=(1,), **facts)
        return description(schema)["inputs"]["meaning"]

    assert "divided by 65535" in meaning(pixels=True, preparation={"divide_by": 65535})
    assert "own units" in meaning(pixels=False) and "0 to 1" not in meaning(pixels=False)
