"""Ordinary PyTorch works on the packaged models, fused paths and all."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.modules import module as all_modules
from torch.nn.utils import parametrize

from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.models import attention
from regbench.models.network import Network
from regbench.models.norms import BatchNorm, GroupNorm, NoNorm, OwnNorm
from regbench.models.residual import PreActResNet18, ResNet18, WideResNet
from regbench.models.simple import CNN, MLP
from regbench.models.vit import ViT

SCHEMA = Schema(kind="images", shape=(2, 8, 10), classes=("a", "b", "c"), mean=(0.0, 0.0), std=(1.0, 1.0))
MODELS = {
    "mlp": MLP([8, 4], None),
    "cnn": CNN([4, 8], 8, None),
    "resnet18": ResNet18(4),
    "preact_resnet18": PreActResNet18(4),
    "wrn": WideResNet(10, 1),
    "vit": ViT(4, 8, 2, 2),
}
NORMS = {"batch": BatchNorm(), "group": GroupNorm(2, None)}
TORCH_NORMS = nn.BatchNorm1d | nn.BatchNorm2d | nn.GroupNorm

every_model = pytest.mark.parametrize("name", MODELS)
every_norm = pytest.mark.parametrize("norm", NORMS.values(), ids=NORMS)


def network(name, norm):
    torch.manual_seed(0)
    return Network(MODELS[name].build(SCHEMA, norm), SCHEMA).place(torch.device("cpu"), torch.float32)


def images():
    return torch.randn(6, *SCHEMA.shape, generator=torch.Generator().manual_seed(1))


def norms_of(model):
    return [layer for layer in model.modules() if isinstance(layer, TORCH_NORMS)]


def in_float64(model):
    """No fused path takes float64, so this copy runs torch's own kernels."""
    return copy.deepcopy(model).double()


def assert_near(actual, expected):
    actual, expected = (torch.cat([part.flatten().double() for part in parts]) for parts in (actual, expected))
    assert (actual - expected).norm() <= 2e-3 * expected.norm()


@every_model
@every_norm
@pytest.mark.parametrize("training", [True, False])
def test_hooks_see_each_norms_real_input_and_output(name, norm, training):
    model, seen = network(name, norm).train(training), []
    expected = copy.deepcopy(model)(images())
    for layer in norms_of(model):
        layer.register_forward_hook(lambda layer, inputs, output: seen.append((layer, inputs[0].clone(), output)))
    torch.testing.assert_close(model(images()), expected, atol=1e-4, rtol=1e-3)
    assert len(seen) == len(norms_of(model)) > 0
    for layer, given, output in seen:
        assert isinstance(layer, nn.GroupNorm | {2: nn.BatchNorm1d, 4: nn.BatchNorm2d}[given.ndim])
        torch.testing.assert_close(output, layer.forward(given))
    if name == "cnn":
        assert seen[0][1].shape[2:] == SCHEMA.shape[1:]  # not pooled first


@pytest.mark.parametrize("name", ["cnn", "resnet18"])
@every_norm
@pytest.mark.parametrize("kind", ["forward_pre", "forward", "full_backward", "full_backward_pre"])
@pytest.mark.parametrize("everywhere", [False, True])
def test_every_kind_of_hook_runs(name, norm, kind, everywhere):
    model, seen = network(name, norm), []

    def hook(layer, *_):
        seen.append(layer)

    if everywhere:
        handles = [getattr(all_modules, f"register_module_{kind}_hook")(hook)]
    else:
        handles = [getattr(layer, f"register_{kind}_hook")(hook) for layer in norms_of(model)]
    try:
        model(images().requires_grad_()).sum().backward()
    finally:
        for handle in handles:
            handle.remove()
        all_modules._global_is_full_backward_hook = None
    assert set(norms_of(model)) <= set(seen)


def gradient_of_penalty(model, x):
    x = x.requires_grad_()
    (slope,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), list(model.parameters()))


@every_model
@every_norm
def test_second_derivatives_are_torchs(name, norm):
    model = network(name, norm)
    assert_near(gradient_of_penalty(model, images()), gradient_of_penalty(in_float64(model), images().double()))


def test_second_derivatives_pass_through_fused_attention(monkeypatch):
    model = network("vit", OwnNorm())
    expected = gradient_of_penalty(model, images())
    monkeypatch.setattr(attention, "FEW_TOKENS", 0)
    assert_near(gradient_of_penalty(model, images()), expected)


@every_norm
def test_hessian_products_hold_behind_a_frozen_layer(norm):
    def product(model, x):
        model.body[0].conv.requires_grad_(False)
        learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
        gradients = torch.autograd.grad(model(x).square().sum(), learning, create_graph=True)
        return torch.autograd.grad(sum(gradient.sum() for gradient in gradients), learning)

    model = network("cnn", norm)
    assert_near(product(model, images()), product(in_float64(model), images().double()))


@pytest.mark.parametrize("name", ["mlp", "cnn", "wrn", "vit"])
@every_norm
def test_function_transforms_agree_with_autograd(name, norm):
    model, x = network(name, norm).eval(), images()[:2]
    jacobian = torch.autograd.functional.jacobian(model, x)
    assert_near([torch.func.jacrev(model)(x)], [jacobian])
    assert_near([torch.autograd.functional.jacobian(model, x, vectorize=True)], [jacobian])
    assert_near([torch.func.jvp(model, (x,), (x,))[1]], [(jacobian * x).flatten(2).sum(2)])

    def loss(weights, example):
        return torch.func.functional_call(model, weights, example.unsqueeze(0)).square().sum()

    each = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0))(dict(model.named_parameters()), x)
    together = torch.autograd.grad(model(x).square().sum(), list(model.parameters()))
    assert_near([gradients.sum(0) for gradients in each.values()], together)


@every_norm
def test_changed_settings_of_a_norm_are_obeyed(norm):
    model = network("cnn", norm)
    first, second = norms_of(model)
    parametrize.register_parametrization(first, "weight", nn.Softplus())
    second.momentum, second.eps = None, 0.5
    exact = in_float64(model)
    assert_near([model(images()), *model.buffers()], [exact(images().double()), *exact.buffers()])


@pytest.mark.parametrize(
    ("name", "carried"),
    [
        ("mlp", ["units"] * 2),
        ("cnn", ["feature_map"] * 2 + ["units"]),
        ("resnet18", ["feature_map"] * 8 + ["units"]),
        ("preact_resnet18", ["feature_map"] * 8 + ["units"]),
        ("wrn", ["feature_map"] * 3 + ["units"]),
        ("vit", ["tokens"] * 3),
    ],
)
def test_hidden_layers_are_listed_as_they_run_and_nothing_goes_around_them(name, carried):
    model, ran = network(name, NoNorm()), []
    assert [site.carries for site in model.hidden_layers] == carried
    expected = model(images())
    for site in model.hidden_layers:
        site.attach(lambda x, site=site: (ran.append((site, x.ndim)), x.roll(1, 0))[1])
    torch.testing.assert_close(model(images()), expected.roll(len(carried), 0))
    ranks = {"units": 2, "tokens": 3, "feature_map": 4}
    assert ran == [(site, ranks[site.carries]) for site in model.hidden_layers]


def test_functions_at_a_site_stack_in_order_and_only_in_training():
    site = network("mlp", NoNorm()).hidden_layers[0]
    site.attach(lambda x: x + 1)
    site.attach(lambda x: x * 10)
    assert site(torch.tensor(2)) == 30
    assert site.eval()(torch.tensor(2)) == 2


def test_a_model_too_large_for_memory_is_refused_before_it_is_allocated():
    schema = Schema(kind="images", shape=(3, 20_000, 20_000), classes=("a", "b"), mean=(0.0,) * 3, std=(1.0,) * 3)
    with pytest.raises(BadInput, match="too large: it has at least 19,660,800,000,000 weights"):
        MLP([16_384], None).build(schema, NoNorm())
