"""Every regularizer, on every oddly written model, either changes the result or is refused before training."""

from functools import cache

import pytest
import torch

from regbench.errors import BadInput
from tests.models import zoo
from tests.training.tiny import REGULARIZERS, config_of, finish, run_command, state_from, weights_of, write_images

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # of torch's older weight_norm, and of TorchScript

# Values that make these act in a few steps, on models that have few weights.
STRONGER = ["reg.max_norm.c=0.1", "reg.norm_constraint.theta=0.1", "reg.cutmix.p=1", "reg.random_erasing.p=1"]
# What may be refused, and on which models. Everything else has to act.
NO_WEIGHTS = {"weight_decay", "l1", "l2", "elastic_net", "norm_constraint", "max_norm", "spectral_norm", "l2_sp"}
ON_INPUT_GRADIENTS = {"adversarial", "fgsm", "trades", "gradient_penalty"}
REFUSALS = {
    "NoGrad": ON_INPUT_GRADIENTS,
    "Attends": ON_INPUT_GRADIENTS,
    "OnlyAScale": {*ON_INPUT_GRADIENTS, *NO_WEIGHTS, "dropout", "manifold_mixup"},
    "parametrized": {"max_norm", "spectral_norm"},
    "weight_normed": {"spectral_norm"},
    "Closure": {"ema", "swa"},
    "Recomputed": {"dropout", "manifold_mixup"},
}
RESIDUAL = {"Functional", "Shared", "BatchSecond", "Attends", "InPlace"}
CONVOLUTIONAL = {"Functional", "InPlace", "lazy"}


@pytest.fixture(scope="module")
def start(tmp_path_factory, binding):
    """The state of a run of this model with these regularizers. The config is composed only once, for speed."""
    folder = tmp_path_factory.mktemp("zoo")
    data = [*write_images(folder / "data.npz", train=9, held_out=3, shape=(1, 4, 4)), "batch_size=9"]
    run_command(folder / "teacher", *data, "model=linear")
    keys = [*binding(*REGULARIZERS), *STRONGER, f"reg.distill.teacher={folder / 'teacher'}"]
    whole = config_of(*data, "model._target_=tests.models.zoo.Matrices", f"+reg={'+'.join(REGULARIZERS)}", *keys)

    def start(model, *names):
        node = whole["model"] | {"_target_": f"tests.models.zoo.{model}"}
        return state_from(whole | {"model": node, "reg": {name: dict(whole["reg"][name]) for name in names}})

    return start


@pytest.fixture(scope="module")
def baseline(start):
    return cache(lambda model: weights_of(finish(start(model))))


@pytest.mark.parametrize("model", zoo.TRAINABLE)
def test_the_baseline_is_free_of_randomness(start, model):
    network, inputs = start(model).model, torch.rand(5, 1, 4, 4)
    before = torch.get_rng_state()
    network.train()(inputs).sum().backward()
    network.eval()(inputs)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("model", zoo.TRAINABLE)
def test_each_regularizer_acts_or_is_refused(start, baseline, model):
    refused, skipped = set(), set()
    for name in REGULARIZERS:
        try:
            state = start(model, name)
        except BadInput:
            refused.add(name)
            continue
        weights = weights_of(finish(state))
        if torch.equal(weights, baseline(model)) or not weights.isfinite().all():
            skipped.add(name)
    assert not skipped
    assert ("stochastic_depth" in refused) == (model not in RESIDUAL)
    assert ("dropblock" in refused) == (model not in CONVOLUTIONAL)
    assert "rdrop" in refused  # the baseline is free of randomness
    assert refused - {"stochastic_depth", "dropblock", "rdrop"} == REFUSALS.get(model, set())


@pytest.mark.parametrize("model", zoo.UNFIT)
def test_a_model_that_cannot_train_is_refused_with_the_reason(start, model):
    with pytest.raises(BadInput, match=zoo.UNFIT[model]):
        start(model)
