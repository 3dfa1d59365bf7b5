"""A run or a report as HTML for a notebook: its tables, and its first few figures."""

import base64
from collections.abc import Iterable
from html import escape

from regbench.report import figures
from regbench.report.charts import Chart, styled
from regbench.report.document import document
from regbench.report.groups import Group
from regbench.report.page import by_title, section_charts
from regbench.report.runs import Run
from regbench.report.sections import Report, Section
from regbench.report.tables import Table

MOST_SECTIONS_DRAWN, MOST_CHARTS = 2, 3


def run_html(run: Run, table: str, lines: list[str]) -> str:
    section = Section("", run.result["metric"], [Group([run], run.result["metric"], str(run.result["name"]))])
    with styled():
        charts = list(figures.curves(Report([section]), section))[:2]
    return _paragraphs(lines[:1]) + table + "".join(map(_picture, charts)) + _paragraphs(lines[1:])


def report_html(found: Report) -> str:
    content, pictures = document(found), []
    with styled():
        for section in found.sections[:MOST_SECTIONS_DRAWN]:
            pictures += [_picture(views[0]) for views in by_title(section_charts(found, section))[:MOST_CHARTS]]
    html = [_paragraphs([found.claim]), *map(_table, content.tables)]
    html.append(_paragraphs([" ".join(content.legend), content.tally, *content.troubles]))
    for sentence, commands in content.commands.items():
        html += [_paragraphs([sentence]), "<pre>", escape("\n".join(commands)), "</pre>"]
    return "".join(html + pictures)


def _table(table: Table) -> str:
    head = "".join(f"<th>{escape(column.title)}</th>" for column in table.columns)
    rows = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in table.rows)
    content = f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"
    return f"<p><b>{escape(table.title)}</b></p>{content}{_paragraphs([table.note])}"


def _picture(chart: Chart) -> str:
    content = base64.b64encode(chart.render("svg")).decode()
    image = f'<img alt="{escape(chart.caption)}" src="data:image/svg+xml;base64,{content}">'
    return f"<p><b>{escape(chart.title)}</b></p>{image}"


def _paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines if line)
