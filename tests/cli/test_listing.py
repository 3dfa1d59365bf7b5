import os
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
