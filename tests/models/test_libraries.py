import copy
import sys

import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
from torch import nn

import regbench
from regbench.errors import BadInput
from regbench.models.libraries import HEAD_GAIN
from regbench.models.network import HiddenUnits, ResidualBranch
from regbench.training.loop import train_epoch
from regbench.training.prepare import prepare
from tests.training.tiny import config_of, run_command, state_of, trained, weights_of, write_images

SMALL = "shufflenet_v2_x0_5"
PRETRAINED = ["model=torchvision", f"model.name={SMALL}", "model.pretrained=true"]
RESNET = ["model=timm", "model.name=test_resnet", "model.size=12", "epochs=1"]


def model_of(*overrides):
    return prepare(config_of(*overrides)).model


def of_kind(model, kind):
    return [module for module in model.modules() if isinstance(module, kind)]


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    def fail(*arguments, **keys):
        raise OSError("no network")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(torch.hub, "download_url_to_file", fail)


@pytest.fixture
def published(tmp_path):
    """A stand-in for the published weights, where torchvision keeps its downloads."""
    torch.manual_seed(0)
    model = torchvision.models.get_model(SMALL)
    for layer in of_kind(model, nn.BatchNorm2d):
        layer.momentum = 1.0
    model(torch.randn(8, 3, 32, 32))
    file = tmp_path / "torch/hub/checkpoints" / torchvision.models.get_model_weights(SMALL).DEFAULT.url.split("/")[-1]
    file.parent.mkdir(parents=True)
    torch.save(model.state_dict(), file)
    return model.eval(), file


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("standardize", ["true", "false"])
def test_pretrained_weights_get_the_inputs_that_they_were_trained_on(tmp_path, published, channels, standardize):
    data = write_images(tmp_path / "data.npz", shape=(channels, 8, 10))
    ours, theirs = model_of(*data, *PRETRAINED, f"dataset.standardize={standardize}").eval(), published[0]
    theirs.fc = copy.deepcopy(ours.body.model.fc)
    images = torch.rand(3, channels, 8, 10)
    resized = F.interpolate(images.expand(-1, 3, -1, -1), (32, 40), mode="bilinear")
    expected = theirs(
        torchvision.transforms.functional.normalize(resized, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    )
    assert expected.shape == (3, 3)
    torch.testing.assert_close(ours(images), expected * HEAD_GAIN, atol=1e-3, rtol=1e-3)


def test_a_frozen_backbone_stays_as_it_was_and_loads_with_no_download(tmp_path, tiny_images, published):
    theirs, file = published
    stack = ["+reg=weight_decay+dropout+ema+sam", "epochs=1"]
    result = run_command(tmp_path / "run", *tiny_images, *PRETRAINED, "model.freeze=true", *stack)
    start = model_of(*tiny_images, *PRETRAINED, "model.freeze=true").body.model.fc.weight
    file.unlink()
    saved = regbench.load(tmp_path / "run").network.body.model.state_dict()
    assert all(torch.equal(saved[name], value) for name, value in theirs.state_dict().items() if "fc." not in name)
    assert not torch.equal(saved["fc.weight"], start)
    assert (result["config"]["model"]["size"], result["config"]["norm"]["choice"]) == (32, "own")


@pytest.mark.parametrize("norm", ["own", "batch"])
def test_fine_tuning_keeps_the_published_statistics_unless_a_norm_is_given(tiny_images, published, norm):
    gently = ["optimizer=adam", "optimizer.lr=1e-6", "epochs=1"]  # the stand-in's random weights are easily upset
    ours, theirs = trained(*tiny_images, *PRETRAINED, f"norm={norm}", *gently).model.body.model, published[0]
    assert not torch.equal(ours.conv1[0].weight, theirs.conv1[0].weight)
    means = [of_kind(model, nn.modules.batchnorm._BatchNorm)[0].running_mean for model in (ours, theirs)]
    assert torch.equal(*means) == (norm == "own")


def test_fine_tuning_takes_smaller_steps(tiny_images, published):
    rates = [prepare(config_of(*tiny_images, *PRETRAINED[:n])).parts.optimizer.lr for n in (2, 3)]
    assert rates[1] < rates[0]


@pytest.mark.parametrize(
    ("library", "name", "branches", "blocks"),
    [
        ("torchvision", "resnet18", 8, 8),
        ("torchvision", "mobilenet_v3_small", 6, 6),
        ("torchvision", "efficientnet_b0", 9, 9),
        ("timm", "test_vit", 12, 6),
    ],
)
def test_residual_branches_are_found_and_nothing_drops_unless_listed(tiny_images, library, name, branches, blocks):
    model = model_of(*tiny_images, f"model={library}", f"model.name={name}", "model.size=32").train()
    sites = of_kind(model, ResidualBranch)
    assert (len(sites), max(site.block for site in sites)) == (branches, blocks) and of_kind(model, HiddenUnits)
    images = torch.rand(16, 3, 8, 10)
    assert torch.equal(model(images), model(images))


@pytest.mark.parametrize("norm", ["own", "group"])
def test_dropping_a_branch_leaves_the_shortcut(tiny_images, norm):
    model = model_of(*tiny_images, "model=torchvision", f"norm={norm}").train()
    for site in of_kind(model, ResidualBranch):
        site.attach(torch.zeros_like)
    resnet, x = model.body.model, torch.rand(2, 64, 4, 4)
    assert torch.equal(resnet.layer1(x), x)
    torch.testing.assert_close(resnet.layer2(x), resnet.layer2[0].downsample(x).relu())


def test_a_swapped_norm_is_the_one_that_torchvision_would_build(tiny_images):
    ours = model_of(*tiny_images, "model=torchvision", "norm=group").body.model
    theirs = torchvision.models.resnet18(num_classes=3, norm_layer=lambda width: nn.GroupNorm(8, width))
    theirs.load_state_dict({name.replace(".norm.", "."): value for name, value in ours.state_dict().items()})
    x = torch.randn(2, 3, 8, 10)
    torch.testing.assert_close(ours(x), theirs(x), atol=1e-4, rtol=1e-4)


def test_taps_that_only_ever_see_padding_get_no_gradient_in_bfloat16(tiny_images):
    model = model_of(*tiny_images, *RESNET).place(torch.device("cpu"), torch.bfloat16)
    theirs = timm.create_model("test_resnet", num_classes=3)
    theirs.load_state_dict(model.body.model.state_dict())
    x = torch.randn(8, 3, 12, 15)
    torch.testing.assert_close(model.body.model(x), theirs(x), atol=1e-4, rtol=1e-4)
    conv = model.body.model.layer4[0].conv1
    for _ in range(3):
        outputs = model(torch.rand(8, 3, 8, 10))
        torch.full((2 * conv.weight.numel(),), torch.nan)  # freed at once, for the gradient to be put in
        assert not torch.autograd.grad(outputs.square().sum(), conv.weight)[0][..., ::2].any()


def test_an_activation_built_into_a_norm_is_kept(tiny_images):
    ours = model_of(*tiny_images, "model=timm", "model.name=test_efficientnet", "norm=batch").body.model
    theirs = timm.create_model("test_efficientnet", num_classes=3)
    theirs.load_state_dict({name.replace(".norm.", "."): value for name, value in ours.state_dict().items()})
    x = torch.randn(4, 3, 32, 32)
    torch.testing.assert_close(ours(x), theirs(x), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["dropout", "stochastic_depth", "max_norm", "l1", "adversarial", "ema", "sam"])
def test_regularizers_act(tiny_images, binding, name):
    baseline = weights_of(trained(*tiny_images, *RESNET))
    assert not torch.equal(weights_of(trained(*tiny_images, *RESNET, f"+reg={name}", *binding(name))), baseline)


@pytest.mark.parametrize(("name", "norm", "channels"), [("test_vit", "batch", 1), ("test_convnext", "layer", 4)])
def test_a_saved_model_scores_as_it_did(tmp_path, name, norm, channels):
    data = write_images(tmp_path / "data.npz", shape=(channels, 8, 10))
    overrides = [*data, "model=timm", f"model.name={name}", "model.size=32", f"norm={norm}", "optimizer=adam"]
    result = run_command(tmp_path / "run", *overrides, "epochs=1", "+reg=dropout+stochastic_depth")
    test = state_of(*overrides).splits["test"]
    loss = F.cross_entropy(regbench.load(tmp_path / "run")(test.stored() / 255), test.targets)
    assert loss.item() == pytest.approx(result["metrics"]["test"]["loss"], rel=1e-4)


def test_an_epoch_reads_no_value_from_the_device(tiny_images, on_meta):
    state = state_of(*tiny_images, *RESNET, "norm=layer", "+reg=dropout+stochastic_depth")
    assert train_epoch(state, lambda batch: None).is_meta


@pytest.mark.parametrize("name", ["hf-hub:someone/model", "hf_hub:someone/model", "local-dir:/somewhere"])
def test_a_saved_name_never_reaches_timm_unless_it_is_in_its_list(tmp_path, tiny_images, name, monkeypatch):
    run_command(tmp_path / "run", *tiny_images, *RESNET)
    content = torch.load(file := tmp_path / "run/model.pt")
    content["model"]["keys"]["name"] = name
    torch.save(content, file)
    monkeypatch.setattr(timm, "create_model", lambda *arguments, **keys: pytest.fail("timm was given the name"))
    with pytest.raises(BadInput, match="not in timm's own list"):
        regbench.load(file)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model=timm model.name=resnet81", "Did you mean resnet18"),
        ("model=timm model.name=resnet18.a1_ink1", "Did you mean resnet18.a1_in1k"),
        ("model=torchvision model.name=resnet81", "Did you mean resnet18"),
        ("model=torchvision model.name=resnet18.v9", "IMAGENET1K_V1"),
        ("model=torchvision model.pretrained=true", "cannot be fetched: OSError: no network"),
        ("model=torchvision model.freeze=true", "random weights"),
        ("model=torchvision model.name=squeezenet1_1 norm=group", "no norm layer"),
        ("model=torchvision model.name=squeezenet1_1 +reg=stochastic_depth", "no residual blocks"),
        ("model=torchvision model.name=squeezenet1_1 model.size=4", "made for model.size=224"),
        (f"{' '.join(PRETRAINED)} model.freeze=true norm=layer", "holds still"),
        ("model=torchvision norm=instance", "single value"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(tiny_images, published, line, message):
    with pytest.raises(BadInput, match=message):
        model_of(*tiny_images, *line.split())


def test_rows_and_a_missing_extra_are_refused(tiny_images, monkeypatch):
    with pytest.raises(BadInput, match="takes images"):
        model_of("dataset=curve", "model=torchvision")
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(BadInput, match="pip install"):
        model_of(*tiny_images, "model=timm")
