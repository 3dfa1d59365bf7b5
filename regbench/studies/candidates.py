"""The candidates that `tune` is asked to choose among. Reading them needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from regbench.config.compose import Composer
from regbench.config.keys import regularizer_of
from regbench.config.overrides import format_override, parse_overrides
from regbench.config.request import Request, describe, expand
from regbench.errors import BadInput
from regbench.studies.search.asked import Asked


@dataclass(frozen=True)
class Candidates:
    request: Request  # for one run, whose stack holds the base and every candidate
    names: list[str]
    named: set[str]  # the candidates that the user asked for, which must then fit
    typed: frozenset[str]  # the keys that the user has set


def read_candidates(overrides: Sequence[str], asked: Asked, composer: Composer) -> Candidates:
    groups = composer.catalogue.groups
    axes = dict(parse_overrides(overrides, groups, multirun=True))
    if swept := [key for key, values in axes.items() if len(values) > 1]:
        advice = "Join the candidates with +" if swept[0] == "reg" else "Give one, or put a range in a --space file"
        raise BadInput(f"{swept[0]} has several values, and tune does its own sweeping. {advice}.")
    typed = {key: values[0] for key, values in axes.items()}
    from_file = composer.compose({"experiment": typed["experiment"]}).config["reg"] if "experiment" in typed else {}
    listed = {*typed.get("reg", ()), *from_file}
    if listed or "reg" in typed:
        named, names = listed, sorted(listed - set(asked.candidates)) + [n for n in asked.candidates if n in listed]
    else:  # setting one of a regularizer's keys makes it a candidate
        named = {name for key in typed if (name := regularizer_of(key)) in groups["reg"] and name}
        names = sorted(named - set(asked.candidates)) + asked.candidates
    names = [name for name in names if name not in asked.base]
    if not names:
        raise BadInput("There is no regularizer to try. Name some beyond any --base, as in +reg=dropout+mixup.")
    request = expand([*overrides, format_override("reg", [*asked.base, *names])], composer=composer)
    if request.multirun:
        raise BadInput("This experiment is a sweep, and tune does its own sweeping. Give its keys as overrides.")
    label = request.runs[0].config["name"] or (f"tune,{describe(typed, typed)}" if typed else "tune")
    return Candidates(replace(request, label=str(label)), names, named, frozenset(typed))
