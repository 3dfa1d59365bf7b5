"""What a finished tuning found: how its finalists stand, and which choices mattered."""

from collections.abc import Callable
from typing import NamedTuple

from regbench.report.differences import gain
from regbench.report.statistics import Estimate
from regbench.report.study import gather
from regbench.tune.budget import BASELINE, DEFAULTS
from regbench.tune.finals import FINALISTS
from regbench.tune.journal import Journal
from regbench.tune.proposals import RATE, usual_setting
from regbench.tune.space import Setting
from regbench.tune.wishes import owner

SPLITS = ("dev", "test")


class Standing(NamedTuple):
    name: str
    label: str
    scores: dict[str, Estimate | None]  # by split
    gains: dict[str, Estimate | None]  # over the baseline


class Effect(NamedTuple):
    choice: str
    in_winner: str
    alone: float | None  # at its usual strength, less the baseline; for the rate, the baseline's best less its usual
    without: float | None  # the best trial that lacks it, less the best of all


def standings(journal: Journal) -> list[Standing]:
    """The winner, then the others from best on dev."""
    groups = {group.attempts[0].folder.parent.name: group for group in gather([journal.folder / FINALISTS]).groups}
    rows = []
    for name, group in sorted(groups.items(), key=lambda item: item[0] != journal.winner):
        setting, base = journal.setting_of(name), groups.get(BASELINE)
        label = " + ".join(journal.space.stack(setting)) or "+".join(journal.space.base) or "none"
        label += f", lr={setting[RATE]:g}" if RATE in setting else ""
        label += " (the defaults)" if name == DEFAULTS else ""
        label += f" ({lost} diverged)" if (lost := len(group.attempts) - len(group.runs)) else ""
        gains = {split: gain(group, base, split) if base and base is not group else None for split in SPLITS}
        rows.append(Standing(name, label, {split: group.score(split) for split in SPLITS}, gains))
    return rows


def effects(journal: Journal) -> list[Effect]:
    """The winner's choices, the most missed first; then the candidates that it does without."""
    assert journal.winner
    space, ranked, winner = journal.space, journal.ranked, journal.setting_of(journal.winner)

    def best(wanted: Callable[[Setting], bool]) -> float | None:
        return next((trial.dev for trial in ranked if wanted(trial.setting)), None)

    def less(first: float | None, second: float | None) -> float | None:
        return None if first is None or second is None else first - second

    def of(name: str) -> Effect:
        alone = less(best(usual_setting(space, name).__eq__), plain)
        if not winner[name]:
            return Effect(name, "no", alone, None)
        values = [f"{key.rpartition('.')[2]}={value:g}" for key, value in winner.items() if owner(key) == name]
        return Effect(name, " ".join(values) or "yes", alone, less(best(lambda s: not s[name]), ranked[0].dev))

    plain = best(usual_setting(space).__eq__)
    used = sorted(map(of, space.stack(winner)), key=lambda effect: -abs(effect.without or 0))
    if RATE in winner:
        used.append(Effect("learning rate", f"{winner[RATE]:g}", less(best(lambda s: not space.stack(s)), plain), None))
    unused = [of(name) for name in space.candidates if not winner[name]]
    return used + [effect for effect in unused if effect.alone is not None]
