"""What every format shows of a report: its tables and sentences for people, or its records for programs."""

from typing import Any

from regbench.report import notes, records
from regbench.report.sections import Report, Section
from regbench.report.tables import Table, evaluation_tables, section_table
from regbench.report.text import Document

MOST_TROUBLES_SHOWN = 10


def section_tables(found: Report, section: Section, detailed: bool = False) -> list[Table]:
    if section.ablation:
        return section.ablation.tables(found, section, detailed)
    return [section_table(found, section, detailed), *evaluation_tables(section.groups)]


def document(found: Report) -> Document:
    tables = [*found.exhibits, *(table for section in found.sections for table in section_tables(found, section))]
    return Document(tables, notes.legend(found), notes.tally(found), notes.unfinished(found, MOST_TROUBLES_SHOWN))


def record(found: Report) -> dict[str, Any]:
    """What `--format json` prints."""
    answers = [each for s in found.sections if s.ablation for each in s.ablation.records(s.column)]
    return records.report_record(found) | ({"ablation": answers} if answers else {})
