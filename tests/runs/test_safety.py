"""Nothing of the user's is lost, and nothing that is damaged passes for sound."""

import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import regbench
from regbench.cli.main import main
from regbench.config.request import expand
from regbench.report.statistics import Estimate
from regbench.report.tables import formatter
from regbench.wording import command, format_figure
from tests.runs.crashes import assert_same_run, killed_at, result_of, started, status_of
from tests.training.tiny import config_of, run_command, write_images

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks")

MLP = ["model=mlp", "model.widths=[16]", "epochs=4"]
THIRD_EPOCH = 9  # the moment, after four files and two epochs with their checkpoints


def cut_short(folder, *overrides):
    assert killed_at(THIRD_EPOCH, ["train", *overrides, f"hydra.run.dir={folder}"]) == -signal.SIGKILL
    return folder


def zero_the_middle(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 512] = bytes(512)
    file.write_bytes(content)


@pytest.mark.parametrize("name", ["examples.npz", "checkpoint.pt", "train.log", "curves.json"])
def test_a_run_never_overwrites_or_adopts_a_file_that_it_did_not_make(tmp_path, tiny_images, name, capsys):
    (tmp_path / name).write_text("mine")
    assert main(["train", *tiny_images, f"hydra.run.dir={tmp_path}"]) == 2
    assert name in capsys.readouterr().err and [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_another_runs_checkpoint_or_a_damaged_one_is_not_used(tmp_path, tiny_images):
    run_command(tmp_path / "whole", *tiny_images, *MLP)
    foreign, damaged = (cut_short(tmp_path / name, *tiny_images, *MLP) for name in ("foreign", "damaged"))
    shutil.copy(cut_short(tmp_path / "other", *tiny_images, *MLP, "seed=1") / "checkpoint.pt", foreign)
    zero_the_middle(damaged / "checkpoint.pt")
    for folder in foreign, damaged:
        assert main(["resume", str(folder)]) == 0
        assert_same_run(folder, tmp_path / "whole")


@pytest.mark.parametrize("damage", [zero_the_middle, os.remove])
def test_a_damaged_or_missing_model_is_noticed_and_made_again(tmp_path, tiny_images, damage):
    run_command(tmp_path, *tiny_images, *MLP)
    sound = (tmp_path / "model.pt").read_bytes()
    damage(tmp_path / "model.pt")
    assert main(["eval", str(tmp_path)]) == 2
    assert main(["resume", str(tmp_path)]) == 0 and (tmp_path / "model.pt").read_bytes() == sound


def test_a_cut_result_beside_a_good_checkpoint_goes_on(tmp_path, tiny_images, capsys):
    run_command(tmp_path / "whole", *tiny_images, *MLP)
    os.truncate(cut_short(tmp_path / "cut", *tiny_images, *MLP) / "result.json", 100)
    assert main(["resume", str(tmp_path / "cut")]) == 0
    assert "Going on after epoch 2" in capsys.readouterr().err
    assert_same_run(tmp_path / "cut", tmp_path / "whole")


@pytest.mark.parametrize("moment", [1, 3, 4])
def test_killed_as_it_starts_either_resume_or_the_same_command_takes_the_folder(tmp_path, tiny_images, moment):
    arguments = ["train", *tiny_images, *MLP, f"hydra.run.dir={tmp_path}"]
    assert killed_at(moment, arguments) == -signal.SIGKILL
    assert main(["resume", str(tmp_path)]) == 0 or main(arguments) == 0


def test_an_experiment_resumes_from_its_teacher_and_a_policy_search_from_its_rounds(tmp_path, tiny_images):
    experiment = ["train", "+experiment=distillation", *tiny_images, "seed=0", "workers=1"]
    search = ["search", *tiny_images, *MLP, "search.reward=child", "search.rounds=3", "search.proposals=2", "workers=1"]
    for arguments, moment, file in (experiment, 9, "distill/model.pt"), (search, 20, "policy.json"):
        whole, cut = (tmp_path / f"{name} {arguments[0]}" for name in ("whole", "cut"))
        assert main([*arguments, f"hydra.run.dir={whole}"]) == 0
        assert killed_at(moment, [*arguments, f"hydra.run.dir={cut}"]) == -signal.SIGKILL
        assert not (cut / file).exists() and main(["resume", str(cut)]) == 0
        assert (cut / file).read_bytes() == (whole / file).read_bytes()


def test_other_pictures_a_renamed_class_or_swapped_headers_are_refused(tmp_path, tiny_images, capsys):
    (tmp_path / "pictures").mkdir()
    Image.new("RGB", (20, 20), "red").save(tmp_path / "pictures/a.png")
    mixed = cut_short(
        tmp_path / "mixed", *tiny_images, *MLP, "+reg=pixmix", f"reg.pixmix.pictures={tmp_path / 'pictures'}"
    )
    Image.new("RGB", (20, 20), "blue").save(tmp_path / "pictures/a.png")
    assert main(["resume", str(mixed)]) == 2 and "reg.pixmix.pictures has changed" in capsys.readouterr().err

    rows = [f"{a:.3f},{b:.3f},{'yes' if a > b else 'nope'}" for a, b in np.random.default_rng(0).random((60, 2))]
    table, text = tmp_path / "table.csv", "\n".join(["a,b,y", *rows])
    table.write_text(text)
    folder = cut_short(tmp_path / "table", "dataset=csv", f"dataset.path={table}", "dataset.target=y", *MLP)
    for changed in text.replace("a,b", "b,a"), text.replace("nope", "never"), "secret,header\n1,2\n3,4":
        table.write_text(changed)
        assert main(["resume", str(folder)]) == 2
        assert "has changed" in (message := capsys.readouterr().err) and "secret" not in message


def test_a_saved_root_is_not_written_to_without_trust(tmp_path):
    for number in range(24):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 10 * number).save(folder / f"{number}.png")
    overrides = ["dataset=folder", f"dataset.path={tmp_path / 'photos'}", f"dataset.root={tmp_path / 'root'}", *MLP]
    arguments = ["train", *overrides, f"hydra.run.dir={tmp_path / 'run'}"]
    assert status_of(started(arguments)) == 0
    shutil.rmtree(tmp_path / "root")
    (tmp_path / "root").mkdir()
    (tmp_path / "run/model.pt").unlink()
    assert main(["resume", str(tmp_path / "run")]) == main(["eval", str(tmp_path / "run")]) == 0
    assert not list((tmp_path / "root").iterdir())


def test_a_closed_or_full_output_changes_no_work_and_gives_no_traceback(tmp_path, tiny_images):
    def run(name, redirection, *overrides):
        line = command(
            sys.executable, "-m", "regbench", "train", *tiny_images, *MLP, *overrides, f"hydra.run.dir={name}"
        )
        return subprocess.run(
            ["bash", "-o", "pipefail", "-c", f"{line} {redirection}"], cwd=tmp_path, capture_output=True
        )

    assert run("piped", "2>&1 | true", "optimizer.lr=1e30").returncode == 1
    full = run("full", "> /dev/full")
    assert (full.returncode, b"No space left" in full.stderr, b"Traceback" in full.stderr) == (1, True, False)
    assert [result_of(tmp_path / name)["status"] for name in ("piped", "full")] == ["diverged", "finished"]


def test_escapes_in_class_names_and_saved_errors_do_not_reach_the_screen(tmp_path, capsys):
    np.savez(tmp_path / "data.npz", x=np.random.default_rng(0).random((40, 2)), y=np.array(["\x1b[2J", "b"] * 20))
    result = run_command(tmp_path / "run", "dataset=npz", f"dataset.path={tmp_path / 'data.npz'}", *MLP)
    (tmp_path / "run/result.json").write_text(json.dumps(result | {"status": "diverged", "error": "\x1b]0;title\x07"}))
    assert main(["resume", str(tmp_path / "run")]) == 1
    assert "\x1b" not in "".join(capsys.readouterr())


def test_where_a_run_ran_never_sets_it_apart(tmp_path, tiny_images):
    regbench.sweep(*tiny_images, *MLP, "+reg=none,mixup", "seed=0,1", folder=tmp_path, quiet=True)
    for number, file in enumerate(sorted(tmp_path.glob("*/result.json"))):
        result = json.loads(file.read_text())
        result["config"] |= {
            "device": f"cuda:{number % 2}",
            "precision": ["bf16", "fp16"][number % 2],
            "threads": number,
        }
        file.write_text(json.dumps(result))
    groups = regbench.results(tmp_path).groups
    assert list(groups["n"]) == [2, 2] and groups["vs_baseline.verdict"].notna().sum() == 1


def test_scoring_many_classes_holds_few_outputs_at_once(tmp_path, monkeypatch):
    overrides = [*write_images(tmp_path / "data.npz", held_out=30), *MLP]
    whole = run_command(tmp_path / "whole", *overrides)["metrics"]
    monkeypatch.setattr("regbench.evaluation.scoring.MOST_OUTPUTS_HELD", 3 * 7)
    assert run_command(tmp_path / "parts", *overrides)["metrics"]["test"] == pytest.approx(whole["test"], rel=1e-5)


def test_a_values_type_never_follows_from_its_keys_name_and_backslashes_stay():
    config = config_of(
        "model._target_=own.Net",
        "+model.drop_path=0.1",
        "+model.name=5",
        "dataset=csv",
        r"dataset.path=\\server\share\x.csv",
    )
    assert (config["model"]["drop_path"], config["model"]["name"]) == (0.1, 5)
    assert config["dataset"]["path"].endswith(r"\\server\share\x.csv")
    assert expand(["name='${hydra:runtime.cwd}'"]).runs[0].config["name"] == os.getcwd()  # noqa: PTH109


def test_a_sorted_range_keeps_its_values(capsys):
    assert main(["train", "-m", "+reg=dropout", "reg.dropout.p=sort(range(0.65,0,-0.25))", "--dry-run"]) == 0
    assert [line.rpartition("=")[2] for line in capsys.readouterr().out.splitlines()] == ["0.15", "0.4", "0.65"]


@pytest.mark.parametrize(
    "override",
    [
        *("seed=range(0,inf)", "seed=shuffle(1,2)", "~seed", "seed=1e39", "optimizer.lr=inf", "optimizer.lr=1e39"),
        *("hydra.job.chdir=true", "hydra.job.env_set={A:b}", "hydra.output_subdir=null", "hydra.verbose=true"),
        "+hydra.callbacks.mine._target_=my.Callback",
        "hydra.run.dir=" + "x" * 300,
    ],
)
def test_what_would_be_ignored_or_overflow_is_refused(override, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "-m", "dataset=synthetic", override]) == 2
    assert capsys.readouterr().err.count("\n") == 1 and not list(tmp_path.iterdir())


def test_a_closed_pipe_leaves_an_ablations_status_as_it_is(tmp_path, tiny_images):
    keys = "+reg=dropout", "reg.dropout.p=0.1", "optimizer.lr=1e30", "--seeds=1"
    line = command(sys.executable, "-m", "regbench", "ablate", *tiny_images, *MLP, *keys)
    assert subprocess.run(["bash", "-o", "pipefail", "-c", f"{line} 2>&1 | true"], cwd=tmp_path).returncode == 1


def test_a_large_figure_has_no_bare_point():
    assert formatter([estimate := Estimate(546.2, 5, 30, 41.3)], "rmse")(estimate) == "546±41"
    assert format_figure("rmse", 5462.3) == "5462"


def test_commands_are_quoted_for_the_systems_shell(monkeypatch):
    assert command("regbench", "resume", "my runs") == "regbench resume 'my runs'"
    monkeypatch.setattr("regbench.wording.os", type("Windows", (), {"name": "nt"}))
    assert command("regbench", "resume", "my runs") == 'regbench resume "my runs"'


@pytest.mark.parametrize(
    ("overrides", "words"),
    [("model=mlp epochs=40", "It overfits"), ("model=linear epochs=3 optimizer.lr=1e-4", "It underfits")],
)
def test_a_run_ends_with_its_diagnosis_and_a_command_that_runs(overrides, words, tmp_path, capsys):
    run_command(tmp_path, "dataset=synthetic", *overrides.split())
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.startswith(words) and main([*last.rpartition("regbench ")[2].split(), "--dry-run"]) == 0
