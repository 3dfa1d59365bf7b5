"""Chooses the baseline that each group is compared with.

In the maps returned, a baseline maps to itself, and a group that has none is left out.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from regbench.config.keys import override_key
from regbench.errors import BadInput, suggest
from regbench.report.groups import Group
from regbench.report.labels import as_overrides


def default_baselines(groups: Sequence[Group]) -> dict[Group, Group]:
    """Maps each group to its default baseline.

    Among the groups that match outside `reg`, that is the one in which only the regularizers that they all share act.
    """
    families = defaultdict(list)
    for group in groups:
        families[group.setup()].append(group)
    baselines: dict[Group, Group] = {}
    for family in families.values():
        shared = frozenset.intersection(*(group.acting for group in family))
        # Where `none` and zero strength were both run, the one with more runs serves.
        bare = sorted((g for g in family if g.acting == shared), key=lambda g: (len(g.runs), -len(g.stack)))
        by_setup = {group.setup(shared): group for group in bare}
        baselines |= {group: by_setup[setup] for group in family if (setup := group.setup(shared)) in by_setup}
    return baselines


def named_baselines(groups: Sequence[Group], name: str) -> dict[Group, Group]:
    """Maps each group to the nearest group that matches `name`.

    `name` is a label, a stack, some `key=value`s or a run's folder.
    """
    matches = (
        [group for group in groups if group.label == name]
        or [group for group in groups if name.strip() and all(_has(group, word) for word in name.split())]
        or _with_run_in(groups, Path(name).resolve())
    )
    if not matches:
        raise BadInput(
            f"--baseline {name} matches no group: give a label, a stack, key=value or a run's folder. "
            + suggest(name, (group.label for group in groups))
        )
    if len(matches) == len(groups) > 1:
        raise BadInput(f"--baseline {name} matches every group. Give one group's label, such as `{groups[-1].label}`.")
    setups = {group: group.setup(group.acting) for group in groups}
    baselines = {}
    for group in groups:
        distances = {
            match: (match is not group, len(setups[group] ^ setups[match]))
            for match in matches
            if (match.data, match.metric) == (group.data, group.metric)
        }
        least = min(distances.values(), default=None)
        nearest = [match for match, distance in distances.items() if distance == least]
        if len({setups[match] for match in nearest}) > 1:
            raise BadInput(
                f"--baseline {name} could mean `{nearest[0].label}` or `{nearest[-1].label}` "
                f"for the group `{group.label}`. Give one of those labels."
            )
        if nearest:
            baselines[group] = nearest[0]
    return baselines


def _has(group: Group, word: str) -> bool:
    key, equals, value = word.partition("=")
    if not equals or override_key(word) == "reg":
        return set((value or key).strip("+").split("+")) - {"none"} in (group.stack, group.acting)
    settings = group.settings | group.shown
    if key not in settings:
        return False
    try:
        return float(value) == settings[key]
    except ValueError:
        return [word] == as_overrides({key: settings[key]})


def _with_run_in(groups: Sequence[Group], folder: Path) -> list[Group]:
    return [group for group in groups if any(run.folder.resolve().is_relative_to(folder) for run in group.attempts)]
