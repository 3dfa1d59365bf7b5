"""What regbench finds, switches off and leaves alone in a model that it did not write."""

import copy
from dataclasses import dataclass
from itertools import pairwise

import pytest
import timm
import torch
import torchvision
from torch import nn

from regbench.cli.main import main
from regbench.data.schema import Schema
from regbench.errors import BadInput
from regbench.evaluation.attacks import held_still
from regbench.models.adapted import Adapted
from regbench.models.network import Network, ResidualBranch
from regbench.models.norms import GroupNorm, OwnNorm
from regbench.regularizers import Regularizer
from regbench.training.loop import train
from tests.models import zoo
from tests.training.tiny import config_of, finish, run_command, state_from, state_of, trained, weights_of, write_images

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # of torch's older weight_norm

DROPPING = ["Functional", "Recurrent", "BatchSecond", "Attends", "InPlace"]


@pytest.fixture(scope="module")
def of(tmp_path_factory):
    data = write_images(tmp_path_factory.mktemp("adapted") / "data.npz", shape=(1, 4, 4))
    return lambda model: [*data, f"model._target_=tests.models.zoo.{model}", "epochs=2"]


def adapted(model, shape=(1, 4, 4), norm=None):
    schema = Schema(kind="images", shape=shape, classes=("a", "b", "c"), mean=(0.0,), std=(1.0,))
    return Network(Adapted(model, "it").fit(schema, norm or OwnNorm(), freeze=False, new_head=False), schema)


@pytest.mark.parametrize("model", DROPPING)
def test_the_models_own_rate_counts_for_nothing(of, model):
    for stack in [], ["+reg=dropout"]:
        low, high = (weights_of(trained(*of(model), *stack, f"+model.p={p}")) for p in (0.1, 0.9))
        assert torch.equal(low, high)


@pytest.mark.parametrize("model", DROPPING)
def test_dropout_sets_the_models_own_places_and_sam_sees_the_same_masks(of, model):
    state, outputs = state_of(*of(model), "+reg=dropout+sam", "reg.sam.rho=1e-12", "optimizer.lr=1e-12"), []
    inputs = torch.rand(8, 1, 4, 4)
    state.model.register_forward_pre_hook(lambda network, _: inputs.clone() if network.training else None)
    state.model.register_forward_hook(lambda network, _, y: outputs.append(y) if network.training else None)
    head_site = [site for site in state.model.body.openings.sites if getattr(site, "functions", None)][-1]
    if model in ("Recurrent", "Attends"):  # so that only the dropout inside torch's operation is left
        head_site.functions.clear()
    finish(state)
    assert [torch.allclose(a, b) for a, b in pairwise(outputs)] == [True, False, True, False, True, False, True]
    state.model._forward_pre_hooks.clear()
    assert torch.equal(state.model.eval()(inputs), state.model(inputs))


@pytest.mark.parametrize("model", DROPPING)
def test_a_resumed_run_draws_the_same_masks(of, model):
    whole, resumed = (state_of(*of(model), "+reg=dropout") for _ in range(2))
    next(train(whole))
    resumed.load_state_dict(copy.deepcopy(whole.state_dict()))
    assert torch.equal(weights_of(finish(whole)), weights_of(finish(resumed)))


def test_a_recurrent_layer_gets_the_listed_rate_and_loses_it_outside_the_window(of):
    state, inputs = state_of(*of("Recurrent"), "+reg=dropout", "reg.dropout.p=0.3"), torch.rand(8, 1, 4, 4)
    state.model.train()(inputs)
    assert state.model.body.model.rnn.dropout == 0.3
    state.plan.stack[0].acting = False
    assert torch.equal(state.model(inputs), state.model.eval()(inputs))


def test_an_attack_runs_recurrent_layers_in_training_mode_without_their_dropout():
    rnn, inputs = nn.LSTM(2, 3, 2, dropout=0.5).eval(), torch.rand(4, 5, 2)
    with held_still(rnn):
        assert rnn.training
        attacked = rnn(inputs)[0]
    assert (rnn.training, rnn.dropout) == (False, 0.5)
    torch.testing.assert_close(attacked, rnn(inputs)[0])


def test_a_model_without_dropout_calls_is_not_watched():
    class Checks(zoo.Closure):
        def forward(self, x):
            self.is_watched = torch.overrides.has_torch_function([x])
            return self.layers(x)

    network = adapted(model := Checks())
    network(torch.rand(2, 1, 4, 4))
    assert not model.is_watched


@pytest.mark.parametrize("stack", ["ema", "swa", "l1+sam"])
@pytest.mark.parametrize("in_eval", ["true", "false"])
def test_a_frozen_batch_norm_stays_frozen(of, stack, in_eval):
    model = trained(*of("FrozenBackbone"), f"+model.in_eval={in_eval}", f"+reg={stack}").selected()[0]
    norm = model.body.model.backbone[2]
    assert torch.equal(norm.running_var, torch.ones(6)) and not norm.running_mean.any()
    with pytest.raises(BadInput, match="keeps frozen"):
        state_of(*of("FrozenBackbone"), "norm=layer")


def test_a_model_that_comes_in_eval_mode_is_not_taken_for_frozen():
    assert adapted(zoo.dense(nn.BatchNorm1d(6)).eval()).train().body.model[2].training


def test_penalties_leave_alone_what_gets_no_gradient(of, binding):
    state = state_of(
        *of("NoGrad"), "+reg=l1+max_norm+norm_constraint", "reg.max_norm.c=0.1", *binding("norm_constraint")
    )
    before = state.model.body.model.backbone.weight.clone()
    assert torch.equal(finish(state).model.body.model.backbone.weight, before)


def test_eval_refuses_to_attack_a_model_with_no_gradient(of, tmp_path, capsys):
    run_command(tmp_path / "run", *of("NoGrad"))
    assert main(["eval", str(tmp_path / "run"), "--trust", "--attack", "pgd"]) == 2
    assert "this model gives none" in capsys.readouterr().err


def test_fitting_leaves_no_mark_of_its_passes_in_training_mode():
    class Counts(zoo.Closure):
        steps = 0

        def forward(self, x):
            self.steps += self.training
            return self.layers(x + 1)

    model = Counts()
    model.layers.insert(2, nn.BatchNorm1d(6))
    adapted(model)
    assert model.steps == 0 and not model.layers[2].running_mean.any()


@dataclass
class Meddles(Regularizer):
    """Puts a hook, a site's function and a parametrization on the model, after the average is set up."""

    order = 95

    def setup(self, model, optimizer, plan, rng):
        self.lock = (line for line in ())  # which cannot be copied
        layer = next(layer for layer in model.modules() if isinstance(layer, nn.Linear))
        layer.register_forward_hook(self.remember)
        model.hidden_layers[0].attach(self.double)
        nn.utils.parametrize.register_parametrization(layer, "weight", nn.Tanh())

    def remember(self, layer, inputs, output):
        layer.seen = [output]

    def double(self, x):
        return 2 * x


def test_an_average_follows_what_other_regularizers_put_on_the_model(tiny_images):
    config = config_of(*tiny_images, "model=mlp", "+reg=swa", "reg.swa.start=0")
    config["reg"]["meddles"] = {"_target_": "tests.models.test_adapted.Meddles"}
    state, steps = state_from(config), []
    finish(state, lambda batch: steps.append(state.model.body[1].parametrizations.weight.original.clone()))
    torch.testing.assert_close(state.selected()[0].body[1].weight, torch.stack(steps).mean(0).tanh())


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(16, 6), nn.Linear(6, 3)
        self.layers = nn.ModuleList(nn.Linear(6, 6) for _ in range(4))

    def forward(self, x):
        x = self.embed(x.flatten(1))
        x = x + self.layers[0](x).relu()
        x = 0.5 * self.layers[1](x) + x
        x = x + self.layers[2](x) + self.layers[3](x)
        return self.head(x + 0.1 * x**3)  # a sum, but no branch


def test_branches_that_end_in_bare_functions_are_found():
    network, x = adapted(model := Branches()), torch.randn(5, 1, 4, 4)
    sites = [site for site in network.modules() if isinstance(site, ResidualBranch)]
    assert [site.block for site in sites] == [1, 2, 3, 4]
    for site in sites:
        site.attach(torch.zeros_like)
    embedded = model.embed(x.flatten(1))
    torch.testing.assert_close(network(x), model.head(embedded + 0.1 * embedded**3))


@pytest.mark.parametrize(
    ("make", "carried"),
    [
        (zoo.Matrices, ["units"] * 2),
        (zoo.Functional, ["feature_map", "units", "units"]),
        (zoo.BatchSecond, ["tokens", "tokens", "units"]),
        (zoo.Attends, ["tokens", "tokens", "units"]),
        (zoo.Recurrent, ["units"]),
        (zoo.Shared, ["units"] * 4),
    ],
)
def test_hidden_layers_of_a_users_model(make, carried):
    assert_hidden_layers(adapted(make()), torch.randn(5, 1, 4, 4), carried)


@pytest.mark.parametrize(
    ("make", "carried"),
    [
        (lambda: torchvision.models.resnet18(num_classes=3), ["feature_map"] * 9 + ["units"]),
        (lambda: timm.create_model("test_vit", img_size=64, num_classes=3), ["tokens"] * 13 + ["units"]),
    ],
)
def test_hidden_layers_of_a_librarys_model(make, carried):
    assert_hidden_layers(adapted(make(), (3, 64, 64)), torch.randn(3, 3, 64, 64), carried)


def assert_hidden_layers(network, x, carried):
    """Examples that change places at a site change places in the outputs, so nothing goes around it."""
    assert [site.carries for site in network.hidden_layers] == carried
    expected, ran = network(x.clone()), []
    for site in network.hidden_layers:
        site.attach(lambda x, site=site: (ran.append(site), x.roll(1, 0))[1])
    torch.testing.assert_close(network(x), expected.roll(len(carried), 0), atol=1e-3, rtol=1e-3)
    assert ran == network.hidden_layers


def test_a_swapped_norm_is_torchs_class_with_hooks_and_second_derivatives():
    network, seen = adapted(zoo.lazy(), norm=GroupNorm(1, None)), []
    (norm,) = [layer for layer in network.modules() if isinstance(layer, nn.GroupNorm)]
    norm.register_forward_hook(lambda *_: seen.append(1))
    x = torch.randn(3, 1, 4, 4, requires_grad=True)

    def curvature(x):
        (slope,) = torch.autograd.grad(network(x).square().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x)[0].float()

    ours = curvature(x)
    network.double()
    torch.testing.assert_close(ours, curvature(x.double()), atol=1e-4, rtol=1e-3)
    assert len(seen) == 2


def test_what_stays_out_of_reach_is_pointed_out():
    class Noisy(zoo.Closure):
        def forward(self, x):
            return self.layers(nn.functional.layer_norm(x + torch.randn_like(x), x.shape[1:]))

    model = Noisy()
    model.layers.insert(2, nn.BatchNorm1d(6))
    body = adapted(model, norm=GroupNorm(2, None)).body
    body.check_backward(Schema(kind="images", shape=(1, 4, 4), classes=("a", "b", "c"), mean=(0.0,), std=(1.0,)))
    assert "still calls layer_norm" in body.notes[0] and "draws random numbers" in body.notes[1]


def test_a_list_of_blocks_is_numbered_by_depth():
    class Loops(Branches):
        def forward(self, x):
            x = self.embed(x.flatten(1))
            for layer in self.layers:
                x = x + layer(x)
            return self.head(x)

    assert [site.block for site in adapted(Loops()).modules() if isinstance(site, ResidualBranch)] == [1, 2, 3, 4]
