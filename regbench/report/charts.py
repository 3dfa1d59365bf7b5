"""What all the figures share: their look, and how they become SVG or PDF."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from regbench.wording import plain

WIDTH = 10.0  # inches
INK, MUTED, RULE = "#1f2933", "#66717e", "#e4e8ec"
# The first six are Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a4c93", "#8c564b", "#7f9a00", "#d62757")
LONGEST_LABEL = 48
LETTERS_IN_A_LEGEND = 135  # across the figure

STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": MUTED,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9,
    "grid.color": RULE,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "regbench",
    "text.color": INK,
    "text.parse_math": False,  # a $ in a user's words is a dollar sign
    "text.usetex": False,
    "xtick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.color": MUTED,
    "ytick.labelcolor": INK,
}


@dataclass
class Chart:
    """A figure with its title and caption.

    Consecutive charts with the same title are shown one at a time, and the reader picks among them by `view`.
    """

    title: str
    caption: str
    figure: Figure
    view: str = ""

    def render(self, file_format: str) -> bytes:
        output = io.BytesIO()
        with styled():
            undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(file_format)
            self.figure.savefig(output, format=file_format, metadata=undated, dpi=200)
        return output.getvalue()


@contextmanager
def styled() -> Iterator[None]:
    """Gives the report's style to the figures that are made inside the block."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the reader's browser has its own fonts
        yield


def panels(rows: int, columns: int, height: float, **shared: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **shared).ravel())


def add_legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Adds a legend under the panels, and makes the figure taller so that they keep their height."""
    labels = list(map(shortened, labels))
    columns = max(1, min(len(labels), LETTERS_IN_A_LEGEND // (max(map(len, labels)) + 9)))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(labels) / columns))


def shortened(label: str, longest: int = LONGEST_LABEL) -> str:
    label = plain(label)
    return label if len(label) <= longest else f"{label[: longest // 2]}…{label[-(longest // 2 - 1) :]}"
