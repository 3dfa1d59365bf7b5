"""Which regularizers fit a data set and a model."""

from collections.abc import Sequence

from regbench.config.compose import Composer
from regbench.config.overrides import format_override, parse_overrides
from regbench.config.request import expand
from regbench.errors import BadInput
from regbench.training.prepare import prepare


def misfits(overrides: Sequence[str], composer: Composer) -> dict[str, str]:
    """Returns each regularizer that could not be added to this run, with the reason.

    One with a required key that is not set is passed over.
    """
    groups = composer.catalogue.groups
    axes = parse_overrides(overrides, groups, multirun=True)
    if swept := [axis.key for axis in axes if len(axis.values) > 1]:
        raise BadInput(f"{swept[0]} has several values, and the list is for one run. Give one.")
    base = {name for axis in axes if axis.key == "reg" for name in axis.values[0]}
    every = [*overrides, format_override("reg", list(groups["reg"]))]
    whole = expand(every, composer=composer, with_own_sweep=False).runs[0]
    plan = prepare(whole.with_stack(base).config)
    reasons = {}
    for name, node in whole.config["reg"].items():
        try:
            if "???" not in node.values():
                prepare(whole.with_stack(base | {name}).config, like=plan)
        except BadInput as refusal:
            reasons[name] = str(refusal).removeprefix(f"+reg={name} cannot act here: ")
    return reasons
