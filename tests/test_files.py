from pathlib import Path

import pytest

from regbench.cli.main import main
from regbench.files import user_path

NOWHERE = "~nosuchuser/x"


def test_a_tilde_is_expanded_as_a_shell_would(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert user_path("~/a b") == tmp_path / "a b"
    assert user_path(Path(NOWHERE)) == Path(NOWHERE)


@pytest.mark.parametrize(
    "line",
    [
        "train dataset=npz dataset.path={}",
        "train +reg=distill reg.distill.teacher={}",
        "train +reg=autoaugment reg.autoaugment.policy={}",
        "train +reg=pixmix reg.pixmix.pictures={}",
        "train --config-dir={}",
        "tune --space={}",
        "resume {}",
        "report {}",
        "eval {}",
        "predict {0} {0}",
        "export {} model.pt2",
    ],
)
def test_the_home_of_no_user_is_bad_input(line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(line.format(NOWHERE).split()) == 2
    assert "~nosuchuser" in capsys.readouterr().err
