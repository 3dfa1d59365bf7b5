import json
import shlex
import shutil
import signal
import sys

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error

import regbench
from regbench.cli.main import main
from regbench.studies.manifest import read_manifest
from regbench.studies.peers import BOOSTING, LINEAR, Peer, arrays, peer_figures
from regbench.studies.search.asked import parse_budget
from regbench.training.prepare import prepare
from tests.models.test_tabular import as_regression, write_table
from tests.runs.crashes import assert_same_run, killed_at, result_of, with_trouble
from tests.training.tiny import config_of, run_command

SMALL = ["model=mlp", "model.widths=[16]", "batch_size=32", "device=cpu", "workers=2"]
SEARCH = ["epochs=4", "+reg=dropout+weight_decay+mixup", "--trials=22"]
TABLE = ["dataset=synthetic", *SMALL, "epochs=4"]


def write_rows(path, shuffle_test=False, dev=500):
    rng = np.random.default_rng(0)
    arrays = {}
    for split, count in {"train": 64, "dev": dev, "test": 100}.items():
        arrays[f"x_{split}"] = x = rng.normal(size=(count, 6)).astype(np.float32)
        arrays[f"y_{split}"] = (x[:, 0] + x[:, 1] + rng.normal(size=count) > 0).astype(int)
    if shuffle_test:
        rng.shuffle(arrays["y_test"])
    np.savez(path, **arrays)
    return ["dataset=npz", f"dataset.path={path}", *SMALL]


def state_in(folder):
    return json.loads((folder / "tune.json").read_text())["state"]


def trials_in(folder):
    by_cell = read_manifest(folder / "tune.json").trials()
    return {(t["cell"], t["number"]): (t["setting"], t["status"], t["merits"]) for own in by_cell.values() for t in own}


def choices(folder):
    return trials_in(folder), state_in(folder)["finalists"], state_in(folder)["winner"]


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("rows") / "rows.npz")


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("tuned")
    assert main(["tune", *rows, *SEARCH, f"hydra.run.dir={folder}"]) == 0
    return folder


def test_the_printed_command_trains_the_best_run(tuned, tmp_path, capsys):
    assert main(["resume", str(tuned)]) == 0
    printed = capsys.readouterr().out
    assert "22 trials" in printed and "What mattered" in printed and "±" in printed
    winner = next(line for line in printed.splitlines() if line.startswith("Winner: regbench train "))
    run_command(tmp_path, *shlex.split(winner)[3:])
    assert_same_run(tuned / "best", tmp_path)
    assert [file.parent.name for name in ("events.*", "model.pt") for file in tuned.rglob(name)] == ["best"] * 2


def test_the_winner_is_best_on_dev_over_fresh_seeds_and_the_baseline_is_searched_hardest(tuned):
    trials, finalists, winner = choices(tuned)
    results = {name: [result_of(run) for run in (tuned / "finalists" / name).iterdir()] for name in finalists}
    means = {name: np.mean([r["metrics"]["dev"]["accuracy"] for r in runs]) for name, runs in results.items()}
    assert means[winner] == pytest.approx(max(means.values()))
    assert {result["config"]["seed"] for runs in results.values() for result in runs} == {1, 2, 3, 4, 5}
    cells = [cell for cell, _ in trials]
    assert max(cells, key=cells.count) == "none"
    rates = [setting["optimizer.lr"] for (cell, _), (setting, _, _) in trials.items() if cell == "none"]
    assert max(rates) / min(rates) >= 100


def test_a_gain_that_test_does_not_show_is_not_clear(tuned):
    assert set(regbench.results(tuned).groups.get("vs_baseline.verdict", [])) - {np.nan} <= {"not clear"}


def test_shuffled_test_labels_change_no_choice(tuned, tmp_path):
    shuffled = write_rows(tmp_path / "shuffled.npz", shuffle_test=True)
    assert main(["tune", *shuffled, *SEARCH, f"hydra.run.dir={tmp_path / 'tuned'}"]) == 0
    assert choices(tmp_path / "tuned") == choices(tuned)
    assert result_of(tmp_path / "tuned/best")["metrics"]["test"] != result_of(tuned / "best")["metrics"]["test"]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_killed_in_the_search_and_in_the_finals_it_resumes_to_the_same_winner(tuned, rows, tmp_path):
    assert killed_at(30, ["tune", *rows, *SEARCH, f"hydra.run.dir={tmp_path}"]) == -signal.SIGKILL
    assert 0 < len(trials_in(tmp_path)) < 22
    with (tmp_path / "trials.jsonl").open("a") as file:
        file.write('{"number": 21, "sett')
    assert killed_at(90, ["resume", tmp_path]) == -signal.SIGKILL
    assert choices(tmp_path)[1] and not choices(tmp_path)[2]
    assert main(["resume", str(tmp_path)]) == 0
    assert choices(tmp_path) == choices(tuned)
    assert_same_run(tmp_path / "best", tuned / "best")


def test_small_data_is_cross_validated_and_refit_reaches_only_the_winner(tmp_path, capsys):
    small = write_rows(tmp_path / "small.npz", dev=20)
    assert main(["tune", *small, "epochs=1", "refit=true", "--trials=2", f"hydra.run.dir={tmp_path / 't'}"]) == 0
    assert all(len(merits) == 5 for _, _, merits in trials_in(tmp_path / "t").values())
    assert len(list((tmp_path / "t/finalists/baseline").iterdir())) == 3 * 5
    best = result_of(tmp_path / "t/best")
    assert best["data"]["sizes"] == {"train": 84, "test": 100} and best["config"]["dataset"]["folds"] is None
    assert "early_stopping" not in capsys.readouterr().err


def test_on_a_table_it_starts_from_a_good_stack_and_ends_with_an_ensemble_beside_its_peers(tmp_path, capsys):
    table, folder = [*write_table(tmp_path / "table.csv"), "dataset.dev_size=30", "metric=loss"], tmp_path / "tuned"
    small = ["model.widths=[8]", "epochs=2", "batch_size=256", "workers=2", "--trials=2"]
    assert main(["tune", *table, *small, f"hydra.run.dir={folder}"]) == 0
    first, _, _ = trials_in(folder)["dropout+early_stopping+weight_decay", 0]
    assert (first["optimizer.lr"], first["reg.dropout.p"], first["reg.weight_decay.lam"]) == (0.01, 0.1, 0.3)
    winner = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("Winner: "))
    assert "model.ensemble=8 batch_size=2048" in winner
    run_command(tmp_path / "again", *shlex.split(winner)[3:])
    assert_same_run(folder / "best", tmp_path / "again")

    plan = prepare(config_of(*table))
    train, dev, (x, y) = (arrays(plan, split) for split in plan.data.splits.values())
    boosting = HistGradientBoostingClassifier(max_iter=1000, early_stopping=True, n_iter_no_change=20)
    theirs = {LINEAR: LogisticRegression().fit(*train), BOOSTING: boosting.fit(*train, X_val=dev[0], y_val=dev[1])}
    shown = repr(regbench.results(folder))
    for name, model in theirs.items():
        assert state_in(folder)["peers"][name]["test"] == pytest.approx(log_loss(y, model.predict_proba(x)), rel=1e-3)
        assert name in shown


def test_peers_answer_in_the_targets_units_and_boosting_says_when_its_time_ran_out(tmp_path):
    config = config_of(*as_regression(write_table(tmp_path / "table.csv", rows=300)))
    plan = prepare(config)
    train, test = plan.data.train, plan.data.test
    answers = Ridge().fit(arrays(plan, train)[0], train.targets).predict(arrays(plan, test)[0])
    rmse = peer_figures(Peer(LINEAR, config))[1]["test"]["rmse"]
    assert rmse == pytest.approx(root_mean_squared_error(test.targets, answers), rel=1e-4)
    assert "out of time after 25 rounds" in peer_figures(Peer(BOOSTING, config, seconds=0))[0]


def test_candidates_fit_the_data_and_the_model(tmp_path):
    assert (
        main(
            ["tune", "dataset=synthetic", "model=linear", "reg.max_norm.c=2", "--trials=2", f"hydra.run.dir={tmp_path}"]
        )
        == 0
    )
    candidates = state_in(tmp_path)["candidates"].keys()
    assert {"l1", "max_norm"} <= candidates and not candidates & {"dropout", "label_smoothing", "flip"}
    assert {"optimizer.lr", "epochs", "reg.l1.lam"} <= {knob["key"] for knob in state_in(tmp_path)["knobs"]}


def test_what_the_user_sets_stays_fixed_and_exclusive_kinds_never_meet(rows, tmp_path):
    given = ["+reg=dropout+mixup+ema+swa", "reg.mixup.alpha=0.3", "optimizer.lr=0.02", "epochs=2", "--base=noise"]
    assert main(["tune", *rows, *given, "--trials=40", f"hydra.run.dir={tmp_path}"]) == 0
    settings = [setting for setting, _, _ in trials_in(tmp_path).values()]
    assert not {"optimizer.lr", "epochs", "reg.mixup.alpha", "reg.noise.std"} & set().union(*settings)
    assert all(setting["noise"] and not {"ema", "swa"} <= setting.keys() for setting in settings)
    assert any(sum(value is True for value in setting.values()) > 2 for setting in settings)


def test_it_stops_when_every_setting_has_been_tried(tmp_path, rows):
    fixed = ["+reg=dropout", "reg.dropout.p=0.1", "optimizer.lr=0.01", "epochs=1"]
    assert main(["tune", *rows, *fixed, "--budget=1h", f"hydra.run.dir={tmp_path}"]) == 0
    assert len(trials_in(tmp_path)) == 2


def test_time_spent_before_an_interruption_counts(tuned, tmp_path):
    saved = json.loads((tuned / "tune.json").read_text()) | {"seconds": 999.9, "runs": []}
    saved["state"] |= {"budget": 1000, "trials": None, "finalists": {}, "seeds": 0, "winner": None}
    (tmp_path / "tune.json").write_text(json.dumps(saved))
    shutil.copy(tuned / "trials.jsonl", tmp_path)
    assert main(["resume", str(tmp_path)]) == 0
    assert len(trials_in(tmp_path)) == 22


def test_it_says_so_when_every_trial_diverges(tmp_path, capsys):
    assert main(["tune", *TABLE, "optimizer.lr=1e20", "--trials=2", f"hydra.run.dir={tmp_path}"]) == 1
    messages = capsys.readouterr().err
    assert "No trial finished" in messages and "regbench resume" not in messages


def test_failed_trials_are_tried_again(tmp_path, rows, capsys):
    trouble, switch = with_trouble(tmp_path)
    arguments = [
        *rows,
        trouble[0],
        "epochs=4",
        "+reg=dropout",
        "--base=trouble",
        "reg.trouble.kind=raise",
        "--trials=2",
    ]
    assert main(["tune", *arguments, f"hydra.run.dir={tmp_path / 't'}"]) == 1
    assert f"regbench resume {tmp_path / 't'} --trust" in capsys.readouterr().err
    switch.unlink()
    assert main(["resume", str(tmp_path / "t"), "--trust"]) == 0
    assert [status for _, status, _ in trials_in(tmp_path / "t").values()] == ["finished"] * 2


def test_stopped_at_its_start_it_resumes_with_moved_data_but_no_other_teacher(tmp_path, capsys, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    rows, teacher, folder = [*write_rows(tmp_path / "rows.npz"), "epochs=2"], tmp_path / "teacher", str(tmp_path / "t")
    run_command(teacher, *rows)
    with monkeypatch.context() as patch:
        patch.setattr("regbench.studies.study.check_runs", interrupt)
        arguments = ["+reg=distill", f"reg.distill.teacher={teacher}", "--trials=2", f"hydra.run.dir={folder}"]
        assert main(["tune", *rows, *arguments]) == 130
    first = shutil.move(teacher, tmp_path / "first")
    run_command(teacher, *rows, "seed=1")
    assert main(["resume", folder]) == 2
    assert "reg.distill.teacher has changed" in capsys.readouterr().err
    shutil.copytree(first, teacher, dirs_exist_ok=True)
    moved = shutil.move(tmp_path / "rows.npz", tmp_path / "moved.npz")
    assert main(["resume", folder, f"dataset.path={moved}"]) == 0
    printed = capsys.readouterr().out
    assert f"dataset.path={moved}" in printed and "rows.npz" not in printed


@pytest.mark.parametrize("values", [["planted.Model"], [1]])
def test_a_saved_range_or_setting_cannot_name_a_class(tuned, tmp_path, values, capsys, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('it ran')")
    monkeypatch.syspath_prepend(tmp_path)
    saved = json.loads((tuned / "tune.json").read_text())
    saved["state"]["knobs"].append({"key": "model._target_", "values": values, "first": 0, "last": 0, "usual": 0})
    for setting in saved["state"]["finalists"].values():
        setting["model._target_"] = "planted.Model"
    (tmp_path / "tune.json").write_text(json.dumps(saved))
    assert main(["resume", str(tmp_path)]) == 2
    assert "damaged" in capsys.readouterr().err


def test_durations():
    assert list(map(parse_budget, ["90s", "10m", "1h30m", "1.5 H", "2min"])) == [90, 600, 5400, 5400, 120]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--budget=0.001s", "too short"),
        ("--budget=1m epochs=100000 model.widths=[512,512]", "too short"),
        ("--budget=10", "not a length of time"),
        ("--trials=1", "--trials 1"),
        ("+reg=flip+dropout", "flip cannot act"),
        ("+reg=none", "no regularizer to try"),
        ("+reg=dropout,mixup", "Join the candidates"),
        ("+reg=dropout reg.mixup.alpha=1", "no run has mixup"),
        ("optimizer.lr=0.1,0.2", "several values"),
        ("+reg=early_stopping refit=true", "refit=true trains on dev"),
    ],
)
def test_bad_input(tmp_path, arguments, words, capsys):
    assert main(["tune", *TABLE, *arguments.split(), f"hydra.run.dir={tmp_path / 'tuned'}"]) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "tuned").exists()


def test_a_refit_takes_the_threshold_that_the_finalists_chose(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 2))
    np.savez(tmp_path / "rare.npz", x=x, y=rng.random(4000) < 1 / (1 + np.exp(3 - 1.5 * x[:, 0])))
    data = ["dataset=npz", f"dataset.path={tmp_path}/rare.npz", "model=linear", "epochs=3", "+reg=l1", "workers=1"]
    assert main(["tune", *data, "optimizer.lr=0.1", "refit=true", "--trials=2", f"hydra.run.dir={tmp_path}/t"]) == 0
    best = result_of(tmp_path / "t/best")
    assert 0.02 < best["config"]["threshold"] < 0.25  # Balanced accuracy is best at the share of positives, 0.09.
    assert best["metrics"]["test"]["balanced_accuracy"] > 0.7


def test_a_winner_that_would_train_otherwise_as_an_ensemble_stays_one_network(tmp_path):
    table = [*write_table(tmp_path / "table.csv"), "dataset.dev_size=30", "model.widths=[8]", "epochs=1", "workers=1"]
    assert main(["tune", *table, "--base=sam", "+reg=dropout", "--trials=2", f"hydra.run.dir={tmp_path}/t"]) == 0
    assert result_of(tmp_path / "t/best")["config"]["model"]["ensemble"] == 1
