import json
import math
import shlex
import signal
import sys

import numpy as np
import pytest

import regbench
from regbench.cli.main import main
from regbench.config.request import expand
from regbench.studies.search.cell import Cell
from regbench.studies.search.knobs import Span, make_knob
from regbench.studies.search.trial import Order, Trial, run_trial
from tests.runs.crashes import killed_at, result_of
from tests.studies.test_tune import write_rows
from tests.training.tiny import COMPOSER, config_of, trained

SPARSE = ["dataset=synthetic", "model=linear", "batch_size=100", "device=cpu", "workers=2"]


def compared(capsys, folder, *arguments, status=0):
    capsys.readouterr()
    assert main(["compare", *arguments, f"hydra.sweep.dir={folder}", "--format=json"]) == status
    return {(group["column"], group["label"]): group for group in json.loads(capsys.readouterr().out)["groups"]}


def trials_in(folder):
    lines = map(json.loads, (folder / "trials.jsonl").read_text().splitlines())
    return sorted((str(line["setting"]), line["number"], line["dev"]) for line in lines)


def runs_in(folder):
    return sorted(str(file.parent.relative_to(folder)) for file in folder.rglob("result.json"))


def searched(knobs, merit, trials, seed=0, start=None):
    """A cell's search on a formula with noise."""
    cell, rng = Cell("", expand([], composer=COMPOSER).runs[0], knobs, None), np.random.default_rng(seed)
    for number in range(trials):
        trial = cell.propose(start).trial
        value = merit(trial.setting) + 0.02 * rng.normal()
        trial.status, trial.merit = ("finished", value) if math.isfinite(value) else ("diverged", None)
        cell.trials[number] = trial
    return cell


RATE = make_knob("optimizer.lr", Span("times", 0.01, 10), 0.05)
LENGTH = make_knob("epochs", Span("times", 0.15, 5, widens=False), 20)


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_a_noisy_peak_and_steers_clear_of_divergence(seed):
    peak = np.random.default_rng(seed).uniform([-3, 0.7], [-1.2, 1.8])

    def merit(setting):
        distance = np.log10([setting["optimizer.lr"], setting["epochs"]]) - peak
        return -np.sum(distance**2) if setting["optimizer.lr"] < 0.15 else -math.inf

    assert merit(searched([RATE, LENGTH], merit, 18, seed).best().setting) > -0.1


def test_a_best_value_at_an_edge_widens_the_range_or_is_marked():
    cell = searched([RATE, LENGTH], lambda s: math.log(s["epochs"]) - (math.log10(s["optimizer.lr"]) + 5) ** 2, 24)
    best = cell.best().setting
    assert 3e-6 <= best["optimizer.lr"] <= 3e-5 and best["epochs"] == 100 and cell.edges(best) == ["epochs"]


def test_a_trial_gives_the_runs_dev_figure_and_stops_only_if_far_behind_on_two_folds(tmp_path):
    overrides = [*write_rows(tmp_path / "rows.npz"), "epochs=3", "+reg=ema+early_stopping"]
    config = config_of(*overrides)
    assert run_trial(Order(Trial("", 0, {}), [config], [])).dev == trained(*overrides).selected()[1]["accuracy/dev"]
    for rival, status, folds in (0.99, "pruned", 2), (0.01, "finished", 4):
        trial = run_trial(Order(Trial("", 0, {}), [config] * 4, [rival] * 4))
        assert (trial.status, len(trial.merits)) == (status, folds)


def test_it_finds_the_gain_of_l1_on_sparse_data_and_grows_in_place(tmp_path, capsys):
    groups = compared(capsys, tmp_path, *SPARSE, "+reg=l1", "--trials=8", "--seeds=3")
    l1, none = groups["", "l1"], groups["", "none"]
    assert l1["tuned"] and none["tuned"] and l1["chosen"].keys() == {"optimizer.lr", "epochs", "reg.l1.lam"}
    assert (l1["vs_baseline"]["verdict"], l1["vs_baseline"]["judged_on"]) == ("helps", "test")
    assert result_of(tmp_path / l1["runs"][0])["config"]["reg"]["l1"]["lam"] == l1["chosen"]["reg.l1.lam"]
    assert main(["report", str(tmp_path), "--format=json"]) == 0
    assert json.loads(capsys.readouterr().out)["groups"] == list(groups.values())

    trials, logs = trials_in(tmp_path), {file: file.read_text() for file in tmp_path.rglob("train.log")}
    groups = compared(capsys, tmp_path, *SPARSE, "+reg=l2", "--seeds=4")
    assert {label: group["n"] for (_, label), group in groups.items()} == {"l1": 3, "l2": 4, "none": 4}
    assert set(trials) < set(trials_in(tmp_path)) and len(trials_in(tmp_path)) == 24
    assert logs == {file: file.read_text() for file in logs}


def test_columns_keep_what_is_set_and_mark_a_cell_that_does_not_fit_or_diverges(tmp_path, capsys):
    arguments = [*SPARSE, "model=linear,mlp", "model.widths=[4]", "epochs=2", "+reg=dropout,l2", "reg.l2.lam=1e30"]
    groups = compared(capsys, tmp_path, *arguments, "--trials=2", "--seeds=2")
    assert groups.keys() >= {("model=linear", "none"), ("model=mlp", "none"), ("model=mlp", "dropout")}
    assert groups["model=mlp", "dropout"]["chosen"].keys() == {"optimizer.lr", "reg.dropout.p"}
    assert main(["report", str(tmp_path)]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "no hidden units" in printed and "diverged" in printed


def test_test_labels_steer_nothing(tmp_path, capsys):
    for name in "plain", "shuffled":
        rows = write_rows(tmp_path / f"{name}.npz", shuffle_test=name == "shuffled")
        compared(capsys, tmp_path / name, *rows, "epochs=3", "+reg=dropout,noise", "--trials=6", "--seeds=2")
    assert trials_in(tmp_path / "plain") == trials_in(tmp_path / "shuffled")
    assert runs_in(tmp_path / "plain") == runs_in(tmp_path / "shuffled")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_killed_again_and_again_it_comes_to_the_same_answer(tmp_path, capsys):
    arguments = [*SPARSE, "epochs=3", "+reg=l1", "--trials=6", "--seeds=2"]
    whole = compared(capsys, tmp_path / "whole", *arguments)
    assert killed_at(8, ["compare", *arguments, f"hydra.sweep.dir={tmp_path / 'cut'}"]) == -signal.SIGKILL
    assert killed_at(20, ["resume", tmp_path / "cut"]) == -signal.SIGKILL
    assert main(["resume", str(tmp_path / "cut")]) == 0
    assert trials_in(tmp_path / "cut") == trials_in(tmp_path / "whole")
    resumed = regbench.results(tmp_path / "cut").groups
    assert list(resumed["test.rmse.mean"]) == [group["test"]["rmse"]["mean"] for group in whole.values()]


def test_a_gain_that_is_only_a_better_rate_gets_no_verdict(tmp_path, capsys, monkeypatch):
    """The baseline's search is made to fail, and the row's regularizer is too weak to do anything."""
    monkeypatch.setattr(
        Cell, "best", lambda cell, among=None: Trial("", 0, {"optimizer.lr": 0.01 if cell.spec.stack else 1e-4})
    )
    groups = compared(capsys, tmp_path, *SPARSE, "epochs=20", "+reg=noise", "reg.noise.std=1e-3", "--trials=2")
    assert groups["", "none"]["chosen"] == {"optimizer.lr": 0.01}
    assert groups["", "noise"]["vs_baseline"]["verdict"] == "not clear"


def test_a_regularizers_own_file_states_its_range_and_a_space_file_overrules_it(tmp_path, capsys):
    (tmp_path / "reg").mkdir()
    node = "_target_: regbench.regularizers.mixing.Noise\nstd: 0.1\n_ranges_: {std: {linear: [0.05, 0.25]}}\n"
    (tmp_path / "reg/jitter.yaml").write_text(f"# @package reg.jitter\n{node}")
    (tmp_path / "space.yaml").write_text("ranges: {reg.jitter.std: {log: [1, 2]}}")
    arguments = ["compare", *SPARSE, "+reg=jitter", f"--config-dir={tmp_path}", "--seeds=1", "--dry-run"]
    assert main(arguments) == main([*arguments, f"--space={tmp_path / 'space.yaml'}"]) == 0
    captured = capsys.readouterr()
    assert "reg.jitter.std from 0.05 to 0.25" in captured.err and "reg.jitter.std from 1 to 2" in captured.err
    assert [shlex.split(line)[-2] for line in captured.out.splitlines()[:2]] == ["+reg=none", "+reg=jitter"]


@pytest.mark.parametrize(
    ("arguments", "space", "words"),
    [
        ("+reg=l1 --budget=0.01s", "", "too short"),
        ("+reg=l1 epochs=100000", "", "A sound answer takes about"),
        ("+reg=l1,flip", "", "flip cannot act"),
        ("+reg=none", "", "nothing to compare"),
        ("+reg=l1 refit=true", "", "no dev"),
        ("+reg=l1", "ranges: {reg.l1.lam: {log: [1, 1]}}", "LOW below HIGH"),
        ("+reg=ema", "ranges: {reg.ema.decay: {linear: [0, 2]}}", "reg.ema.decay=2"),
        ("+reg=l1", "ranges: {reg.l1.lamb: {log: [1, 2]}}", "Did you mean"),
        ("", "candidates: [dropuot]", "Did you mean"),
        ("+reg=l1", "[", "not YAML"),
    ],
)
def test_bad_input(tmp_path, arguments, space, words, capsys):
    (tmp_path / "space.yaml").write_text(space or "{}")
    options = [f"--space={tmp_path / 'space.yaml'}", f"hydra.sweep.dir={tmp_path / 'compared'}"]
    assert main(["compare", *SPARSE, *arguments.split(), *options]) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "compared").exists()
