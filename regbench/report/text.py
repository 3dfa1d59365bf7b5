"""Renders tables for a terminal, Markdown and LaTeX. In each, the user's words are never read as markup."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from regbench.report.tables import Column, Table

GAP = "  "
NARROWEST_LABEL = 12
VERDICT_STYLES = {"helps": "bold green", "hurts": "bold red", "baseline": "dim"}
LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a line break, these would be read as its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\,\pm\,$",
    "Δ": r"$\Delta$",
    "²": "$^2$",
    "×": r"$\times$",
    "†": r"$^\dagger$",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "“": "``",
    "”": "''",
    "…": r"\ldots{}",
}
# pdflatex stops at a character that its default fonts lack: all but these accented Latin letters.
BEYOND_LATEX = re.compile("[^ -~À-ž]|[ÐðÞþĄąĘęĮįŲųĐđĦħĸĿŀŉŊŋŦŧ]")


@dataclass
class Document:
    tables: list[Table]
    legend: list[str]
    tally: str
    troubles: list[str]
    commands: dict[str, list[str]]  # keyed by the sentence printed above them


def terminal(document: Document, width: int) -> Text:
    """Renders a document for a terminal of this width. Commands and overlong words are never cut to fit."""
    lines = [line for table in document.tables for line in _table_lines(table, width)]
    lines += [Text(line, "dim") for line in _wrap(" ".join(document.legend), width)]
    lines += [Text(line, "bold yellow" if document.troubles else "") for line in _wrap(document.tally, width)]
    lines += [Text(line, "yellow") for trouble in document.troubles for line in _wrap(trouble, width, GAP)]
    for sentence, commands in document.commands.items():
        lines += [Text(), *map(Text, _wrap(sentence, width)), *(Text(GAP + command) for command in commands)]
    return Text("\n").join(lines)


def _wrap(text: str, width: int, indent: str = "") -> list[str]:
    return textwrap.wrap(text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


class _Padded(NamedTuple):
    """A column for the terminal, from its title down."""

    cells: list[str]
    styles: list[str | None]


def _table_lines(table: Table, width: int) -> Iterator[Text]:
    """Yields a table's lines for the terminal.

    Columns that do not fit go into a further table below, and a label that does not fit gets its own line.
    """
    labels = [table.labels.title, *table.labels.cells]
    longest = max(map(cell_len, labels))
    yield from (Text(line, "bold") for line in _wrap(table.title, width))
    for number, part in enumerate(_parts(table, min(longest, width // 2), width)):
        if number:
            yield Text()
        label_width = min(longest, max(width - _width(part), NARROWEST_LABEL))
        for row, label in enumerate(labels):
            if not any(column.cells[row].strip() for column in part):
                continue
            if cell_len(label) > label_width:
                *above, label = _wrap(label, width, GAP)
                if cell_len(label) > label_width:
                    above, label = [*above, label], ""
                yield from map(Text, above)
            line = Text(label + " " * (label_width - cell_len(label)), "" if row else "underline")
            for column in part:
                line.append(GAP + column.cells[row], column.styles[row])
            line.rstrip()
            yield line
    yield from (Text(line, "dim") for line in _wrap(table.note, width))
    yield Text()


def _parts(table: Table, label_width: int, width: int) -> list[list[_Padded]]:
    """Splits the columns into sets that fit side by side. A block stays together, unless it is too wide by itself."""
    parts: list[list[_Padded]] = [[]]
    for block in table.blocks:
        padded = list(map(_padded, block))
        pieces = [padded] if NARROWEST_LABEL + _width(padded) <= width else [[column] for column in padded]
        for piece in pieces:
            if parts[-1] and label_width + _width(parts[-1] + piece) > width:
                parts.append([])
            parts[-1] += piece
    return parts


def _width(columns: Sequence[_Padded]) -> int:
    return sum(len(GAP) + cell_len(column.cells[0]) for column in columns)


def _padded(column: Column) -> _Padded:
    """Pads a column's title and cells to one width, with words to the left and numbers lined up at their ±."""
    cells = column.cells
    if column.values is not None:
        tails = [len(cell) - len(re.split(r"±| \(", cell)[0]) for cell in cells]
        longest = max(tails)
        cells = [cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]
    cells = [column.title, *cells]
    width = max(map(cell_len, cells))
    spaces = [" " * (width - cell_len(cell)) for cell in cells]
    cells = [cell + fill if column.values is None else fill + cell for cell, fill in zip(cells, spaces, strict=True)]
    verdicts = column.verdicts or [""] * len(column.cells)
    return _Padded(cells, [None, *map(VERDICT_STYLES.get, verdicts)])


def markdown(document: Document) -> str:
    blocks = []
    for table in document.tables:
        rows = [[column.title for column in table.columns], *table.rows]
        lines = [f"| {' | '.join(map(_markdown_text, row))} |" for row in rows]
        lines.insert(1, f"|{'|'.join('---' if column.values is None else '--:' for column in table.columns)}|")
        blocks += [f"**{_markdown_text(table.title)}**", "\n".join(lines), _markdown_text(table.note)]
    blocks.append(_markdown_text(" ".join([*document.legend, document.tally])))
    blocks.append("\n".join(f"- {_markdown_text(trouble)}" for trouble in document.troubles))
    for sentence, commands in document.commands.items():
        blocks += [sentence, "\n".join(f"    {command}" for command in commands)]
    return "\n\n".join(filter(None, blocks))


def _markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~$#]", r"\\\g<0>", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex(document: Document) -> str:
    """Renders a document as LaTeX.

    A single table is a bare `tabular`, for the user's own caption. Several tables get their titles.
    """
    lines = [r"% Needs \usepackage{booktabs}"]
    for table in document.tables:
        alignment = "".join("l" if column.values is None else "r" for column in table.columns)
        rows = [[column.title for column in table.columns], *table.rows]
        header, *body = (" & ".join(map(_latex_text, row)) + r" \\" for row in rows)
        if len(document.tables) > 1:
            lines.append(rf"\bigskip\noindent {_latex_text(table.title)}\par\nopagebreak\smallskip\noindent")
        else:
            lines += _comments(table.title)
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
        lines += [r"\end{tabular}", *_comments(table.note), ""]
    lines += _comments(*document.legend, document.tally, *document.troubles)
    for sentence, commands in document.commands.items():
        lines += [*_comments(sentence), *(f"%   {command}" for command in commands)]
    return "\n".join(lines)


def _comments(*sentences: str) -> list[str]:
    """Turns sentences into LaTeX comments, escaped so that they can be pasted into a caption."""
    return [f"% {_latex_text(sentence)}" for sentence in sentences if sentence]


def _latex_text(text: str) -> str:
    escaped = re.sub("-(?=-)", "-{}", text.translate(str.maketrans(LATEX)))  # two hyphens would make a dash
    typable = BEYOND_LATEX.sub(lambda match: f"(U+{ord(match[0]):04X})", escaped)
    return re.sub(r"^-(?=\d)", "$-$", typable)
