"""What the Python functions return: a run, or the results of many. Both read their folder, and show in a notebook."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from regbench.config.keys import flatten
from regbench.errors import BadInput
from regbench.files import user_path
from regbench.report import records, text
from regbench.report.diagnosis import diagnosis
from regbench.report.document import document, record
from regbench.report.runs import read_run
from regbench.report.sections import Report
from regbench.report.tuning import BEST
from regbench.studies.outcome import report_of

if TYPE_CHECKING:
    from pandas import DataFrame

    from regbench.models.trained import TrainedModel

WIDTH = 110  # of the tables in a repr


class Run:
    """One run's folder. `result` is its result.json, and `metrics[split][name]` are the saved model's figures."""

    def __init__(self, folder: str | os.PathLike[str], trust: bool = False) -> None:
        self.folder, self._trust = user_path(folder), trust
        self._stored = read_run(self.folder.absolute(), problems=[])
        self.result = self._stored.result
        self.status, self.metrics, self.config = self.result["status"], self.result["metrics"], self.result["config"]

    @cached_property
    def curves(self) -> DataFrame:
        """A row for each epoch, and a column for each of TensorBoard's tags."""
        curves = _data_frame(self._stored.curves)
        return curves.set_axis(curves.index + 1).rename_axis("epoch")

    @cached_property
    def model(self) -> TrainedModel:
        """The run's saved model, as `regbench.load` returns it."""
        from regbench.models.saved import load

        return load(self._stored.folder, self._trust)

    def __repr__(self) -> str:
        return "\n".join([*self._lines()[:1], self._table().to_string(), *self._lines()[1:]])

    def _repr_html_(self) -> str:
        from regbench.report.notebook import run_html

        return run_html(self._stored, self._table().to_html(float_format="{:.4g}".format, na_rep=""), self._lines())

    def _table(self) -> DataFrame:
        return _data_frame(self.metrics)

    def _lines(self) -> list[str]:
        ending = self.result["error"] or diagnosis(self._stored)
        return [f"Run {self.folder}: {self.status}", *([ending] if ending else [])]


class Results:
    """The runs under one folder, with their verdicts: a sweep, a comparison, an ablation or a tuning."""

    def __init__(self, folder: str | os.PathLike[str], trust: bool = False, report: Report | None = None) -> None:
        self.folder, self._trust = user_path(folder), trust
        self.report = report or report_of(self.folder, every_metric=True)
        self._best = self.folder.absolute() / BEST

    @cached_property
    def runs(self) -> DataFrame:
        """A row for each run: its group, seed and status, its figures, and its keys."""
        rows = [
            {"group": group.label, "seed": run.seed, "status": run.result["status"], "folder": str(run.folder)}
            | {key: run.result[key] for key in ("epochs_run", "selected_epoch", "seconds")}
            | dict(flatten({split: scores for split, scores in run.scores.items() if scores}))
            | {key: value for key, value in run.settings.items() if not key.endswith("_target_")}
            for group in self.report.groups
            for run in group.attempts
        ]
        return _data_frame(rows)

    @cached_property
    def groups(self) -> DataFrame:
        """A row for each group, with the columns of `regbench report --format csv`."""
        return _frame(record(self.report)["groups"])

    @cached_property
    def ablation(self) -> DataFrame:
        """A row for each question that an ablation answers."""
        if "ablation" not in (content := record(self.report)):
            raise BadInput(f"{self.folder} is not an ablation.")
        return _frame(content["ablation"])

    @cached_property
    def best(self) -> Run:
        """A tuning's winner. Otherwise, the first run of the group that is best on dev."""
        if self._best.is_dir():
            return Run(self._best, self._trust)
        return Run(self.report.groups[0].attempts[0].folder, self._trust)

    def save(self, html: str | os.PathLike[str] | None = None, figures: str | os.PathLike[str] | None = None) -> Self:
        """Writes the report as one page, or its figures as PDF files in a folder, or both."""
        if html and user_path(html).suffix.lower() not in (".html", ".htm"):
            raise BadInput(f"html={html} is not the name of a page. Use regbench.results(FOLDER).save('a.html').")
        if html or figures:
            from regbench.report.page import compose_page

            page = compose_page(self.report)
            if html:
                page.write(user_path(html))
            if figures:
                page.save_figures(user_path(figures), "pdf")
        return self

    def __repr__(self) -> str:
        return text.terminal(document(self.report), WIDTH).plain

    def _repr_html_(self) -> str:
        from regbench.report.notebook import report_html

        return report_html(self.report)


def results(folder: str | os.PathLike[str], trust: bool = False) -> Results:
    """Reads what a command or a function left in a folder. `trust` lets a run's `model` load the user's classes."""
    return Results(folder, trust)


def _frame(content: list[dict[str, Any]]) -> DataFrame:
    columns, rows = records.as_rows(content)
    return _data_frame(rows, columns=columns)


def _data_frame(content: Any, columns: list[str] | None = None) -> DataFrame:
    from pandas import DataFrame  # It is slow to import, and a script may never ask for a frame.

    return DataFrame(content, columns=columns)
