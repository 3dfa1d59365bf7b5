import json
import re
import shlex
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import regbench
from regbench.cli.main import main
from regbench.config.compose import Composer
from regbench.config.own_code import needing_trust
from regbench.config.request import expand
from regbench.config.stored import as_stored, from_stored
from regbench.errors import BadInput
from regbench.models.network import ResidualBranch
from regbench.training.prepare import prepare
from tests.training.tiny import config_of, run_command, state_of, trained, weights_of

NETS = """
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from regbench.models.network import Architecture

Path("imported").touch()


class Net(nn.Module):
    def __init__(self, width, in_channels, rate=0.5):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(in_channels, width, 3), nn.BatchNorm2d(width)
        self.one, self.two = nn.Conv2d(width, width, 1), nn.Conv2d(width, width, 1)
        self.drop, self.head = nn.Dropout(rate), nn.LazyLinear(1000)

    def forward(self, x):
        x = self.norm(self.conv(x)).relu()
        x = x + self.one(x)
        x = self.two(x) + x
        return self.head(self.drop(x.view(len(x), -1)))


def flat(in_features, num_classes, last=None):
    return nn.Sequential(nn.Flatten(), nn.Linear(in_features, num_classes), *([getattr(nn, last)(1)] if last else []))


def wrong_size():
    return nn.Linear(7, 3)


@dataclass(frozen=True)
class Described(Architecture):
    width: int

    def build(self, schema, norm):
        return nn.Sequential(nn.Flatten(), nn.Linear(240, self.width), norm.layer(self.width), nn.Linear(self.width, 3))
"""
NET = ["model._target_=my_nets.Net", "+model.width=4"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "my_nets.py").write_text(NETS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    yield
    sys.modules.pop("my_nets", None)


def forget_the_module():
    del sys.modules["my_nets"]
    sys.path.remove(str(Path.cwd()))
    Path("imported").unlink()


def test_a_class_in_the_working_directory_is_fitted_to_the_data(tiny_images, capsys):
    result = run_command(Path("run"), *tiny_images, *NET, "epochs=10")
    assert result["metrics"]["test"]["accuracy"] == 1
    assert result["config"]["model"] == {"choice": "custom", "_target_": "my_nets.Net", "width": 4, "freeze": False}
    assert "dropout or drop-path built into my_nets.Net is off" in capsys.readouterr().err
    assert as_stored(prepare(from_stored(result["config"], 2)).config) == result["config"]


def test_its_own_dropout_layers_mark_where_dropout_acts(tiny_images):
    plain, without, dropped = (
        weights_of(trained(*tiny_images, *NET, extra)) for extra in ("seed=0", "+model.rate=0.0", "+reg=dropout")
    )
    assert torch.equal(plain, without) and not torch.equal(plain, dropped)


def test_its_sums_are_residual_blocks_and_its_norm_can_be_replaced(tiny_images):
    model = trained(*tiny_images, *NET, "norm=layer", "+reg=stochastic_depth").model
    assert [site.block for site in model.modules() if isinstance(site, ResidualBranch)] == [1, 2]
    assert not any(isinstance(module, nn.BatchNorm2d) for module in model.modules())


def test_a_config_file_beside_its_module_keeps_the_models_norm(tiny_images, tmp_path, monkeypatch):
    (tmp_path / "conf/model").mkdir(parents=True)
    (tmp_path / "conf/model/net.yaml").write_text("_target_: my_nets.Net\nwidth: 6\n")
    monkeypatch.chdir(tmp_path / "conf/model")
    runs = expand([*tiny_images, "model=net,cnn"], True, Composer(tmp_path / "conf")).runs
    assert [prepare(run.config).config["norm"]["choice"] for run in runs] == ["own", "batch"]
    assert prepare(runs[0].config).model.body.model.norm.num_features == 6


@pytest.mark.parametrize("model", [NET, ["model._target_=my_nets.Described", "+model.width=4"]])
def test_a_saved_class_runs_only_on_trust(tiny_images, tmp_path, model, monkeypatch, capsys):
    result = run_command(run := tmp_path / "run", *tiny_images, *model)
    test = state_of(*tiny_images).splits["test"]
    forget_the_module()
    with pytest.raises(BadInput, match="trust=True"):
        regbench.load(run)
    distill = ["train", *tiny_images, "+reg=distill", f"reg.distill.teacher={run}"]
    commands = [["eval", "run"], ["predict", "run", tiny_images[1].partition("=")[2]], ["export", "run", "net.pt2"]]
    for command in (*commands, distill):
        assert main(command) == 2 and "--trust" in capsys.readouterr().err
    assert not Path("imported").exists() and str(tmp_path) not in sys.path

    monkeypatch.chdir(run)
    loss = nn.functional.cross_entropy(regbench.load(run, trust=True)(test.stored() / 255), test.targets)
    assert loss.item() == pytest.approx(result["metrics"]["test"]["loss"], rel=1e-4, abs=1e-6)
    monkeypatch.chdir(tmp_path)
    assert [main([*command, "--trust"]) for command in commands] == [0, 0, 0]
    assert main([*distill, "reg.distill.trust=true"]) == 0


def test_a_saved_run_cannot_trust_its_own_teacher():
    assert needing_trust([config_of("+reg=distill", "reg.distill.trust=true")]) == ["reg.distill.trust=True"]
    assert not needing_trust([config_of("+reg=distill")])


def test_eval_does_not_run_a_saved_data_class(tiny_images, capsys):
    result = run_command(Path("run"), *tiny_images, "epochs=1")
    result["config"]["dataset"]["_target_"] = "my_nets.Net"
    Path("run/result.json").write_text(json.dumps(result))
    sys.path.append(str(Path.cwd()))
    assert main(["eval", "run"]) == 2 and "--trust" in capsys.readouterr().err
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model=custom", "model._target_ is required"),
        ("model._target_=my_nets.Nett", "cannot be imported"),
        ("model._target_=my_nets.Net", "model.width is required"),
        ("model._target_=my_nets.Net +model.widht=3", "Did you mean width"),
        ("model._target_=my_nets.Net +model.width=-1", "cannot be built"),
        ("model._target_=my_nets.wrong_size", r"fails on inputs of shape \(batch, 3, 8, 10\)"),
        ("model._target_=my_nets.flat +model.last=Softmax", "takes logits"),
        ("model._target_=my_nets.flat +reg=dropout", "no hidden units"),
        ("model._target_=my_nets.flat norm=batch", "no norm layer"),
        ("model._target_=pathlib.PurePath", "must make a torch.nn.Module"),
        ("model._target_=torch.nn.Identity", r"returns the shape \(2, 3, 8, 10\)"),
        ("model=mlp model._target_=my_nets.flat", "Give one"),
    ],
)
def test_mistakes_are_named(tiny_images, line, message):
    with pytest.raises(BadInput, match=message):
        state_of(*tiny_images, *line.split())


def test_the_example_in_the_docs_runs(tiny_images):
    page = (Path(__file__).parents[2] / "docs/models.md").read_text().partition("## Your own class")[2]
    Path("my_nets.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    Path("my/model").mkdir(parents=True)
    Path("my/model/small.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    commands = re.findall(r"^regbench (train .*)", page, re.MULTILINE)
    assert len(commands) == 2 and all(main([*shlex.split(command), *tiny_images]) == 0 for command in commands)
