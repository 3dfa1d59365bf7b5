"""Groups, labels, baselines and verdicts, as `--format json` gives them."""

import json
import shutil

import numpy as np
import pytest
from scipy import stats

from regbench.errors import BadInput
from regbench.report.differences import gain
from regbench.report.study import study

MIXUP, DROPOUT = {"mixup": {"alpha": 0.4}}, {"dropout": {"p": 0.5}}


def accuracies(folders, split="dev"):
    return np.array([json.loads((f / "result.json").read_text())["metrics"][split]["accuracy"] for f in folders])


def baselines(groups):
    return {label: group["vs_baseline"] and group["vs_baseline"]["baseline"] for label, group in groups.items()}


def verdicts(groups):
    return {label: group["vs_baseline"]["verdict"] for label, group in groups.items() if group["vs_baseline"]}


def test_groups_are_ranked_on_dev_and_judged_against_the_empty_stack(world, groups):
    plain = world.runs(seeds=range(5))
    mixed = world.runs(MIXUP, range(5), skill=2)
    world.runs(DROPOUT, range(5), skill=0.2)
    world.runs({"flip": {"p": 0.5}}, range(5))
    found = groups()
    assert verdicts(found) == {"mixup": "helps", "flip": "not clear", "dropout": "hurts"}
    assert [*found][::3] == ["mixup", "dropout"]
    assert found["none"]["is_baseline"]
    for split in ("dev", "test"):
        values = accuracies(mixed, split)
        expected = {"mean": values.mean(), "std": values.std(ddof=1), "ci95": stats.sem(values) * stats.t.ppf(0.975, 4)}
        assert found["mixup"][split]["accuracy"] == pytest.approx(expected)
        paired, differences = found["mixup"]["vs_baseline"][split]["accuracy"], values - accuracies(plain, split)
        assert (paired["mean"], paired["std"]) == pytest.approx((differences.mean(), differences.std(ddof=1)))
        assert paired["ci95"] > stats.sem(differences) * stats.t.ppf(0.975, 4)
    assert found["mixup"]["gap"]["mean"] == pytest.approx(0.97 - accuracies(mixed).mean())
    assert verdicts(groups("--metric", "loss")) == verdicts(found)


def test_test_chooses_nothing_but_may_disagree(world, groups, report):
    world.runs(seeds=range(5))
    world.runs(MIXUP, range(5), skill=2, test_skill=0)
    (label, best), _ = groups().items()
    assert (label, best["vs_baseline"]["verdict"], best["vs_baseline"]["test_contradicts"]) == ("mixup", "helps", True)
    assert "helps (test disagrees)" in report()


def test_one_seed_gives_no_verdict_and_only_shared_seeds_are_paired(world, groups, report):
    plain, mixed = world.runs(seeds=[0, 1, 2]), world.runs(MIXUP, [2, 3], skill=3)
    world.runs(DROPOUT, [7, 8])
    found = groups()
    assert verdicts(found) == {"mixup": None, "dropout": None}
    difference = accuracies(mixed)[0] - accuracies(plain)[2]
    assert found["mixup"]["vs_baseline"]["dev"]["accuracy"] == {"mean": difference, "std": None, "ci95": None}
    assert "one seed" in report()
    assert "no pairs" in report()


def test_verdicts_allow_for_the_number_of_comparisons(world, groups):
    world.runs()
    world.runs(MIXUP, skill=2)
    alone = groups()["mixup"]["vs_baseline"]["p"]
    world.runs(DROPOUT)
    assert groups()["mixup"]["vs_baseline"]["p"] == pytest.approx(2 * alone)


def test_a_grid_is_labelled_by_its_numbers_and_compared_with_zero_strength(world, groups):
    for lam in (0, 1e-3):
        for p in (0, 0.25):
            world.runs({"weight_decay": {"lam": lam}, "dropout": {"p": p}}, [0])
    others = ["lam=0 p=0.25", "lam=0.001 p=0", "lam=0.001 p=0.25"]
    assert baselines(groups()) == {"lam=0 p=0": None} | dict.fromkeys(others, "lam=0 p=0")


def test_a_baseline_has_the_shared_stack_at_the_same_strength_and_the_same_other_settings(world, groups):
    for norm in ("batch", "group"):
        for p in (0.1, 0.5):
            world.run({"dropout": {"p": p}}, norm=norm)
            world.run({"dropout": {"p": p}, **MIXUP}, norm=norm)
    settings = [f"norm={norm} p={p}" for norm in ("batch", "group") for p in (0.1, 0.5)]
    assert {k: v for k, v in baselines(groups()).items() if v} == {f"+mixup {s}": f"dropout {s}" for s in settings}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("norm=batch", {"none norm=group": "none norm=batch", "mixup norm=group": "mixup norm=batch"}),
        ("mixup", {"none norm=group": "mixup norm=group", "none norm=batch": "mixup norm=batch"}),
        (
            "norm=group +reg=mixup",
            dict.fromkeys(["none norm=group", "none norm=batch", "mixup norm=batch"], "mixup norm=group"),
        ),
    ],
)
def test_a_named_baseline_is_the_nearest_match(world, groups, name, expected):
    for norm in ("batch", "group"):
        world.run(norm=norm)
        last = world.run(MIXUP, norm=norm)
    assert {label: base for label, base in baselines(groups("--baseline", name)).items() if base} == expected
    assert set(baselines(groups("--baseline", last)).values()) == {None, "mixup norm=group"}


def test_a_baseline_that_is_unknown_or_ambiguous_is_refused(world):
    world.run()
    world.run({"dropout": {"p": 0.1}})
    world.run(DROPOUT)
    with pytest.raises(BadInput, match=r"matches no group.*Did you mean none"):
        study([world.folder], baseline="nome")
    with pytest.raises(BadInput, match="matches every group"):
        study([world.folder], baseline=str(world.folder))
    with pytest.raises(BadInput, match="could mean"):
        study([world.folder], baseline="dropout")
    assert len(study([world.folder], baseline="reg.dropout.p=1e-1").comparisons) == 2


def test_runs_on_different_data_are_never_pooled_or_paired(world, groups):
    world.runs(seeds=[0, 1], dataset__train_size=100)
    world.runs(MIXUP, [0, 1], dataset__train_size=200)
    assert set(baselines(groups()).values()) == set(baselines(groups("--baseline", "none")).values()) == {None}
    # The file was edited between the runs: only the hash tells.
    edited = world.run(seed=2, dataset__train_size=100) / "result.json"
    edited.write_text(edited.read_text().replace('"data_hash": "', '"data_hash": "edited'))
    assert sorted(group["n"] for group in groups().values()) == [1, 2, 2]
    assert "none data=edited train_size=100" in groups()


def test_data_sets_are_ranked_apart(world, report):
    world.run()
    world.run(dataset="mnist")
    assert [line.split(",")[0] for line in report().splitlines() if "best on" in line] == ["fashion_small", "mnist"]


def test_the_same_data_in_another_place_is_the_same_data(world, groups):
    world.run(seed=0, dataset__path="/here/a.csv", threads=1)
    world.run(seed=1, dataset__path="/there/b.csv", threads=2)
    world.runs(MIXUP, [0, 1], dataset__path="/elsewhere/c.csv")
    assert {label: group["n"] for label, group in groups().items()} == {"none": 2, "mixup": 2}


def test_labels_leave_out_values_that_only_follow_others(world, groups):
    world.run(optimizer="sgd", untyped={"optimizer.lr": 0.05})
    world.run(optimizer="adam", untyped={"optimizer.lr": 0.001})
    assert set(groups()) == {"optimizer=sgd", "optimizer=adam"}
    world.run(MIXUP, optimizer="adam", untyped={"optimizer.lr": 0.002})
    assert "mixup lr=0.002 optimizer=adam" in groups()


def test_labels_name_the_owner_of_a_key_that_two_regularizers_have(world, groups):
    for alpha in (0.1, 0.2):
        world.run({**MIXUP, "label_smoothing": {"alpha": alpha}})
    assert set(groups()) == {"label_smoothing.alpha=0.1", "label_smoothing.alpha=0.2"}


def test_a_run_found_twice_counts_once(world, groups, report, tmp_path):
    first, _ = world.runs(seeds=[0, 1])
    shutil.copytree(first, world.folder / "copy")
    (world.folder / "link").symlink_to(first)
    (world.folder / "loop").symlink_to(world.folder)
    world.run(seed=1, status="interrupted")
    (group,) = groups(first, first / "result.json").values()
    assert (group["n"], group["not_finished"]) == (2, 0)
    assert "2 repeats" in report()


def test_folds_are_pooled_and_a_seeds_folds_count_as_one_draw(world, groups):
    def run(seeds):
        for fold in range(3):
            world.runs(None, seeds, dataset__folds=3, dataset__fold=fold)
            world.runs(MIXUP, seeds, skill=2, dataset__folds=3, dataset__fold=fold)
        return groups()["mixup"]

    assert run([0])["vs_baseline"]["verdict"] is None
    mixup = run([1, 2, 3, 4])
    assert (mixup["n"], mixup["vs_baseline"]["seeds"], mixup["vs_baseline"]["verdict"]) == (15, 5, "helps")
    # Three folds hold 600 dev examples, against the 300 of test that they all share.
    assert mixup["vs_baseline"]["dev"]["accuracy"]["ci95"] < 0.85 * mixup["vs_baseline"]["test"]["accuracy"]["ci95"]


def test_folds_stay_together_when_their_sizes_move_an_automatic_value(world, groups):
    for fold, epochs in enumerate((39, 40, 40)):
        for reg in (None, MIXUP):
            world.runs(reg, dataset__folds=3, dataset__fold=fold, untyped={"epochs": epochs})
    assert {label: group["n"] for label, group in groups().items()} == {"none": 9, "mixup": 9}
    assert baselines(groups())["mixup"] == "none"


def test_runs_without_dev_get_a_test_difference_and_no_verdict(world, groups, report):
    world.runs(refit=True)
    world.runs(MIXUP, skill=2, refit=True)
    versus = groups()["mixup"]["vs_baseline"]
    assert (versus["dev"], versus["verdict"]) == ({}, None)
    assert versus["test"]["accuracy"]["mean"] > 0.05
    assert "no dev" in report()


def test_where_examples_come_in_clusters_the_interval_is_the_t_interval_over_clusters(world):
    world.noise = world.seed_luck = 0
    plain, mixed = world.runs(), world.runs(MIXUP, skill=1.5)
    for folder in plain + mixed:
        with np.load(folder / "examples.npz") as saved:
            arrays = dict(saved)
        np.savez(folder / "examples.npz", **arrays, test_group=arrays["test_row"] // 25 * -7)
    losses = [np.load(folders[0] / "examples.npz")["test_loss"] for folders in (mixed, plain)]
    by_cluster = (losses[0] - losses[1]).reshape(12, 25).mean(1)
    expected = stats.sem(by_cluster) * stats.t.ppf(0.975, 11)
    assert gain(*study([world.folder], "loss").groups, "test").ci95 == pytest.approx(expected, rel=1e-4)


def test_the_gain_of_one_group_over_another_is_the_reports(world):
    world.runs()
    world.runs(MIXUP, skill=2)
    found = study([world.folder])
    mixup, plain = found.groups
    assert gain(mixup, plain, "test") == found.comparisons[mixup].difference("test")
    assert gain(plain, mixup).mean == pytest.approx(-gain(mixup, plain).mean)
