import numpy as np
import pytest
import torch
from scipy import stats

from regbench.augment.policy import Step
from regbench.randomness import Stream
from regbench.studies.policy.controller import OPTIONS, Controller, RandomSearch, decode
from regbench.studies.policy.rounds import FINAL, best_varied, run_rounds
from regbench.studies.policy.settings import Settings


def controller(sub_policies=1, seed=0):
    return Controller(sub_policies, Stream(seed, "controller"), lr=0.01, entropy=0.02)


@pytest.mark.parametrize("proposer", [controller(2), RandomSearch(2, Stream(0, "random"))])
def test_before_any_reward_every_option_is_equally_likely(proposer):
    decisions = proposer.propose(3000)
    for column, options in zip(decisions.T, OPTIONS * 4, strict=True):
        assert stats.chisquare(np.bincount(column, minlength=options)).pvalue > 1e-4
    assert {len(steps) for proposal in decode(decisions[:9]) for steps in proposal} == {2}


def test_the_controller_learns_what_only_memory_of_its_earlier_choices_can_give():
    """The second operation must follow from the first, and the rewards' scale is of no account."""
    learner = Controller(1, Stream(0, "controller"), lr=0.01, entropy=0.2)
    for _ in range(60):
        decisions = learner.propose(128)
        learner.learn(decisions, 1e-6 * (decisions[:, 0] == decisions[:, 3]))
    decisions = learner.propose(500)
    assert (decisions[:, 0] == decisions[:, 3]).mean() > 0.5
    assert np.bincount(decisions[:, 0]).max() < 400


def test_the_controller_depends_on_its_seed_alone():
    first = controller().propose(20)
    torch.manual_seed(123)
    assert np.array_equal(first, controller().propose(20))
    assert not np.array_equal(first, controller(seed=1).propose(20))


def test_no_operation_takes_over_the_policy_while_there_are_others():
    def proposals(operation, reward):
        return {((Step(operation, 1.0, magnitude),),): reward + magnitude / 100 for magnitude in range(9)}

    rewards = proposals("Rotate", 3) | proposals("ShearX", 2) | proposals("Color", 1) | proposals("Solarize", 0)
    chosen = [proposal[0][0] for proposal in best_varied(rewards, 6)]
    assert chosen == [Step(name, 1.0, magnitude) for name in ("Rotate", "ShearX", "Color") for magnitude in (8, 7)]
    assert len(best_varied(proposals("Rotate", 1), 6)) == 6


def test_the_second_judging_decides_and_the_budget_is_as_stated():
    settings, calls = Settings("cheap", 4, 10, 1, False, 0.01, 0.1, 8, 1), {}

    def reward(proposals, trial, advance):
        calls[trial] = proposals
        return np.arange(len(proposals)) * (1.0 if trial == FINAL else 100.0)

    found = run_rounds(RandomSearch(1, Stream(0, "random")), reward, settings, lambda *_: None, lambda _: None)
    assert (found.policy.sub_policies, found.reward) == (list(calls[FINAL][-1]), 1)
    assert sum(map(len, calls.values())) == settings.judged == 42
