import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

import regbench
from regbench.cli.main import main
from tests.training.tiny import COMPOSER, run_command, state_of, write_images

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def same_weights(first, second):
    ours, theirs = (regbench.load(folder).state_dict() for folder in (first, second))
    return all(torch.equal(ours[name], theirs[name]) for name in ours)


def test_a_run_on_the_packaged_data_leaves_everything(capsys):
    assert main(["train", "+reg=mixup+weight_decay", "model=mlp", "norm=group", "epochs=2", "device=cpu"]) == 0
    (folder,) = Path("outputs").iterdir()
    printed = capsys.readouterr()
    assert folder.name.startswith("mixup+weight_decay,model=mlp,norm=group")
    assert str(folder) in printed.out and "tensorboard --logdir outputs" in printed.out
    assert "fashion_small" in printed.err and "epoch 2/2" in printed.err and "\x1b" not in printed.err

    result = json.loads((folder / "result.json").read_text())
    assert (result["status"], result["epochs_run"], result["selected_epoch"]) == ("finished", 2, 2)
    assert result["metrics"]["test"]["accuracy"] > 0.75
    assert f"{result['metrics']['test']['accuracy']:.2%}" in printed.out
    assert result["config"]["optimizer"]["lr"] == 0.05
    assert result["config"]["reg"]["weight_decay"]["lam"] == 5e-4
    assert {path.name for path in (folder / ".hydra").iterdir()} == {"config.yaml", "hydra.yaml", "overrides.yaml"}

    events = EventAccumulator(str(folder)).Reload()
    for split, figures in result["metrics"].items():
        assert figures.keys() == {"loss", "accuracy", "balanced_accuracy", "f1", "ece"}
        for name, value in figures.items():
            points = events.Scalars(f"{name}/{split}")
            assert [point.step for point in points] == [1, 2]
            assert points[-1].value == pytest.approx(value)
    assert {"objective/train", "objective/penalty", "gap/loss", "learning_rate", "weights/l2"} <= set(
        events.Tags()["scalars"]
    )
    assert events.Tags()["images"] == ["batch"]
    (start,) = events.PluginTagToContent("hparams").values()
    hparams = parse_session_start_info_plugin_data(start).hparams
    assert (hparams["reg"].string_value, hparams["reg.mixup.alpha"].number_value) == ("mixup+weight_decay", 0.4)

    examples, test = np.load(folder / "examples.npz"), state_of().splits["test"]
    model = regbench.load(folder)
    assert not model.training and len(model.classes) == 10
    assert np.mean(model(test.stored() / 255).argmax(1).numpy() == examples["test_prediction"]) > 0.999
    assert np.mean(examples["test_prediction"] == test.targets.cpu().numpy()) == result["metrics"]["test"]["accuracy"]
    assert torch.load(folder / "model.pt", weights_only=True)["format"] == 2


def test_a_regression_predicts_in_the_targets_units(tmp_path):
    data = ["dataset=synthetic", "dataset.features=10", "dataset.bias=500", "dataset.noise=0.1", "device=cpu"]
    result = run_command(tmp_path / "run", *data, "model=linear", "epochs=40", "batch_size=16")
    test = state_of(*data).splits["test"]
    rmse = (regbench.load(tmp_path / "run")(test.stored()) - test.targets).square().mean().sqrt().item()
    assert result["metrics"]["test"].keys() == {"loss", "rmse", "mae", "r2"}
    assert result["metrics"]["test"]["rmse"] == pytest.approx(rmse, rel=1e-3)
    assert rmse < 0.12


def test_another_process_gives_the_same_bits_and_another_seed_does_not(tmp_path, tiny_images):
    overrides = [*tiny_images, "+reg=mixup+dropout+crop", "threads=2"]
    command = [sys.executable, "-m", "regbench", "train", *overrides, "hydra.run.dir=there"]
    subprocess.run(command, check=True, capture_output=True)
    run_command(tmp_path / "here", *overrides)
    run_command(tmp_path / "other", *overrides, "seed=1")
    assert same_weights("here", "there")
    assert not same_weights("here", "other")


def test_test_data_chooses_nothing(tmp_path):
    other_test = {"y_test": np.array([2, 2, 1, 0, 0, 1, 2, 1]), "x_test": np.full((8, 3, 8, 10), 9, np.uint8)}
    for name, replaced in ("first", {}), ("second", other_test):
        run_command(
            tmp_path / name, *write_images(tmp_path / f"{name}.npz", **replaced), "+reg=early_stopping+ema", "epochs=8"
        )
    assert same_weights("first", "second")


def test_steps_fixes_the_number_of_updates(tmp_path, tiny_images):
    result = run_command(tmp_path / "run", *tiny_images, "epochs=auto", "steps=5")
    assert result["epochs_run"] == 3
    assert regbench.load(tmp_path / "run").network.body[0].norm.num_batches_tracked == 5


def test_refit_trains_on_dev_and_reports_no_dev_figure(tmp_path, tiny_images):
    result = run_command(tmp_path / "run", *tiny_images, "refit=true", "+reg=fgsm")
    assert result["data"]["sizes"] == {"train": 24, "test": 8}
    assert result["metrics"].keys() == {"train", "test"}
    assert "dev" not in (tmp_path / "run/curves.json").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "+reg=dropout reg.dropout.p=1.5",
            "reg.dropout.p=1.5 will not do: it must be a number of at least 0 and below 1",
        ),
        ("+reg=weight_decay reg.weight_decay.lam=-1", "reg.weight_decay.lam=-1 will not do"),
        ("epochs=0", "epochs=0 will not do"),
        ("epochs=2.5", "a whole number"),
        ("optimizer.lr=nan", "optimizer.lr=nan will not do"),
        ("epochs=3 steps=1", "both set the run's length"),
        ("+reg=norm_constraint", "reg.norm_constraint.theta is required"),
        ("+reg=distill", "reg.distill.teacher is required"),
        ("+reg=distill reg.distill.teacher=nowhere", "nowhere does not exist"),
        ("+reg=distill reg.distill.teacher=damaged.pt", "damaged.pt is damaged"),
        ("+reg=adversarial reg.adversarial.eps=8", "Try 8/255"),
        ("+reg=dropout model=linear", "no hidden units"),
        ("+reg=stochastic_depth", "no residual blocks"),
        ("+reg=flip dataset=synthetic", "this data set has rows"),
        ("+reg=label_smoothing dataset=synthetic", "this task is a regression"),
        ("+reg=early_stopping refit=true", "refit=true trains on dev"),
        ("+reg=early_stopping reg.early_stopping.monitor=test", "is not measured"),
        ("model=wrn model.depth=17", "6n + 4"),
        ("model=vit dataset=synthetic", "takes images"),
        ("metric=rmse", "does not fit a classification"),
        ("device=cuda:99", "no such GPU"),
        ("-m +reg=dropout reg.dropout.p=0.5,1.5", "reg.dropout.p=1.5"),
        ("--epochs 3", "has no option --epochs"),
        ("hydra.run.dir=damaged.pt", "cannot be made"),
        (f"hydra.run.dir={'x' * 300}", "cannot be made"),
    ],
)
def test_bad_input_gets_one_message_and_no_folder(line, message, capsys):
    Path("damaged.pt").write_bytes(b"PK\x03\x04 and no more")
    assert main(["train", *line.split()]) == 2
    printed = capsys.readouterr()
    assert message in printed.err and printed.err.count("\n") == 1
    assert not printed.out and not Path("outputs").exists()


def test_a_folder_that_holds_a_run_is_left_alone(tmp_path, tiny_images, capsys):
    run_command(tmp_path / "run", *tiny_images)
    before = {path: path.read_bytes() for path in (tmp_path / "run").rglob("*.*") if path.is_file()}
    assert main(["train", *tiny_images, "seed=1", "hydra.run.dir=run"]) == 2
    assert "already holds a run" in capsys.readouterr().err
    assert main(["train", *tiny_images, "hydra.run.dir=run/inner"]) == 2
    assert "is inside the run" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in (tmp_path / "run").rglob("*.*") if path.is_file()}


def test_a_name_stays_inside_outputs(tiny_images):
    assert main(["train", *tiny_images, "name=../../[bold]x"]) == 0
    (folder,) = Path("outputs").iterdir()
    assert json.loads((folder / "result.json").read_text())["name"] == "../../[bold]x"


def test_a_loss_that_turns_nan_is_diverged(capsys):
    assert main(["train", "dataset=synthetic", "norm=none", "optimizer.lr=1e4", "hydra.run.dir=run"]) == 1
    assert "optimizer.lr=1000 in place of 10000" in capsys.readouterr().err
    result = json.loads(Path("run/result.json").read_text())
    assert (result["status"], result["metrics"]) == ("diverged", {})
    assert not Path("run/model.pt").exists()


def test_running_out_of_memory_names_the_keys_to_lower(tiny_images, monkeypatch, capsys):
    def exhausted(*arguments):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("regbench.training.loop.train_epoch", exhausted)
    assert main(["train", *tiny_images]) == 1
    assert re.search("batch_size.*workers", capsys.readouterr().err)


@pytest.mark.parametrize(
    "line", ["--help", "list", "train --help", "train epoch=3", "train -m seed=0,1 --dry-run", "train --cfg job"]
)
def test_quick_answers_import_no_torch(line):
    script = f"import sys; from regbench.cli.main import main; main({line.split()}); assert 'torch' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout or "Did you mean" in done.stderr


def test_hydra_prints_the_config_of_a_folded_stack(capsys):
    assert main(["train", "+reg=mixup", "--cfg", "job", "reg=dropout", "reg.dropout.p=0.125"]) == 0
    printed = capsys.readouterr().out
    assert "alpha: 0.4" in printed and "p: 0.125" in printed


def test_shell_completion(capsys, monkeypatch):
    monkeypatch.setenv("COMP_LINE", "regbench train norm=gr")
    assert main(["-sc", "query=bash"]) == 0
    assert capsys.readouterr().out.split() == ["norm=group"]


def test_list_shows_every_choice_and_key(capsys):
    assert main(["list"]) == 0
    printed = capsys.readouterr().out
    for entries in COMPOSER.catalogue.groups.values():
        assert all(
            name in printed and all(f"{key}=" in printed for key in entry.keys) for name, entry in entries.items()
        )


def test_the_documented_regularizer_of_ones_own_stacks(tmp_path, tiny_images, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    blocks = re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", (DOCS / "extending.md").read_text(), re.DOTALL)
    assert [name for name, _ in blocks] == ["my/confidence.py", "my/reg/confidence.yaml"]
    for name, text in blocks:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    stack = [*tiny_images, "model=linear", "--config-dir", "my", "+reg=confidence+mixup"]
    run_command(tmp_path / "mixup", *tiny_images, "model=linear", "+reg=mixup")
    run_command(tmp_path / "zero", *stack, "reg.confidence.beta=0")
    run_command(tmp_path / "strong", *stack, "reg.confidence.beta=2")
    assert same_weights("mixup", "zero")
    confidence = {name: np.load(f"{name}/examples.npz")["test_confidence"].mean() for name in ("mixup", "strong")}
    assert confidence["strong"] < confidence["mixup"]
    assert main(["train", *stack, "reg.confidence.beta=-1"]) == 2
