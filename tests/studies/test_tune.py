import json
import shlex
import shutil
import signal
import sys
import time

import numpy as np
import pytest
from regbench.tune import budget, search
from regbench.tune.journal import Journal, read_journal
from regbench.tune.proposals import Proposals, usual_setting
from regbench.tune.space import fit_space
from regbench.tune.trial import Order, Trial, run_trial
from regbench.tune.wishes import parse_budget, read_wishes

from regbench.cli.main import main
from regbench.config.catalogue import PACKAGED
from regbench.errors import BadInput
from regbench.evaluation.scoring import Scorer
from tests.runs.crashes import assert_same_run, killed_at, result_of, with_trouble
from tests.training.tiny import COMPOSER, run_command, trained

SMALL = ["model=mlp", "model.widths=[16]", "epochs=4", "batch_size=32", "device=cpu", "workers=2"]
SEARCH = ["+reg=dropout+weight_decay+mixup", "--trials=22"]
TABLE = ["dataset=synthetic", *SMALL]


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


def space_of(*overrides, base="none", file=None):
    return fit_space(read_wishes(overrides, base, file, COMPOSER))[0]


def choices(folder):
    (journal := read_journal(folder)).read_trials()
    trials = {number: (trial.setting, trial.status, trial.merits) for number, trial in journal.trials.items()}
    return trials, journal.finalists, journal.winner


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


def test_the_winner_is_best_on_dev_over_fresh_seeds(tuned):
    trials, finalists, winner = choices(tuned)
    results = {name: [result_of(run) for run in (tuned / "finalists" / name).iterdir()] for name in finalists}
    means = {name: np.mean([r["metrics"]["dev"]["accuracy"] for r in runs]) for name, runs in results.items()}
    assert means[winner] == pytest.approx(max(means.values()))
    assert {result["config"]["seed"] for runs in results.values() for result in runs} == {1, 2, 3, 4, 5}
    plain = {
        s["optimizer.lr"]: merits[-1] for s, _, merits in trials.values() if not any(v is True for v in s.values())
    }
    assert len(plain) >= 4 and results["baseline"][0]["config"]["optimizer"]["lr"] == max(plain, key=plain.get)


def test_shuffled_test_labels_change_no_choice(tuned, tmp_path):
    shuffled = write_rows(tmp_path / "shuffled.npz", shuffle_test=True)
    assert main(["tune", *shuffled, *SEARCH, f"hydra.run.dir={tmp_path / 'tuned'}"]) == 0
    assert choices(tmp_path / "tuned") == choices(tuned)
    assert result_of(tmp_path / "tuned/best")["metrics"]["test"] != result_of(tuned / "best")["metrics"]["test"]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_killed_in_the_search_and_in_the_finals_it_resumes_to_the_same_winner(tuned, rows, tmp_path):
    assert killed_at(30, ["tune", *rows, *SEARCH, f"hydra.run.dir={tmp_path}"]) == -signal.SIGKILL
    assert 0 < len(choices(tmp_path)[0]) < 22
    with (tmp_path / "trials.jsonl").open("a") as file:
        file.write('{"number": 21, "sett')
    assert killed_at(90, ["resume", tmp_path]) == -signal.SIGKILL
    assert choices(tmp_path)[1] and not choices(tmp_path)[2]
    assert main(["resume", str(tmp_path)]) == 0
    assert choices(tmp_path) == choices(tuned)
    assert_same_run(tmp_path / "best", tuned / "best")


@pytest.mark.parametrize("name", ["dropout", "early_stopping", "ema"])
def test_a_trial_gives_the_runs_dev_figure_and_never_scores_test(rows, name, monkeypatch):
    space = space_of(*rows)
    spec = space.scored_run(setting := usual_setting(space, name), 7, None)
    expected = trained(*spec.overrides).selected()[1]["accuracy/dev"]
    scored, examples = set(), Scorer.examples
    monkeypatch.setattr(Scorer, "examples", lambda *given: scored.add(len(given[2])) or examples(*given))
    assert run_trial(Order(Trial(0, setting), [spec.config], [])).dev == expected
    assert scored == {2, 500}


def test_a_trial_is_pruned_only_when_far_behind(rows):
    space = space_of(*rows)
    config = space.scored_run(usual_setting(space), 0, None).config
    for rival, status, checks in (0.99, "pruned", 1), (0.01, "finished", 3):
        trial = run_trial(Order(Trial(0, {}), [config], [[rival] * 3] * 10))
        assert (trial.status, len(trial.merits)) == (status, checks)


def test_small_data_is_cross_validated_and_refit_reaches_only_the_winner(tmp_path, capsys):
    small = write_rows(tmp_path / "small.npz", dev=20)
    assert main(["tune", *small, "epochs=1", "refit=true", "--trials=2", f"hydra.run.dir={tmp_path / 't'}"]) == 0
    assert all(len(merits) == 5 for _, _, merits in choices(tmp_path / "t")[0].values())
    assert len(list((tmp_path / "t/finalists/baseline").iterdir())) == 3 * 5
    best = result_of(tmp_path / "t/best")
    assert best["data"]["sizes"] == {"train": 84, "test": 100} and best["config"]["dataset"]["folds"] is None
    assert "early_stopping" not in capsys.readouterr().err


def test_candidates_fit_the_data_and_the_model(rows, tiny_images):
    assert {"flip", "crop", "dropout"} <= space_of(*tiny_images).candidates.keys()
    linear = space_of("dataset=synthetic", "model=linear").candidates.keys()
    assert "l1" in linear and not linear & {"dropout", "label_smoothing", "flip", "stochastic_depth"}
    assert "max_norm" in space_of(*rows, "reg.max_norm.c=2").candidates
    assert "early_stopping" in space_of(*rows).candidates.keys() - space_of(*rows, "refit=true").candidates.keys()


def test_what_the_user_sets_stays_fixed_and_the_sampler_finds_the_rest(rows):
    given = ["+reg=dropout+mixup+ema+swa", "reg.mixup.alpha=0.3", "optimizer.lr=0.02"]
    space = space_of(*rows, *given, base="noise")
    proposals, tried = Proposals(space), []

    def merit(setting):
        return (1 - abs(setting["reg.dropout.p"] - 0.2) if setting["dropout"] else 0) - setting["mixup"]

    for number in range(50):
        tried.append(setting := proposals.next(number, tried, in_a_hurry=False))
        proposals.learn(Trial(number, setting, "finished", merits=[merit(setting)]))
        config = space.run(setting, {}).config
        assert config["optimizer"]["lr"] == 0.02 and config["reg"]["noise"]["std"] == 0.1
        assert config["reg"].get("mixup", {"alpha": 0.3})["alpha"] == 0.3 and not {"ema", "swa"} <= config["reg"].keys()
    assert max(map(merit, tried)) > 0.97 and np.mean([merit(setting) > 0 for setting in tried[25:]]) > 0.5


def test_it_stops_when_every_setting_has_been_tried(tmp_path, rows):
    fixed = ["+reg=dropout", "reg.dropout.p=0.1", "optimizer.lr=0.01", "epochs=1"]
    assert main(["tune", *rows, *fixed, "--budget=1h", f"hydra.run.dir={tmp_path}"]) == 0
    assert len(choices(tmp_path)[0]) == 2


def test_every_packaged_range_is_accepted(tiny_images, binding):
    names = {line.split(".")[1] for line in (PACKAGED / "tune.yaml").read_text().splitlines() if line[:6] == "  reg."}
    teacher = binding("distill")
    model = ["model=vit", "model.patch=2"]
    spans = space_of(*tiny_images, *model, f"+reg={'+'.join(names)}", *teacher).spans
    assert {key.split(".")[1] for key in spans} == names | {"lr"}


def test_a_space_file_replaces_entries(tmp_path, rows):
    file = tmp_path / "space.yaml"
    file.write_text("candidates: [l2, adversarial]\nranges:\n  reg.adversarial.steps: {linear: [1, 3]}\n")
    space = space_of(*rows, file=file)
    assert list(space.candidates) == ["l2", "adversarial"] and space.spans["reg.adversarial.steps"] == (1, 3, False, 3)
    for text, words in [
        ("ranges: {reg.dropout.p: {linear: [0, 2]}}", "reg.dropout.p=2"),
        ("ranges: {reg.dropout.p: {log: [0, 1]}}", "above 0"),
        ("ranges: {reg.dropuot.p: {log: [1, 2]}}", "Did you mean"),
        ("candidates: [dropuot]", "Did you mean"),
        ("[", "not YAML"),
    ]:
        file.write_text(text)
        with pytest.raises(BadInput, match=words):
            space_of(*rows, file=file)


@pytest.mark.parametrize(("seconds", "leaders", "seeds"), [(1, 4, 5), (10, 3, 4), (60, 1, 2)])
def test_the_finals_shrink_to_fit_the_budget(rows, tmp_path, seconds, leaders, seeds):
    space = space_of(*rows)
    space.scoring_cost = 1
    journal = Journal(tmp_path, space, 400, None, time.monotonic())
    for number, stack in enumerate([[], *([name] for name in space.candidates)]):
        journal.add(Trial(number, usual_setting(space, *stack), "finished", merits=[-number], seconds=seconds))
    finalists, count = budget.choose_finalists(journal, workers=2)
    assert ([trial.number for trial in finalists.values()], count) == (list(range(leaders + 1)), seeds)


def test_time_spent_before_an_interruption_counts(tuned, tmp_path):
    saved = json.loads((tuned / "tune.json").read_text()) | {"budget": 1000, "seconds": 999.9, "most_trials": None}
    (tmp_path / "tune.json").write_text(json.dumps(saved | {"finalists": {}, "seeds": 0, "winner": None}))
    (tmp_path / "trials.jsonl").write_text((tuned / "trials.jsonl").read_text())
    assert main(["resume", str(tmp_path)]) == 0
    assert len(choices(tmp_path)[0]) == 22 and read_journal(tmp_path).seeds == 2


def test_it_says_so_when_every_trial_diverges(tmp_path, capsys):
    assert main(["tune", *TABLE, "optimizer.lr=1e20", "--trials=2", f"hydra.run.dir={tmp_path}"]) == 1
    messages = capsys.readouterr().err
    assert "No trial finished" in messages and "regbench resume" not in messages


def test_failed_trials_are_tried_again(tmp_path, rows, capsys):
    trouble, switch = with_trouble(tmp_path)
    arguments = [*rows, trouble[0], "+reg=dropout", "--base=trouble", "reg.trouble.kind=raise", "--trials=2"]
    assert main(["tune", *arguments, f"hydra.run.dir={tmp_path / 't'}"]) == 1
    assert f"regbench resume {tmp_path / 't'} --trust" in capsys.readouterr().err
    switch.unlink()
    assert main(["resume", str(tmp_path / "t"), "--trust"]) == 0
    assert [status for _, status, _ in choices(tmp_path / "t")[0].values()] == ["finished"] * 2


def test_stopped_at_its_start_it_resumes_with_moved_data_but_no_other_teacher(tmp_path, capsys, monkeypatch):
    def interrupt(configs):
        raise KeyboardInterrupt

    rows, teacher, folder = write_rows(tmp_path / "rows.npz"), tmp_path / "teacher", str(tmp_path / "t")
    run_command(teacher, *rows)
    with monkeypatch.context() as patch:
        patch.setattr("regbench.tune.run.check_runs", interrupt)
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


@pytest.mark.parametrize("usual", ["planted.Model", 1])
def test_a_saved_range_or_trial_cannot_name_a_class(tuned, tmp_path, usual, capsys, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('it ran')")
    monkeypatch.syspath_prepend(tmp_path)
    saved = json.loads((tuned / "tune.json").read_text())
    saved["space"]["spans"]["model._target_"] = [0, 1, False, usual]
    (tmp_path / "tune.json").write_text(json.dumps(saved))
    trials = (tuned / "trials.jsonl").read_text()
    planted = '"setting": {"model._target_": "planted.Model", '
    (tmp_path / "trials.jsonl").write_text(trials.replace('"setting": {', planted) if usual == 1 else trials)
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
        ("hydra/launcher=submitit_slurm", "tune runs on this machine"),
        ("--trials=1", "--trials 1"),
        ("+reg=flip+crop", "No regularizer fits"),
        ("+reg=flip+dropout", "flip cannot act"),
        ("+reg=none", "no regularizer to try"),
        ("+reg=dropout,mixup", "Join the candidates"),
        ("+reg=dropout reg.mixup.alpha=1", "no run has mixup"),
        ("optimizer.lr=0.1,0.2", "several values"),
        ("+reg=early_stopping refit=true", "refit=true trains on dev"),
    ],
)
def test_bad_input(tmp_path, arguments, words, capsys, monkeypatch):
    monkeypatch.setattr(search, "SECONDS_TO_JUDGE_SPEED", 0.1)
    assert main(["tune", *TABLE, *arguments.split(), f"hydra.run.dir={tmp_path / 'tuned'}"]) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "tuned").exists()
