import json
import multiprocessing
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from regbench.cli.main import main
from regbench.config.request import expand
from regbench.execution import checks
from regbench.runs.folder import new_folder, study_label
from tests.runs.crashes import (
    assert_same_run,
    hanging,
    killed_at,
    result_of,
    started,
    status_of,
    wait_for,
    with_trouble,
)
from tests.training.tiny import COMPOSER, run_command, write_images

MLP = ["model=mlp", "model.widths=[16]", "workers=2"]
forks = pytest.mark.skipif(sys.platform != "linux", reason="forks")


def sweep(folder, *overrides):
    return ["train", "-m", *overrides, f"hydra.sweep.dir={folder}"]


def statuses(folder):
    return {file.parent.name: result_of(file.parent)["status"] for file in folder.glob("*/result.json")}


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_mixed_stacks_give_the_bits_of_the_runs_alone(tmp_path, tiny_images, capsys):
    axes = ["+reg=none,dropout,mixup+dropout", "reg.dropout.p=0.1,0.5", "seed=0,1"]
    assert main(sweep(tmp_path / "sweep", *tiny_images, *MLP, *axes)) == 0
    assert list(statuses(tmp_path / "sweep").values()) == ["finished"] * 10
    assert "best on dev first" in capsys.readouterr().out
    assert not multiprocessing.active_children()
    for name in "none,seed=1", "dropout+mixup,p=0.5,seed=1":
        run_command(tmp_path / name, *result_of(tmp_path / "sweep" / name)["overrides"])
        assert_same_run(tmp_path / "sweep" / name, tmp_path / name)


def test_workers_with_threads_survive_a_parent_that_has_used_its_own(tmp_path, tiny_images):
    overrides = [*tiny_images, "model=cnn", "threads=2", "steps=1", "epochs=auto"]
    run_command(tmp_path / "alone", *overrides, "seed=1")
    assert main(sweep(tmp_path / "sweep", *overrides, "seed=1,0", "hydra/launcher=basic")) == 0
    assert_same_run(tmp_path / "sweep" / "seed=1", tmp_path / "alone")


@pytest.mark.parametrize(
    ("axes", "words"),
    [
        ("+reg=dropout reg.dropout.p=0.1,0.5,2", "reg.dropout.p=2"),
        ("seed=0,1,-1", "seed=-1"),
        ("optimizer.lr=0.1,fast", "optimizer.lr=fast"),
        ("+reg=dropout,stochastic_depth", "cannot act"),
        ("+reg=ema,ema+swa", "will not do"),
        ("norm=batch,instance", "instance"),
        ("seed=range(101) optimizer.lr=range(1,101)", "10,100 runs"),
        ("seed=0,1 workers=5000", "workers=5000"),
        ("seed=0,1 hydra/launcher=submitit_local hydra.launcher.nodes=2", "one process"),
    ],
)
def test_every_run_is_checked_before_the_first_starts(tmp_path, tiny_images, axes, words, capsys):
    assert main(sweep(tmp_path / "sweep", *tiny_images, *MLP, *axes.split())) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "sweep").exists()


def test_checking_builds_one_model_for_runs_that_share_it(tiny_images, monkeypatch):
    built, prepare = [], checks.prepare
    monkeypatch.setattr(checks, "prepare", lambda config, like=None: built.append(not like) or prepare(config, like))
    runs = expand([*tiny_images, *MLP, "seed=range(25)", "epochs=1,2", "norm=batch,none"], True, COMPOSER).runs
    checks.check_runs(runs, {"kind": "workers"})
    assert (len(built), sum(built)) == (100, 2)


def test_failures_stay_local_and_are_tried_again(tmp_path, tiny_images, capsys):
    trouble, switch = with_trouble(tmp_path)
    folder, axes = tmp_path / "sweep", ["reg.trouble.kind=die,raise,none", "optimizer.lr=0.01,1e30"]
    assert main(sweep(folder, *tiny_images, *MLP, *trouble, *axes)) == 1
    expected = {f"kind={kind},lr=1e+30": "diverged" for kind in ("die", "raise", "none")}
    expected |= {"kind=die,lr=0.01": "failed", "kind=raise,lr=0.01": "failed", "kind=none,lr=0.01": "finished"}
    assert statuses(folder) == expected
    assert "signal 9" in result_of(folder / "kind=die,lr=0.01")["error"]
    messages = capsys.readouterr().err
    assert "signal 9" in messages and "as asked" in messages and f"regbench resume {folder} --trust" in messages

    switch.unlink()
    assert main(["resume", str(folder)]) == 2
    assert main(["resume", str(folder), "--trust"]) == 1
    assert "Training 2 runs" in capsys.readouterr().err
    assert_same_run(folder / "kind=die,lr=0.01", folder / "kind=none,lr=0.01")


@forks
def test_a_killed_sweep_resumes_elsewhere_to_the_same_bits(tmp_path, capsys):
    overrides = [*write_images(tmp_path / "data.npz"), *MLP, "+reg=mixup+ema", "seed=range(6)"]
    assert main(sweep(tmp_path / "whole", *overrides)) == 0
    for moment in 4, 9, 23:
        assert killed_at(moment, sweep(tmp_path / "cut", *overrides)) == -signal.SIGKILL
        moved = shutil.move(tmp_path / "cut", tmp_path / f"moved {moment}")
        done = {name for name, status in statuses(moved).items() if status == "finished"}
        logs = {name: (moved / name / "train.log").read_text() for name in done}
        write_images(tmp_path / "data.npz", seed=1)
        assert status_of(started(["resume", moved])) == 2
        write_images(tmp_path / "data.npz")
        assert main(["resume", str(moved)]) == 0
        assert logs == {name: (moved / name / "train.log").read_text() for name in done}
        for seed in range(6):
            assert_same_run(moved / f"seed={seed}", tmp_path / "whole" / f"seed={seed}")
    assert done


@forks
@pytest.mark.parametrize(
    ("send", "stop", "status"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 130), (os.kill, signal.SIGKILL, -signal.SIGKILL)],
)
def test_no_worker_outlives_its_sweep(tmp_path, tiny_images, send, stop, status, capfd, monkeypatch):
    monkeypatch.setattr("regbench.runs.folder.SECONDS_TO_DIE", 0)
    trouble, switch = with_trouble(tmp_path)
    folder = tmp_path / "sweep"
    process = started(sweep(folder, *tiny_images, *MLP, *trouble, "reg.trouble.kind=hang", "seed=0,1,2"))
    wait_for(lambda: len(hanging(switch)) == 2)
    assert main(["resume", str(folder), "--trust"]) == 2
    send(process.pid, stop)
    assert status_of(process) == status
    wait_for(lambda: all(map(gone, hanging(switch))))
    messages = capfd.readouterr().err
    assert "still running" in messages and "Traceback" not in messages
    assert (f"regbench resume {folder}" in messages) == (status == 130)
    assert statuses(folder) == {"seed=0": "interrupted", "seed=1": "interrupted"}
    switch.unlink()
    assert main(["resume", str(folder), "--trust"]) == 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda saved: saved["runs"][0].update(folder="../outside"), "damaged"),
        (lambda saved: saved["runs"][0]["config"].pop("model"), "damaged"),
        (lambda saved: saved["runs"][0]["config"].pop("seed"), "seed"),
        (lambda saved: saved.update(format=99), "format 99"),
        (lambda saved: saved.update(launcher={"kind": "local", "setup": ["true"]}), "--trust"),
        (lambda saved: saved.update(launcher={"kind": "slurm", "comment": "a\ntrue"}), "--trust"),
    ],
)
def test_an_altered_list_of_runs_is_refused(tmp_path, tiny_images, change, words, capsys):
    assert main(sweep(tmp_path, *tiny_images, *MLP, "epochs=1")) == 0
    saved = json.loads((tmp_path / "sweep.json").read_text())
    shutil.rmtree(tmp_path / saved["runs"][0]["folder"])
    change(saved)
    (tmp_path / "sweep.json").write_text(json.dumps(saved))
    assert main(["resume", str(tmp_path)]) == 2
    assert words in capsys.readouterr().err


def test_a_teacher_that_changed_between_two_runs_is_refused(tmp_path, tiny_images, tiny_teacher, capsys):
    teacher, folder = shutil.copytree(tiny_teacher, tmp_path / "teacher"), tmp_path / "sweep"
    assert main(sweep(folder, *tiny_images, *MLP, "+reg=distill", f"reg.distill.teacher={teacher}", "seed=0,1")) == 0
    shutil.rmtree(folder / "seed=1")
    shutil.rmtree(teacher)
    run_command(teacher, *tiny_images, *MLP)
    assert main(["resume", str(folder)]) == 2
    assert "reg.distill.teacher has changed" in capsys.readouterr().err


def test_a_teacher_in_the_sweeps_folder_moves_with_it(tmp_path, tiny_images, tiny_teacher):
    teacher = shutil.copytree(tiny_teacher, tmp_path / "first" / "teacher")
    assert main(sweep(teacher.parent, *tiny_images, *MLP, "+reg=none,distill", f"reg.distill.teacher={teacher}")) == 0
    moved = shutil.move(teacher.parent, tmp_path / "moved")
    whole = shutil.move(moved / "distill", tmp_path / "whole")
    assert main(["resume", str(moved)]) == 0
    assert_same_run(moved / "distill", whole)


@forks
def test_the_way_on_keeps_what_resume_was_told(tmp_path, capsys):
    (trouble, _), folder = with_trouble(tmp_path), tmp_path / "sweep"
    assert main(sweep(folder, *write_images(tmp_path / "data.npz"), *MLP, *trouble, "reg.trouble.kind=raise")) == 1
    moved = f"dataset.path={shutil.move(tmp_path / 'data.npz', tmp_path / 'moved.npz')}"
    assert main(["resume", str(folder), moved, "--trust"]) == 1
    assert f"regbench resume {folder} {moved} --trust" in capsys.readouterr().err
    (result,) = (result_of(file.parent) for file in folder.glob("*/result.json"))
    assert [word for word in result["overrides"] if "dataset.path" in word] == [moved]


def test_an_error_in_preparing_a_run_does_not_end_the_sweep(tmp_path, tiny_images, monkeypatch):
    monkeypatch.setattr("regbench.execution.launch.prepare", lambda config: 1 / 0)
    assert main(sweep(tmp_path, *tiny_images, *MLP, "seed=0,1")) == 1
    assert [result_of(tmp_path / f"seed={seed}")["error"][:17] for seed in (0, 1)] == ["ZeroDivisionError"] * 2


def test_a_sweep_grows_in_place(tmp_path, tiny_images, capsys):
    assert main(sweep(tmp_path / "grown", *tiny_images, *MLP, "+reg=none,mixup", "seed=0,1")) == 0
    logs = {file: file.read_text() for file in tmp_path.glob("grown/*/train.log")}
    capsys.readouterr()
    more = [*tiny_images, *MLP, "+reg=none,mixup,noise", "seed=0,1,2", "optimizer.lr=0.05", "workers=1"]
    assert main(sweep(tmp_path / "grown", *more)) == 0
    captured = capsys.readouterr()
    assert "Training 5 runs" in captured.err and "9 runs in 3 groups" in captured.out
    assert logs == {file: file.read_text() for file in logs} and len(logs) == 4


def test_a_run_is_not_reused_once_its_data_or_the_version_has_changed(tmp_path, monkeypatch):
    arguments = sweep(tmp_path / "sweep", *write_images(tmp_path / "data.npz"), *MLP, "epochs=1")
    assert main(arguments) == main(arguments) == 0 and len(statuses(tmp_path / "sweep")) == 1
    write_images(tmp_path / "data.npz", seed=1)
    assert main(arguments) == 0 and len(statuses(tmp_path / "sweep")) == 2
    monkeypatch.setattr("regbench.runs.record.VERSION", "9.9")
    assert main(arguments) == 0 and len(statuses(tmp_path / "sweep")) == 3


@pytest.mark.parametrize("linked", ["seed=1", "seed=1/.hydra", "seed=1/.lock", ".lock"])
def test_resuming_writes_through_no_link(tmp_path, tiny_images, linked):
    folder, outside = tmp_path / "sweep", tmp_path / "outside"
    assert main(sweep(folder, *tiny_images, *MLP, "epochs=1", "seed=0,1")) == 0
    outside.mkdir()
    (outside / "checkpoint.pt").write_text("mine")
    shutil.rmtree(folder / "seed=1")
    (folder / linked).parent.mkdir(exist_ok=True)
    (folder / linked).unlink(missing_ok=True)
    (folder / linked).symlink_to(outside / "checkpoint.pt" if linked.endswith("lock") else outside)
    assert main(["resume", str(folder)]) == 2
    assert [(file.name, file.read_text()) for file in outside.iterdir()] == [("checkpoint.pt", "mine")]


@forks
def test_ctrl_c_while_the_workers_fork_is_not_lost(tmp_path, tiny_images):
    def arm(patch):
        os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGINT))

    assert status_of(started(sweep(tmp_path, *tiny_images, *MLP, "seed=0,1"), arm)) == 130


def test_a_line_break_in_the_folders_name_is_refused(tmp_path, tiny_images, capsys):
    assert main(sweep(tmp_path / "a\nb", *tiny_images, *MLP)) == 2
    assert "line break" in capsys.readouterr().err


def test_a_sweeps_name_is_its_first_whole_parts(tmp_path, monkeypatch):
    assert study_label("model=mlp,epochs=2,widths=[16,16,16],seed=1") == "model=mlp,epochs=2"
    assert study_label("dropout+label_smoothing+weight_decay,seed=1") == "dropout+label_smoothing+weight_decay"
    assert study_label("baseline") == "sweep"
    monkeypatch.chdir(tmp_path)
    assert main(["train", "-m", "dataset=synthetic", "model=linear", "epochs=1", "device=cpu"]) == 0
    assert len(list(tmp_path.glob("outputs/dataset=synthetic,model=linear_*"))) == 1


def test_commands_of_one_second_get_their_own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def claim(number):
        with new_folder(None, "same") as folder:
            return folder

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(claim, range(40)))) == 40
