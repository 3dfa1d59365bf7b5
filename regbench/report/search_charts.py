"""A comparison's figures: each method at its best, and what its search saw on the way."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from regbench.config.keys import LENGTH, RATE, regularizer_of
from regbench.report.charts import COLOURS, INK, MUTED, Chart, add_legend, panels, shortened
from regbench.report.differences import SCORED
from regbench.report.figures import featured, interval_rows
from regbench.report.groups import Group, SearchResult
from regbench.report.labels import is_number
from regbench.report.sections import Report, Section
from regbench.report.swept import positions, spaced, tick
from regbench.report.tables import scale_of, with_unit

VIEWS = {RATE: "learning rate", LENGTH: "length"}
STRENGTH = "strength"
PANELS_IN_A_ROW, MOST_PANELS = 4, 24
LETTERS_IN_A_ROW = 100  # of tick labels
SHARE_IN_VIEW = 0.75  # of the trials, from the best; a few ruined ones would flatten the rest

Panel = tuple[Group, SearchResult, str]  # a group, its search, and the key along the panel's axis


def methods_at_their_best(found: Report, section: Section) -> Iterator[Chart]:
    groups = [group for group in section.groups if group.runs]
    if not groups:
        return
    figure, axes = panels(1, len(SCORED), 0.9 + 0.24 * max(len(groups), 3), sharey=True)
    colours = [MUTED if section.is_behind.get(group) else COLOURS[0] for group in groups]
    baseline = next(filter(found.is_baseline, groups), None)
    for split, panel in zip(SCORED, axes, strict=True):
        interval_rows(panel, [group.score(split) for group in groups], scale_of(section.metric), colours)
        if baseline and (level := baseline.score(split)):
            panel.axvline(level.mean * scale_of(section.metric), color=INK, linewidth=0.8, linestyle="--")
        panel.set(title=split, xlabel=with_unit(section.metric))
    axes[0].set_yticks(range(len(groups)), [shortened(group.label) for group in groups])
    caption = (
        "The mean over seeds at the chosen settings, with its 95% interval. The dashed line is the baseline. "
        "Grey is clearly behind the best. Dev chose the settings, so quote test."
    )
    yield Chart("Each method at its best", caption, figure)


def search_charts(found: Report, section: Section) -> Iterator[Chart]:
    searches = {group: group.search for group in section.groups if group.search and _finished(group.search)}
    colours = featured(found, section, len(COLOURS) + 1)
    views: dict[str, list[Panel]] = {VIEWS[RATE]: [], STRENGTH: []}
    for group, search in searches.items():
        for key in search.chosen:
            if all(is_number(trial["setting"].get(key)) for trial in search.trials):
                view = STRENGTH if regularizer_of(key) else VIEWS.get(key, key)
                views.setdefault(view, []).append((group, search, key))
    for view, drawn in views.items():
        if drawn:
            yield _dev_against(view, drawn, colours)
    if ordered := {group: search for group, search in searches.items() if group in colours and not search.is_grid}:
        yield _best_so_far(ordered, colours)


def _finished(search: SearchResult) -> list[dict[str, Any]]:
    return [trial for trial in search.trials if trial["dev"] is not None]


def _dev_against(view: str, every: list[Panel], colours: dict[Group, str]) -> Chart:
    """Draws dev against one searched key at a time, with a line through the best trial at each value.

    These are the isolation plots of the Deep Learning Tuning Playbook.
    """
    drawn, first = every[:MOST_PANELS], every[0][0]
    across = min(len(drawn), PANELS_IN_A_ROW)
    down = math.ceil(len(drawn) / across)
    figure, axes = panels(down, across, 0.4 + 2.3 * down, sharey=True)
    low, high = _limits([trial["dev"] for _, search, _ in drawn for trial in _finished(search)], first)
    for (group, search, key), panel in zip(drawn, axes, strict=False):
        _draw_trials(panel, (group, search, key), (low, high), colours.get(group, MUTED), LETTERS_IN_A_ROW // across)
        panel.set(ylim=(low, high), xlabel=shortened(key.removeprefix("reg."), 30))
        panel.set_title(shortened(group.label, 120 // across), fontsize=9)
    for panel in axes[len(drawn) :]:
        panel.set_visible(False)
    for panel in axes[::across]:
        panel.set_ylabel(f"dev {with_unit(first.metric)}")
    caption = (
        "Each point is a trial, and the line joins the best at each value; the other settings vary between them. "
        "The dashed line is the chosen value. A cross is a trial that is off the scale, diverged or was stopped."
    )
    if len(drawn) < len(every):
        caption += f" The first {len(drawn)} of {len(every)} are drawn."
    return Chart("Dev in the search", caption, figure, view)


def _limits(figures: list[float], group: Group) -> tuple[float, float]:
    """Returns the ends of an axis that shows the better trials in detail."""
    best_first = sorted(figures, reverse=group.higher_is_better)
    in_view = np.array(best_first[: math.ceil(SHARE_IN_VIEW * len(figures))]) * scale_of(group.metric)
    margin = 0.15 * np.ptp(in_view) or 0.01 * abs(in_view[0]) or 1.0
    return in_view.min() - margin, in_view.max() + margin


def _draw_trials(panel: Axes, what: Panel, limits: tuple[float, float], colour: str, letters: int) -> None:
    (group, search, key), (low, high) = what, limits
    values = sorted({search.chosen[key], *(trial["setting"][key] for trial in search.trials)})
    places = dict(zip(values, positions(values), strict=True))
    x = np.array([places[trial["setting"][key]] for trial in search.trials])
    y = np.array([trial["dev"] for trial in search.trials], float) * scale_of(group.metric)
    best = np.max if group.higher_is_better else np.min
    finished, in_view = np.isfinite(y), (low <= y) & (y <= high)
    along = np.unique(x[finished])
    panel.plot(along, [best(y[finished & (x == place)]) for place in along], color=colour, linewidth=1.2)
    panel.plot(x[in_view], y[in_view], "o", color=colour, alpha=0.6)
    worst = low if group.higher_is_better else high
    panel.plot(x[~in_view], np.full_like(y[~in_view], worst), "x", color=MUTED, clip_on=False, in_layout=False)
    panel.axvline(places[search.chosen[key]], color=INK, linewidth=0.8, linestyle="--")
    ticked = spaced(places, letters)
    panel.set_xticks([places[value] for value in ticked], map(tick, ticked))


def _best_so_far(searches: dict[Group, SearchResult], colours: dict[Group, str]) -> Chart:
    figure, (panel,) = panels(1, 1, 3.2)
    first = next(iter(searches))
    better = np.fmax if first.higher_is_better else np.fmin
    for group, search in searches.items():
        figures = np.array([trial["dev"] for trial in search.trials], float) * scale_of(group.metric)
        numbers = np.arange(1, len(figures) + 1)
        panel.step(numbers, better.accumulate(figures), where="post", color=colours[group], marker=".")
    panel.set(xlabel="trials", ylabel=f"dev {with_unit(first.metric)}")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(figure, panel.lines, [group.label for group in searches])
    caption = "The best trial so far, on one seed. A line that still improves at its end may gain from more trials."
    return Chart("Best so far", caption, figure)
