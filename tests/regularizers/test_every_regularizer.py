"""What must hold of every file in conf/reg, and of every pair of them, on every kind of data.

Neither is listed here. A new kind of input or task needs only its `write_…` function in tests/training/tiny.py.
"""

import copy
import io
import re
from dataclasses import replace
from functools import cache, cached_property
from itertools import combinations
from pathlib import Path
from typing import get_args

import pytest
import torch

import regbench.training.loop
from regbench.data.dataset import as_raw
from regbench.data.schema import Kind
from regbench.errors import BadInput
from regbench.tasks.kinds import TASKS
from regbench.training.loop import train, train_epoch
from regbench.training.prepare import prepare
from regbench.training.state import State
from tests.training import tiny
from tests.training.tiny import REGULARIZERS, config_of, finish, run_command, weights_of

# Rows come with the tasks other than classification, and the other inputs come with that one.
KINDS = sorted({*get_args(Kind), *TASKS} - {"rows", "classification"})
# Small models with as many places for regularizers as can be had.
MODELS = {
    "images": ["model._target_=tests.regularizers.small.Residual"],
    "signals": ["model=fcn", "model.widths=[4]"],
    "tokens": ["model=transformer", "model.width=8", "model.depth=1", "model.heads=2"],
}
OTHER_MODEL = ["model=mlp", "model.widths=[8]"]
# Values that make these act in a few steps, on models that have few weights.
STRONGER = ["reg.max_norm.c=0.3", "reg.norm_constraint.theta=0.1", "reg.early_stopping.monitor=loss"]
STRENGTHS = ("lam", "p", "std", "rho", "eps", "level", "alpha")
NO_STRENGTHS = [("elastic_net", "alpha"), ("augmix", "alpha")]


def with_partner(*names):
    """R-Drop cannot act alone, so it gets a dropout of its own."""
    return (*names, "partner") if "rdrop" in names else names


class Runs:
    """The runs on one kind of data. They share one config and copy one model, as making those takes longest."""

    def __init__(self, kind, folder, binding):
        data = [*getattr(tiny, f"write_{kind}")(folder / "data.npz"), "steps=5", "schedule=constant"]
        run_command(folder / "teacher", *data, *OTHER_MODEL, "seed=7")
        keys = [
            *binding(*REGULARIZERS),
            f"reg.distill.teacher={folder / 'teacher'}",
            *STRONGER,
            "threads=1",
            "precision=fp32",
        ]
        self.whole = config_of(*data, *MODELS.get(kind, OTHER_MODEL), f"+reg={'+'.join(REGULARIZERS)}", *keys)
        self.whole["reg"]["partner"] = self.whole["reg"]["dropout"] | {"p": 0.5}
        self.plain = prepare(self.config())
        assert kind in (self.plain.data.schema.kind, self.plain.data.schema.task)
        self.weights = cache(lambda *names: weights_of(finish(self.start(self.config(*names)))))
        self.fitting = [name for name in REGULARIZERS if not self.refusal(*with_partner(name))]

    def config(self, *names, **keys):
        """With these regularizers, in this order."""
        return self.whole | {"reg": {name: dict(self.whole["reg"][name]) for name in names}} | keys

    def start(self, config, dev_only=True):
        return State(prepare(config, like=replace(self.plain, model=copy.deepcopy(self.plain.model))), dev_only)

    def refusal(self, *names):
        try:
            self.weights(*names)
        except BadInput as error:
            return str(error)
        return None

    @cached_property
    def largest_stack(self):
        stack = []
        for name in self.fitting:
            try:
                prepare(self.config("partner", *stack, name), like=self.plain)
            except BadInput:
                continue
            stack.append(name)
        return stack


@pytest.fixture(scope="module")
def runs_on(tmp_path_factory, binding):
    return cache(lambda kind: Runs(kind, tmp_path_factory.mktemp(kind), binding))


@pytest.fixture(params=KINDS)
def runs(request, runs_on):
    return runs_on(request.param)


@pytest.fixture
def images(runs_on):
    return runs_on("images")


def test_on_images_all_fit_and_only_two_attacks_or_two_averages_clash(images):
    assert images.fitting == REGULARIZERS
    assert set(REGULARIZERS) - set(images.largest_stack) == {"fgsm", "trades", "swa"}


def test_each_is_refused_or_changes_the_model(runs):
    for name in REGULARIZERS:
        names = with_partner(name)
        if name in runs.fitting:
            assert runs.weights(*names).isfinite().all(), name
            assert not torch.equal(runs.weights(*names), runs.weights(*names[1:])), name
        else:
            assert runs.refusal(*names).startswith(f"+reg={name} cannot act here: ")


def test_a_pair_differs_from_each_alone_or_is_told_why_it_cannot_be(runs):
    faults = []
    for pair in combinations(runs.fitting, 2):
        names = with_partner(*pair)
        if refusal := runs.refusal(*names):
            is_sound = all(name in refusal for name in pair)
        else:
            together, alone = runs.weights(*names), [runs.weights(name, *names[2:]) for name in pair]
            is_sound = together.isfinite().all() and not any(torch.equal(together, weights) for weights in alone)
        if not is_sound:
            faults.append("+".join(pair))
    assert not faults, " ".join(faults)


def test_all_stack_at_once_in_any_listed_order_and_in_pieces(runs):
    stack = runs.largest_stack
    assert runs.weights(*stack).isfinite().all()
    assert torch.equal(runs.weights(*stack), runs.weights(*reversed(stack)))
    assert weights_of(finish(runs.start(runs.config(*stack, accumulate=3)))).isfinite().all()


def test_zero_strength_is_the_baseline(runs):
    for name in runs.fitting:
        for key in runs.whole["reg"][name].keys() & STRENGTHS:
            zeroed = runs.config(name)
            zeroed["reg"][name][key] = 0
            if (name, key) not in NO_STRENGTHS:
                assert not prepare(zeroed, like=runs.plain).stack, name


def test_each_leaves_the_initial_weights_the_data_and_its_order_alone(runs):
    def watch(*names):
        state, order = runs.start(runs.config(*names), dev_only=False), []
        initial = torch.cat([parameter.detach().flatten() for parameter in state.model.parameters()])
        finish(state, lambda batch: order.extend(batch.indices.tolist()))
        model, figures, _ = state.selected()
        test, task = state.splits["test"], state.plan.task
        judged = task.judge(model.eval()(as_raw(test.stored())), test.targets)
        assert figures["loss/test"] == pytest.approx(judged["loss"].mean().item(), rel=1e-4), names
        return initial.tolist(), order[:32], [split.stored().tolist() for split in state.splits.values()]

    plain = watch()
    assert [name for name in runs.fitting if watch(*with_partner(name)) != plain] == []


def test_its_state_and_resolved_config_carry_a_run_on_bit_for_bit(runs):
    for name in runs.fitting:
        torch.rand(3)  # whatever else the process has drawn
        state = runs.start(runs.config(*with_partner(name)))
        next(train(state))
        torch.save(state.state_dict(), file := io.BytesIO())
        file.seek(0)
        resumed = State(prepare(state.plan.config), dev_only=True)
        resumed.load_state_dict(torch.load(file, weights_only=True))
        assert torch.equal(weights_of(finish(resumed)), runs.weights(*with_partner(name))), name


def test_outside_its_window_each_leaves_the_run_alone(runs):
    for name in sorted(set(runs.fitting) - {"early_stopping", "ema", "swa"}):
        config = runs.config(*with_partner(name))
        config["reg"][name]["active"] = [0.4, 1]  # from the second epoch on
        if "p" in config["reg"][name]:
            config["reg"][name]["p"] = 0.9
        states = runs.start(config), runs.start(runs.config(*with_partner(name)[1:]))
        for state in states:
            next(train(state))
        assert all(map(torch.equal, *(state.model.parameters() for state in states))), name
        assert not torch.equal(*(weights_of(finish(state)) for state in states)), name


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_all_train_in_half_precision(precision, runs):
    state = finish(runs.start(runs.config(*runs.largest_stack, precision=precision)))
    assert weights_of(state).isfinite().all()
    assert all(parameter.dtype == torch.float32 for parameter in state.model.parameters())


def test_an_epoch_reads_no_value_from_the_device(runs, on_meta):
    stack = runs.largest_stack
    for names in [stack, *([name] for name in runs.fitting if name not in stack)]:
        assert train_epoch(runs.start(runs.config(*names)), lambda batch: None).is_meta


@pytest.mark.gpu
@pytest.mark.parametrize("name", REGULARIZERS)
def test_an_epoch_never_waits_for_the_gpu(name, images):
    state = State(prepare(images.config(*with_partner(name), device="cuda", precision="fp16")))
    next(train(state))  # libraries wait while they start up
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = train_epoch(state, lambda batch: None)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@pytest.mark.gpu
@pytest.mark.parametrize(("first", "then"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_moves_between_gpu_and_cpu(first, then, images):
    state = State(prepare(images.config("ema", "dropout", device=first)))
    next(train(state))
    moved = State(prepare(images.config("ema", "dropout", device=then)))
    moved.load_state_dict(state.state_dict())
    assert len(finish(moved).history) == 3
    assert moved.history[0] == state.history[0]


def test_the_loop_names_no_regularizer():
    source = Path(regbench.training.loop.__file__).read_text().lower()
    assert [name for name in REGULARIZERS if re.search(rf"\b{name}\b", source)] == []


@pytest.mark.parametrize("name", REGULARIZERS)
def test_it_has_a_card_in_the_docs(name):
    cards = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs/methods").glob("*.md"))
    assert any(f"`{name}`" in line for line in cards.splitlines() if line.startswith("#"))
