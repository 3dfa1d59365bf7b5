"""Files as release 0.1.0 wrote them still open whole."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from regbench.cli.main import main
from tests.training.tiny import state_of

STORED = Path(__file__).parent / "format_1"


def recorded(run):
    return json.loads((STORED / run / "result.json").read_text())["metrics"]["test"]


@pytest.mark.parametrize(("run", "place"), [("images", []), ("table", [f"dataset.path={STORED / 'table.csv'}"])])
def test_a_model_scores_as_it_did_on_the_same_split(run, place, tmp_path, capsys):
    assert main(["eval", str(shutil.copytree(STORED / run, tmp_path / run)), *place, "--json"]) == 0
    clean = json.loads(capsys.readouterr().out)["clean"]
    assert {name: clean[name] for name in recorded(run)} == pytest.approx(recorded(run), rel=1e-3)


def test_runs_are_reported(capsys):
    assert main(["report", str(STORED), "--format", "json"]) == 0
    losses = [group["test"]["loss"]["mean"] for group in json.loads(capsys.readouterr().out)["groups"]]
    assert sorted(losses) == pytest.approx(sorted(recorded(run)["loss"] for run in ("images", "table", "visits")))


def test_a_policy_applies(tiny_images):
    state = state_of(*tiny_images, "+reg=autoaugment", f"reg.autoaugment.policy={STORED / 'policy.json'}")
    images = state.splits["train"].stored()
    assert torch.equal(state.stack.images(images.clone())[0], 255 - images)
