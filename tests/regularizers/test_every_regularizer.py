"""What must hold of every file in conf/reg, and of every pair of them. None is listed here."""

import io
import re
from functools import cache
from itertools import combinations
from pathlib import Path

import pytest
import torch

import regbench.training.loop
from regbench.errors import BadInput
from regbench.training.loop import train, train_epoch
from regbench.training.prepare import prepare
from regbench.training.state import State
from tests.training.tiny import COMPOSER, REGULARIZERS, SMALL_WRN, config_of, finish, weights_of

REFUSED = [{"adversarial", "fgsm"}, {"adversarial", "trades"}, {"fgsm", "trades"}, {"ema", "swa"}]
COMPATIBLE = [name for name in REGULARIZERS if name not in ("fgsm", "trades", "swa")]
STRENGTHS = [
    (name, key)
    for name in REGULARIZERS
    for key in COMPOSER.catalogue.entry("reg", name).keys
    if key in ("lam", "p", "std", "rho", "eps") or (key == "alpha" and name not in ("elastic_net", "augmix"))
]


@pytest.fixture(scope="module")
def config(tiny_images, binding):
    """The config with these regularizers, in this order. Hydra would take longer to compose it than it takes to run."""
    whole = config_of(*tiny_images, *SMALL_WRN, f"+reg={'+'.join(REGULARIZERS)}", *binding(*REGULARIZERS))
    return lambda *names, **keys: whole | {"reg": {name: dict(whole["reg"][name]) for name in names}} | keys


@pytest.fixture(scope="module")
def weights(config):
    return cache(lambda *names: weights_of(finish(State(prepare(config(*names))))))


@pytest.mark.parametrize("name", REGULARIZERS)
def test_it_changes_the_model_and_repeats_bit_for_bit(name, config, weights):
    assert weights(name).isfinite().all()
    assert not torch.equal(weights(name), weights())
    torch.rand(3)  # whatever else the process has drawn
    assert torch.equal(weights_of(finish(State(prepare(config(name))))), weights(name))


@pytest.mark.parametrize(("first", "second"), list(combinations(REGULARIZERS, 2)))
def test_a_pair_differs_from_each_alone(first, second, weights):
    if {first, second} in REFUSED:
        with pytest.raises(BadInput, match="a run has one"):
            weights(first, second)
        return
    together = weights(first, second)
    assert together.isfinite().all()
    assert not torch.equal(together, weights(first))
    assert not torch.equal(together, weights(second))


def test_all_stack_at_once_in_any_listed_order(weights):
    assert weights(*COMPATIBLE).isfinite().all()
    assert torch.equal(weights(*COMPATIBLE), weights(*reversed(COMPATIBLE)))


@pytest.mark.parametrize(("name", "key"), STRENGTHS)
def test_zero_strength_is_the_baseline(name, key, config, weights):
    zeroed = config(name)
    zeroed["reg"][name][key] = 0
    assert torch.equal(weights_of(finish(State(prepare(zeroed)))), weights())


@pytest.mark.parametrize("name", REGULARIZERS)
def test_it_leaves_the_initial_weights_and_the_data_order_alone(name, config):
    def start(*names):
        state, order = State(prepare(config(*names))), []
        initial = torch.cat([parameter.detach().flatten() for parameter in state.model.parameters()])
        finish(state, lambda batch: order.extend(batch.indices.tolist()))
        return initial.tolist(), order[:32]

    assert start(name) == start()


@pytest.mark.parametrize("name", REGULARIZERS)
def test_its_state_and_resolved_config_carry_a_run_on_exactly(name, config, weights):
    job = prepare(config(name))
    state = State(job)
    next(train(state))
    torch.save(state.state_dict(), file := io.BytesIO())
    file.seek(0)
    resumed = State(prepare(job.config))
    resumed.load_state_dict(torch.load(file, weights_only=True))
    assert torch.equal(weights_of(finish(resumed)), weights(name))


@pytest.mark.parametrize("name", REGULARIZERS)
def test_dev_and_test_are_never_altered(name, config):
    state = State(prepare(config(name)))
    before = {split: examples.stored() for split, examples in state.splits.items()}
    finish(state)
    assert all(torch.equal(state.splits[split].stored(), inputs) for split, inputs in before.items())
    model, figures, _ = state.selected()
    loss = torch.nn.functional.cross_entropy(model.eval()(before["test"] / 255), state.splits["test"].targets)
    assert figures["loss/test"] == pytest.approx(loss.item(), rel=1e-4)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_all_train_in_half_precision(precision, config):
    state = finish(State(prepare(config(*COMPATIBLE, precision=precision, epochs=1))))
    assert weights_of(state).isfinite().all()
    assert all(parameter.dtype == torch.float32 for parameter in state.model.parameters())


@pytest.mark.parametrize("name", REGULARIZERS)
def test_an_epoch_reads_no_value_from_the_device(name, config, on_meta):
    assert train_epoch(State(prepare(config(name))), lambda batch: None).is_meta


@pytest.mark.gpu
@pytest.mark.parametrize("name", REGULARIZERS)
def test_an_epoch_never_waits_for_the_gpu(name, config):
    state = State(prepare(config(name, device="cuda", precision="fp16")))
    next(train(state))  # libraries wait while they start up
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = train_epoch(state, lambda batch: None)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@pytest.mark.gpu
@pytest.mark.parametrize(("first", "then"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_moves_between_gpu_and_cpu(first, then, config):
    state = State(prepare(config("ema", "dropout", device=first)))
    next(train(state))
    moved = State(prepare(config("ema", "dropout", device=then)))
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
