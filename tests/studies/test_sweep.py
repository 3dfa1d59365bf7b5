import json
import multiprocessing
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from regbench.sweeps import checks, runner, workers

from regbench.cli.main import main
from regbench.config.request import expand
from regbench.runs.folder import claim_folder, sweep_label
from tests.runs.crashes import (
    assert_same_run,
    forget_data,
    hanging,
    killed_at,
    result_of,
    started,
    status_of,
    wait_for,
    with_trouble,
)
from tests.training.tiny import COMPOSER, config_of, run_command, write_images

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
    prepared, prepare = [], checks.prepare
    monkeypatch.setattr(checks, "prepare", lambda config: prepared.append(config) or prepare(config))
    config = config_of(*tiny_images, *MLP)
    checks.check_runs([config | {"seed": seed, "epochs": epochs} for seed in range(50) for epochs in (1, 2)])
    assert len(prepared) == 2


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
        forget_data()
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


def test_a_run_lost_before_it_started_gets_its_workers_threads(tmp_path, tiny_images, monkeypatch):
    monkeypatch.setattr("regbench.training.hardware.choose_threads", lambda work: 2)
    monkeypatch.setattr(workers, "_seat", None)
    task = runner.Task(expand([*tiny_images, *MLP, "threads=auto"], composer=COMPOSER).runs[0], tmp_path)
    runner.failure(task, workers.WorkerLost("killed"))
    workers.take_seat(1)
    assert runner.finish(task).status == "finished" and result_of(tmp_path)["config"]["threads"] == 1


def test_an_error_in_preparing_a_run_does_not_end_the_sweep(tmp_path, tiny_images, monkeypatch):
    monkeypatch.setattr(runner, "prepare", lambda config: 1 / 0)
    task = runner.Task(expand(tiny_images, composer=COMPOSER).runs[0], tmp_path)
    assert runner.failure(task, ZeroDivisionError("again")) == runner.Ending("failed", "ZeroDivisionError: again")


def test_a_resumed_experiment_is_trusted_to_its_report(tmp_path, tiny_images, monkeypatch):
    assert main(sweep(tmp_path, *tiny_images, *MLP, "epochs=1")) == 0
    (tmp_path / "study.json").write_text("{}")
    trusted = []
    monkeypatch.setattr("regbench.cli.study.present", lambda folder, trust: trusted.append(trust))
    assert main(["resume", str(tmp_path)]) == main(["resume", str(tmp_path), "--trust"]) == 0
    assert trusted == [False, True]


def test_a_sweeps_name_is_its_first_whole_parts(tmp_path, monkeypatch):
    assert sweep_label("model=mlp,epochs=2,widths=[16,16,16],seed=1") == "model=mlp,epochs=2"
    assert sweep_label("dropout+label_smoothing+weight_decay,seed=1") == "dropout+label_smoothing+weight_decay"
    assert sweep_label("baseline") == "sweep"
    monkeypatch.chdir(tmp_path)
    assert main(["train", "-m", "dataset=synthetic", "model=linear", "epochs=1", "device=cpu"]) == 0
    assert len(list(tmp_path.glob("outputs/dataset=synthetic,model=linear_*"))) == 1


def test_commands_of_one_second_get_their_own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: claim_folder(None, "same"), range(40)))) == 40
