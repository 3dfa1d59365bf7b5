"""A run or a report as HTML for a notebook: its tables, and its first few figures."""

import base64
from collections.abc import Iterable
from html import escape

from regbench.report import figures
from regbench.report.charts import Chart, styled
from regbench.report.document import document
from regbench.report.groups import Group
from regbench.report.page import section_charts
from regbench.report.runs import Run
from regbench.report.sections import Report, Section
from regbench.report.tables import Table

MOST_SECTIONS_DRAWN, MOST_CHARTS = 2, 3


def run_html(run: Run, table: str, lines: list[str]) -> str:
    section = Section("", run.result["metric"], [Group([run], run.result["metric"], str(run.result["name"]))])
    with styled():
        charts = list(figures.curves(Report([section], 0, {}, []), section))[:2]
    return _paragraphs(lines[:1]) + table + "".join(map(_picture, charts)) + _paragraphs(lines[1:])


def report_html(found: Report) -> str:
    content, pictures = document(found), []
    with styled():
        for section in found.sections[:MOST_SECTIONS_DRAWN]:
            first_views = {chart.title: chart for chart in reversed(section_charts(found, section))}
            pictures += [_picture(chart) for chart in list(reversed(first_views.values()))[:MOST_CHARTS]]
    sentences = [" ".join(content.legend), content.tally, *content.troubles]
    return (
        _paragraphs([found.claim]) + "".join(map(_table, content.tables)) + _paragraphs(sentences) + "".join(pictures)
    )


def _table(table: Table) -> str:
    head = "".join(f"<th>{escape(column.title)}</th>" for column in table.columns)
    rows = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in table.rows)
    return f"<p><b>{escape(table.title)}</b></p><table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"


def _picture(chart: Chart) -> str:
    content = base64.b64encode(chart.render("svg")).decode()
    image = f'<img alt="{escape(chart.caption)}" src="data:image/svg+xml;base64,{content}">'
    return f"<p><b>{escape(chart.title)}</b></p>{image}"


def _paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines if line)
