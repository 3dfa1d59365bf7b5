import csv
import io
import json
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from regbench.cli.main import main

MIXUP = {"mixup": {"alpha": 0.4}}


def test_the_table_fits_eighty_columns_and_keeps_every_figure(world, report, groups):
    world.runs()
    long_stack = {name: {"p": 0.5} for name in ("label_smoothing", "weight_decay", "stochastic_depth", "dropout")}
    world.runs(long_stack, skill=2, name="名前")
    world.runs(MIXUP, skill=0.5)
    table = report()
    assert max(map(cell_len, table.splitlines()[:-1])) <= 80  # the last is a command, which is never cut
    assert "\x1b" not in table
    for group in groups().values():
        assert group["label"] in table
        for figure in (group["dev"]["accuracy"], group["test"]["accuracy"], group["dev"]["ece"]):
            assert f"{100 * figure['mean']:.1f}±{100 * figure['ci95']:.1f}" in table


@pytest.mark.parametrize("form", ["table", "markdown", "latex"])
def test_runs_that_did_not_finish_are_in_plain_sight(world, report, form):
    world.runs(seeds=[0, 1])
    world.run(seed=2, status="diverged")
    world.run(MIXUP, status="failed")
    world.run(MIXUP, 1, status="interrupted")
    (world.folder / "sweep.json").write_text(json.dumps({"runs": [{"folder": f"run{n}"} for n in range(8)]}))
    text = " ".join(report("--format", form).split())
    for words in ("2/3", "0/2", "2 finished, 1 diverged, 1 failed, 1 unfinished, 3 not started", "the loss became NaN"):
        assert words in text


def test_what_eval_found_is_shown(world, report, groups):
    attack = {"method": "pgd", "norm": "linf", "eps": 0.1, "steps": 20, "restarts": 1}
    for folder, accuracy in zip(world.runs(), (0.2, 0.4), strict=False):
        saved = {"format": 1, "attacks": [attack | {"accuracy": accuracy}], "corruptions": {"accuracy": 0.615}}
        (folder / "eval.json").write_text(json.dumps(saved))
    assert groups()["none"]["eval"]["pgd-20 linf eps=0.1 accuracy"]["mean"] == pytest.approx(0.3)
    for words in ("pgd-20 linf eps=0.1", "30.0±", "corrupted", "61.5", "(n=2)"):
        assert words in report()


@pytest.mark.parametrize(
    ("name", "in_latex"),
    [
        ("<script>alert(1)</script>", r"\textless{}script\textgreater{}alert(1)"),
        ("=1+1", "=1+1"),
        ("a_b%", r"a\_b\%"),
        (r"[red]x[/red]|*b*&amp;\input{x}", r"\&amp;\textbackslash{}input\{x\}"),
    ],
)
def test_a_users_words_stay_text(world, report, name, in_latex):
    world.run(name=name)
    label = f"{name} (none)"
    assert label in report()
    cell = next(csv.DictReader(io.StringIO(report("--format=csv"))))["label"]
    assert cell == "'" * name.startswith("=") + label
    inline = [token.children for token in MarkdownIt().enable("table").parse(report("--format=markdown"))]
    assert [("text", label)] in [[(child.type, child.content) for child in children or ()] for children in inline]
    assert in_latex in report("--format=latex")


def test_a_formula_after_a_semicolon_stays_text_in_csv(world, report):
    world.run(name="a;=B1")
    assert "a;'=B1" in report("--format=csv")


def test_control_characters_do_not_reach_the_terminal(world, report):
    world.run(name="\x1b[2J\nx")
    assert r"\x1b[2J\nx" in report()


def test_csv_has_the_figures_of_json(world, report, groups):
    world.runs()
    world.runs(MIXUP, skill=0)
    row = list(csv.DictReader(io.StringIO(report("--format=csv"))))[1]
    assert float(row["vs_baseline.dev.accuracy.mean"]) == groups()["mixup"]["vs_baseline"]["dev"]["accuracy"]["mean"]
    assert row["vs_baseline.verdict"] == groups()["mixup"]["vs_baseline"]["verdict"]


def edited(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:50], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[]", "damaged"),
        (edited(format=99), "format 99"),
        *(
            (edited(**{key: "x"}), "damaged")
            for key in ("metrics", "config", "status", "seconds", "environment", "idle")
        ),
        *((edited(**{key: None}), "damaged") for key in ("metrics", "config", "overrides", "data", "metric")),
    ],
)
def test_a_damaged_result_is_named_and_the_rest_are_reported(world, capsys, damage, words):
    path = world.runs()[0] / "result.json"
    path.write_text(damage(path.read_text()))
    assert main(["report", str(world.folder)]) == 0
    out, err = capsys.readouterr()
    assert "2 runs in 1 group. 1 file could not be read" in out
    assert str(path) in err
    assert words in err
    assert main(["report", str(path.parent)]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("name", ["examples.npz", "curves.json", "eval.json"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04", b"[1]"])
def test_other_damaged_files_are_named_too(world, capsys, tmp_path, name, content):
    world.runs()
    path = world.runs(MIXUP, skill=3)[0] / name
    path.write_bytes(content)
    page = ["--html", str(tmp_path / "page.html")] * (name == "curves.json")
    assert main(["report", str(world.folder), "--format=json", *page]) == 0
    out, err = capsys.readouterr()
    assert str(path) in err
    # Seeds alone must not stand in for the whole interval.
    assert (json.loads(out)["groups"][0]["vs_baseline"]["verdict"] is None) == (name == "examples.npz")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere"], "nowhere does not exist"),
        (["runs", "empty"], "empty holds no runs"),
        (["runs", "--metric", "acuracy"], "Did you mean accuracy?"),
        (["runs", "--metric", "rmse"], "--metric rmse"),
        (["runs", "--format", "xml"], "markdown"),
        (["runs", "--html", "runs/run0/result.json"], "report.html"),
        (["runs", "--html", "runs/run0/result.json/page.html"], "cannot be written"),
        (["runs", "--html", "page.html", "--plot", "sparsity"], "weights/sparsity"),
        (["runs", "--ablation"], "not an ablation"),
    ],
)
def test_bad_input_gets_one_message(world, capsys, monkeypatch, tmp_path, arguments, words):
    world.run()
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    assert main(["report", *arguments]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert words in err.splitlines()[-1]


def test_the_table_needs_no_heavy_library_and_the_page_no_torch(world, tmp_path):
    world.runs()
    world.runs(MIXUP)
    script = f"""
import sys
from regbench.cli.main import main
assert main(["report", {str(world.folder)!r}]) == 0
assert not {{"torch", "pandas", "matplotlib", "scipy.stats", "hydra"}} & sys.modules.keys()
assert main(["report", {str(world.folder)!r}, "--html", {str(tmp_path / "page.html")!r}]) == 0
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
