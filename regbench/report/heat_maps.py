"""Draws a measure over two swept numbers as a heat map."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from regbench.report.charts import COLOURS, INK, Chart, panels, shortened
from regbench.report.groups import Group
from regbench.report.measures import Measure, Reader
from regbench.report.statistics import Estimate
from regbench.report.swept import MOST_TICKS, spaced, swept_values, tick, varying_series
from regbench.report.tables import formatter

MOST_MAPS = 3
MOST_CELLS_WRITTEN = 150


def heat_map(groups: Sequence[Group], names: Sequence[str], measure: Measure) -> Chart:
    every = varying_series(groups, names)
    series = dict(list(every.items())[:MOST_MAPS])
    members = [group for each in series.values() for group in each]
    columns, rows = (swept_values(members, name) for name in names)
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
        across = spaced({value: place for place, value in enumerate(columns)})
        up = rows[:: math.ceil(len(rows) / (2 * MOST_TICKS))]
        panel.set_xticks(list(map(columns.index, across)), map(tick, across))
        panel.set_yticks(list(map(rows.index, up)), map(tick, up))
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
