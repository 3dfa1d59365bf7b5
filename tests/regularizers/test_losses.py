"""Distillation and the attacks."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import regbench
from regbench.errors import BadInput
from regbench.randomness import Stream
from regbench.regularizers import Batch, Outcome
from tests.training.tiny import finish, run_command, state_of, trained, write_images


def whole_train_split(state):
    split = state.splits["train"]
    return Batch(split.stored() / 255, F.one_hot(split.targets).float(), torch.arange(len(split)))


def stacked_loss(state, batch):
    def plain(batch):
        outputs = state.model(batch.inputs)
        return Outcome(F.cross_entropy(outputs, batch.targets), outputs)

    return state.stack.loss(plain, batch)


def kl(reference, other):
    p, q = reference.softmax(1), other.softmax(1)
    return (p * (p / q).log()).sum(1).mean()


@pytest.mark.parametrize("others", ["none", "label_smoothing", "mixup", "noise+label_smoothing", "fgsm"])
def test_distillation_follows_the_formula_on_the_inputs_that_the_student_sees(tiny_images, tiny_teacher, others):
    keys = [f"reg.distill.teacher={tiny_teacher}", "reg.distill.alpha=0.3", "reg.distill.temperature=2"]
    state = state_of(*tiny_images, "+reg=distill", f"+reg={others}", *keys, "dataset.standardize=false")
    batch = state.stack.batch(whole_train_split(state))
    student, teacher = state.model(batch.inputs), regbench.load(tiny_teacher)(batch.inputs)
    expected = 0.7 * F.cross_entropy(student, batch.targets) + 0.3 * 4 * kl(teacher / 2, student / 2)
    torch.testing.assert_close(stacked_loss(state, batch), expected)


def test_the_teacher_stays_frozen(tiny_images, tiny_teacher):
    state = trained(*tiny_images, "+reg=distill+mixup", f"reg.distill.teacher={tiny_teacher}")
    teacher = state.plan.stack[0].model
    assert not any(module.training for module in teacher.modules())
    torch.testing.assert_close(teacher.state_dict(), regbench.load(tiny_teacher).state_dict(), rtol=0, atol=0)


def test_a_regression_student_learns_its_teachers_outputs(tmp_path):
    data = ["dataset=synthetic", "dataset.features=5", "dataset.informative=5", "dataset.bias=50", "model=linear"]
    run_command(tmp_path, *data, "epochs=30", "+reg=l2", "reg.l2.lam=1", "batch_size=16")
    keys = [f"reg.distill.teacher={tmp_path}", "reg.distill.alpha=1", "dataset.train_size=40"]
    state = trained(*data, "epochs=100", "batch_size=16", "+reg=distill", *keys)
    taught = regbench.load(tmp_path)(state.splits["test"].stored()).detach()
    np.testing.assert_allclose(state.selected()[2]["test"]["prediction"], taught, atol=0.01)


def test_a_teacher_that_saw_held_out_examples_is_refused_and_so_is_its_student(tmp_path):
    data = ["dataset=synthetic", "model=linear", "epochs=1"]
    run_command(tmp_path / "teacher", *data)
    student = [*data, "+reg=distill", f"reg.distill.teacher={tmp_path / 'teacher'}"]
    with pytest.raises(BadInput, match="dev and test examples"):
        state_of(*student, "dataset.split_seed=1")
    run_command(tmp_path / "student", *student, "dataset.train_size=10")
    assert set(regbench.load(tmp_path / "student").trained_on) == set(regbench.load(tmp_path / "teacher").trained_on)


def test_a_teacher_of_other_classes_is_refused(tmp_path, tiny_teacher):
    with pytest.raises(BadInput, match="knows the classes 0, 1, 2, and this data set has the classes 0, 1, 2, 3"):
        state_of(*write_images(tmp_path / "four.npz", classes=4), "+reg=distill", f"reg.distill.teacher={tiny_teacher}")


@pytest.mark.parametrize("name", ["adversarial", "fgsm", "trades"])
@pytest.mark.parametrize(("norm", "order", "eps"), [("linf", torch.inf, 0.1), ("l2", 2, 0.5)])
def test_an_attack_stays_in_bounds_raises_the_loss_and_leaves_no_trace(tiny_images, name, norm, order, eps):
    state = state_of(*tiny_images, f"+reg={name}+dropout", f"reg.{name}.eps={eps}", f"reg.{name}.norm={norm}")
    before, clean = copy.deepcopy(state.model.state_dict()), whole_train_split(state)
    batch = state.stack.batch(clean)
    perturbed = batch.views.get("perturbed", batch.inputs)

    sizes = (perturbed - clean.inputs).flatten(1).norm(order, dim=1)
    assert eps * 0.9 < sizes.max() <= eps + 1e-6
    assert 0 <= perturbed.min() <= perturbed.max() <= 1
    torch.testing.assert_close(state.model.state_dict(), before, rtol=0, atol=0)
    assert all(parameter.grad is None and parameter.requires_grad for parameter in state.model.parameters())
    assert all(module.training for module in state.model.modules())

    model = state.model.eval()
    shuffled = clean.inputs + (perturbed - clean.inputs).roll(1, 0)
    goal = model(clean.inputs).softmax(1) if name == "trades" else clean.targets
    assert F.cross_entropy(model(perturbed), goal) > F.cross_entropy(model(shuffled), goal)


def test_pgd_finds_the_known_worst_case_of_a_linear_model(tmp_path):
    state = state_of(*write_images(tmp_path / "two.npz", classes=2), "model=linear", "+reg=adversarial")
    clean = whole_train_split(state)
    weight = state.optimizer.groups["weights"].parameters[0].detach()
    towards_the_other_class = ((1 - 2 * clean.targets) @ weight).sign().view_as(clean.inputs)
    expected = (clean.inputs + 8 / 255 * towards_the_other_class).clamp(0, 1)
    torch.testing.assert_close(state.stack.batch(clean).inputs, expected)


def test_weight_keeps_a_share_of_the_clean_loss(tiny_images):
    state = state_of(*tiny_images, "+reg=adversarial+mixup", "reg.adversarial.weight=0.25")
    batch = state.stack.batch(whole_train_split(state))
    attacked, clean = (F.cross_entropy(state.model(x), batch.targets) for x in (batch.inputs, batch.views["clean"]))
    assert batch.mixed
    assert (batch.inputs - batch.views["clean"]).abs().max() <= 8 / 255 + 1e-6
    torch.testing.assert_close(stacked_loss(state, batch), 0.25 * attacked + 0.75 * clean)


def test_trades_follows_the_formula(tiny_images):
    state = state_of(*tiny_images, "+reg=trades", "reg.trades.eps=0.2")
    batch = state.stack.batch(whole_train_split(state))
    clean, perturbed = state.model(batch.inputs), state.model(batch.views["perturbed"])
    expected = F.cross_entropy(clean, batch.targets) + 6 * kl(clean, perturbed)
    torch.testing.assert_close(stacked_loss(state, batch), expected)


@pytest.mark.parametrize("name", ["adversarial", "fgsm", "trades"])
def test_robust_accuracy_is_a_curve_that_early_stopping_watches(tiny_images, name):
    state = finish(state_of(*tiny_images, "model=linear", f"+reg={name}+early_stopping", f"reg.{name}.eps=0.3"))
    assert state.plan.stack[-1].monitor == "robust_accuracy"
    assert all(figures["robust_loss/dev"] > figures["loss/dev"] for figures in state.history)
    assert state.selected_epoch == 1 + np.argmax([figures["robust_accuracy/dev"] for figures in state.history])


def test_a_teacher_of_other_columns_is_refused(tmp_path):
    rows = np.random.default_rng(0).normal(size=(60, 3))

    def table(header):
        np.savetxt(tmp_path / f"{header[0]}.csv", rows, delimiter=",", header=header, comments="")
        return ["dataset=csv", f"dataset.path={tmp_path / header[0]}.csv", "dataset.target=y", "epochs=1"]

    run_command(tmp_path / "teacher", *table("age,weight,y"))
    distill = ["+reg=distill", f"reg.distill.teacher={tmp_path / 'teacher'}"]
    state_of(*table("age,weight,y"), *distill)
    with pytest.raises(BadInput, match="takes the column age where this table has weight"):
        state_of(*table("weight,age,y"), *distill)


def test_in_train_mode_the_attack_follows_the_batchs_own_statistics(tiny_images):
    state = state_of(*tiny_images, "+reg=fgsm", "reg.fgsm.train_mode=true", "reg.fgsm.eps=0.1", "precision=fp32")
    model, (fgsm,) = state.model.train(), state.stack.members
    inputs, targets = torch.rand(8, *state.plan.data.schema.shape) / 2 + 0.25, torch.eye(3)[torch.arange(8) % 3]
    start = Stream(0, "attack").uniform(inputs, -0.1, 0.1).requires_grad_()
    (gradient,) = torch.autograd.grad(F.cross_entropy(copy.deepcopy(model)(inputs + start), targets), start)
    expected = inputs + (start + 0.125 * gradient.sign()).clamp(-0.1, 0.1)
    attacked = fgsm.attack(model, Batch(inputs, targets, torch.arange(8)), Stream(0, "attack")).inputs
    assert torch.isclose(attacked, expected, atol=1e-5).float().mean() > 0.99
    assert all(parameter.grad is None for parameter in model.parameters())
