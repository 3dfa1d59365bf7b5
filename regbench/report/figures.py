"""The differences with their intervals, the curves over epochs and the reliability diagrams."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from regbench.report.charts import COLOURS, INK, MUTED, Chart, add_legend, panels, shortened
from regbench.report.differences import SCORED
from regbench.report.groups import Group
from regbench.report.runs import SPLITS
from regbench.report.sections import Report, Section
from regbench.report.statistics import Estimate
from regbench.report.tables import scale_of, with_unit
from regbench.report.verdicts import Comparison
from regbench.tasks.figures import reliability

VERDICT_COLOURS = {"helps": "#00805e", "hurts": "#c2410c"}
BEST_DIFFERENCES, WORST_DIFFERENCES = 24, 6
MOST_CURVES = 8
TALLEST_START = 4  # a loss axis ends at most this many times the highest loss of the curves' second halves
MOST_DIAGRAMS = 4
FEWEST_IN_A_BIN = 5  # for each run; emptier bins are only noise
RELIABILITY_FIELDS = ("confidence", "prediction", "target")
OTHER_CURVES = ("robust_accuracy/dev", "gap/loss", "weights/l2", "weights/sparsity")


def differences(title: str, rows: Sequence[tuple[str, Comparison]], note: str = "") -> Iterator[Chart]:
    rows = [(label, each) for label, each in rows if any(map(each.difference, SCORED))]
    if not rows:
        return
    if len(rows) > BEST_DIFFERENCES + WORST_DIFFERENCES:
        note += f" The best {BEST_DIFFERENCES} and the worst {WORST_DIFFERENCES} of {len(rows)} are drawn."
        rows = [*rows[:BEST_DIFFERENCES], *rows[-WORST_DIFFERENCES:]]
    metric = rows[0][1].group.metric
    scale, better = scale_of(metric), "better →" if rows[0][1].group.higher_is_better else "← better"
    splits = [split for split in SCORED if any(each.difference(split) for _, each in rows)]
    figure, axes = panels(1, len(splits), 0.9 + 0.24 * max(len(rows), 3), sharex=True, sharey=True)
    colours = [VERDICT_COLOURS.get(each.verdict or "", MUTED) for _, each in rows]
    for split, panel in zip(splits, axes, strict=True):
        gains = [each.difference(split) for _, each in rows]
        panel.axvline(0, color=INK, linewidth=0.8)
        interval_rows(panel, gains, scale, colours, is_filled=split == rows[0][1].judged_on)
        panel.set(title=split, xlabel=f"Δ {with_unit(metric)}      {better}")
    axes[0].set_yticks(range(len(rows)), [shortened(label) for label, _ in rows])
    caption = (
        "Paired by seed, with 95% intervals that cover both the seeds and the sample of examples. Green helps and "
        "orange hurts. A grey interval may miss zero, since verdicts allow for the number of comparisons."
    )
    yield Chart(title, caption + note, figure)


def interval_rows(
    panel: Axes, estimates: Sequence[Estimate | None], scale: int, colours: Sequence[str], is_filled: bool = True
) -> None:
    """Draws each estimate as a point on its interval, from the top down."""
    means = np.array([each.mean if each else np.nan for each in estimates]) * scale
    widths = np.array([each.ci95 if each else None for each in estimates], float) * scale
    rows = np.arange(len(estimates))
    panel.hlines(rows, means - widths, means + widths, colors=colours)
    panel.scatter(means, rows, s=24, edgecolors=colours, facecolors=colours if is_filled else "w", zorder=3)
    panel.set_ylim(len(rows) - 0.4, -0.6)
    panel.tick_params(axis="y", length=0)
    panel.spines["left"].set_visible(False)


def featured(found: Report, section: Section, most: int) -> dict[Group, str]:
    """Picks the groups to draw, each with the colour that it has in every figure.

    They are the best groups and the best one's baseline.
    """
    groups = [group for group in section.groups if group.runs]
    baselines = [found.baselines[group] for group in groups if group in found.baselines]
    colours = {group: INK for group in baselines[:1] if group.runs}
    colours |= zip([group for group in groups if group not in colours], COLOURS, strict=False)
    return dict(list(colours.items())[:most])


def _which_are_drawn(drawn: dict[Group, str], section: Section) -> str:
    total = sum(bool(group.runs) for group in section.groups)
    if len(drawn) == total:
        return ""
    if INK in drawn.values():
        return f" Of {total} groups, the {len(drawn) - 1} best on dev and the baseline are drawn."
    return f" Of {total} groups, the {len(drawn)} best on dev are drawn."


def curves(found: Report, section: Section) -> Iterator[Chart]:
    groups = featured(found, section, MOST_CURVES)
    views = {name: [f"{name}/{split}" for split in SPLITS] for name in (section.metric, "loss")}
    caption = "The mean over seeds, in a band from the lowest seed to the highest, until the first of them stops."
    for view, tags in (*views.items(), ("more", list(OTHER_CURVES))):
        tags = [tag for tag in tags if any(np.any(run.curves.get(tag, 0)) for group in groups for run in group.runs)]
        if not tags:
            continue
        figure, axes = panels(1, len(tags), 3.2, sharey=view in views)
        for tag, panel in zip(tags, axes, strict=True):
            name, _, split = tag.partition("/")
            metric = name if split in SPLITS else tag
            for group, colour in groups.items():
                _band(panel, [run.curves[tag] * scale_of(metric) for run in group.runs if tag in run.curves], colour)
            panel.set(title=split if view in views else with_unit(metric), xlabel="epoch")
            panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        if view in ("loss", "rmse"):
            _crop_wild_epochs(axes)
        axes[0].set_ylabel(with_unit(view) if view in views else "")
        add_legend(figure, [Line2D([], [], color=c) for c in groups.values()], [group.label for group in groups])
        yield Chart("Curves", caption + _which_are_drawn(groups, section), figure, with_unit(view).removesuffix(" (%)"))


def _crop_wild_epochs(axes: list[Axes]) -> None:
    """Keeps one wild epoch from flattening every curve."""
    means = [np.asarray(line.get_ydata()) for panel in axes for line in panel.lines]
    ends = [end for mean in means if np.isfinite(end := mean[len(mean) // 2 :].max())]
    if ends and axes[0].get_ylim()[1] > TALLEST_START * max(ends) > 0:
        axes[0].set_ylim(0, TALLEST_START * max(ends))


def _band(panel: Axes, runs: list[np.ndarray], colour: str) -> None:
    # A mean over only the runs that went on would jump where each one stops.
    if length := min(map(len, runs), default=0):
        values, epochs = np.array([curve[:length] for curve in runs]), np.arange(1, length + 1)
        panel.fill_between(epochs, values.min(0), values.max(0), color=colour, alpha=0.14, linewidth=0)
        panel.plot(epochs, values.mean(0), color=colour, marker="o" if length < 4 else "")


def reliability_diagrams(found: Report, section: Section) -> Iterator[Chart]:
    groups = {g: colour for g, colour in featured(found, section, MOST_DIAGRAMS).items() if g.score("test", "ece")}
    if not groups:
        return
    figure, axes = panels(1, len(groups), 3.1, sharex=True, sharey=True)
    for (group, colour), panel in zip(groups.items(), axes, strict=True):
        saved = [each["test"] for run in group.runs if (each := run.examples(["test"], RELIABILITY_FIELDS))]
        if saved:
            confidence, prediction, target = (np.concatenate([run[f] for run in saved]) for f in RELIABILITY_FIELDS)
            counts, confidences, accuracies = reliability(confidence, prediction == target)
            full = counts >= min(FEWEST_IN_A_BIN * len(saved), counts.max())
            edges = np.linspace(0, 100, len(counts) + 1)
            panel.stairs(100 * counts / counts.sum(), edges, fill=True, color=colour, alpha=0.15, linewidth=0)
            panel.plot(100 * confidences[full], 100 * accuracies[full], marker="o", color=colour, clip_on=False)
        panel.plot([0, 100], [0, 100], color=MUTED, linewidth=0.8, linestyle="--")
        if ece := group.score("test", "ece"):
            panel.text(4, 96, f"ECE {100 * ece.mean:.1f}%", va="top")
        panel.set(xlim=(0, 100), ylim=(0, 100), aspect="equal", xlabel="confidence (%)")
        panel.set_title(shortened(group.label, 120 // len(groups)), fontsize=9)
    axes[0].set_ylabel("accuracy (%)")
    caption = (
        "On test, with the seeds pooled. Below the diagonal a model is overconfident. "
        "The bars are each bin's share of the examples, and nearly empty bins have no point."
    )
    yield Chart("Reliability", caption + _which_are_drawn(groups, section), figure)
