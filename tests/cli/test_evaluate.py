import json
import shutil
from itertools import pairwise

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import regbench
from regbench.cli.main import main
from tests.data.sources import load
from tests.data.tables import plants
from tests.training.tiny import run_command, write_images

FASHION = {"train_size": 1000, "dev_size": 300, "test_size": 500}


@pytest.fixture(scope="module")
def fashion_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fashion")
    run_command(folder, "model=mlp", "model.widths=[32]", "epochs=8", *(f"dataset.{k}={v}" for k, v in FASHION.items()))
    return folder


@pytest.fixture
def run(fashion_run, tmp_path):
    return shutil.copytree(fashion_run, tmp_path / "run")


@pytest.fixture
def evaluated(capsys):
    def evaluate(*arguments):
        capsys.readouterr()
        assert main(["eval", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return evaluate


def table_run(folder, target, *overrides):
    plants(300).dropna().to_csv(path := folder / "plants.csv", index=False)
    data = ["dataset=csv", f"dataset.path={path}", f"dataset.target={target}"]
    return run_command(folder / "run", *data, "epochs=5", "model=linear", *overrides), folder / "run", path


def textbook_accuracy(model, x, y, eps, norm, steps):
    """PGD as Madry et al. state it, or with one step FGSM."""

    def unit(v):
        return v.sign() if norm == "linf" else F.normalize(v.flatten(1), eps=1e-30).view_as(v)

    def project(v):
        return v.clamp(-eps, eps) if norm == "linf" else v.renorm(2, 0, eps)

    torch.manual_seed(0)
    attacked = x.clone() if steps == 1 else (x + project(torch.empty_like(x).uniform_(-eps, eps))).clamp(0, 1)
    for _ in range(steps):
        loss = F.cross_entropy(model(attacked.requires_grad_()), y, reduction="sum")
        moved = attacked.detach() + min(2.5 / steps, 1) * eps * unit(torch.autograd.grad(loss, attacked)[0])
        attacked = (x + project(moved - x)).clamp(0, 1)
    return (model(attacked).argmax(1) == y).float().mean().item()


def test_clean_figures_are_the_runs_and_the_temperature_comes_from_dev(run, evaluated):
    found, result = evaluated(run), json.loads((run / "result.json").read_text())
    assert {name: found["clean"][name] for name in result["metrics"]["test"]} == pytest.approx(
        result["metrics"]["test"]
    )
    model, data, temperature = regbench.load(run), load("fashion_small", **FASHION), found["calibrated"]["temperature"]

    def loss(split, temperature):
        return F.cross_entropy(model(split.stored() / 255) / temperature, split.targets).item()

    assert loss(data.dev, temperature) < min(loss(data.dev, temperature * factor) for factor in (0.98, 1.02))
    assert found["calibrated"]["loss"] == pytest.approx(loss(data.test, temperature), rel=1e-4)


@pytest.mark.parametrize(("method", "steps"), [("pgd", 20), ("fgsm", 1)])
@pytest.mark.parametrize(("norm", "radii"), [("linf", "0,2/255,8/255,0.1"), ("l2", "0,0.25,1,2")])
def test_attacks_match_an_independent_one_and_grow_with_eps(run, evaluated, method, steps, norm, radii):
    found = evaluated(run, "--attack", method, "--norm", norm, "--eps", radii)
    model, test = regbench.load(run), load("fashion_small", **FASHION).test
    accuracies = [attack["accuracy"] for attack in found["attacks"]]
    assert accuracies[0] == found["clean"]["accuracy"] and all(a > b for a, b in pairwise(accuracies))
    assert found["attack"] == found["attacks"][-1]
    for attack in found["attacks"][1:]:
        theirs = textbook_accuracy(model, test.stored() / 255, test.targets, attack["eps"], norm, steps)
        assert theirs - 0.03 <= attack["accuracy"] <= theirs + 0.01


def test_restarts_never_weaken_an_attack_nor_does_overconfidence(run, evaluated):
    attack = ["--attack", "pgd", "--steps", "3", "--eps", "0.06"]
    once, often = (evaluated(run, *attack, "--restarts", n)["attack"]["accuracy"] for n in (1, 8))
    assert often < once
    content = torch.load(run / "model.pt")
    for name in list(content["weights"])[-2:]:
        content["weights"][name] *= 1024  # softmax now rounds to exactly 0 and 1
    torch.save(content, run / "model.pt")
    assert evaluated(run, *attack)["attack"]["accuracy"] == pytest.approx(once, abs=0.03)


def test_an_attack_on_a_linear_regression_reaches_the_exact_worst_case(tmp_path, evaluated):
    result, run, path = table_run(tmp_path, "height")
    found, model = evaluated(run, "--attack", "pgd", "--eps", "0.3"), regbench.load(run)
    test, schema = load("csv", path=path, target="height").test, model.schema
    slopes = torch.autograd.functional.jacobian(model, test.stored(slice(1))).flatten() * torch.tensor(schema.std)
    slopes[list(schema.categorical)] = 0
    worst = (model(test.stored()) - test.targets).abs() + 0.3 * slopes.abs().sum()
    assert found["attack"]["rmse"] == pytest.approx(worst.square().mean().sqrt().item(), rel=0.01)
    assert found["clean"]["rmse"] == pytest.approx(result["metrics"]["test"]["rmse"]) and "calibrated" not in found


def test_findings_are_merged_stored_and_reported(run, evaluated, capsys):
    for arguments in ["--corruptions"], ["--attack", "fgsm"], ["--attack", "pgd"], ["--attack", "fgsm"], []:
        assert main(["eval", str(run), *arguments]) == 0
    shown = capsys.readouterr().out
    assert all(word in shown for word in ("Ankle boot", "pixelation", "fgsm", "temperature"))
    stored = json.loads((run / "eval.json").read_text())
    assert [(a["method"], a["eps"], a["steps"]) for a in stored["attacks"]] == [
        ("fgsm", 8 / 255, 1),
        ("pgd", 8 / 255, 20),
    ]
    by_kind = stored["corruptions"]["by_kind"]
    assert np.shape(list(by_kind.values())) == (6, 5)
    assert np.mean(list(by_kind.values())) == pytest.approx(stored["corruptions"]["accuracy"])
    assert stored["corruptions"]["accuracy"] < stored["clean"]["accuracy"]
    assert main(["report", str(run), "--format", "markdown"]) == 0
    assert "pgd-20" in capsys.readouterr().out


def test_other_data_is_prepared_alike_and_kept_apart(tmp_path, evaluated):
    _, run, _ = table_run(tmp_path, "kind")
    own = evaluated(run)["clean"]
    other = plants(50, seed=1).dropna()
    other[other.columns[::-1]].to_csv(tmp_path / "other.csv", index=False)
    expected = (regbench.load(run).predict(other) == other.kind).mean()
    assert evaluated(run, "--data", tmp_path / "other.csv")["clean"]["accuracy"] == pytest.approx(expected)
    stored = json.loads((run / "eval.json").read_text())
    assert stored["clean"] == own and list(stored["other_data"]) == [str(tmp_path / "other.csv")]
    (run / "result.json").unlink()
    assert "calibrated" not in evaluated(run, "--data", tmp_path / "other.csv")
    other.drop(columns="kind").to_csv(tmp_path / "other.csv", index=False)
    assert main(["eval", str(run), "--data", str(tmp_path / "other.csv")]) == 2


def test_changed_data_is_refused_and_moved_data_is_found(tmp_path, evaluated, capsys):
    run_command(run := tmp_path / "run", *write_images(tmp_path / "data.npz"), "refit=true")
    shutil.copy(tmp_path / "data.npz", tmp_path / "moved.npz")
    write_images(tmp_path / "data.npz", seed=1)
    assert main(["eval", str(run)]) == 2 and "has changed" in capsys.readouterr().err
    assert not (run / "eval.json").exists()
    assert evaluated(run, f"dataset.path={tmp_path / 'moved.npz'}").keys() == {"clean", "classes"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--eps 0.1", "--eps goes with --attack"),
        ("--attack fgsm --restarts 2", "--restarts goes with --attack pgd"),
        ("--attack pgd --eps much", "must be a number"),
        ("--attack pgd --eps 1e39", "--eps=1e39"),
        ("--attack pgd --eps inf", "--eps=inf"),
        ("--attack pgd --eps 8", "Try 8/255"),
        ("--attack pgd --steps 0", "at least 1"),
        ("--attack cw", "invalid choice"),
        ("--data nowhere.npz", "does not exist"),
        ("seed=1", "only the keys"),
    ],
)
def test_mistakes_are_named(run, line, message, capsys):
    assert main(["eval", str(run), *line.split()]) == 2 and message in capsys.readouterr().err


def test_a_damaged_file_is_made_anew_and_a_newer_one_is_left(run, evaluated):
    (run / "eval.json").write_text("{")
    assert evaluated(run)["clean"] == json.loads((run / "eval.json").read_text())["clean"]
    (run / "eval.json").write_text(newer := '{"format": 99, "attacks": [{}]}')
    assert main(["eval", str(run)]) == 2 and (run / "eval.json").read_text() == newer
