import sys
from pathlib import Path

import pytest
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper

from regbench.cli.main import main
from tests.runs.crashes import assert_same_run, result_of, with_trouble
from tests.studies.test_sweep import MLP, statuses, sweep
from tests.training.tiny import run_command

received = []


class Scripted(Sweeper):
    """A sweeper plugin that sends two batches, as one that learns from the first would."""

    __module__ = "hydra_plugins.scripted"

    def __init__(self, direction):
        pass

    def setup(self, *, hydra_context, task_function, config):
        self.hydra_context, self.config = hydra_context, config
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments):
        assert "reg=[],[dropout,mixup]" in arguments and "++reg.dropout.p=interval(0,1)" in arguments
        fixed = [argument for argument in arguments if "reg" not in argument.partition("=")[0]]
        for trials in [("[]", 0.01), ("[dropout,mixup]", 0.01)], [("[]", 1e30)]:
            batch = [[*fixed, f"reg={stack}", "++reg.dropout.p=0.25", f"optimizer.lr={lr}"] for stack, lr in trials]
            self.validate_batch_is_legal(batch)
            received.extend(job.return_value for job in self.launcher.launch(batch, len(received)))


@pytest.fixture
def scripted(tmp_path, monkeypatch, tiny_images):
    monkeypatch.setitem(sys.modules, Scripted.__module__, sys.modules[__name__])
    Plugins.instance().register(Scripted)
    (folder := tmp_path / "conf" / "hydra" / "sweeper").mkdir(parents=True)
    (folder / "scripted.yaml").write_text("_target_: hydra_plugins.scripted.Scripted\ndirection: minimize\n")
    axes = ["+reg=none,mixup+dropout", "reg.dropout.p=interval(0,1)", "hydra/sweeper=scripted"]
    return sweep(tmp_path / "sweep", *tiny_images, *MLP, *axes, f"--config-dir={tmp_path / 'conf'}")


def test_a_sweeper_plugin_gets_each_runs_dev_figure(tmp_path, scripted):
    assert main([*scripted, "hydra.sweeper.direction=maximize"]) == 1
    names = ["none,lr=0.01", "dropout+mixup,p=0.25,lr=0.01"]
    assert statuses(tmp_path / "sweep") == dict.fromkeys(names, "finished") | {"none,lr=1e+30": "diverged"}
    assert received == [*(result_of(tmp_path / "sweep" / name)["metrics"]["dev"]["accuracy"] for name in names), 0]


def test_a_sweeper_may_not_seek_the_worst(tmp_path, scripted, capsys):
    assert main(scripted) == 2
    assert "direction=maximize" in capsys.readouterr().err
    assert not (tmp_path / "sweep").exists()


def test_a_sweepers_runs_cannot_be_listed(scripted, capsys):
    assert main([*scripted, "--dry-run"]) == 2
    assert "as it goes" in capsys.readouterr().err


def test_submitit_queues_a_preempted_job_again_and_records_a_dead_one(tmp_path, tiny_images, monkeypatch):
    pytest.importorskip("submitit")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    trouble, switch = with_trouble(tmp_path)
    folder, overrides = tmp_path / "sweep", [*tiny_images, *MLP, *trouble, "+reg=mixup"]
    axes = ["reg.trouble.kind=die,preempt", "hydra/launcher=submitit_local", "workers=1"]
    assert main(sweep(folder, *overrides, *axes)) == 1
    assert statuses(folder) == {"kind=die": "failed", "kind=preempt": "finished"} and not switch.exists()
    assert main(["resume", str(folder), "--trust", "--here"]) == 0
    run_command(tmp_path / "alone", *overrides)
    for name in statuses(folder):
        assert_same_run(folder / name, tmp_path / "alone")


def test_slurm_must_be_there(tmp_path, tiny_images, monkeypatch, capsys):
    pytest.importorskip("submitit")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(sweep(tmp_path / "sweep", *tiny_images, "hydra/launcher=submitit_slurm")) == 2
    assert "no sbatch" in capsys.readouterr().err
