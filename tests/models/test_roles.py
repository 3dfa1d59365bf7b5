"""Roles follow what a parameter is, and `max_norm` finds each unit's incoming weights."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations

from regbench.data.schema import Schema
from regbench.models.network import Network
from regbench.models.norms import OwnNorm
from regbench.models.roles import parameters_by_role
from regbench.models.vit import ViT
from regbench.regularizers.weights import MaxNorm

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # of torch's older weight_norm

SCHEMA = Schema(kind="images", shape=(4, 3, 5), classes=("a", "b"), mean=(0.0,) * 4, std=(1.0,) * 4)


class Uses(nn.Module):
    def __init__(self, use, **shapes):
        super().__init__()
        self.use = use
        for name, shape in shapes.items():
            self.register_parameter(name, nn.Parameter(torch.randn(shape)))

    def forward(self, x):
        return self.use(x, *self.parameters())


def roles_of(body):
    names = {parameter: name for name, parameter in body.named_parameters()}
    return {
        names[p]: role for role, parameters in parameters_by_role(Network(body, SCHEMA)).items() for p in parameters
    }


@pytest.mark.parametrize(
    ("use", "shapes", "roles"),
    [
        (lambda x, a, b: x @ a + b, {"bias": (5, 2), "weight": (3, 2)}, ["weights", "biases"]),
        (F.linear, {"a": (2, 5), "b": (2,)}, ["weights", "biases"]),
        (lambda x, a, b: x @ a + b, {"weight": (5,), "b": (1,)}, ["weights", "biases"]),
        (lambda x, a: x[..., :1] @ a, {"a": (1, 6)}, ["weights"]),
        (lambda x, a, b: x @ (a @ b), {"a": (5, 2), "b": (2, 6)}, ["weights", "weights"]),
        (lambda x, a, b: x @ (a * b), {"a": (5, 2), "gain": (1, 2)}, ["weights", "biases"]),
        (lambda x, a: (x * a).sum(3), {"a": (3, 5)}, ["weights"]),
        (lambda x, a: torch.cat([a.expand(2, 1, 3, 5), x], 1), {"token": (1, 3, 5)}, ["biases"]),
        (lambda x, a, b: (x - x.mean()) * a + b, {"gamma": (4, 1, 1), "beta": (4, 1, 1)}, ["norms", "norms"]),
    ],
)
def test_a_bare_parameter_is_what_it_is_used_as(use, shapes, roles):
    assert roles_of(Uses(use, **shapes)) == dict(zip(shapes, roles, strict=True))


@pytest.mark.parametrize(
    "reparametrize",
    [nn.utils.weight_norm, nn.utils.spectral_norm, parametrizations.weight_norm, parametrizations.spectral_norm],
)
def test_the_parameters_of_a_computed_weight_are_weights(reparametrize):
    roles = roles_of(reparametrize(nn.Linear(5, 3)))
    assert roles.pop("bias") == "biases" and set(roles.values()) == {"weights"}


def test_a_parametrized_scale_stays_a_norms():
    norm = nn.utils.parametrize.register_parametrization(nn.GroupNorm(2, 4), "weight", nn.Softplus())
    assert set(roles_of(norm).values()) == {"norms"}


def test_the_positions_of_the_vit_are_no_weights():
    roles = roles_of(ViT(2, 4, 1, 2).build(SCHEMA, OwnNorm()))
    assert (roles["0.positions"], roles["0.embed.weight"]) == ("biases", "weights")


class Looks(nn.Embedding):
    def forward(self, x):
        return super().forward(x.long().abs())


@pytest.mark.parametrize(
    ("make", "by_unit"),
    [
        (partial(Uses, lambda x, w: x @ w, w=(5, 5)), lambda m: m.w.T),
        (partial(Uses, lambda x, w: w @ x, w=(3, 3)), lambda m: m.w),
        (partial(Uses, lambda x, w: x @ w.T, w=(5, 5)), lambda m: m.w),
        (partial(Uses, lambda x, w: x[..., :1] @ w, w=(1, 6)), lambda m: m.w.T),
        (partial(Uses, lambda x, w: x @ w, w=(5,)), lambda m: m.w[None]),
        (partial(Uses, partial(torch.einsum, "bchw,cwo->bho"), w=(4, 5, 6)), lambda m: m.w.flatten(0, 1).T),
        (partial(Uses, F.conv_transpose2d, w=(4, 6, 2, 2)), lambda m: m.w.transpose(0, 1).flatten(1)),
        (partial(Uses, lambda x, w: w[x.long().abs()], w=(9, 6)), lambda m: m.w.T),
        (partial(Looks, 9, 6), lambda m: m.weight.T),
        (partial(nn.Conv2d, 4, 6, 2, groups=2), lambda m: m.weight.flatten(1)),
        (partial(nn.ConvTranspose2d, 4, 6, 2), lambda m: m.weight.transpose(0, 1).flatten(1)),
        (
            partial(nn.ConvTranspose2d, 4, 6, 2, groups=2),
            lambda m: torch.cat([group.transpose(0, 1).flatten(1) for group in m.weight.chunk(2)]),
        ),
        (lambda: parametrizations.weight_norm(nn.Linear(5, 6)), lambda m: m.weight),
    ],
)
def test_max_norm_caps_each_unit_and_keeps_its_direction(make, by_unit):
    torch.manual_seed(0)
    body = make()
    model = Network(body, SCHEMA).place(torch.device("cpu"), torch.float32)
    model(torch.randn(2, *SCHEMA.shape)).sum().backward()
    with torch.no_grad():
        before = by_unit(body).clone()
        regularizer = MaxNorm(c=0.9 * before.norm(dim=1).median().item())
        regularizer.setup(model, None, None, None)
        regularizer.after_step(None, None)
        torch.testing.assert_close(by_unit(body), before.renorm(2, 0, regularizer.c))
