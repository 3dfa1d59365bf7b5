import json
from collections import Counter

import pytest

from regbench.cli.main import main
from regbench.config.compose import Composer
from regbench.studies.grid import read_grid
from regbench.studies.search.asked import read_asked

COMPOSER = Composer()
SPARSE = ["dataset=synthetic", "dataset.train_size=30", "norm=none", "steps=60", "batch_size=30", "workers=1"]


def runs_of(overrides, base, seeds):
    return read_grid(overrides, read_asked(COMPOSER, None, None, base, None), seeds, COMPOSER, True).plain_runs()


def test_the_base_is_in_every_row_and_a_list_multiplies_only_the_rows_that_have_it():
    overrides = ["+reg=dropout+flip", "+reg=mixup+cutmix", "reg.dropout.p=0.1,0.5"]
    runs = runs_of(overrides, "flip", None)
    without = ["flip", "cutmix+flip", "flip+mixup", "cutmix+flip+mixup"]
    with_dropout = ["dropout+flip", "cutmix+dropout+flip", "dropout+flip+mixup", "cutmix+dropout+flip+mixup"]
    expected = dict.fromkeys(without, 5) | dict.fromkeys(with_dropout, 10)
    assert Counter("+".join(run.config["reg"]) for run in runs) == expected


@pytest.mark.parametrize(
    ("typed", "count", "seeds"), [([], 2, {0, 1}), (["seed=7"], 2, {7, 8}), (["seed=3,9"], None, {3, 9})]
)
def test_seeds(typed, count, seeds):
    assert {run.config["seed"] for run in runs_of(["reg=mixup", *typed], "none", count)} == seeds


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
        ("+reg=mixup+flip dataset=synthetic", "flip cannot act"),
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
    problem = [*SPARSE, "model=mlp", "model.widths=[]", "optimizer.lr=0.01"]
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


@pytest.mark.parametrize("fixed", [["optimizer.lr=0.01", "reg.l1.lam=0.05", "reg.noise.std=0.1"], ["--trials=3"]])
def test_each_model_gets_its_own_answers_and_open_keys_are_searched(capsys, tmp_path, fixed):
    arguments = [*SPARSE, "model=mlp,linear", "model.widths=[4]", "+reg=l1+noise", "--seeds=2", "--format=json"]
    assert main(["ablate", *arguments, *fixed, f"hydra.sweep.dir={tmp_path}"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert Counter(answer["column"] for answer in printed["ablation"]) == {"model=mlp": 5, "model=linear": 5}
    is_searched = fixed == ["--trials=3"]
    assert {group["tuned"] for group in printed["groups"]} == {is_searched}
    assert {answer["judged_on"] for answer in printed["ablation"]} == {"test" if is_searched else "dev"}


def test_a_part_that_needs_another_is_judged_within_the_stack_alone(capsys, tmp_path):
    fixed = ["model=mlp", "optimizer.lr=0.01", "reg.dropout.p=0.2", "reg.rdrop.alpha=1", f"hydra.sweep.dir={tmp_path}"]
    assert main(["ablate", *SPARSE, *fixed, "+reg=dropout+rdrop", "--seeds=2", "--format=json"]) == 0
    report = json.loads(capsys.readouterr().out)
    asked = {(answer["regularizer"], answer["question"]) for answer in report["ablation"]}
    assert asked == {("dropout", "alone"), ("all together", "alone"), ("rdrop", "within_stack")}
    assert [(cell["label"], cell["status"]) for cell in report["missing"]] == [("rdrop", "does not fit")]
