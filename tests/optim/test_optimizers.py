import copy

import pytest
import torch
from torch import nn
from torch.optim.lr_scheduler import CosineAnnealingLR, MultiStepLR

from regbench.optim.loss_scale import INITIAL_SCALE, LossScale
from regbench.optim.optimizers import SGD, Adam, AdamW
from regbench.optim.schedules import Constant, Cosine, Step
from tests.training.tiny import COMPOSER, state_of, trained


@pytest.mark.parametrize(
    ("ours", "theirs", "keys"),
    [
        (SGD(0.1, 0.9, True), torch.optim.SGD, {"momentum": 0.9, "nesterov": True}),
        (SGD(0.1, 0.5, False), torch.optim.SGD, {"momentum": 0.5}),
        (SGD(0.1, 0, True), torch.optim.SGD, {}),
        (Adam(0.1, 0.8, 0.99, 1e-6), torch.optim.Adam, {"betas": (0.8, 0.99), "eps": 1e-6}),
        (AdamW(0.1, 0.9, 0.999, 1e-8), torch.optim.AdamW, {}),
    ],
)
def test_steps_and_decay_equal_torch_optims(ours, theirs, keys):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh()).to(memory_format=torch.channels_last)
    twin, x = copy.deepcopy(model), torch.randn(2, 3, 5, 5)
    ours.attach(model)
    ours.rate, ours.groups["weights"].decay = 0.1, 0.3
    groups = [{"params": [twin[0].weight], "weight_decay": 0.3}, {"params": [twin[0].bias], "weight_decay": 0}]
    theirs = theirs(groups, lr=0.1, **keys)
    for _ in range(5):
        ours.clear_gradients(), theirs.zero_grad()
        model(x).square().mean().backward(), twin(x).square().mean().backward()
        with torch.no_grad():
            ours.step(), theirs.step()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def torchs_factors(scheduler, steps, **keys):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    schedule, factors = scheduler(optimizer, **keys), []
    for _ in range(steps):
        factors += schedule.get_last_lr()
        optimizer.step(), schedule.step()
    return factors


def test_schedules_equal_torchs():
    def factors(schedule):
        return pytest.approx([schedule.factor(step, 40) for step in range(40)])

    assert factors(Cosine(0.1)) == [0.25, 0.5, 0.75, 1, *torchs_factors(CosineAnnealingLR, 36, T_max=36)]
    assert factors(Step(0, [0.5, 0.75], 0.1)) == torchs_factors(MultiStepLR, 40, milestones=[20, 30])
    assert factors(Constant(0)) == [1] * 40


@pytest.mark.parametrize("optimizer", sorted(COMPOSER.catalogue.groups["optimizer"].keys() - {"custom"}))
@pytest.mark.parametrize("schedule", COMPOSER.catalogue.groups["schedule"])
def test_each_learns_and_decays_nothing_unasked(tiny_images, optimizer, schedule):
    state = trained(*tiny_images, "model=mlp", f"optimizer={optimizer}", f"schedule={schedule}")
    assert state.history[-1]["objective/train"] < state.history[0]["objective/train"] * (
        0.9 if optimizer == "muon" else 0.5
    )
    assert [group.decay for group in state.optimizer.groups.values()] == [0, 0, 0]


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_step_that_overflows_fp16_is_skipped(tiny_images, optimizer):
    state = state_of(*tiny_images, "model=linear", f"optimizer={optimizer}")
    scale, weight = LossScale(torch.device("cpu"), torch.float16), state.optimizer.parameters[0]
    before, state.optimizer.rate = weight.detach().clone(), 0.1
    for factor, moves in (1000.0, False), (1.0, True):
        state.optimizer.clear_gradients()
        scale.backward(weight.half().sum().float() * factor)
        scale.unscale(state.optimizer.parameters)
        with torch.no_grad():
            state.optimizer.step(scale.overflowed)
        scale.update()
        assert torch.equal(weight, before) != moves
    assert scale.scale == INITIAL_SCALE / 2
    assert torch.equal(weight.grad, torch.ones_like(weight))
