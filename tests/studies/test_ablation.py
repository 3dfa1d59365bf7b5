import json
from collections import Counter

import pytest
from regbench.sweeps.ablation import plan_ablation

from regbench.cli.main import main
from regbench.config.compose import Composer

COMPOSER = Composer()


def test_the_base_is_in_every_row_and_a_list_multiplies_only_the_rows_that_have_it():
    overrides = ["+reg=dropout+flip", "+reg=mixup+cutmix", "reg.dropout.p=0.1,0.5"]
    runs = plan_ablation(overrides, "flip", None, COMPOSER).runs
    without = ["flip", "cutmix+flip", "flip+mixup", "cutmix+flip+mixup"]
    with_dropout = ["dropout+flip", "cutmix+dropout+flip", "dropout+flip+mixup", "cutmix+dropout+flip+mixup"]
    expected = dict.fromkeys(without, 5) | dict.fromkeys(with_dropout, 10)
    assert Counter("+".join(run.config["reg"]) for run in runs) == expected


@pytest.mark.parametrize(
    ("typed", "count", "seeds"), [([], 2, {0, 1}), (["seed=7"], 2, {7, 8}), (["seed=3,9"], None, {3, 9})]
)
def test_seeds(typed, count, seeds):
    assert {run.config["seed"] for run in plan_ablation(["reg=mixup", *typed], "none", count, COMPOSER).runs} == seeds


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "nothing to ablate"),
        ("+reg=mixup --base mixup", "nothing to ablate"),
        ("+reg=mixup,dropout", "dropout+mixup"),
        ("+reg=mixup --base crop,flip", "crop+flip"),
        ("+reg=mixup --base flipp", "Did you mean flip?"),
        ("+reg=mixup --seeds 0", "--seeds 0"),
        ("+reg=mixup --seeds 99999999999", "10,000"),
        ("+reg=mixup --seeds 3 seed=1,2", "disagree"),
        ("+reg=mixup seed=x", "seed=x"),
        ("+reg=mixup refit=true", "no dev"),
        ("+reg=mixup dataset.label_noise=0,0.3", "dataset.label_noise has several values"),
        ("+reg=mixup reg.dropout.p=0.1", "no run has dropout"),
        ("+reg=mixup --html page.txt", "report.html"),
    ],
)
def test_bad_input_is_refused_before_any_training(arguments, words, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["ablate", *arguments.split()]) == 2
    assert words in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_it_trains_and_finds_that_a_penalty_helps_a_sparse_regression(capsys, tmp_path):
    problem = [
        "dataset=synthetic",
        "dataset.train_size=30",
        "model=mlp",
        "model.widths=[]",
        "norm=none",
        "steps=60",
        "batch_size=30",
        "workers=1",
    ]
    folder = tmp_path / "ablation"
    arguments = [*problem, "+reg=l1", "reg.l1.lam=0.05,10", f"hydra.sweep.dir={folder}", "--seeds=3", "--format=json"]
    assert main(["ablate", *arguments]) == 0
    printed = capsys.readouterr().out
    (row,) = json.loads(printed)["ablation"]
    assert (row["with"]["strengths"], row["seeds"], row["verdict"]) == ({"l1": "lam=0.05"}, 3, "helps")
    assert main(["report", str(folder), "--ablation", "--format=json"]) == 0
    assert capsys.readouterr().out == printed
    assert main(["report", str(folder), "--ablation"]) == 0
    table = capsys.readouterr().out
    assert main(["resume", str(folder)]) == 0
    assert capsys.readouterr().out.startswith(table)
