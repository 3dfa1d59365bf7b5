"""Compare the runs under some paths: what helped, by how much, and how sure that is."""

import argparse
import os
import sys
from typing import Any

from regbench.cli.arguments import Parser
from regbench.cli.terminal import out
from regbench.errors import BadInput
from regbench.files import to_json, user_path
from regbench.report import records, text, troubles
from regbench.report.document import MOST_TROUBLES_SHOWN, document, record
from regbench.report.sections import Report
from regbench.report.study import study
from regbench.runs.folder import OUTPUTS, TUNING
from regbench.screens import err
from regbench.wording import counted, plain

EXAMPLES = """examples:
  regbench report outputs
  regbench report outputs/SWEEP --html report.html
  regbench report outputs/SWEEP --best-of optimizer.lr,reg.dropout.p --format latex
  regbench report outputs/SWEEP --metric loss --baseline norm=batch --format markdown"""

FOR_PROGRAMS = ("csv", "json")


def main(arguments: list[str]) -> int:
    parser = Parser("report", __doc__, EXAMPLES)
    add = parser.add_argument
    add("paths", nargs="*", type=user_path, metavar="PATH", help="a run, a sweep or any folder above them (outputs)")
    add("--metric", help="rank and judge by this metric in place of the runs' own, such as loss")
    compared = parser.add_mutually_exclusive_group()
    compared.add_argument("--baseline", help="compare with this: a label, a stack, key=value or a run's folder")
    compared.add_argument("--ablation", action="store_true", help="lay the runs out as `regbench ablate` does")
    compared.add_argument("--best-of", metavar="KEY,KEY", help="show each stack at its best values of these swept keys")
    add_output_options(parser)
    add("--plot", metavar="A,B", help="what to draw against a swept number, such as loss,weights/sparsity")
    options = parser.parse(arguments)
    check_output_options(options)
    publish(_report(options), options)
    return 0


def _report(options: argparse.Namespace) -> Report:
    paths, every_metric = options.paths or [OUTPUTS], options.format in FOR_PROGRAMS
    is_as_it_ended = not (options.metric or options.baseline or options.ablation or options.best_of)
    if is_as_it_ended and len(paths) == 1 and (paths[0] / TUNING).is_file():
        from regbench.studies.outcome import report_of  # it imports Hydra, which is slow

        return report_of(paths[0], every_metric)
    return study(paths, options.metric, options.baseline, every_metric, options.ablation, _names(options.best_of))


def _names(listed: str | None) -> list[str]:
    return [name.strip() for name in (listed or "").split(",") if name.strip()]


def add_output_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--format", choices=("table", "markdown", *FOR_PROGRAMS, "latex"), default="table", help="what to print")
    add("--html", type=user_path, metavar="FILE", help="also write one page that opens offline")
    add("--title", help="the page's heading")
    add("--figures", type=user_path, metavar="DIR", help="also save each of the page's figures in this folder")
    add("--figure-format", choices=("pdf", "svg", "png"), default="pdf", help="for --figures (pdf)")
    parser.set_defaults(plot="")


def check_output_options(options: argparse.Namespace) -> None:
    # A slip such as `--html RUN/result.json` must not cost the user that file.
    if options.html and (options.html.is_dir() or options.html.suffix.lower() not in (".html", ".htm")):
        raise BadInput(f"--html {options.html} is not the name of a page. Give a file such as report.html.")
    for folder in filter(None, [options.html and options.html.parent, options.figures]):
        existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise BadInput(f"{folder} cannot be written: {existing} is not a folder that you can write in.")
    if (options.plot or options.title) and not (options.html or options.figures):
        raise BadInput("--plot and --title shape the page. Add --html FILE or --figures DIR.")


def publish(found: Report, options: argparse.Namespace, **page_options: Any) -> None:
    written = []
    if options.html or options.figures:
        from regbench.report.page import compose_page  # matplotlib takes longer to import than a table to print

        page = compose_page(found, options.title, plots=_names(options.plot), **page_options)
        if options.html:
            page.write(options.html)
            written.append(f"The page is {options.html}")
        if options.figures:
            saved = page.save_figures(options.figures, options.figure_format)
            written.append(f"Saved {counted(len(saved), 'figure')} in {options.figures}")
    print_report(found, options.format)
    for line in written:
        err.print(plain(line))


def print_report(found: Report, form: str = "table") -> None:
    if form in FOR_PROGRAMS:
        content = record(found)
        print(
            to_json(content) if form == "json" else records.as_csv(content.get("ablation", content["groups"])), end=""
        )
    elif form == "table":
        out.print(text.terminal(document(found), out.width))
    else:
        print((text.markdown if form == "markdown" else text.latex)(document(found)))
    sys.stdout.flush()
    for problem in troubles.unreadable(found, MOST_TROUBLES_SHOWN):
        err.print(problem, style="yellow")
