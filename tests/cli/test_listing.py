import os
import re
import subprocess
import sys

import pytest

from regbench.cli.main import main


@pytest.mark.parametrize(
    ("group", "shown"),
    [("search", ["reward=cheap", "caution=1.0"]), ("tune", ["trivialaugment", "reg.dropout.p=0.05..0.7"])],
)
def test_the_keys_of_the_searches_are_listed(group, shown, capsys):
    assert main(["list", group]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in shown)


def test_a_config_folder_must_exist(tmp_path, capsys):
    assert main(["list", "--config-dir", str(tmp_path / "nowhere")]) == 2
    assert "nowhere is not a folder" in capsys.readouterr().err


def test_a_file_that_is_not_utf_8_is_listed(tmp_path, capsys):
    (tmp_path / "reg").mkdir()
    (tmp_path / "reg/mine.yaml").write_text("# @package reg.mine\n# Régularise.\nmine_alpha: 0.1\n", "latin-1")
    assert main(["list", "reg", "--config-dir", str(tmp_path)]) == 0
    assert "mine_alpha=0.1" in capsys.readouterr().out


def test_output_needs_no_greek_letters():
    command = [sys.executable, "-m", "regbench", "list", "reg"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.returncode == 0 and b"weight_decay" in done.stdout


@pytest.mark.parametrize(
    ("overrides", "fitting", "unfit", "reason"),
    [
        (["model=linear"], {"l1", "noise", "distill"}, {"flip", "dropout", "rdrop"}, "no hidden units"),
        (["model=mlp", "+reg=dropout+ema"], {"dropout", "rdrop"}, {"swa", "dropblock"}, "a run has one"),
    ],
)
def test_overrides_show_what_fits_and_why_the_rest_do_not(overrides, fitting, unfit, reason, capsys):
    assert main(["list", "reg", "dataset=synthetic", *overrides]) == 0
    above, below = capsys.readouterr().out.split("These do not fit")
    named_above, named_below = (
        {name for names in re.findall(r"^  (\w+(?:, \w+)*)", text, re.MULTILINE) for name in names.split(", ")}
        for text in (above, below)
    )
    assert fitting <= named_above - named_below and unfit <= named_below - named_above
    assert reason in " ".join(below.split())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["model", "dataset=synthetic"], "Only `regbench list reg`"),
        (["model=mlp"], "regbench list reg model=mlp"),
        (["reg", "model=mlp,cnn"], "several values"),
        (["reg", "dataset=synthetic", "model=wrn"], "takes images"),
    ],
)
def test_overrides_that_make_no_one_run_are_refused(arguments, words, capsys):
    assert main(["list", *arguments]) == 2
    assert words in capsys.readouterr().err


def test_a_plain_list_imports_no_torch():
    code = "import sys; from regbench.cli.main import main; main(['list', 'reg']); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
