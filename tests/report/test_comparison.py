"""Each method at its best: a comparison's folder, and a sweep with --best-of."""

import csv
import io
import json
import shlex
import shutil
import subprocess

import numpy as np
import pytest

from regbench.cli.main import main
from regbench.config.compose import Composer
from regbench.config.request import expand
from regbench.report.notebook import report_html
from regbench.report.page import compose_page
from regbench.report.study import study
from regbench.studies.grid import read_grid
from regbench.studies.search.asked import read_asked

MIXUP, DROPOUT, FLIP = {"mixup": {"alpha": 0.4}}, {"dropout": {"p": 0.5}}, {"flip": {"p": 0.5}}
RATE, SEEDS = "optimizer.lr", range(5)
TRIALS = [(0.1, 0.5), (0.01, 0.7), (1.0, None), (0.001, 0.6)]  # each one's rate and dev


class Written:
    """A comparison's manifest, as `regbench compare` writes it."""

    def __init__(self, world):
        self.world, self.cells, self.baselines = world, [], {}
        world.sizes = {"dev": 600, "test": 600}

    def cell(self, model, reg=None, control_skill=None, trials=4, edges=(), refusal=None, **options):
        """With `control_skill`, the baseline is that good at this row's rate."""
        cell = {"column": model, "heading": f"model={model}", "stack": sorted(reg or {}), "against": []}
        self.cells.append(cell)
        if refusal:
            cell["refusal"] = refusal
            return
        runs = self._runs(reg, model, 0.01, **options)
        self.baselines.setdefault(model, runs)
        if reg:
            other = self._runs(None, model, 0.02, skill=control_skill) if control_skill else self.baselines[model]
            cell["against"] = [{"stack": [], "control": [runs, other]}]
        strengths = {f"reg.{name}.{key}": value for name, node in (reg or {}).items() for key, value in node.items()}
        cell |= {"name": runs[0], "template": 0, "runs": runs, "knobs": [{"key": RATE}], "trials": trials}
        cell |= {"chosen": {RATE: 0.01} | strengths, "edges": list(edges), "exhausted": False}
        with (self.world.folder / "trials.jsonl").open("a") as log:
            for number, (rate, dev) in enumerate(TRIALS):
                trial = {"cell": runs[0], "number": number, "setting": {RATE: rate} | strengths, "dev": dev}
                print(json.dumps(trial), file=log)

    def save(self):
        state = {"ablation": False, "cells": self.cells, "earlier": []}
        (self.world.folder / "sweep.json").write_text(json.dumps({"kind": "comparison", "state": state, "runs": []}))

    def _runs(self, reg, model, rate, **options):
        return [folder.name for folder in self.world.runs(reg, SEEDS, model=model, optimizer__lr=rate, **options)]


@pytest.fixture
def comparison(world):
    written = Written(world)
    written.cell("mlp")
    written.cell("mlp", DROPOUT, skill=2, edges=["reg.dropout.p"])
    written.cell("mlp", MIXUP, skill=1.98)
    written.cell("mlp", FLIP, skill=0.3)
    written.cell("linear")
    written.cell("linear", DROPOUT, refusal="It has no hidden units.")
    written.cell("linear", MIXUP, skill=2, control_skill=2.1)
    written.cell("linear", FLIP, status="diverged")
    written.save()
    return written


def cells(report, *arguments):
    return {(g["column"], g["label"]): g for g in json.loads(report("--format=json", *arguments))["groups"]}


def prose(text):
    return " ".join(text.split())


def test_one_table_leads_with_methods_down_and_columns_across(comparison, world, report):
    found, text = cells(report), report()
    test = {place: group["test"].get("accuracy") for place, group in found.items()}
    shown = {place: f"{100 * each['mean']:.1f}±{100 * each['ci95']:.1f}" for place, each in test.items() if each}
    title, header, *rows = map(prose, text.splitlines()[:6])
    assert (header, "fashion_small, accuracy (%)" in title) == ("method mlp linear", True)
    assert f"dropout {shown['model=mlp', 'dropout']} helps does not fit" in rows
    assert rows[-1] == f"flip {shown['model=mlp', 'flip']} hurts diverged"
    assert max(len(line) for line in text.splitlines() if "regbench train" not in line and "/" not in line) <= 80
    for words in (
        "p=0.5†",
        "Tuned: each side had 4 trials over lr",
        "It has no hidden units.",
        "Verdicts come from test",
    ):
        assert words in prose(text)
    assert "| method | mlp | linear |" in report("--format=markdown").splitlines()[2]
    assert r"method & mlp & linear \\" in report("--format=latex").splitlines()[4]
    assert "<th>method</th><th>mlp</th><th>linear</th>" in report_html(study([world.folder])).partition("</table>")[0]


def test_each_cell_has_its_settings_its_standing_and_a_command_that_repeats_it(comparison, report):
    found = cells(report)
    behind = {label: group["behind_best"] for (column, label), group in found.items() if column == "model=mlp"}
    assert behind == {"dropout": False, "mixup": False, "none": True, "flip": True}
    dropout = found["model=mlp", "dropout"]
    assert (dropout["tuned"], dropout["edges"], dropout["relative_time"]) == (True, ["reg.dropout.p"], 1)
    assert dropout["command"] in report()
    runs = expand(shlex.split(dropout["command"])[3:], multirun=True).runs
    made = [(run.config["seed"], run.config["optimizer"]["lr"], run.config["reg"]["dropout"]["p"]) for run in runs]
    assert made == [(seed, 0.01, 0.5) for seed in SEEDS]
    (row,) = (row for row in csv.DictReader(io.StringIO(report("--format=csv"))) if row["label"] == "dropout")
    assert (row["chosen.optimizer.lr"], row["edges"], row["behind_best"]) == ("0.01", "[reg.dropout.p]", "false")


def test_a_gain_that_the_control_does_not_show_is_not_clear_and_says_why(comparison, report):
    found = cells(report)
    versus = found["model=linear", "mixup"]["vs_baseline"]
    assert (versus["verdict"], versus["fails_control"]) == ("not clear", True)
    assert versus["test"]["accuracy"]["mean"] > 3 * versus["test"]["accuracy"]["ci95"]
    assert found["model=linear", "none"]["behind_best"] is False
    assert "not clear (control)" in report()


def test_unequal_searches_are_not_called_tuned(world, report):
    written = Written(world)
    written.cell("mlp", trials=2)
    written.cell("mlp", MIXUP, skill=2)
    written.cell("mlp", DROPOUT, refusal="It has no hidden units.")
    written.save()
    assert not any(group["tuned"] for group in cells(report).values())
    assert "mixup had 4 trials over lr, and none had 2 trials over lr" in prose(report())
    assert "dropout does not fit" in prose(report())


def test_the_page_draws_the_search(comparison, world):
    charts = {(c.title, c.view): c.figure for c in compose_page(study([world.folder])).parts[0].charts}
    assert next(iter(charts)) == ("Each method at its best", "")
    panels = charts["Dev in the search", "learning rate"].axes
    assert {panel.get_title("left") for panel in panels} == {"dropout", "mixup", "none", "flip"}
    np.testing.assert_allclose(panels[0].lines[0].get_xydata(), [[-3, 60], [-2, 70], [-1, 50]])
    assert len(charts["Dev in the search", "strength"].axes) == 3
    np.testing.assert_allclose(charts["Best so far", ""].axes[0].lines[0].get_ydata(), [50, 70, 70, 70])


def test_a_folder_above_a_comparison_never_shows_its_runs_as_a_sweep(comparison, world, report, tmp_path, capsys):
    alone, own = cells(report), world.folder
    world.folder = tmp_path
    assert cells(report) == alone
    world.run()
    both = json.loads(report("--format=json"))
    assert (len(both["groups"]), both["at_best"]) == (1, list(alone.values()))
    manifest = own / "sweep.json"
    manifest.write_text(manifest.read_text().replace('"runs": ["run0"', '"planned": ["run0"'))
    assert "has not finished" in prose(report())
    assert main(["report", str(own)]) == 2
    assert "regbench resume" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_whatever_the_labels(comparison, world, report, tmp_path):
    letters = "".join(map(chr, range(32, 0x180))) + "名前λ😀^^M"
    world.folder = tmp_path
    for start in range(0, len(letters), 40):
        world.run(name="[" + letters[start : start + 40], epochs=start)
    latex = r"\documentclass{article}\usepackage{booktabs}\begin{document}" + f"\n{report('--format=latex')}\n"
    (tmp_path / "table.tex").write_text(latex + r"\end{document}", "utf-8")
    done = subprocess.run(["pdflatex", "-interaction=batchmode", "table.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, (tmp_path / "table.log").read_text("latin-1")


def rate_sweep(world, baseline_rates=(0.01, 0.1)):
    """At the high rate dropout is far ahead of the baseline, which is as good at the low one. Mixup truly helps."""
    world.sizes = {"dev": 600, "test": 600}
    for rate in baseline_rates:
        world.runs(None, SEEDS, skill=1.0 if rate < 0.1 else 0.2, optimizer__lr=rate)
    for rate in (0.01, 0.1):
        world.runs(DROPOUT, SEEDS, skill=1.0, optimizer__lr=rate)
        for alpha in (0.2, 0.4, 0.8):  # test would pick another alpha
            skill = 2 - abs(alpha - 0.4) - rate
            world.runs({"mixup": {"alpha": alpha}}, SEEDS, skill=skill, test_skill=1.5 + alpha, optimizer__lr=rate)


def test_best_of_picks_on_dev_and_judges_on_test(world, groups, report):
    rate_sweep(world)
    assert groups()["dropout lr=0.1"]["vs_baseline"]["verdict"] == "helps"
    found = groups("--best-of", "optimizer.lr,alpha")
    versus = {label: group["vs_baseline"] for label, group in found.items() if label != "none"}
    assert {label: each["verdict"] for label, each in versus.items()} == {"mixup": "helps", "dropout": "not clear"}
    assert versus["mixup"]["judged_on"] == "test"
    assert (found["mixup"]["chosen"], found["mixup"]["edges"]) == ({RATE: 0.01, "reg.mixup.alpha": 0.4}, [RATE])
    assert all(group["tuned"] for group in found.values())
    assert json.loads(report("--format=json"))["at_best"] == list(found.values())
    assert report().partition("\n")[0].endswith("each method at its best on dev")
    assert {"mixup alpha=0.2", "mixup alpha=0.8"} < groups("--best-of", "lr").keys()
    assert {column for column, _ in cells(report, "--best-of", "alpha")} == {"lr=0.01", "lr=0.1"}


def test_best_of_is_not_tuned_where_the_baseline_had_other_values(world, groups, report):
    rate_sweep(world, baseline_rates=[0.1])
    assert not any(group["tuned"] for group in groups("--best-of", "lr,alpha").values())
    assert "had 2 swept values of lr, and none had 1 swept value of lr" in prose(report("--best-of", "lr,alpha"))


def test_best_of_refuses_a_key_that_was_not_swept(world, capsys):
    rate_sweep(world)
    assert main(["report", str(world.folder), "--best-of", "optimizer.rl"]) == 2
    assert "Did you mean optimizer.lr?" in capsys.readouterr().err


def test_a_sweep_says_where_its_verdicts_hold_and_what_would_settle_them(world, report):
    for model in ("mlp", "cnn"):
        world.runs(FLIP, model=model, epochs=3, optimizer__lr=0.1)
    assert "regbench compare" not in report()
    for model in ("mlp", "cnn"):
        for p in (0.1, 0.5):
            world.runs(FLIP | {"dropout": {"p": p}}, model=model, epochs=3, optimizer__lr=0.1)
    assert "holds only at these settings" in prose(report())
    _, verb, *overrides, option, base = shlex.split(report().splitlines()[-1])
    assert (verb, option, base) == ("compare", "--base", "flip")
    composer = Composer()
    grid = read_grid(overrides, read_asked(composer, None, None, base, None), None, composer, is_ablation=False)
    assert grid.rows == [{"flip"}, {"flip", "dropout"}]
    assert (len(grid.columns), grid.typed) == (2, {"model", "epochs", "reg.flip.p"})
