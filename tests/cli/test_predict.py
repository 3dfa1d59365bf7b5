import csv
import io

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import regbench
from regbench.cli.main import main
from regbench.spreadsheets import inert
from tests.data.sources import load
from tests.data.tables import plants


def trained(folder, *overrides):
    assert main(["train", "epochs=8", "threads=1", f"hydra.run.dir={folder / 'run'}", *overrides]) == 0
    return str(folder / "run")


def predicted(capsys, *arguments):
    capsys.readouterr()
    assert main(["predict", *map(str, arguments)]) == 0
    return capsys.readouterr().out


@pytest.fixture(scope="module")
def table_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    plants().replace({"tall": "=tall()"}).to_csv(path := folder / "plants.csv", index=False)
    return trained(folder, "dataset=csv", f"dataset.path={path}", "dataset.target=kind"), path


def test_a_table_gets_the_models_probabilities(table_run, capsys):
    run, path = table_run
    header, *rows = csv.reader(io.StringIO(predicted(capsys, run, path)))
    assert header == ["Plant ID", "prediction", "p(=tall())", "p(short)"]
    assert [row[0] for row in rows] == plants()["Plant ID"].tolist()
    expected = regbench.load(run)(load("csv", path=path, target="kind").train.store).softmax(1).detach()
    assert np.allclose([list(map(float, row[2:])) for row in rows], expected, atol=1e-6)
    assert [row[1] for row in rows] == [["'=tall()", "short"][best] for best in expected.argmax(1)]


def test_a_regression_is_in_the_targets_units(tmp_path, capsys):
    frame = pd.DataFrame({"x": np.linspace(0, 1, 200)}).assign(y=lambda frame: 500 * frame.x - 9000)
    frame.to_csv(tmp_path / "line.csv", index=False)
    run = trained(tmp_path, "dataset=csv", f"dataset.path={tmp_path / 'line.csv'}", "dataset.target=y", "norm=none")
    result = pd.read_csv(io.StringIO(predicted(capsys, run, tmp_path / "line.csv")))
    assert result.row.tolist() == list(range(1, 201)) and (result.prediction - frame.y).abs().mean() < 25


def test_images_for_a_named_set(tmp_path, capsys):
    run, images = trained(tmp_path, "model=mlp", "dataset.train_size=100"), load("fashion_small").test.stored(slice(5))
    (tmp_path / "new").mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image[0].numpy()).convert("RGB").save(tmp_path / "new" / f"@{number}.png")
    assert predicted(capsys, run, tmp_path / "new", "-o", tmp_path / "out.csv") == ""
    result = pd.read_csv(tmp_path / "out.csv")
    assert result.file.tolist() == [f"'@{number}.png" for number in range(5)]
    with torch.no_grad():
        assert np.allclose(result.iloc[:, 2:], regbench.load(run)(images / 255).softmax(1), atol=1e-6)


def test_bad_input_prints_and_overwrites_nothing(table_run, tmp_path, capsys):
    run, path = table_run
    plants().drop(columns="soil").to_csv(tmp_path / "short.csv", index=False)
    before = path.read_bytes()
    cases = {
        "no column 'soil'": [run, tmp_path / "short.csv"],
        "Did you mean short.csv": [run, tmp_path / "shirt.csv"],
        "is a folder": [run, tmp_path],
        "finished run": [tmp_path, path],
        "overwrites nothing": [run, path, "--output", path],
        "cannot be written": [run, path, "--output", tmp_path / "no/such.csv"],
    }
    capsys.readouterr()
    for message, arguments in cases.items():
        assert main(["predict", *map(str, arguments)]) == 2
        printed = capsys.readouterr()
        assert message in printed.err and not printed.out
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("text", "safe"),
    [("=1+1", "'=1+1"), (" +A1", "' +A1"), ("-2+3", "'-2+3"), ("a;=B1", "a;'=B1"), ("-1", "-1"), ("a-b", "a-b")],
)
def test_text_never_starts_a_formula(text, safe):
    assert inert(text) == safe
