"""What a regularizer of the user's own can do."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import regbench
from regbench.cli.main import main
from regbench.regularizers import Outcome, Regularizer
from regbench.regularizers.hidden import Dropout
from tests.runs.crashes import assert_same_run, save_every_epoch
from tests.training.tiny import finish, state_of, trained, weights_of

MLP = ["model=mlp", "model.widths=[16]"]
SEEN = []


@pytest.fixture
def train(tiny_images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *overrides, **keys: regbench.train(*tiny_images, *MLP, *overrides, quiet=True, **keys)


@dataclass(frozen=True)
class Clocked(Regularizer):
    def loss(self, objective, model, batch):
        SEEN.append((self.step, self.rng.host.random()))
        return objective(batch)


def test_it_reads_the_step_and_its_stream_and_acts_only_in_its_window(train):
    train(reg=Clocked())
    whole = SEEN[-6:]
    assert [step for step, _ in whole] == list(range(6)) and len({draw for _, draw in whole}) == 6
    train("reg.clocked.active=[0.33,0.67]", reg=Clocked())
    assert SEEN[-2:] == whole[2:4] and SEEN[-3][0] > 1


@dataclass
class KeyNamedStep(Regularizer):
    size: float
    step: float

    def after_step(self, optimizer, batch):
        assert self.step == 0.25


def test_a_key_named_step_stays_its_own(train):
    assert train(reg=KeyNamedStep(1.0, 0.25)).status == "finished"


@pytest.mark.parametrize("name", ["dropout", "weight_decay", "l1", "flip", "mixup", "sam"])
def test_a_window_ends_within_an_epoch_and_an_empty_one_is_the_baseline(tiny_images, name):
    def after_each_step(*overrides):
        state, steps = state_of(*tiny_images, *MLP, "batch_size=4", "schedule=constant", *overrides), []
        finish(state, lambda batch: steps.append((batch.inputs, state.model.body[1].weight.detach().clone())))
        return [torch.cat([part.flatten() for part in step]) for step in steps]

    plain, late = after_each_step(), after_each_step(f"+reg={name}", f"reg.{name}.active=[0.5,1]")
    assert [torch.equal(*pair) for pair in zip(plain, late, strict=True)] == [True] * 6 + [False] * 6
    never = trained(*tiny_images, *MLP, f"+reg={name}", f"reg.{name}.active=[0,0]")
    assert torch.equal(weights_of(never), weights_of(trained(*tiny_images, *MLP)))


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("+reg=ema reg.ema.active=[0,0.5]", "cannot be switched"),
        ("+reg=mixup reg.mixup.active=[0.8,0.2]", "from,to"),
        ("+reg=mixup reg.mixup.active=[0,0.01]", "none of the run's 6 steps"),
    ],
)
def test_a_window_that_cannot_work_is_refused(train, overrides, words):
    with pytest.raises(regbench.BadInput, match=words):
        train(*overrides.split())


@dataclass
class SecondHead(Regularizer):
    on_the_model: bool
    fails_in: int = field(default=0, repr=False)

    def setup(self, model, optimizer, plan, rng):
        self.head = nn.Linear(16, 3)
        self.first = self.head.weight.detach().clone()
        if self.on_the_model:
            model.second_head = self.head
        model.hidden_layers[0].attach(self.keep)

    def keep(self, hidden):
        self.hidden = hidden
        return hidden

    def loss(self, objective, model, batch):
        loss, outputs = objective(batch)
        return Outcome(loss + F.cross_entropy(self.head(self.hidden), batch.targets), outputs)

    def measure(self, model, scorer, rng):
        return {"head/moved": float((self.head.weight - self.first).norm())}


@pytest.mark.parametrize("on_the_model", [True, False])
def test_its_parameters_learn_resume_and_stay_out_of_the_saved_model(train, on_the_model, monkeypatch, tmp_path):
    keys = {"reg": [SecondHead(on_the_model), "dropout", "ema"], "optimizer": "adam"}
    whole = train(**keys)
    assert whole.curves["head/moved"].is_monotonic_increasing and whole.curves["head/moved"][1] > 0
    assert whole.model.network.state_dict().keys() == train().model.network.state_dict().keys()

    def interrupt(progress, figures):
        if progress.state.epoch == 2:
            raise KeyboardInterrupt

    save_every_epoch(monkeypatch)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("regbench.runs.run._Progress.epoch", interrupt)
        train(**keys, folder="cut")
    assert main(["resume", "cut", "--trust"]) == 0
    assert "resumed after epoch 2" in (tmp_path / "cut/train.log").read_text()
    assert_same_run(tmp_path / "cut", whole.folder)


@dataclass
class Reparametrizing(Regularizer):
    how: str

    def setup(self, model, optimizer, plan, rng):
        for layer in [layer for layer in model.modules() if isinstance(layer, nn.Linear)]:
            getattr(nn.utils.parametrizations, self.how)(layer)


@pytest.mark.parametrize("how", ["spectral_norm", "weight_norm"])
def test_a_reparametrized_model_is_saved_as_a_plain_one_that_scores_the_same(train, how, capsys):
    run = train(reg=Reparametrizing(how))
    assert run.metrics["test"]["loss"] != train().metrics["test"]["loss"]
    assert main(["eval", str(run.folder), "--json"]) == 0
    assert f'"loss": {run.metrics["test"]["loss"]:.9f}'[:-5] in capsys.readouterr().out


@dataclass
class Hooking(Regularizer):
    layer: str
    always: bool = False

    def setup(self, model, optimizer, plan, rng):
        for layer in model.modules():
            if type(layer).__name__ == self.layer:
                layer.register_forward_hook(lambda layer, _, x: 2 * x if layer.training or self.always else x)


class Raising(Regularizer):
    def after_step(self, optimizer, batch):
        raise KeyError("a slip")


@pytest.mark.parametrize(
    ("regularizer", "words"),
    [(Hooking("Conv2d"), "changes nothing"), (Hooking("ReLU", always=True), "eval mode"), (Raising(), "a slip")],
)
def test_one_that_cannot_act_be_saved_or_run_is_refused_before_training(train, regularizer, words, tmp_path):
    with pytest.raises(regbench.BadInput, match=words):
        train(reg=regularizer)
    assert not (tmp_path / "outputs").exists()


class Bystander(Regularizer):
    def batch(self, batch, rng):
        return batch


def test_one_that_never_changed_anything_is_pointed_out_in_the_report(tiny_images, tmp_path):
    study = regbench.sweep(*tiny_images, *MLP, reg=[[], [Bystander()]], seed=[0, 1], folder=tmp_path, quiet=True)
    assert "no effect" in repr(study)


class Detached(Regularizer):
    def loss(self, objective, model, batch):
        loss, outputs = objective(batch)
        return Outcome(loss + sum(weight.data.square().sum() for weight in model.parameters()), outputs)


def test_a_penalty_that_has_no_gradient_is_refused(train):
    with pytest.raises(regbench.BadInput, match="no gradient"):
        train(reg=Detached())


class Probing(Regularizer):
    def setup(self, model, optimizer, plan, rng):
        self.heads = {"probe": nn.Linear(3, 1)}
        SEEN.append((self.heads["probe"].weight, self.heads["probe"].weight.detach().clone()))

    def loss(self, objective, model, batch):
        loss, outputs = objective(batch)
        return Outcome(loss + (self.heads["probe"](outputs) - np.random.randn()).square().mean(), outputs)


def test_parameters_in_a_dict_learn_and_numpys_own_draws_repeat(train):
    assert train(reg=Probing()).metrics == train(reg=Probing()).metrics
    assert not torch.equal(*SEEN[-1])


def test_a_packaged_regularizers_object_keeps_its_values_or_is_refused(train):
    assert train(reg=Dropout(np.float64(0.1))).config["reg"]["dropout"]["p"] == 0.1
    for stacks in [[Dropout(0.1)], [Dropout(0.5)]], [[Dropout(0.1)], ["dropout+mixup"]]:
        with pytest.raises(regbench.BadInput, match="dropout twice"):
            regbench.sweep(reg=stacks)
