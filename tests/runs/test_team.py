"""One run in several processes, on gloo over loopback. They are forked, and given what torchrun would give them."""

import multiprocessing
import os
import signal
import sys
import traceback
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch import nn

from regbench.cli.main import main
from regbench.cli.torchrun import lead_or_follow
from regbench.errors import BadInput
from regbench.regularizers import Regularizer
from regbench.runs import team
from regbench.training.prepare import prepare
from regbench.training.state import State
from tests.runs.crashes import assert_same_run, result_of, save_every_epoch, status_of, with_trouble
from tests.training.fake_gpu import fake_gpu
from tests.training.tiny import (
    REGULARIZERS,
    SMALL_WRN,
    config_of,
    finish,
    run_command,
    weights_of,
    write_images,
    write_tokens,
)

SMALL_CNN = ["model=cnn", "model.widths=[4]", "model.hidden=8"]
SMALL_VIT = ["model=vit", "model.width=8", "model.depth=1", "model.heads=2"]
MODELS = [
    [*SMALL_CNN, "norm=layer", "accumulate=2", "clip_norm=0.1"],
    [*SMALL_VIT, "+reg=dropout+stochastic_depth"],
    [*SMALL_WRN, "+reg=dropout+stochastic_depth+ema"],
    ["model=mlp", "model.widths=[8]", "norm=batch", "+reg=fgsm", "reg.fgsm.train_mode=true"],
    ["model=custom", f"model._target_={__name__}.Experts", "+reg=dropout"],
]
MODELS_OF_TOKENS = [
    ["model=text_cnn", "model.width=4", "model.filters=2", "norm=batch", "+reg=dropout+mixup+noise"],
    ["model=transformer", "model.width=8", "model.depth=1", "+reg=fgsm"],
]


class Experts(nn.Module):
    """A user's model. Its last layer is used only for a rare example, which one process may have and the other not."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.Dropout())
        self.rare, self.head = nn.Linear(192, 192), nn.Linear(192, 3)

    def forward(self, x):
        is_rare, features = x[:, 0, 0, :1] > x.new_tensor(1.0), self.features(x)
        return self.head(torch.where(is_rare, self.rare(features), features) if is_rare.any() else features)


class Attending(nn.Sequential):
    def __init__(self):
        layer = nn.TransformerEncoderLayer(80, 2, 8, batch_first=True)
        super().__init__(nn.Flatten(2), layer, nn.Flatten(), nn.Linear(240, 3))


class BatchSecond(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop, self.head = nn.Dropout(), nn.Linear(240, 3)

    def forward(self, x):
        return self.head(self.drop(x.flatten(1).T).T)


@dataclass
class Own(Regularizer):
    kind: str

    def setup(self, model, optimizer, plan, rng):
        if self.kind == "site":  # it mixes the examples, by an amount that it learns
            self.amount = nn.Parameter(torch.tensor(0.3))
            model.hidden_layers[0].attach(lambda x: x + self.amount * x[rng.put(rng.host.permutation(len(x)))])
        if self.kind == "hook":
            layer = model.hidden_layers[0]
            layer.register_forward_hook(lambda layer, _, x: x + x.roll(1, 0) if layer.training else x)

    def batch(self, batch, rng):
        if self.kind != "unseeded":
            return batch
        return batch._replace(inputs=torch.from_numpy(np.random.default_rng().random(batch.inputs.shape, np.float32)))

    def loss(self, objective, model, batch):
        if self.kind not in ("inputs", "weights"):
            return objective(batch)
        inputs = batch.inputs.clone().requires_grad_()
        outcome = objective(batch._replace(inputs=inputs))
        varied = inputs if self.kind == "inputs" else next(model.parameters())
        (slope,) = torch.autograd.grad(outcome.loss, varied, create_graph=True)
        return outcome._replace(loss=outcome.loss + slope.square().sum())


def own_model(name):
    return ["model=custom", f"model._target_={__name__}.{name}"]


def with_own(config, kind):
    return config | {"reg": {"own": {"_target_": f"{__name__}.Own", "kind": kind}}}


def in_processes(count, folder, work):
    """Returns the status of each process, and what each printed."""
    folder.mkdir()

    def process(rank):
        sys.stdout = sys.stderr = (folder / str(rank)).open("w", buffering=1)
        numbers = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
        os.environ.update({name: str(number) for name, number in numbers.items()})
        os.environ.update(TORCHELASTIC_RUN_ID="test", GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo")
        save_every_epoch(patch := pytest.MonkeyPatch())
        meeting = {"init_method": (folder / "store").as_uri(), "rank": rank, "world_size": count}
        patch.setattr(dist, "init_process_group", partial(dist.init_process_group, **meeting))
        try:
            os._exit(work())
        except Exception:
            traceback.print_exc()
            os._exit(99)

    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=process, args=[rank], daemon=True) for rank in range(count)]
    for each in processes:
        each.start()
    return list(map(status_of, processes)), [(folder / str(rank)).read_text() for rank in range(count)]


def torchrun(count, folder, *arguments):
    return in_processes(count, folder, partial(main, list(map(str, arguments))))


@pytest.fixture(scope="module")
def ten_steps(tmp_path_factory):
    """Batches of 9, 9, 9, 9 and 3 make uneven shares, and a batch that is too small to share."""
    data = write_images(tmp_path_factory.mktemp("data") / "images.npz", train=39)
    return [*data[:3], "device=cpu", "batch_size=9", "steps=10", "optimizer=sgd", "optimizer.lr=0.01", "precision=fp32"]


def test_two_processes_agree_with_one(tmp_path, ten_steps, binding):
    run_command(tmp_path / "teacher", *ten_steps, "model=linear")
    every = config_of(*ten_steps, *SMALL_CNN, f"+reg={'+'.join(REGULARIZERS)}", *binding(*REGULARIZERS))
    every["reg"]["distill"]["teacher"] = str(tmp_path / "teacher")
    stacks = {name: {key: every["reg"][key] for key in ("dropout", name)} for name in REGULARIZERS}
    configs = {name: every | {"reg": stack} for name, stack in stacks.items() if name != "stochastic_depth"}
    configs |= {" ".join(overrides): config_of(*ten_steps, *overrides) for overrides in MODELS}
    tokens = [*write_tokens(tmp_path / "tokens.npz", train=39)[:2], "dataset.kind=tokens", *ten_steps[3:]]
    configs |= {" ".join(overrides): config_of(*tokens, *overrides) for overrides in MODELS_OF_TOKENS}
    tabular = ["dataset=synthetic", "model=tabular", "model.widths=[8]", "model.members=3", "model.ensemble=2"]
    configs["tabular"] = config_of(*tabular, *ten_steps[3:], "+reg=dropout")
    configs |= {kind: with_own(every, kind) for kind in ("site", "inputs")}

    def lead():
        weights = {}
        for name, config in configs.items():
            state = State(prepare(config))
            with team.together(state):
                weights[name] = weights_of(finish(state))
        torch.save(weights, tmp_path / "weights.pt")
        return 0

    statuses, printed = in_processes(2, tmp_path / "pair", partial(lead_or_follow, "train", lead))
    assert statuses == [0, 0], "\n".join(printed)
    weights = torch.load(tmp_path / "weights.pt")
    gaps = {name: (weights[name] - weights_of(finish(State(prepare(configs[name]))))).abs().max() for name in configs}
    assert {name: gap for name, gap in gaps.items() if not gap < 1e-4} == {}
    assert any(gaps.values())  # the sums were really taken in another order


def test_what_cannot_be_shared_is_refused(tmp_path, ten_steps):
    plain = config_of(*ten_steps, *SMALL_CNN)
    attention = config_of(*ten_steps, *own_model("Attending"), "+reg=dropout")

    def lead():
        team.check_shares_alike(prepare(with_own(plain, "site")))
        for kind in "hook", "unseeded", "weights":
            with pytest.raises(BadInput, match="get other gradients"):
                team.check_shares_alike(prepare(with_own(plain, kind)))
        with pytest.raises(BadInput, match="torch draws the masks"):
            team.check_shares_alike(prepare(attention))
        with pytest.raises(BadInput, match="first axis is not the batch"):
            team.check_shares_alike(prepare(config_of(*ten_steps, *own_model("BatchSecond"), "+reg=dropout")))
        return 0

    statuses, printed = in_processes(2, tmp_path / "pair", partial(lead_or_follow, "train", lead))
    assert statuses[0] == 0 and "first axis is not the batch" in printed[1], "\n".join(printed)


def test_a_death_ends_the_run_and_it_resumes(tmp_path, ten_steps, monkeypatch):
    trouble, switch = with_trouble(tmp_path)
    overrides = [*ten_steps, *SMALL_CNN, *trouble, "+reg=dropout+mixup", "reg.trouble.kind=die", "steps=15"]
    overrides.remove("steps=10")
    kill = os.kill
    monkeypatch.setattr(os, "kill", lambda *given: os.environ["RANK"] == "1" and kill(*given))
    for name in "same", "other":
        folder = tmp_path / name
        statuses, printed = torchrun(2, tmp_path / f"{name}1", "train", *overrides, f"hydra.run.dir={folder}")
        assert statuses == [1, -signal.SIGKILL]
        assert "Another process of the run has ended" in printed[0] and "regbench resume" in printed[0]
    switch.unlink()

    statuses, printed = torchrun(2, tmp_path / "whole1", "train", *overrides, f"hydra.run.dir={tmp_path / 'whole'}")
    assert statuses == [0, 0] and "2 processes" in printed[0] and printed[1] == ""
    for name, count in ("same", 2), ("other", 3):
        statuses, printed = torchrun(count, tmp_path / f"{name}2", "resume", tmp_path / name, "--trust")
        assert not any(statuses) and "Going on after epoch 2" in printed[0]
    assert_same_run(tmp_path / "same", tmp_path / "whole")
    losses = [result_of(tmp_path / name)["metrics"]["test"]["loss"] for name in ("other", "whole")]
    assert np.isclose(*losses, rtol=1e-4)


@pytest.mark.skipif(sys.platform != "linux" or torch.cuda.is_available(), reason="for Linux with no GPU")
def test_two_machines_with_a_fake_gpu_each(tmp_path, ten_steps):
    def on_own_machine():
        os.environ.update(LOCAL_RANK="0", LOCAL_WORLD_SIZE="1")
        with fake_gpu():
            overrides = [*ten_steps[:3], *SMALL_CNN, "batch_size=20", "epochs=1", "+reg=dropout+fgsm", "precision=fp16"]
            return main(["train", *overrides, f"hydra.run.dir={tmp_path / 'run'}"])

    statuses, printed = in_processes(2, tmp_path / "pair", on_own_machine)
    assert statuses == [0, 0] and "cuda:0" in printed[0], "\n".join(printed)


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["compare"], 2, "not for `regbench compare`"),
        (["train", "-m", "seed=0,1"], 2, "not for a sweep"),
        (["train", "accumulate=3"], 2, "too small to share"),
        (["train", "model=mlp", "optimizer.lr=1e30"], 1, "The run diverged"),
    ],
)
def test_only_the_first_process_says_why_it_ends(tmp_path, tiny_images, arguments, status, said):
    statuses, printed = torchrun(2, tmp_path / "pair", *arguments, *tiny_images, f"hydra.run.dir={tmp_path / 'run'}")
    assert statuses == [status, 0] and said in printed[0] and printed[1] == ""
