"""Draws a measure along one swept number, with a line for each stack or other setting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from regbench.report.charts import COLOURS, INK, MUTED, Chart, add_legend, panels, shortened
from regbench.report.groups import Group
from regbench.report.measures import Measure
from regbench.report.statistics import Estimate
from regbench.report.swept import Series, positions, series_along, size_of, spaced, swept_values, tick

REFERENCE_STYLES = ("--", ":", "-.")  # for the level lines of groups that do not set the number


def line_chart(groups: Sequence[Group], name: str, measure: Measure) -> Chart:
    every = series_along(groups, [name])
    series = dict(list(every.items())[: len(COLOURS)])
    colours = _line_colours(series, name)
    references = [group for group in groups if group.shown.get(name) is None]
    references = sorted(references, key=lambda group: len(group.acting))
    values = swept_values([group for members in series.values() for group in members], name)
    sizes = [size_of(value) or 0.0 for value in values]
    are_distinct = len(set(sizes)) == len(sizes)  # two lists of widths can have one sum
    places = dict(zip(values, positions(sizes) if are_distinct else range(len(sizes)), strict=True))
    logarithmic = are_distinct and list(places.values()) != sizes
    broken = logarithmic and sizes[0] == 0

    figure, axes = panels(1, len(measure.panels), 3.5, sharey=True)
    legend: dict[str, Line2D] = {}
    for (title, read), panel in zip(measure.panels.items(), axes, strict=True):
        for group, style in zip(references, REFERENCE_STYLES, strict=False):
            if estimate := read(group):
                mean, width = estimate.mean * measure.scale, (estimate.ci95 or 0) * measure.scale
                panel.axhspan(mean - width, mean + width, color=MUTED, alpha=0.1, linewidth=0)
                legend[group.label] = panel.axhline(mean, color=INK, linestyle=style, linewidth=1)
        for label, colour in colours.items():
            points = {places[group.shown[name]]: each for group in series[label] if (each := read(group))}
            if points:
                from_zero = broken and places[values[0]] in points
                legend[label] = _line(panel, dict(sorted(points.items())), measure.scale, colour, from_zero)
        if measure.name == "gain":
            panel.axhline(0, color=INK, linewidth=0.8)
        ticked = spaced(places)
        panel.set_xticks([places[value] for value in ticked], map(tick, ticked))
        panel.set(title=title, xlabel=shortened(name) + (" (log scale)" if logarithmic else ""))
        if broken:
            between = (places[values[0]] + places[values[1]]) / 2
            where: dict[str, Any] = {"transform": panel.get_xaxis_transform(), "ha": "center", "va": "center"}
            panel.text(between, 0, "//", color=MUTED, bbox={"color": "w", "pad": 0}, **where)
    axes[0].set_ylabel(measure.axis)
    if legend:
        add_legend(figure, list(legend.values()), list(legend))
    caption = "The mean over seeds, with its 95% interval."
    if broken:
        caption += " Zero stands apart from the log scale."
    if len(series) < len(every):
        caption += f" Of {len(every)} lines, the {len(series)} that reach highest on dev are drawn."
    return Chart(f"Along {name}", caption, figure, measure.name)


def _line_colours(series: Series, name: str) -> dict[str, Any]:
    """Picks each line's colour. Lines that differ only in one number run from dark to light."""
    firsts = [members[0] for members in series.values()]
    varied = [n for n in firsts[0].shown if n != name and len({g.shown.get(n) for g in firsts}) > 1]
    if len(varied) == 1 and len({g.stack for g in firsts}) == 1 and len(swept_values(firsts, varied[0])) == len(series):
        labels = sorted(series, key=lambda label: size_of(series[label][0].shown[varied[0]]) or 0)
        return dict(zip(labels, colormaps["viridis"](np.linspace(0, 0.85, len(labels))), strict=True))
    bare = [label for label in series if not series[label][0].stack]
    black = dict.fromkeys(bare, INK) if len(bare) == 1 else {}
    return black | dict(zip(sorted(series.keys() - black.keys()), COLOURS, strict=False))


def _line(panel: Axes, points: dict[float, Estimate], scale: int, colour: Any, from_zero: bool) -> Line2D:
    places, means = np.array(list(points)), np.array([each.mean * scale for each in points.values()])
    widths = np.array([(each.ci95 or 0) * scale for each in points.values()])
    panel.vlines(places, means - widths, means + widths, color=colour, alpha=0.45, linewidth=1.2)
    if from_zero:
        panel.plot(places[:2], means[:2], color=colour, linestyle=":", linewidth=1.1, marker="o")
        places, means = places[1:], means[1:]
    return panel.plot(places, means, color=colour, marker="o")[0]
