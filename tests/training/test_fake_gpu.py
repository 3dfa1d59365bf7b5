"""Every command, regularizer, model and optimizer on a fake GPU. They are found in the catalogue, and not listed."""

import sys

import numpy as np
import pytest
import torch

import regbench
from regbench.cli.main import COMMANDS, main
from regbench.errors import BadInput
from regbench.training.prepare import prepare
from regbench.training.state import State
from tests.models.test_hugging_face import encoder  # noqa: F401
from tests.runs.crashes import result_of, save_every_epoch, with_trouble
from tests.training.fake_gpu import GPU, fake_gpu
from tests.training.tiny import (
    COMPOSER,
    REGULARIZERS,
    SMALL_WRN,
    config_of,
    finish,
    run_command,
    write_signals,
    write_texts,
    write_tokens,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux" or torch.cuda.is_available(), reason="for Linux with no GPU")

GROUPS = COMPOSER.catalogue.groups
NO_DEVICE = ("export", "list")
MLP = ["model=mlp", "model.widths=[8]"]
SMALL = {
    "model=custom": ["model._target_=tests.runs.test_team.Experts"],
    "model=preact_resnet18": ["model.width=2"],
    "model=resnet18": ["model.width=2"],
    "model=timm": ["model.name=test_resnet"],
    "model=torchvision": ["model.name=shufflenet_v2_x0_5"],
    "model=vit": ["model.width=8", "model.depth=1", "model.heads=2"],
    "model=wrn": SMALL_WRN[1:],
    "optimizer=custom": ["optimizer._target_=torch.optim.RMSprop"],
}
CHOICES = [f"{group}={name}" for group in ("model", "norm", "optimizer") for name in GROUPS[group] if name != "hf"]


@pytest.fixture
def gpu():
    with fake_gpu():
        yield


@pytest.fixture(scope="module")
def images(tiny_images):
    return [*tiny_images[:3], "batch_size=8", "epochs=2", "device=cuda"]


def accepted(configs):
    """The plans of those that are not refused for their kind of data."""
    for config in configs:
        try:
            plan = prepare(config)
        except BadInput as refusal:
            assert "cuda" not in str(refusal)
        else:
            yield plan


def assert_trains(plan):
    state = finish(State(plan))
    assert {value.device for value in state.selected_weights.values()} == {GPU}
    assert np.isfinite(state.selected()[1]["loss/test"])


def test_it_follows_cudas_rules(gpu):
    here, there = torch.ones(3), torch.ones(3).to("cuda")
    assert there.device == there[1:].device == (there * torch.tensor(2.0)).device == there[here.long()].device == GPU
    assert there.cpu().numpy().tolist() == [1, 1, 1] and here.is_cpu
    wrong = [
        lambda: here + there,
        lambda: here[there.long()],
        lambda: torch.cat([there, here]),
        lambda: there.normal_(generator=torch.Generator()),
        lambda: torch.nn.Linear(3, 1)(there),
        lambda: np.asarray(there),
        there.numpy,
    ]
    for mistake in wrong:
        with pytest.raises((RuntimeError, TypeError), match="device"):
            mistake()


@pytest.fixture(scope="module")
def kinds(images, tmp_path_factory):
    """The overrides of each kind of data, with a small model for it."""
    folder = tmp_path_factory.mktemp("kinds")
    rows = [f"{n * 0.37 % 1},{'abc'[n % 3]},{n * n % 7 + 0.5},{'xy'[n % 2]}" for n in range(40)]
    (folder / "table.csv").write_text("\n".join(["size,colour,price,label", *rows]))
    table = ["dataset=csv", f"dataset.path={folder / 'table.csv'}"]
    tokens, signals = write_tokens(folder / "tokens.npz")[:2], write_signals(folder / "signals.npz")[:2]
    return [
        (images[:3], SMALL_WRN),
        ([*table, "dataset.target=label"], MLP),
        ([*table, "dataset.target=price", "dataset.task=regression"], MLP),
        ([*tokens, "dataset.kind=tokens"], ["model=transformer", "model.width=8", "model.depth=1"]),
        (signals, ["model=fcn", "model.widths=[4]"]),
    ]


@pytest.fixture(scope="module")
def with_every_regularizer(kinds, binding):
    every = [f"+reg={'+'.join(REGULARIZERS)}", *binding(*REGULARIZERS), "epochs=1", "device=cuda"]
    return [config_of(*data, *model, *every) for data, model in kinds]


@pytest.mark.parametrize("name", REGULARIZERS)
def test_every_regularizer_on_every_kind_of_data_that_it_takes(name, with_every_regularizer, gpu):
    stacked = (each | {"reg": {key: each["reg"][key] for key in ("dropout", name)}} for each in with_every_regularizer)
    plans = list(accepted(stacked))
    assert plans
    for plan in plans:
        assert_trains(plan)


@pytest.mark.parametrize("choice", [*CHOICES, "precision=bf16", "precision=fp16", "dataset.class_weight=balanced"])
def test_every_choice(choice, kinds, gpu):
    overrides = [choice, *SMALL.get(choice, []), "+reg=weight_decay+l1", "clip_norm=1", "epochs=2"]
    assert_trains(next(accepted(config_of(*data, *overrides) for data, _ in kinds)))


def test_a_text_encoder(encoder, tmp_path, gpu):  # noqa: F811
    texts = write_texts(tmp_path / "reviews.csv")[:3]
    plan = prepare(config_of(*texts, "model=hf", f"model.name={encoder}", "steps=2", "+reg=dropout+mixup"))
    assert not plan.model.body.model.encoder.use_kernels  # which a GPU would fetch from the Hub
    assert_trains(plan)


def test_data_that_is_too_large_for_the_card(images, binding):
    with fake_gpu(free_bytes=0):
        for others in "+reg=flip+fgsm", "dataset.class_weight=balanced":
            assert_trains(prepare(config_of(*images, *MLP, "+reg=distill", *binding("distill"), others)))


@pytest.fixture(scope="module")
def run(tmp_path_factory, images):
    with fake_gpu():
        result = run_command(folder := tmp_path_factory.mktemp("run"), *images, *MLP, "+reg=ema")
    assert result["environment"]["device"] == "cuda:0"
    return folder


@pytest.mark.parametrize("command", [name for name in COMMANDS if name not in ("resume", *NO_DEVICE)])
def test_every_command(command, images, run, tmp_path, monkeypatch, gpu):
    monkeypatch.chdir(tmp_path)
    np.savez("new.npz", x=np.zeros((2, 3, 8, 10), np.uint8))
    study = [*images, *MLP, "workers=1"]
    arguments = {
        "train": ["-m", *study, "+reg=none,mixup"],
        "compare": [*study, "+reg=dropout", "--trials=2", "--seeds=2"],
        "ablate": [*study, "+reg=dropout+mixup", "--trials=2", "--seeds=2"],
        "tune": [*study, "+reg=dropout", "--trials=2"],
        "search": [*study, "search.rounds=1", "search.proposals=2"],
        "preview": [*images, "+reg=crop+mixup+fgsm"],
        "report": [run],
        "eval": [run, "--attack=pgd", "--steps=2", "--corruptions"],
        "predict": [run, "new.npz"],
    }
    assert main([command, *map(str, arguments[command])]) == 0


@pytest.mark.parametrize(("first", "then"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_resumes_on_any_device(first, then, images, tmp_path, monkeypatch, gpu):
    save_every_epoch(monkeypatch)
    trouble, switch = with_trouble(tmp_path)
    overrides = [*images[:-1], *MLP, *trouble, "+reg=ema+early_stopping", "reg.trouble.kind=raise", "optimizer=adam"]
    assert main(["train", *overrides, f"device={first}", f"hydra.run.dir={tmp_path / 'run'}"]) == 1
    switch.unlink()
    assert main(["resume", str(tmp_path / "run"), "--trust", f"device={then}"]) == 0
    assert result_of(tmp_path / "run")["config"]["device"].startswith(then)


def test_a_saved_model_predicts_alike_on_either_device(run, gpu):
    model, inputs = regbench.load(run), torch.rand(2, 3, 8, 10)
    assert torch.equal(model(inputs), model.to(GPU)(inputs.to(GPU)).cpu())
