import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from regbench.errors import BadInput
from regbench.models.norms import BatchNorm, GroupNorm, InstanceNorm, LayerNorm, NoNorm, normalize_and_pool
from tests.training.tiny import finish, state_of, trained, weights_of

PAIRS = [
    (BatchNorm(), nn.BatchNorm2d(12)),
    (LayerNorm(), nn.GroupNorm(1, 12)),
    (InstanceNorm(), nn.InstanceNorm2d(12, affine=True)),
    (GroupNorm(4, None), nn.GroupNorm(4, 12)),
    (GroupNorm(8, 6), nn.GroupNorm(2, 12)),
    (NoNorm(), nn.Identity()),
]


def compare(norm, theirs, x, window, scale_shift, training, tolerance):
    """Ours against torch's layer in float64: the outputs, every gradient, and the running statistics."""
    ours, theirs = norm.layer(12, x.shape[2:]).train(training), copy.deepcopy(theirs).double().train(training)
    for layer in ours, theirs:
        for parameter, values in zip(layer.parameters(), scale_shift, strict=False):
            parameter.data.copy_(values)
    exact = x.double().requires_grad_()
    x = x.clone().requires_grad_()
    result = normalize_and_pool(ours, x, window) if window else ours(x)
    expected = F.max_pool2d(theirs(exact), window) if window else theirs(exact)
    upstream = torch.randn(result.shape).to(x.dtype)
    gradients = torch.autograd.grad(result, [x, *ours.parameters()], upstream)
    expected_gradients = torch.autograd.grad(expected, [exact, *theirs.parameters()], upstream.double())
    pairs = [(result, expected), *zip(gradients, expected_gradients, strict=True)]
    pairs += zip(map(torch.clone, ours.buffers()), theirs.buffers(), strict=True)
    with torch.no_grad():
        pairs.append((normalize_and_pool(ours, x.detach(), window) if window else ours(x.detach()), expected))
    for actual, wanted in pairs:
        assert (actual.double() - wanted).norm() <= tolerance * (wanted.double().norm() + 1e-3)


@pytest.mark.parametrize(("norm", "theirs"), PAIRS)
@given(
    size=st.tuples(st.integers(2, 7), st.integers(3, 7)),
    window=st.sampled_from([None, (2, 2), (1, 2)]),
    negative_scale=st.booleans(),
    channels_last=st.booleans(),
    training=st.booleans(),
)
def test_layers_equal_torchs(norm, theirs, size, window, negative_scale, channels_last, training):
    torch.manual_seed(0)
    x = torch.randn(3, 12, *size) * 2 + torch.randn(12, 1, 1)
    x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
    scale = torch.randn(12) if negative_scale else torch.rand(12) + 0.1
    compare(norm, theirs, x, window, (scale, torch.randn(12)), training, 1e-4)


@pytest.mark.parametrize(("norm", "theirs"), PAIRS)
@pytest.mark.parametrize("window", [None, (2, 2)])
@pytest.mark.parametrize(
    ("dtype", "mean", "tolerance"),
    [
        (torch.float32, 1000, 1e-3),
        (torch.bfloat16, 1, 0.02),
        (torch.bfloat16, 2, 0.03),
        (torch.bfloat16, 3.7, 0.02),
        (torch.bfloat16, 20, 0.06),
    ],
)
def test_a_large_mean_and_half_precision_cost_few_digits(norm, theirs, window, dtype, mean, tolerance):
    torch.manual_seed(0)
    x = (torch.randn(4, 12, 14, 14) + mean).to(dtype).contiguous(memory_format=torch.channels_last)
    compare(norm, theirs, x, window, (torch.rand(12) + 0.5, torch.randn(12)), True, tolerance)


def test_group_norm_of_rows_equals_torchs():
    ours, x = GroupNorm(4, None).layer(12), torch.randn(5, 12)
    nn.init.normal_(ours.weight), nn.init.normal_(ours.bias)
    torch.testing.assert_close(ours(x), F.group_norm(x, 4, ours.weight, ours.bias))


@pytest.mark.parametrize(("group", "same"), [("norm.groups=1", "layer"), ("norm.channels_per_group=1", "instance")])
def test_group_at_its_ends_is_layer_and_instance(tiny_images, group, same):
    grouped = trained(*tiny_images, "norm=group", group)
    assert torch.equal(weights_of(grouped), weights_of(trained(*tiny_images, f"norm={same}")))


def test_a_last_batch_of_one_is_trained_on_with_batch_norm(tiny_images):
    sizes = []
    state = state_of(*tiny_images, "model=mlp", "batch_size=5", "epochs=1")
    finish(state, lambda batch: sizes.append(len(batch.inputs)))
    assert sizes == [5, 5, 6]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model=mlp", "norm=instance"], "single value"),
        (["model=mlp", "norm=group", "norm.channels_per_group=1"], "single value"),
        (["model=mlp", "batch_size=1"], "single value"),
        (["norm=group", "norm.groups=5"], "norm.groups=5 does not divide a layer's width of 32"),
        (["model=linear", "norm=group"], "no hidden layer"),
        (["model=mlp", "model.widths=[]", "norm=group"], "no hidden layer"),
    ],
)
def test_norms_that_cannot_work_are_refused(tiny_images, overrides, message):
    with pytest.raises(BadInput, match=message):
        state_of(*tiny_images, *overrides)
