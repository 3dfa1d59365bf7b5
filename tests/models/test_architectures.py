import json

import pytest
import torch
import torchvision
from torch import nn

import regbench
from regbench.training.loop import train_epoch
from tests.training.tiny import COMPOSER, run_command, state_of, write_images

NORMS = sorted(COMPOSER.catalogue.groups["norm"].keys() - {"auto"})
NOT_FOR_IMAGES = ("fcn", "text_cnn", "transformer", "tabular")  # They have tests of their own.
# Those that need no further key; the narrow widths keep the tests quick.
MODELS = {
    name: [f"model.width={1 if 'wrn' in name else 8}"] if "width" in entry.keys else []
    for name, entry in COMPOSER.catalogue.groups["model"].items()
    if "name" not in entry.keys and "???" not in entry.text and name not in NOT_FOR_IMAGES
}
CANNOT = [("mlp", "instance"), *(("linear", norm) for norm in NORMS if norm not in ("none", "own"))]


def parameter_count(model):
    return sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.parametrize(("model", "norm"), [(m, n) for m in MODELS for n in NORMS if (m, n) not in CANNOT])
def test_every_model_trains_with_every_norm_and_loads_as_it_was_scored(tmp_path, model, norm):
    data = write_images(tmp_path / "data.npz", shape=(1, 13, 18))
    groups = ["norm.groups=2"] if norm == "group" else []
    overrides = [*data, f"model={model}", *MODELS[model], f"norm={norm}", *groups, "optimizer=adam", "epochs=4"]
    result = run_command(tmp_path / "run", *overrides)
    curves = json.loads((tmp_path / "run/curves.json").read_text())
    assert curves["objective/train"][-1] < curves["objective/train"][0] + 0.01
    test = state_of(*overrides).splits["test"]
    logits = regbench.load(tmp_path / "run")(test.stored() / 255)
    assert logits.std(0).max() > 1e-5  # they depend on the image
    loss = nn.functional.cross_entropy(logits, test.targets)
    assert loss.item() == pytest.approx(result["metrics"]["test"]["loss"], rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
def test_an_epoch_reads_no_value_from_the_device(tiny_images, model, optimizer, on_meta):
    state = state_of(*tiny_images, f"model={model}", *MODELS[model], f"optimizer={optimizer}", "steps=1", "epochs=auto")
    assert train_epoch(state, lambda batch: None).is_meta


def test_cnn_is_the_stated_network(tiny_images):
    ours = state_of(*tiny_images, "norm=group").model.body
    first, second, _, hidden, _, _, last = ours
    stated = nn.Sequential()
    for block, channels, width in (first, 3, 32), (second, 32, 64):
        stated.extend([nn.Conv2d(channels, width, 3, padding=1), nn.GroupNorm(8, width), nn.ReLU(), nn.MaxPool2d(2)])
        stated[-4].load_state_dict(block.conv.state_dict())
    x = torch.randn(4, 3, 8, 10)
    assert hidden.out_features == 128
    torch.testing.assert_close(ours(x), last(hidden(stated(x).permute(0, 2, 3, 1).flatten(1)).relu()))


def test_resnet18_on_large_images_is_torchvisions(tmp_path):
    ours = state_of(*write_images(tmp_path / "data.npz", shape=(3, 72, 72)), "model=resnet18").model.body.eval()
    theirs = torchvision.models.resnet18(num_classes=3).eval()
    ours.load_state_dict(dict(zip(ours.state_dict(), theirs.state_dict().values(), strict=True)))
    x = torch.randn(2, 3, 72, 72)
    torch.testing.assert_close(ours(x), theirs(x), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("overrides", "published"),
    [
        (["model=resnet18"], 11_173_962),
        (["model=wrn", "model.depth=40", "model.width=2"], 2_243_546),
        (["model=wrn", "model.depth=16", "model.width=4"], 2_748_890),
    ],
)
def test_sizes_are_those_of_the_usual_cifar_networks(tmp_path, overrides, published):
    data = write_images(tmp_path / "data.npz", 20, 10, (3, 32, 32), classes=10)
    assert parameter_count(state_of(*data, *overrides).model) == published


@pytest.mark.parametrize("shape", [(1, 1, 7), (3, 2, 3), (1, 33, 5)])
def test_cnn_takes_any_size(tmp_path, shape):
    model = state_of(*write_images(tmp_path / "data.npz", shape=shape)).model
    assert model(torch.rand(2, *shape)).shape == (2, 3)


def test_the_default_model_follows_the_data_and_cnn_takes_rows(tmp_path, tiny_images):
    assert run_command(tmp_path / "images", *tiny_images)["config"]["model"]["choice"] == "cnn"
    assert run_command(tmp_path / "rows", "dataset=synthetic", "epochs=1")["config"]["model"]["choice"] == "mlp"
    run_command(tmp_path / "signal", "dataset=synthetic", "epochs=1", "model=cnn")
    assert regbench.load(tmp_path / "signal")(torch.randn(2, 100)).shape == (2, 1)


def test_init_std_sets_the_initial_scale():
    weight = state_of("dataset=synthetic", "model=mlp", "model.init_std=2").model.body[1].weight
    assert weight.std().item() == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("model", ["resnet18", "preact_resnet18"])
def test_bfloat16_gradients_are_sound_on_maps_one_pixel_wide(tmp_path, model):
    data = write_images(tmp_path / "data.npz", shape=(3, 24, 2))
    network, x = state_of(*data, f"model={model}", "model.width=16", "norm=none").model, torch.rand(8, 3, 24, 2)
    gradients = []
    for precision in torch.float32, torch.bfloat16:
        with network.at(precision):
            gradients.append(torch.autograd.grad(network(x).sum(), list(network.parameters())))
    assert all((half - full).norm() <= 0.3 * full.norm() for full, half in zip(*gradients, strict=True))
