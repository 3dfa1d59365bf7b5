"""One HTML file that opens offline, with the tables, the figures and the commands."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import combinations, groupby
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from regbench.errors import BadInput
from regbench.files import replacing
from regbench.progress import working
from regbench.report import document, figures, notes, troubles
from regbench.report.charts import Chart, styled
from regbench.report.commands import train_commands
from regbench.report.heat_maps import heat_map
from regbench.report.line_charts import line_chart
from regbench.report.measures import check_measures, measures
from regbench.report.search_charts import methods_at_their_best, search_charts
from regbench.report.sections import Report, Section
from regbench.report.summary import shared_setup, summary
from regbench.report.swept import swept_values, varying_series
from regbench.report.tables import Table, subject

MOST_SECTIONS_DRAWN = 6
MOST_SWEPT_DRAWN = 3
MOST_TROUBLES_SHOWN = 50


@dataclass
class Part:
    """What the page says of one section."""

    section: Section
    title: str
    summary: list[str]
    tables: list[Table]
    charts: list[Chart]


@dataclass
class Page:
    found: Report
    title: str
    claim: str
    parts: list[Part]
    legend: list[str]
    commands: dict[str, list[str]]  # keyed by the sentence printed above them

    def write(self, path: Path) -> None:
        template = files("regbench.report").joinpath("page.html").read_text("utf-8")
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        names = {id(chart): name for name, chart in self._named_charts()}
        with working("Drawing figures", len(names)) as advance:

            def picture(chart: Chart) -> str:
                advance(1)
                return f"data:image/svg+xml;base64,{base64.b64encode(chart.render('svg')).decode()}"

            html = environment.from_string(template).render(
                page=self,
                leading_tables=document.leading_tables(self.found),
                tally=troubles.tally(self.found),
                troubles=[
                    *troubles.unreadable(self.found, MOST_TROUBLES_SHOWN),
                    *troubles.unfinished(self.found, MOST_TROUBLES_SHOWN),
                ],
                by_title=by_title,
                file_name=lambda chart: names[id(chart)],
                picture=picture,
                shared_setup=shared_setup,
            )
        _save(path, html.encode(errors="backslashreplace"))

    def save_figures(self, folder: Path, file_format: str) -> list[Path]:
        charts = {folder / f"{name}.{file_format}": chart for name, chart in self._named_charts()}
        with working("Saving figures", len(charts)) as advance:
            for path, chart in charts.items():
                _save(path, chart.render(file_format))
                advance(1)
        return list(charts)

    def _named_charts(self) -> Iterator[tuple[str, Chart]]:
        taken: set[str] = set()
        for part in self.parts:
            for chart in part.charts:
                words = f"{part.title if len(self.parts) > 1 else ''} {chart.title} {chart.view}"
                name = "-".join(re.findall(r"[a-z0-9]+", words.lower()))[:100] or "figure"
                name += f"-{len(taken)}" if name in taken else ""
                taken.add(name)
                yield name, chart


def compose_page(
    found: Report,
    title: str | None = None,
    claim: str = "",
    charts: Sequence[Chart] = (),
    tables: Sequence[Table] = (),
    plots: Sequence[str] = (),
    commands: Sequence[str] = (),
) -> Page:
    """Builds the page of a report.

    `charts` and `tables` go ahead of the page's own; draw such charts inside `charts.styled()`.
    `plots` names the measures to draw against swept numbers, and `commands` replace the ones that it would work out.
    """
    check_measures(found, plots)
    with styled():
        parts = [_part(found, section, plots) for section in found.sections]
    parts[0].charts[:0], parts[0].tables[:0] = charts, tables
    data = ", ".join(dict.fromkeys(section.data for section in found.sections))
    if not commands and not found.is_comparison:
        commands = [command for section in found.sections for command in train_commands(section.groups)]
    repeating = {"To reproduce it:": list(commands)} if commands else {}
    title = title or f"Regularizers on {data}"
    return Page(found, title, claim, parts, notes.legend(found), repeating | document.commands(found))


def by_title(charts: Sequence[Chart]) -> list[list[Chart]]:
    """Groups consecutive charts by title, so that each list holds the views of one figure."""
    return [list(views) for _, views in groupby(charts, lambda chart: chart.title)]


def section_charts(found: Report, section: Section, plots: Sequence[str] = ()) -> list[Chart]:
    """Draws all of a section's charts. Call it inside `charts.styled()`."""
    compared = [(group.label, found.comparisons[group]) for group in section.groups if group in found.comparisons]
    questions = section.ablation.questions() if section.ablation else {"Differences from the baseline": compared}
    at_best = list(methods_at_their_best(found, section)) if found.is_comparison else []
    return [
        *at_best,
        *(chart for title, rows in questions.items() for chart in figures.differences(title, rows)),
        *search_charts(found, section),
        *_swept_charts(found, section, plots),
        *figures.curves(found, section),
        *figures.reliability_diagrams(found, section),
    ]


def _swept_charts(found: Report, section: Section, plots: Sequence[str]) -> Iterator[Chart]:
    """Yields line charts for the swept numbers, and heat maps for the first two that were swept together."""
    groups = [group for group in section.groups if group.runs]
    names = {name for group in groups for name in group.shown}
    swept = [name for name in names if swept_values(groups, name) and varying_series(groups, [name])]
    swept = sorted(swept, key=lambda name: (-len(swept_values(groups, name)), name))[:MOST_SWEPT_DRAWN]
    if not swept:
        return
    chosen = measures(found, section, plots)
    pair = next((pair for pair in combinations(swept, 2) if varying_series(groups, pair)), None)
    if pair:
        yield from (heat_map(groups, pair, measure) for measure in chosen)
    for name in swept:
        # Beside a heat map of every measure, only the first number gets lines for them all.
        drawn = chosen[:1] if pair and name != swept[0] else chosen
        yield from (line_chart(groups, name, measure) for measure in drawn)


def _part(found: Report, section: Section, plots: Sequence[str]) -> Part:
    sentences = section.ablation.summary() if section.ablation else summary(found, section)
    part = Part(
        section, ", ".join(subject(section)), sentences, document.section_tables(found, section, detailed=True), []
    )
    if section in found.sections[:MOST_SECTIONS_DRAWN]:
        part.charts += section_charts(found, section, plots)
    else:
        part.summary.append(f"Only the first {MOST_SECTIONS_DRAWN} parts have figures, and this is not among them.")
    return part


def _save(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(content)
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}. Give another place.") from error
