import base64
import json
import re

import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import regbench
from regbench.cli.main import main
from regbench.config.request import expand
from regbench.execution.checks import check_runs
from regbench.runs.evaluate import run_data
from regbench.studies.experiment import read_experiment
from tests.training.tiny import COMPOSER, write_images

EXPERIMENTS = sorted(COMPOSER.catalogue.groups["experiment"])
BRIEF = ["seed=0,1", "workers=1", "device=cpu"]


def run(folder, name, *overrides):
    assert main(["train", f"+experiment={name}", *overrides, f"hydra.sweep.dir={folder}"]) == 0
    return (folder / "report.html").read_text()


def drawn_text(page):
    return "".join(base64.b64decode(code).decode() for code in re.findall(r"svg\+xml;base64,([\w+/=]+)", page))


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_experiment_is_a_valid_sweep_whose_runs_stand_alone(name, tmp_path):
    stand_in = write_images(tmp_path / "data.npz", shape=(3, 32, 32))[:3] if name.startswith("cifar") else []
    request = expand([f"+experiment={name}", *stand_in, "seed=0"], composer=COMPOSER)
    keys = read_experiment(request.composition.study)
    assert request.multirun and len(request.runs) > 1 and keys.title and keys.claim
    check_runs([run for run in request.runs if not (keys.teacher and "distill" in run.stack)], {"kind": "workers"})
    alone = expand(request.runs[-1].overrides, composer=COMPOSER)
    assert not alone.multirun and alone.runs[0].config == request.runs[-1].config


def test_fits_are_drawn_and_a_resumed_experiment_ends_with_its_page(tmp_path, capsys):
    page = run(tmp_path, "curve_fit", *BRIEF, "epochs=3", "reg.l2.lam=0,0.1")
    assert "follows the noise" in page and "+experiment=curve_fit" in page and "one line a seed" in drawn_text(page)
    assert "The claim" in capsys.readouterr().out
    (tmp_path / "report.html").unlink()
    assert main(["resume", str(tmp_path)]) == 0 and (tmp_path / "report.html").read_text() == page


def test_the_constraint_and_the_penalty_both_give_the_ridge_solution(tmp_path, capsys):
    run(tmp_path, "constraint", *BRIEF, "+reg=l2,norm_constraint", "seed=0")
    assert "largest difference" in capsys.readouterr().out
    for folder in (file.parent for file in tmp_path.glob("*/model.pt")):
        model = regbench.load(folder)
        train = run_data(folder, model, trust=False).train
        x, y = train.stored().numpy(), train.targets[:, 0].numpy()
        ridge = make_pipeline(StandardScaler(), Ridge(alpha=0.3 * len(x))).fit(x, y)
        assert model.predict(x) == pytest.approx(ridge.predict(x), abs=0.01)


def test_the_teacher_trains_first_on_the_students_data(tmp_path, tiny_images, capsys):
    page = run(tmp_path, "distillation", *tiny_images, *BRIEF)
    results = {file.parent.name: json.loads(file.read_text()) for file in tmp_path.glob("*/result.json")}
    assert results["distill,seed=1"]["config"]["reg"]["distill"]["teacher"] == str(tmp_path / "teacher")
    assert len({result["environment"]["data_hash"] for result in results.values()}) == 1
    shown = capsys.readouterr().out
    assert all(f"{result['parameters']:,}" in shown for result in results.values()) and "the teacher: " in page


def test_every_run_is_attacked(tmp_path, tiny_images):
    page = run(tmp_path, "robustness", *tiny_images, *BRIEF, "epochs=1", "seed=0", "model.widths=[8]")
    stored = [json.loads(file.read_text()) for file in tmp_path.glob("*/eval.json")]
    assert [[attack["eps"] for attack in each["attacks"]] for each in stored] == [[0.025, 0.05, 0.1, 0.15]] * 4
    assert "radius of the attack" in drawn_text(page)


def test_overrides_that_spoil_the_picture_still_get_a_report(tmp_path, capsys):
    run(tmp_path, "curve_fit", *BRIEF, "dataset=synthetic", "epochs=1", "seed=0", "reg.l2.lam=0")
    assert "only for a regression with one input" in capsys.readouterr().err


def test_a_mistake_is_found_before_the_teacher_trains(tmp_path, capsys):
    assert main(["train", "+experiment=distillation", "batch_size=0", f"hydra.sweep.dir={tmp_path / 'sweep'}"]) == 2
    assert "batch_size=0" in capsys.readouterr().err and not any(tmp_path.iterdir())
