"""The sweep that an ablation needs: the base, each regularizer alone, the whole stack and the stack less each one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from regbench.config.compose import Composer
from regbench.config.overrides import check_size, parse_overrides, split_override
from regbench.config.request import Request, expand
from regbench.errors import BadInput
from regbench.report.ablation import ablation_stacks
from regbench.report.groups import stack_name
from regbench.settings import Natural, convert

SEEDS = 5


def plan_ablation(overrides: Sequence[str], base: str, seeds: int | None, composer: Composer) -> Request:
    groups = composer.catalogue.groups
    axes = dict(parse_overrides(overrides, groups, multirun=True))
    fixed = _one_stack(f"--base {base}", parse_overrides([f"reg={base}"], groups, multirun=True)[0].values)
    listed = axes.get("reg", [()])
    parts = _one_stack(f"+reg={','.join(map(stack_name, listed))}", listed) - fixed
    if not parts:
        raise BadInput("There is nothing to ablate: give a stack beyond any --base, such as +reg=dropout+mixup.")
    stacks = ablation_stacks(fixed, parts)
    others = [override for override in overrides if split_override(override)[0] not in ("reg", "seed")]
    swept = [f"+reg={','.join(map(stack_name, stacks))}", f"seed={','.join(map(str, _seeds(axes.get('seed'), seeds)))}"]
    request = expand([swept[0], *others, swept[1]], multirun=True, composer=composer)
    if {frozenset(run.config["reg"]) for run in request.runs} != stacks.keys():
        raise BadInput("This experiment or config sets its own stacks. Leave it out, and give the stack as +reg=a+b.")
    _check_comparable([run.config for run in request.runs])
    name = request.runs[0].config["name"]
    return replace(request, label=str(name or f"ablate,{stack_name(parts)}"))


def _one_stack(typed: str, stacks: list[Any]) -> frozenset[str]:
    if len(stacks) > 1:
        joined = stack_name({name for stack in stacks for name in stack})
        raise BadInput(f"{typed} gives several stacks, and an ablation takes one. Join its parts with +: {joined}.")
    return frozenset(stacks[0])


def _seeds(typed: list[Any] | None, count: int | None) -> Sequence[Any]:
    """One typed seed is the first of them, and several are all of them."""
    if typed and len(typed) > 1:
        if count not in (None, len(typed)):
            raise BadInput(f"--seeds {count} and the {len(typed)} values of seed= disagree. Give one of the two.")
        return typed
    if count is not None and count < 1:
        raise BadInput(f"--seeds {count} will not do: it must be at least 1, and a verdict needs 2 or more.")
    check_size(count := count or SEEDS)
    first = convert("seed", typed[0], Natural) if typed else 0
    return range(first, first + count)


def _check_comparable(configs: list[dict[str, Any]]) -> None:
    if any(config["refit"] for config in configs):
        raise BadInput("refit=true leaves no dev split, which an ablation's verdicts come from. Leave it out.")
    rows = [
        {f"dataset.{k}": v for k, v in c["dataset"].items() if k != "fold"} | {"metric": c["metric"]} for c in configs
    ]
    for key, value in rows[0].items():
        if any(row.get(key) != value for row in rows):
            key = key.removesuffix(".choice")
            raise BadInput(
                f"{key} has several values, but an ablation compares runs on one data set by one metric. Give one."
            )
