"""The measures that can be drawn against a swept number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from regbench.errors import BadInput, suggest
from regbench.report.differences import SCORED
from regbench.report.groups import Group
from regbench.report.sections import Report, Section
from regbench.report.statistics import Estimate
from regbench.report.tables import metric_name, scale_of, with_unit

WEIGHTS = ("weights/sparsity", "weights/l2", "weights/l1", "weights/linf")
ONLY_IF_ASKED = {"weights/l1", "weights/linf", "seconds", "r2", "mae", "accuracy", "balanced_accuracy"}
MOST_UNASKED = 7

Reader = Callable[[Group], Estimate | None]


@dataclass
class Measure:
    name: str
    axis: str
    scale: int
    panels: dict[str, Reader]  # by title
    higher_is_better: bool | None = None  # None where neither direction is better


def measures(found: Report, section: Section, asked: Sequence[str]) -> list[Measure]:
    """Returns the measures that were asked for, or else the usual ones.

    It leaves out those that no group has and, unless they were asked for, those that are zero for every group.
    """
    every = _every_measure(found, section)
    usual = [name for name in every if name == section.metric or name not in ONLY_IF_ASKED]
    chosen = [every[name] for name in asked or usual if name in every]
    for measure in chosen:
        measure.panels = {
            title: read
            for title, read in measure.panels.items()
            if any((estimate := read(group)) and (estimate.mean or asked) for group in section.groups)
        }
    return [measure for measure in chosen if measure.panels][: len(asked) or MOST_UNASKED]


def check_measures(found: Report, asked: Sequence[str]) -> None:
    known = dict.fromkeys(name for section in found.sections for name in _every_measure(found, section))
    for name in asked:
        if name not in known:
            raise BadInput(f"--plot {name} is not recorded by these runs. {suggest(name, known)}")


def _every_measure(found: Report, section: Section) -> dict[str, Measure]:
    metric, runs = section.metric, [run for group in section.groups for run in group.runs]

    higher_is_better = section.groups[0].attempts[0].higher_is_better

    def score(name: str) -> Measure:
        readers: dict[str, Reader] = {split: partial(Group.score, split=split, metric=name) for split in SCORED}
        return Measure(metric_name(name), with_unit(name), scale_of(name), readers, higher_is_better(name))

    def gain(split: str) -> Reader:
        return lambda group: found.comparisons[group].difference(split) if group in found.comparisons else None

    def single(name: str, unit: str, read: Callable[..., float | None]) -> Measure:
        axis = metric_name(name) + (" (%)" if scale_of(unit) > 1 else "")
        return Measure(metric_name(name), axis, scale_of(unit), {"": lambda group: group.estimate(read)})

    gains = {split: gain(split) for split in SCORED}
    scored = dict.fromkeys(name for run in runs for split in SCORED for name in run.scores[split])
    evaluated = dict.fromkeys(title for run in runs for title in run.evaluation)
    return {
        metric: score(metric),
        "gain": Measure("gain", f"Δ {with_unit(metric)}", scale_of(metric), gains, higher_is_better(metric)),
        **{name: score(name) for name in scored},
        "gap": single("train–dev gap", metric, lambda run: run.gap(metric)),
        **{tag: single(tag, tag, lambda run, tag=tag: run.at_selected_epoch(tag)) for tag in WEIGHTS},
        **{title: single(title, title, lambda run, title=title: run.evaluation.get(title)) for title in evaluated},
        "seconds": single("seconds", "seconds", lambda run: run.result["seconds"]),
    }
