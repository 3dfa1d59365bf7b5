import json
import os
import random
import resource
import shutil
import signal
import sys

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from regbench.cli.main import main
from regbench.runs import checkpoint
from regbench.runs.run import announcement
from regbench.training.prepare import prepare
from tests.runs.crashes import (
    assert_same_run,
    curves_in_tensorboard,
    hanging,
    killed_at,
    result_of,
    started,
    status_of,
    wait_for,
    with_trouble,
)
from tests.training.tiny import config_of, run_command, write_images

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks")

MLP = ["model=mlp", "model.widths=[16]", "epochs=4"]
FIRST_EPOCH = 5  # the moment after .hydra's three files and result.json
LAST_MOMENT = FIRST_EPOCH + 10  # four epochs, three checkpoints and four files


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    """A folder with its data, a run that was killed in its third epoch, and the same run left alone."""
    home = tmp_path_factory.mktemp("interrupted")
    overrides = [*write_images(home / "data.npz"), *MLP, "+reg=dropout"]
    run_command(home / "whole", *overrides)
    assert killed_at(FIRST_EPOCH + 4, ["train", *overrides, f"hydra.run.dir={home / 'cut'}"]) == -signal.SIGKILL
    return home


@pytest.fixture
def cut(interrupted, tmp_path):
    return shutil.copytree(interrupted / "cut", tmp_path / "a copy")


def edit_config(folder, change):
    result = result_of(folder)
    change(result["config"])
    (folder / "result.json").write_text(json.dumps(result))


@pytest.mark.parametrize(
    "stack",
    [
        "+reg=dropout+mixup+ema+crop optimizer=adam",
        "+reg=swa+sam+l1+cutmix+early_stopping reg.early_stopping.patience=9 reg.swa.start=0.2",
    ],
)
def test_killed_at_any_moment_it_resumes_to_the_same_bits(tmp_path, tiny_images, stack):
    overrides = [*tiny_images, *MLP, *stack.split()]
    run_command(tmp_path / "whole", *overrides)
    moments = range(FIRST_EPOCH, LAST_MOMENT + 1)
    for moment in moments if "adam" in stack else random.Random(0).sample(moments, 4):
        folder = tmp_path / str(moment)
        assert killed_at(moment, ["train", *overrides, f"hydra.run.dir={folder}"]) == -signal.SIGKILL
        assert result_of(folder)["status"] == "interrupted"
        if moment % 2:  # and again, as it resumes
            killed_at(random.Random(moment).randint(1, 5), ["resume", folder])
        assert main(["resume", str(folder)]) == 0
        assert_same_run(folder, tmp_path / "whole")


def test_a_copy_goes_on_from_its_checkpoint(interrupted, cut, capsys):
    assert main(["resume", str(cut)]) == 0
    assert "Going on after epoch 2." in capsys.readouterr().err
    assert_same_run(cut, interrupted / "whole")
    assert [step for step, _ in curves_in_tensorboard(cut)["loss/dev"]] == [1, 2, 3, 4]
    assert (interrupted / "cut" / checkpoint.CHECKPOINT).exists()


def test_a_finished_run_is_left_alone(interrupted):
    files = {file: file.stat().st_mtime_ns for file in (interrupted / "whole").rglob("*")}
    assert main(["resume", str(interrupted / "whole")]) == 0
    assert files == {file: file.stat().st_mtime_ns for file in (interrupted / "whole").rglob("*")}


class NotPlain:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("damage", [lambda file: os.truncate(file, 500), lambda file: torch.save(NotPlain(), file)])
def test_an_unsound_checkpoint_starts_the_run_over(interrupted, cut, damage, monkeypatch):
    monkeypatch.chdir(cut)
    damage(cut / checkpoint.CHECKPOINT)
    assert main(["resume", "."]) == 0
    assert_same_run(cut, interrupted / "whole")
    assert not (cut / "ran").exists()


def test_changed_data_is_refused_and_moved_data_is_found(interrupted, cut, tmp_path, capsys):
    write_images(other := tmp_path / "other.npz", seed=1)
    assert main(["resume", str(cut), f"dataset.path={other}"]) == 2
    assert "has changed" in capsys.readouterr().err
    shutil.copy(interrupted / "data.npz", other)
    assert main(["resume", str(cut), f"dataset.path={other}"]) == 0
    assert_same_run(cut, interrupted / "whole")


def test_a_changed_teacher_is_refused(tmp_path, tiny_images, tiny_teacher, capsys):
    teacher = shutil.copytree(tiny_teacher, tmp_path / "teacher")
    overrides = [*tiny_images, *MLP, "+reg=distill", f"reg.distill.teacher={teacher}"]
    killed_at(FIRST_EPOCH + 4, ["train", *overrides, f"hydra.run.dir={tmp_path / 'cut'}"])
    shutil.rmtree(teacher)
    run_command(teacher, *tiny_images, *MLP)
    assert main(["resume", str(tmp_path / "cut")]) == 2
    assert "reg.distill.teacher" in capsys.readouterr().err


@pytest.mark.parametrize("limit", [300, 1500, 6000, 30_000])
def test_a_full_disk_loses_nothing(interrupted, cut, limit, capfd):
    """A limit on the size of files fails a write midway, as a full disk does."""

    def fill(patch):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    assert status_of(started(["resume", cut], fill)) == 1
    assert main(["resume", str(cut)]) == 0
    assert "Traceback" not in capfd.readouterr().err
    assert_same_run(cut, interrupted / "whole")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_live_run_is_refused_and_a_signal_prints_the_way_on(tmp_path, tiny_images, stop, capfd, monkeypatch):
    monkeypatch.setattr("regbench.runs.folder.SECONDS_TO_DIE", 0)
    trouble, switch = with_trouble(tmp_path)
    folder = tmp_path / "run"
    process = started(["train", *tiny_images, *MLP, *trouble, "reg.trouble.kind=hang", f"hydra.run.dir={folder}"])
    wait_for(lambda: hanging(switch))
    assert main(["resume", str(folder), "--trust"]) == 2
    os.kill(process.pid, stop)
    assert status_of(process) == 130
    messages = capfd.readouterr().err
    assert "still running" in messages and f"regbench resume {folder} --trust" in messages
    switch.unlink()
    assert main(["resume", str(folder), "--trust"]) == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda config: config["model"].update(_target_="planted.Model"),
        lambda config: config["dataset"].update(_target_="planted.Data"),
        lambda config: config["reg"]["dropout"].update(_target_="planted.Dropout"),
        lambda config: config["model"].update(_target_=config["dataset"]["_target_"]),
        lambda config: config["reg"]["dropout"].update(trust=True),
    ],
)
def test_a_saved_class_needs_trust(cut, change, capsys, monkeypatch):
    (cut / "planted.py").write_text("raise SystemExit('it ran')")
    monkeypatch.syspath_prepend(cut)
    edit_config(cut, change)
    assert main(["resume", str(cut)]) == 2
    assert "--trust" in capsys.readouterr().err


def test_it_never_writes_through_a_link(cut, tmp_path, capsys):
    (outside := tmp_path / "notes.txt").write_text("mine")
    (cut / "train.log").unlink()
    (cut / "train.log").symlink_to(outside)
    assert main(["resume", str(cut)]) == 2
    assert "is a link" in capsys.readouterr().err and outside.read_text() == "mine"


def test_it_shows_a_short_line_the_sizes_and_its_own_name_in_hparams(tmp_path, capsys):
    assert len(announcement(prepare(config_of("device=cpu", "threads=16")))) < 90
    assert main(["train", "model=linear", "steps=1", f"hydra.run.dir={tmp_path / 'own'}"]) == 0
    assert ["examples", "4,000", "1,000", "2,000"] in map(str.split, capsys.readouterr().out.splitlines())
    (start,) = EventAccumulator(str(tmp_path / "own")).Reload().PluginTagToContent("hparams").values()
    assert parse_session_start_info_plugin_data(start).group_name == f"own in {tmp_path.name}"


def test_a_saved_interpolation_stays_text(cut):
    edit_config(cut, lambda config: config.update(name="${oc.env:HOME}"))
    assert main(["resume", str(cut)]) == 0
    assert result_of(cut)["name"] == "${oc.env:HOME}"


def test_bad_input(cut, capsys):
    edit_config(cut, lambda config: config.pop("norm"))
    cases = {"does not exist": [cut / "x"], f"such as {cut}": [cut.parent], "cannot change": [cut, "epochs=9"]}
    for words, arguments in (cases | {"damaged": [cut]}).items():
        assert main(["resume", *map(str, arguments)]) == 2
        assert words in capsys.readouterr().err
