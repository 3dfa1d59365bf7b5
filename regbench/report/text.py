"""Tables for a terminal, Markdown and LaTeX. Users' words stay text in each."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.text import Text

from regbench.report.tables import VERDICT, Column, Table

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
}


@dataclass
class Document:
    tables: list[Table]
    legend: list[str]
    tally: str
    troubles: list[str]


def terminal(document: Document, width: int) -> Text:
    """No wider than `width`, but for a word that is wider by itself, such as a path: those are never cut."""
    lines = [line for table in document.tables for line in _table_lines(table, width)]
    lines += [Text(line, "dim") for line in _wrap(" ".join(document.legend), width)]
    lines += [Text(line, "bold yellow" if document.troubles else "") for line in _wrap(document.tally, width)]
    lines += [Text(line, "yellow") for trouble in document.troubles for line in _wrap(trouble, width, GAP)]
    return Text("\n").join(lines)


def _wrap(text: str, width: int, indent: str = "") -> list[str]:
    return textwrap.wrap(text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def _table_lines(table: Table, width: int) -> Iterator[Text]:
    """Columns that do not fit go into a further table below, and a label that does not fit gets its own line."""
    blocks = [[_padded(column) for column in block] for block in table.blocks]
    room = width - NARROWEST_LABEL
    blocks = [part for block in blocks for part in ([block] if _width(block) <= room else ([each] for each in block))]
    labels = [table.labels.title, *table.labels.cells]
    longest = max(map(cell_len, labels))
    parts: list[list[list[str]]] = [[]]
    for block in blocks:
        if parts[-1] and min(longest, width // 2) + _width(parts[-1] + block) > width:
            parts.append([])
        parts[-1] += block
    yield from (Text(line, "bold") for line in _wrap(table.title, width))
    for part in parts:
        label_width = min(longest, max(width - _width(part), NARROWEST_LABEL))
        for row, (label, *cells) in enumerate(zip(labels, *part, strict=True)):
            if not "".join(cells).strip():
                continue
            if cell_len(label) > label_width:
                *above, label = _wrap(label, width, GAP)
                if cell_len(label) > label_width:
                    above, label = [*above, label], ""
                yield from map(Text, above)
            line = Text(label + " " * (label_width - cell_len(label)), "" if row else "underline")
            for cell, column in zip(cells, part, strict=True):
                is_verdict = column[0].strip() == VERDICT
                line.append(GAP + cell, VERDICT_STYLES.get(cell.strip()) if is_verdict else None)
            line.rstrip()
            yield line
        yield Text()


def _width(columns: Sequence[list[str]]) -> int:
    return sum(len(GAP) + cell_len(column[0]) for column in columns)


def _padded(column: Column) -> list[str]:
    """Its title and cells at one width: words to the left, and numbers lined up at their ±."""
    cells = column.cells
    if column.values is not None:
        tails = [len(cell) - len(re.split("[± ]", cell)[0]) for cell in cells]
        longest = max(tails)
        cells = [cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]
    cells = [column.title, *cells]
    width = max(map(cell_len, cells))
    spaces = [" " * (width - cell_len(cell)) for cell in cells]
    return [cell + fill if column.values is None else fill + cell for cell, fill in zip(cells, spaces, strict=True)]


def markdown(document: Document) -> str:
    blocks = []
    for table in document.tables:
        rows = [[column.title for column in table.columns], *table.rows]
        lines = [f"| {' | '.join(map(_markdown_text, row))} |" for row in rows]
        lines.insert(1, f"|{'|'.join('---' if column.values is None else '--:' for column in table.columns)}|")
        blocks += [f"**{_markdown_text(table.title)}**", "\n".join(lines)]
    blocks.append(_markdown_text(" ".join([*document.legend, document.tally])))
    blocks.append("\n".join(f"- {_markdown_text(trouble)}" for trouble in document.troubles))
    return "\n\n".join(filter(None, blocks))


def _markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~$#]", r"\\\g<0>", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex(document: Document) -> str:
    lines = [r"% Needs \usepackage{booktabs}"]
    for table in document.tables:
        alignment = "".join("l" if column.values is None else "r" for column in table.columns)
        rows = [[column.title for column in table.columns], *table.rows]
        header, *body = (" & ".join(map(_latex_text, row)) + r" \\" for row in rows)
        lines += [f"% {_latex_text(table.title)}", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header]
        lines += [r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join([*lines, *(f"% {_latex_text(n)}" for n in (*document.legend, document.tally, *document.troubles))])


def _latex_text(text: str) -> str:
    return re.sub(r"^-(?=\d)", "$-$", text.translate(str.maketrans(LATEX)))
