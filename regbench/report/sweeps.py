"""A line chart for each swept number, and a heat map for two."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from regbench.config.keys import stack_name
from regbench.report.charts import COLOURS, INK, MUTED, Chart, add_legend, panels, shortened
from regbench.report.groups import Group
from regbench.report.labels import as_overrides, as_typed
from regbench.report.measures import Measure, Reader, measures
from regbench.report.sections import Report, Section
from regbench.report.statistics import Estimate
from regbench.report.tables import formatter

MOST_SWEPT = 3
MOST_REFERENCES = 3
MOST_MAPS = 3
MOST_TICKS = 10
MOST_CELLS_WRITTEN = 150
REFERENCE_STYLES = ("--", ":", "-.")

Series = dict[str, list[Group]]  # by what the groups share


def sweep_charts(found: Report, section: Section, asked: Sequence[str]) -> Iterator[Chart]:
    groups = [group for group in section.groups if group.runs]
    numbers = [
        name for name in dict.fromkeys(name for group in groups for name in group.shown) if _values(groups, name)
    ]
    swept = [name for name in numbers if _series(groups, [name], varying=True)]
    swept = sorted(swept, key=lambda name: (-len(_values(groups, name)), name))[:MOST_SWEPT]
    if not swept:
        return
    chosen = measures(found, section, asked)
    grids = [pair for pair in combinations(swept, 2) if _series(groups, pair, varying=True)]
    for pair in grids[:1]:
        yield from (_heat_map(groups, pair, measure) for measure in chosen)
    for name in swept:
        # Where a heat map shows every measure, the first number's lines are enough for all but the first.
        yield from (_lines(groups, name, each) for each in (chosen[:1] if grids and name != swept[0] else chosen))


def positions(values: Sequence[float]) -> list[float]:
    """Where rising values go on an axis: by their logarithms if that spaces them more evenly, with 0 a step below."""
    positive = np.array([value for value in values if value > 0], float)
    if len(positive) < 2 or min(values) < 0 or positive[-1] < 8 * positive[0]:
        return list(values)
    logs, steps = np.log10(positive), np.diff(values)
    log_steps = np.diff(logs)
    if steps.max() * log_steps.min() <= log_steps.max() * steps.min() * 1.001 and positive[-1] < 30 * positive[0]:
        return list(values)
    zero = logs[0] - max(np.median(log_steps), (logs[-1] - logs[0]) / MOST_TICKS)
    return [*[float(zero)] * (len(values) - len(logs)), *logs.tolist()]


def _size(value: Any) -> float | None:
    """A list of widths goes by its sum."""
    parts = value if isinstance(value, tuple) else (value,)
    return sum(parts) if parts and all(type(part) in (int, float) for part in parts) else None


def _values(groups: Sequence[Group], name: str) -> list[Any]:
    """The swept values in rising order, or none unless they are numbers. Null, for "all" or "off", is left out."""
    values = {value for group in groups if (value := group.shown.get(name)) is not None}
    return [] if None in map(_size, values) else sorted(values, key=lambda value: (_size(value), str(value)))


def _series(groups: Sequence[Group], names: Sequence[str], varying: bool = False) -> Series:
    """The groups that set all of `names`, by their other settings, the best first."""
    several_stacks = len({group.stack for group in groups}) > 1
    series = defaultdict(list)
    for group in groups:
        if all(group.shown.get(name) is not None for name in names):
            others = as_overrides({name: value for name, value in group.shown.items() if name not in names})
            series[" ".join([stack_name(group.stack)] * (several_stacks or not others) + others)].append(group)
    return {
        label: members
        for label, members in series.items()
        if not varying or all(len({group.shown[name] for group in members}) > 1 for name in names)
    }


def _lines(groups: Sequence[Group], name: str, measure: Measure) -> Chart:
    every = _series(groups, [name])
    series = dict(list(every.items())[: len(COLOURS)])
    colours = _line_colours(series, name)
    references = [group for group in groups if group.shown.get(name) is None]
    references = sorted(references, key=lambda group: len(group.acting))[:MOST_REFERENCES]
    values = _values([group for members in series.values() for group in members], name)
    sizes = [_size(value) or 0.0 for value in values]
    places = dict(zip(values, positions(sizes) if len(set(sizes)) == len(sizes) else range(len(sizes)), strict=True))
    logarithmic = list(places.values()) not in (sizes, list(range(len(sizes)))) or sizes[-1] > 30 * (sizes[0] or np.inf)
    broken = logarithmic and sizes[0] == 0

    figure, axes = panels(1, len(measure.panels), 3.5, sharey=True)
    key: dict[str, Line2D] = {}
    for (title, read), panel in zip(measure.panels.items(), axes, strict=True):
        for group, style in zip(references, REFERENCE_STYLES, strict=False):
            if estimate := read(group):
                mean, width = estimate.mean * measure.scale, (estimate.ci95 or 0) * measure.scale
                panel.axhspan(mean - width, mean + width, color=MUTED, alpha=0.1, linewidth=0)
                key[group.label] = panel.axhline(mean, color=INK, linestyle=style, linewidth=1)
        for label, colour in colours.items():
            points = {places[group.shown[name]]: each for group in series[label] if (each := read(group))}
            if points:
                from_zero = broken and places[values[0]] in points
                key[label] = _line(panel, dict(sorted(points.items())), measure.scale, colour, from_zero)
        if measure.name == "gain":
            panel.axhline(0, color=INK, linewidth=0.8)
        ticked = _spaced(values, places)
        panel.set_xticks([places[value] for value in ticked], map(_tick, ticked))
        panel.set(title=title, xlabel=shortened(name) + (" (log scale)" if logarithmic else ""))
        if broken:
            between = (places[values[0]] + places[values[1]]) / 2
            where: dict[str, Any] = {"transform": panel.get_xaxis_transform(), "ha": "center", "va": "center"}
            panel.text(between, 0, "//", color=MUTED, bbox={"color": "w", "pad": 0}, **where)
    axes[0].set_ylabel(measure.axis)
    if key:
        add_legend(figure, list(key.values()), list(key))
    caption = "The mean over seeds, with its 95% interval." + (" Zero stands apart from the log scale." * broken)
    if len(series) < len(every):
        caption += f" Of {len(every)} lines, the {len(series)} that reach highest on dev are drawn."
    return Chart(f"Along {name}", caption, figure, measure.name)


def _line_colours(series: Series, name: str) -> dict[str, Any]:
    """Lines that differ in one number run from dark to light."""
    firsts = [members[0] for members in series.values()]
    varied = [n for n in firsts[0].shown if n != name and len({g.shown.get(n) for g in firsts}) > 1]
    if len(varied) == 1 and len({g.stack for g in firsts}) == 1 and len(_values(firsts, varied[0])) == len(series):
        labels = sorted(series, key=lambda label: _size(series[label][0].shown[varied[0]]) or 0)
        return dict(zip(labels, colormaps["viridis"](np.linspace(0, 0.85, len(labels))), strict=True))
    bare = [label for label in series if not series[label][0].stack]
    grey = dict.fromkeys(bare, INK) if len(bare) == 1 else {}
    return grey | dict(zip(sorted(series.keys() - grey.keys()), COLOURS, strict=False))


def _line(panel: Axes, points: dict[float, Estimate], scale: int, colour: Any, from_zero: bool) -> Line2D:
    places, means = np.array(list(points)), np.array([each.mean * scale for each in points.values()])
    widths = np.array([(each.ci95 or 0) * scale for each in points.values()])
    panel.vlines(places, means - widths, means + widths, color=colour, alpha=0.45, linewidth=1.2)
    if from_zero:
        panel.plot(places[:2], means[:2], color=colour, linestyle=":", linewidth=1.1, marker="o")
    return panel.plot(places[from_zero:], means[from_zero:], color=colour, marker="o")[0]


def _spaced(values: list[Any], places: dict[Any, float]) -> list[Any]:
    """Those of the values whose tick labels do not collide."""
    letter = (places[values[-1]] - places[values[0]]) / 55
    kept = values[:1]
    for value in values[1:]:
        if places[value] - places[kept[-1]] >= letter * (len(_tick(value) + _tick(kept[-1])) / 2 + 0.5):
            kept.append(value)
    return kept


def _tick(value: Any) -> str:
    if not isinstance(value, float):
        return as_typed(value)
    digits, _, exponent = f"{value:.2e}".partition("e")
    return f"{float(digits):g}e{int(exponent)}" if 0 < value < 0.001 else f"{value:.4g}"


def _heat_map(groups: Sequence[Group], names: Sequence[str], measure: Measure) -> Chart:
    every = _series(groups, names, varying=True)
    series = dict(list(every.items())[:MOST_MAPS])
    members = [group for each in series.values() for group in each]
    columns, rows = (_values(members, name) for name in names)
    height = 1 + min(0.42 * len(rows), 3.6)
    figure, axes = panels(len(series), len(measure.panels), height * len(series), sharey=True)
    maps = [(label, title, read) for label in series for title, read in measure.panels.items()]
    grids = [_grid(series[label], names, columns, rows, read) for label, _, read in maps]
    means = [mean for grid in grids for mean in grid[np.isfinite(grid)]] or [0.0]
    # A few ruined runs would otherwise leave all the rest one colour.
    low, high = np.percentile(means, {True: (15, 100), False: (0, 85), None: (0, 100)}[measure.higher_is_better])
    shade, colours = Normalize(low, high), colormaps["Blues_r" if measure.higher_is_better is False else "Blues"]
    show = formatter([Estimate(mean, 1) for mean in means], "accuracy" if measure.scale > 1 else "loss")
    for (label, title, _), grid, panel in zip(maps, grids, axes, strict=True):
        edges = np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5
        panel.grid(False)
        panel.pcolormesh(*edges, grid, norm=shade, cmap=colours, edgecolors="w", linewidth=1)
        if grid.size <= MOST_CELLS_WRITTEN:
            for row, column in np.argwhere(np.isfinite(grid)):
                ink = "w" if sum(colours(shade(grid[row, column]))[:3]) < 1.7 else INK
                style: dict[str, Any] = {"color": ink, "fontsize": 9 if len(columns) < 9 else 7.5, "in_layout": False}
                panel.text(column, row, show(Estimate(grid[row, column], 1)), ha="center", va="center", **style)
        best = series[label][0]
        corner = columns.index(best.shown[names[0]]) - 0.5, rows.index(best.shown[names[1]]) - 0.5
        panel.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=COLOURS[4], linewidth=2.2, clip_on=False))
        across = _spaced(columns, {value: place for place, value in enumerate(columns)})
        up = rows[:: -(-len(rows) // (2 * MOST_TICKS))]
        panel.set_xticks(list(map(columns.index, across)), map(_tick, across))
        panel.set_yticks(list(map(rows.index, up)), map(_tick, up))
        heading = f"{title} {measure.axis}".strip() + (f", {label}" if len(every) > 1 else "")
        panel.set(title=shortened(heading, 60), xlabel=shortened(names[0]), frame_on=False)
        panel.tick_params(length=0)
    for panel in axes[:: len(measure.panels)]:
        panel.set_ylabel(shortened(names[1]))
    darker = "larger" if measure.higher_is_better is None else "better"
    caption = f"The mean over seeds; darker is {darker}. The frame marks the best on dev."
    if len(series) < len(every):
        caption += f" Of {len(every)} such maps, the {len(series)} that reach highest on dev are drawn."
    return Chart(" × ".join(names), caption, figure, measure.name)


def _grid(groups: list[Group], names: Sequence[str], columns: list[Any], rows: list[Any], read: Reader) -> np.ndarray:
    grid = np.full((len(rows), len(columns)), np.nan)
    for group in groups:
        if estimate := read(group):
            grid[rows.index(group.shown[names[1]]), columns.index(group.shown[names[0]])] = estimate.mean
    return grid
