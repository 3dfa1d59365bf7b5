"""Files as release 0.1.0 wrote them still open whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import regbench
from regbench.cli.main import main
from tests.training.tiny import state_of

STORED = Path(__file__).parent / "format_1"
WHEN_FINISHED = json.loads((STORED / "when_finished.json").read_text())  # what that release made of the unfinished ones


def recorded(run):
    return json.loads((STORED / run / "result.json").read_text())["metrics"]["test"]


@pytest.mark.parametrize(("run", "place"), [("images", []), ("table", [f"dataset.path={STORED / 'table.csv'}"])])
def test_a_model_scores_as_it_did_on_the_same_split(run, place, tmp_path, capsys):
    assert main(["eval", str(shutil.copytree(STORED / run, tmp_path / run)), *place, "--json"]) == 0
    clean = json.loads(capsys.readouterr().out)["clean"]
    assert {name: clean[name] for name in recorded(run)} == pytest.approx(recorded(run), rel=1e-3)


def test_runs_are_reported(capsys):
    assert main(["report", *(str(STORED / run) for run in ("images", "table", "visits")), "--format", "json"]) == 0
    losses = [group["test"]["loss"]["mean"] for group in json.loads(capsys.readouterr().out)["groups"]]
    assert sorted(losses) == pytest.approx(sorted(recorded(run)["loss"] for run in ("images", "table", "visits")))


def test_a_policy_applies(tiny_images):
    state = state_of(*tiny_images, "+reg=autoaugment", f"reg.autoaugment.policy={STORED / 'policy.json'}")
    images = state.splits["train"].stored()
    assert torch.equal(state.stack.images(images.clone())[0], 255 - images)


def assert_figures(folder, expected):
    metrics = regbench.Run(folder).metrics
    for split, figures in expected.items():
        assert {name: metrics[split][name] for name in figures} == pytest.approx(figures, rel=1e-4)


@pytest.mark.parametrize("without", [None, "result.json"])
def test_an_interrupted_run_goes_on_from_its_checkpoint(tmp_path, capsys, without):
    folder = shutil.copytree(STORED / "interrupted", tmp_path / "run")
    if without:
        (folder / without).unlink()
    assert main(["resume", str(folder)]) == 0
    assert "Going on after epoch 2." in capsys.readouterr().err
    assert_figures(folder, WHEN_FINISHED["interrupted"])


def test_a_sweep_is_finished_and_its_old_and_new_runs_make_one_group(tmp_path):
    folder = shutil.copytree(STORED / "sweep", tmp_path / "sweep")
    finished = (folder / "none,seed=0" / "model.pt").read_bytes()
    assert main(["resume", str(folder)]) == 0
    assert (folder / "none,seed=0" / "model.pt").read_bytes() == finished
    for name, expected in WHEN_FINISHED["sweep"].items():
        assert_figures(folder / name, expected)
    overrides = regbench.Run(folder / "none,seed=0").result["overrides"]
    grown = regbench.sweep(*overrides, seed=2, folder=folder)
    assert dict(zip(grown.groups["stack"], grown.groups["n"], strict=True)) == {"none": 3, "l1": 2}


def test_a_finished_tuning_shows_its_winner_and_predicts(tmp_path, capsys):
    folder = shutil.copytree(STORED / "tuning", tmp_path / "tuning")
    files = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    assert main(["resume", str(folder)]) == 0
    assert "+reg=none optimizer.lr=0.04" in capsys.readouterr().out
    assert files == {file: file.read_bytes() for file in files}
    tuning = regbench.results(folder)
    assert list(tuning.groups["n"]) == [5, 5, 5]
    with np.load(folder / "best" / "examples.npz") as saved:
        inputs = state_of(*tuning.best.result["overrides"]).splits["test"].stored()
        assert tuning.best.model.predict(inputs) == pytest.approx(saved["test_prediction"][:, 0], abs=1e-5)


@pytest.mark.parametrize("name", ["interrupted_tuning", "tuning"])
def test_an_unfinished_tuning_keeps_its_trials_and_comes_to_an_end(tmp_path, name):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    shutil.rmtree(folder / "best", ignore_errors=True)
    before = (folder / "trials.jsonl").read_text()
    assert main(["resume", str(folder)]) == 0
    after = (folder / "trials.jsonl").read_text()
    assert after.startswith(before) and after.count("\n") <= 7
    assert regbench.results(folder).best.config["epochs"] == 4
    if name == "tuning":
        assert_figures(folder / "best", regbench.Run(STORED / name / "best").metrics)
