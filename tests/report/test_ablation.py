import json

import pytest

from regbench.config.stacks import ablation_stacks

STRENGTHS = {"flip": {"p": 0.5}, "dropout": {"p": 0.3}, "mixup": {"alpha": 0.4}, "cutmix": {"alpha": 1.0}}


def answers(report):
    return {
        (row["question"], row["regularizer"]): row
        for row in json.loads(report("--ablation", "--format=json"))["ablation"]
    }


@pytest.mark.parametrize(("parts", "rows"), [("a", 2), ("ab", 4), ("abc", 8), ("abcd", 10)])
def test_each_stack_is_trained_once_and_has_the_base(parts, rows):
    stacks = ablation_stacks(frozenset("z"), frozenset(parts))
    assert len(stacks) == rows
    assert all("z" in stack for stack in stacks)


def test_two_that_do_one_job_each_help_alone_and_neither_is_missed(world, report):
    world.sizes["dev"] = 1000
    for stack in ablation_stacks(frozenset(["flip"]), frozenset(["dropout", "mixup", "cutmix"])):
        skill = 0.5 + 0.6 * ("dropout" in stack) + 0.6 * bool(stack & {"mixup", "cutmix"})
        world.runs({name: STRENGTHS[name] for name in stack}, range(5), skill=skill)
    verdicts = {key: row["verdict"] for key, row in answers(report).items()}
    assert verdicts == {
        **{("alone", name): "helps" for name in ("cutmix", "dropout", "mixup", "all together")},
        **{("within_stack", name): "not clear" for name in ("cutmix", "mixup")},
        ("within_stack", "dropout"): "helps",
    }
    table = report("--ablation")
    *lines, settling = table.splitlines()
    assert max(map(len, lines)) <= 80
    assert settling.strip() == "regbench ablate reg.flip.p=0.5 +reg=cutmix+dropout+mixup --base flip"
    rows = [line.split()[:7] for line in table.splitlines()]
    assert rows[1][:5] == ["stack", "cutmix", "dropout", "flip", "mixup"]
    assert ["all", "but", "dropout", "alpha=1", "-", "p=0.5", "alpha=0.4"] in rows
    assert table.count("dropout p=0.3") == 2


def test_each_row_takes_its_best_strength_on_dev_and_the_verdict_allows_for_the_choice(world, report, tmp_path):
    world.runs()
    world.runs({"dropout": {"p": 0.3}}, skill=2, test_skill=1)
    unchosen = answers(report)["alone", "dropout"]["p"]
    world.runs({"dropout": {"p": 0.1}}, skill=1, test_skill=3)
    world.runs({"dropout": {"p": 0.9}}, skill=0)
    (row,) = answers(report).values()
    assert (row["with"]["strengths"], row["baseline"], row["p"]) == (
        {"dropout": "p=0.3"},
        "none",
        pytest.approx(3 * unchosen),
    )
    report("--ablation", "--html", tmp_path / "page.html")
    assert "What each adds alone" in (tmp_path / "page.html").read_text("utf-8")
