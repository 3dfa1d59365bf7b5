import json
import shlex

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from regbench.augment.policy import Policy, Step, read_policy, write_policy
from regbench.cli.main import main
from regbench.config.compose import Composer
from regbench.config.request import expand
from regbench.data.dataset import Split
from regbench.execution.machine import Allocation
from regbench.execution.workers import Workers
from regbench.progress import Bar
from regbench.runs.result import read_result
from regbench.settings import build
from regbench.studies.policy.children import ChildReward
from regbench.studies.policy.settings import Settings
from regbench.studies.policy.symmetry import SymmetryReward
from regbench.studies.search.trial import dev_figures
from regbench.training.prepare import prepare
from scripts import search_demo
from tests.training.tiny import config_of

SMALL = ["search.rounds=3", "search.proposals=6", "search.sub_policies=4", "search.images=32"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    search_demo.write_task(tmp_path / "bars.npz")
    return [*search_demo.RUN, "dataset.path=bars.npz", "epochs=10", "device=cpu", "threads=1"]


@pytest.mark.parametrize("seed", range(3))
def test_the_policy_avoids_what_destroys_the_label_and_beats_none_and_a_random_one(tmp_path, seed):
    results = search_demo.compare(tmp_path, seed, ["search.control=false"])
    accuracy, helpful, destructive = results["policy"]
    assert accuracy > max(results["none"][0], results["random_policy"][0]) + 0.1
    assert helpful > 0.5 and destructive < results["random_policy"][2] / 3


def test_the_cheap_reward_is_zero_for_nothing_above_it_for_a_symmetry_and_below_it_for_harm(run):
    dev_figures(plan := prepare(config_of(*run, "epochs=50")), Bar())
    keys = expand(["search.images=500"], composer=Composer(config_name="search")).runs[0].config["search"]
    reward = SymmetryReward(plan.model, plan, build("search", Settings, keys))
    steps = [Step("Rotate", 0, 9), Step("TranslateX", 1, 2), Step("Rotate", 1, 9), Step("AutoContrast", 1, None)]
    nothing, shift, *harmful = reward([((step,),) for step in steps], 1, lambda _: None)
    assert nothing == pytest.approx(0, abs=1e-5) and shift > 0.1 and max(harmful) < -0.02


def test_it_leaves_a_policy_curves_and_a_command_that_works(run, tmp_path, capsys):
    assert main(["search", *run, *SMALL]) == 0
    (folder,) = (tmp_path / "outputs").iterdir()
    printed = capsys.readouterr().out
    policy = read_policy("policy", str(folder / "policy.json"))
    assert len(policy.sub_policies) == 4 and all(words in printed for words in policy.in_words((1, 20, 20)))
    events, summary = EventAccumulator(str(folder)).Reload(), json.loads((folder / "search.json").read_text())
    for name in "controller", "random":
        logged = {event.step: event.value for event in events.Scalars(f"reward/{name}")}
        assert logged == pytest.approx(dict(enumerate(summary["rewards"][name]["rounds"], 1)))
    use, compare = (shlex.split(line)[3:] for line in printed.splitlines() if line.startswith(("Use it", "Test it")))
    assert main([*use, "hydra.run.dir=used"]) == 0
    assert read_result(tmp_path / "used")["config"]["reg"]["autoaugment"]["policy"] == str(folder / "policy.json")
    assert main([*compare, "--dry-run"]) == 0
    assert capsys.readouterr().out.count("regbench train") == 10


def test_it_repeats_itself_and_reads_no_test_example(run, tmp_path, monkeypatch):
    assert main(["search", *run, *SMALL, "hydra.run.dir=first"]) == 0
    test_rows, stored = prepare(config_of(*run)).data.test.rows, Split.stored

    def guarded(split, *positions):
        assert not torch.isin(split.rows, test_rows).any()
        return stored(split, *positions)

    monkeypatch.setattr(Split, "stored", guarded)
    assert main(["search", *run, *SMALL, "hydra.run.dir=second"]) == 0
    assert (tmp_path / "first/policy.json").read_text() == (tmp_path / "second/policy.json").read_text()


@pytest.mark.parametrize(("metric", "sign"), [("accuracy", 1), ("loss", -1)])
def test_a_childs_reward_is_the_dev_figure_of_the_same_run_alone(run, tmp_path, metric, sign):
    run = [*run, "+reg=crop", f"metric={metric}"]
    proposals = [((Step("TranslateY", 0.8, 2),),), ((Step("Rotate", 1.0, 9),),)]
    with Workers(Allocation(2, 1, 0)) as pool:
        rewards = ChildReward(config_of(*run), pool)(proposals, 1, lambda _: None)
    write_policy(tmp_path / "p.json", Policy(proposals[1]))
    assert main(["train", *run, "+reg=autoaugment", "reg.autoaugment.policy=p.json", "hydra.run.dir=alone"]) == 0
    assert rewards[0] > rewards[1] == sign * read_result(tmp_path / "alone")["metrics"]["dev"][metric]


def test_children_search_a_regression_too(run, tmp_path, capsys):
    images, _ = search_demo.bars(200, np.random.default_rng(0))
    np.savez("ink.npz", x=images, y=images.mean((1, 2)))
    run = [*run, "dataset.path=ink.npz", "epochs=1", "search.rounds=2", "search.proposals=2", "search.sub_policies=7"]
    assert main(["search", *run]) == 2 and "search.reward=child" in capsys.readouterr().err
    assert main(["search", *run, "search.reward=child", "workers=1", "hydra.run.dir=found"]) == 0
    assert len(read_policy("policy", "found").sub_policies) == 7


@pytest.mark.parametrize(
    ("overrides", "status", "message"),
    [
        (["search.round=3"], 2, "Did you mean search.rounds?"),
        (["search.reward=fast"], 2, "cheap or child"),
        (["search.rounds=1e9"], 2, "limit of 1,000,000 proposals"),
        (["search.lr=1e30"], 2, "above 0 and at most 1"),
        (["seed=0,1"], 2, "a search takes one"),
        (["+reg=autoaugment"], 2, "leave it out"),
        (["refit=true"], 2, "no dev split"),
        (["dataset.path=rows.npz"], 2, "has no images"),
        (["optimizer.lr=1e-9"], 2, "hardly better than chance"),
        (["optimizer.lr=1e30"], 1, "diverged"),
    ],
)
def test_what_cannot_work_gets_a_message_and_leaves_no_folder(run, tmp_path, capsys, overrides, status, message):
    np.savez("rows.npz", x=np.random.default_rng(0).random((60, 3)), y=np.arange(60) % 2)
    assert main(["search", *run, *overrides]) == status
    assert message in capsys.readouterr().err and not list(tmp_path.glob("outputs/*"))
