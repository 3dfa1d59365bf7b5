"""What every format shows of a report: its tables and sentences for people, or its records for programs."""

from typing import Any

from regbench.report import notes, records, troubles
from regbench.report.commands import settling_command, train_commands
from regbench.report.comparison_tables import column_table, overview_tables
from regbench.report.sections import Report, Section
from regbench.report.tables import Table, evaluation_tables, section_table
from regbench.report.text import Document

MOST_TROUBLES_SHOWN = 10


def leading_tables(found: Report) -> list[Table]:
    """Returns the tables that go ahead of the sections.

    A report that is shown ahead of this one has its own legend, under its last table.
    """
    tables = []
    for report in found.at_best:
        tables += _tables(report)
        tables[-1].note = " ".join([tables[-1].note, *notes.legend(report)]).strip()
    return [*tables, *overview_tables(found)]


def section_tables(found: Report, section: Section, detailed: bool = False) -> list[Table]:
    if section.ablation:
        return section.ablation.tables(found, section, detailed)
    main = column_table(found, section) if found.is_comparison else section_table(found, section, detailed)
    return [main, *evaluation_tables(section.groups)]


def commands(found: Report) -> dict[str, list[str]]:
    """Returns the suggested commands, keyed by the sentence printed above them."""
    if found.is_comparison:
        return {"To repeat each cell:": [line for group in found.groups for line in train_commands([group])]}
    settling = settling_command(found)
    return {"To settle it, with each method and the baseline at its best:": [settling]} if settling else {}


def document(found: Report) -> Document:
    unfinished = troubles.unfinished(found, MOST_TROUBLES_SHOWN)
    return Document(_tables(found), notes.legend(found), troubles.tally(found), unfinished, commands(found))


def record(found: Report) -> dict[str, Any]:
    """Returns what `--format json` prints."""
    answers = [each for s in found.sections if s.ablation for each in s.ablation.records(s.column)]
    return records.report_record(found) | ({"ablation": answers} if answers else {})


def _tables(found: Report) -> list[Table]:
    own = [table for section in found.sections for table in section_tables(found, section)]
    return [*leading_tables(found), *found.exhibits, *own]
