"""What the terminal shows of `regbench eval`."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Table
from rich.text import Text

from regbench.cli.terminal import out, plain_table
from regbench.wording import format_figure, plain

MOST_CLASSES_IN_MATRIX = 20
LONGEST_NAME = 16


def show_evaluation(found: Mapping[str, Any], classes: Sequence[str], metric: str, data: str) -> None:
    """Prints an evaluation as tables. `metric` is the one that attacks and corruptions are measured by."""
    clean, calibrated = found["clean"], found.get("calibrated", {})
    heading = [f"at temperature {calibrated['temperature']:.3g}"] if calibrated else []
    table = plain_table([f"{plain(data)}, {clean['examples']:,} examples"], ["as saved", *heading])
    for name, value in clean.items():
        if isinstance(value, float):
            after = [format_figure(name, calibrated[name])] if name in calibrated else []
            table.add_row(name, format_figure(name, value), *after)
    for name, value in found.get("decision", {}).items():
        table.add_row(name, plain(value) if isinstance(value, str) else format_figure(name, value))
    tables = [table]
    if "commonest_errors" in clean:
        tables.append(_confusion(clean, classes))
    if "attacks" in found:
        tables.append(table := plain_table(["attack", "norm"], ["eps", "steps", "restarts", metric]))
        for attack in found["attacks"]:
            budget = f"{attack['eps']:.4g}", str(attack["steps"]), str(attack["restarts"])
            table.add_row(attack["method"], attack["norm"], *budget, format_figure(metric, attack[metric]))
    if corruptions := found.get("corruptions"):
        tables.append(table := plain_table([f"{metric} at severity"], "12345"))
        for kind, figures in corruptions["by_kind"].items():
            table.add_row(kind, *(format_figure(metric, figure) for figure in figures))
        table.add_row("mean of all", format_figure(metric, corruptions[metric]), style="bold")
    for table in tables:
        if table.rows:
            out.print(table)
            out.print()


def _confusion(clean: Mapping[str, Any], classes: Sequence[str]) -> Table:
    """Returns the confusion matrix if it fits the terminal, and otherwise a table of the commonest errors."""
    matrix = clean["confusion"] if len(classes) <= MOST_CLASSES_IN_MATRIX else []
    width = max((len(str(count)) for row in matrix for count in [*row, len(row)]), default=0) + 2
    if not matrix or LONGEST_NAME + 4 + width * len(classes) > out.width:
        table = plain_table(["true", "mistaken for"], ["examples"])
        for error in clean["commonest_errors"]:
            table.add_row(plain(error["true"]), plain(error["predicted"]), str(error["count"]))
        return table
    table = plain_table(["true \\ predicted"], (str(number) for number in range(len(classes))))
    table.collapse_padding = True
    for number, (name, row) in enumerate(zip(classes, matrix, strict=True)):
        cells = (Text(str(n), "bold" if at == number else "" if n else "dim") for at, n in enumerate(row))
        table.add_row(name if name == str(number) else f"{number} {plain(name)[:LONGEST_NAME]}", *cells)
    return table
