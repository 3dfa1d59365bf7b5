"""Makes a run's regularizers from its config, and refuses those that cannot act or cannot go together."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

from regbench.errors import BadInput
from regbench.evaluation.attacks import why_not_embedded
from regbench.regularizers.base import STAGES, Regularizer
from regbench.regularizers.plan import Plan
from regbench.settings import Share, as_config, convert, instantiate, locate

ALWAYS = [0.0, 1.0]


def build_regularizers(config: Mapping[str, Mapping[str, Any]]) -> tuple[Regularizer, ...]:
    """Builds the regularizers of a `reg` config, in the order in which they act."""
    regularizers = []
    for name, node in config.items():
        keys = {key: value for key, value in node.items() if key != "active" or _has_key_active(name, node)}
        regularizer = instantiate(f"reg.{name}", keys, Regularizer)
        vars(regularizer)["name"] = name  # a user's dataclass may be frozen
        if not any(map(regularizer.overrides, STAGES)):
            raise regularizer.refuse(f"{type(regularizer).__name__} defines none of the stages {', '.join(STAGES)}")
        regularizers.append(regularizer)
    return tuple(sorted(regularizers, key=lambda regularizer: (regularizer.order, regularizer.name)))


def with_stack(plan: Plan, config: Mapping[str, Mapping[str, Any]]) -> tuple[Plan, dict[str, Any]]:
    """Returns the plan with these regularizers adapted to it, and their config with every `auto` resolved."""
    regularizers = build_regularizers(config)
    shares = {reg.name: _active_share(reg, config[reg.name]) for reg in regularizers}
    windows = {
        name: range(round(start * plan.steps), round(stop * plan.steps))
        for name, (start, stop) in shares.items()
        if [start, stop] != ALWAYS
    }
    plan = replace(plan, stack=regularizers, windows=windows)
    for regularizer in regularizers:
        regularizer.adapt(plan)
        start, stop = shares[regularizer.name]
        if start < stop and not windows.get(regularizer.name, True):
            raise regularizer.refuse(f"active=[{start:g},{stop:g}] holds none of the run's {plan.steps:,} steps")
    idle = sorted(reg.name for reg in regularizers if reg.idle or not windows.get(reg.name, True))
    plan = replace(plan, stack=tuple(reg for reg in regularizers if reg.name not in idle), idle=idle)
    _check_together(plan)
    resolved = {reg.name: as_config(reg) | {"_target_": config[reg.name]["_target_"]} for reg in regularizers}
    for name in windows:
        resolved[name]["active"] = shares[name]
    return plan, dict(sorted(resolved.items()))


def _has_key_active(name: str, node: Mapping[str, Any]) -> bool:
    """Whether the user's class has a key named `active` for a purpose of its own."""
    return "active" in inspect.signature(locate(f"reg.{name}._target_", node.get("_target_"))).parameters


def _active_share(regularizer: Regularizer, node: Mapping[str, Any]) -> list[float]:
    key = f"reg.{regularizer.name}.active"
    if node.get("active") is None or _has_key_active(regularizer.name, node):
        return ALWAYS
    share = convert(key, node["active"], list[Share])
    if len(share) != 2 or share[0] > share[1]:
        raise BadInput(f"{key}={node['active']} will not do: it must be [from,to] in shares of the run, as [0,0.8].")
    lasting = [stage for stage in ("setup", "rates", "scored", "review") if regularizer.overrides(stage)]
    if share != ALWAYS and lasting and not regularizer.switchable:
        raise BadInput(
            f"{key} will not do: {regularizer.name} cannot be switched on and off, since its `{lasting[-1]}` stage "
            "acts on the whole run. A class of your own can: set `switchable = True`, and heed `self.acting`."
        )
    return share


def _check_together(plan: Plan) -> None:
    for first, second in combinations(plan.stack, 2):
        if first.exclusive and first.exclusive == second.exclusive:
            raise BadInput(
                f"+reg={first.name}+{second.name} will not do: a run has one {first.exclusive}. "
                f"To compare them, use -m +reg={first.name},{second.name}."
            )
    for regularizer in plan.stack:
        if regularizer.needs_bytes:  # a user's class may not have asked whether bytes would destroy the data
            regularizer.require_images(plan)
        if regularizer.on_embeddings and (problem := why_not_embedded(plan.model, plan.data.schema)):
            raise regularizer.refuse(problem)
