"""What an experiment adds to its report by loading its models: scores, pictures and costs."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector

from regbench.errors import BadInput
from regbench.evaluation.robustness import PGD_STEPS, AttackSettings
from regbench.evaluation.scoring import Scorer
from regbench.models.saved import load
from regbench.progress import silent, tell, working
from regbench.report.charts import COLOURS, INK, MUTED, Chart, add_legend, panels, shortened, styled
from regbench.report.discovery import find_runs
from regbench.report.groups import Group
from regbench.report.page import compose_page
from regbench.report.sections import Report
from regbench.report.study import study
from regbench.report.tables import Column, Table
from regbench.runs.evaluate import check_fit, evaluate, run_data, store
from regbench.studies.experiment import PAGE, TEACHER, Experiment
from regbench.training.hardware import choose_device

MOST_FITS, FITS_IN_A_ROW, GRID = 8, 4, 400
TIMED_PASSES = 3


def present(folder: Path, experiment: Experiment, trust: bool) -> Report:
    """Scores the runs as the experiment asks, and writes its page."""
    claim = experiment.claim and f"The claim: {experiment.claim}"
    try:
        if experiment.evaluate or experiment.pgd:
            _evaluate_runs(folder, experiment.pgd, trust)
        found = study([folder], experiment.metric, experiment.baseline, ablation=experiment.ablation)
        for group in found.groups:
            if [run.folder.name for run in group.attempts] == [TEACHER]:
                group.label = f"the teacher: {group.label}"
        charts, tables = _exhibits(found, experiment.extras, trust)
        page = compose_page(found, experiment.title, claim, charts, tables, experiment.plot, [experiment.command])
    except BadInput as error:  # overrides can leave out what the experiment was to show
        tell(f"The usual report follows, since the experiment's own does not fit these runs: {error}")
        found, tables = study([folder]), []
        page = compose_page(found, experiment.title, commands=[experiment.command])
    page.write(folder / PAGE)
    found.claim, found.exhibits, found.page = claim, tables, folder / PAGE
    return found


def _evaluate_runs(folder: Path, radii: Sequence[float], trust: bool) -> None:
    runs = [run for run in find_runs([folder]).runs if run.finished]
    attacks = [AttackSettings("pgd", "linf", eps, PGD_STEPS, 1) for eps in radii]
    with working("Scoring the saved models", len(runs)) as advance:
        for run in runs:
            model = load(run.folder, trust)
            check_fit(model.schema, attacks, corruptions=False)
            data = run_data(run.folder, model, trust)
            device = choose_device("cpu" if run.settings["device"] == "cpu" else "auto")
            store(run.folder, evaluate(model, data.test, data.dev, device, attacks, display=silent))
            advance(1)


def _exhibits(found: Report, names: Sequence[str], trust: bool) -> tuple[list[Chart], list[Table]]:
    groups = [group for group in found.groups if group.runs]
    if not groups:
        return [], []
    with styled():
        charts = [fits(groups, trust)] if "fits" in names else []
        charts += [attack_curves(groups)] if "attacks" in names else []
    tables = [costs(groups, trust)] if "costs" in names else []
    tables += [distances(groups, trust)] if "weights" in names else []
    return charts, tables


def fits(groups: Sequence[Group], trust: bool) -> Chart:
    """Draws each group's fitted function over its train examples, for a regression on one input."""
    groups = sorted(groups, key=lambda group: [(str(type(v)), v) for v in group.shown.values() if v is not None])
    groups = [groups[at] for at in np.unique(np.linspace(0, len(groups) - 1, MOST_FITS).round().astype(int))]
    rows = -(-len(groups) // FITS_IN_A_ROW)
    figure, axes = panels(rows, -(-len(groups) // rows), 2.7 * rows, sharex=True, sharey=True)
    for group, panel in zip(groups, axes, strict=False):
        models = [load(run.folder, trust) for run in group.runs]
        if models[0].task.gives_logits or (*models[0].schema.shape, models[0].schema.outputs) != (1, 1):
            raise BadInput("Fits can be drawn only for a regression with one input, such as dataset=curve.")
        data = run_data(group.runs[0].folder, models[0], trust)
        (x, y), (test_x, test_y) = ((split.stored()[:, 0], split.targets[:, 0]) for split in (data.train, data.test))
        grid = np.linspace(float(test_x.min()), float(test_x.max()), GRID, dtype=np.float32)
        tested = panel.scatter(test_x, test_y, s=5, color=MUTED, alpha=0.25, linewidths=0)
        lines = [panel.plot(grid, model.predict(grid[:, None]), color=COLOURS[1], linewidth=1.1)[0] for model in models]
        trained = panel.scatter(x, y, s=16, color=INK, zorder=3, linewidths=0)
        errors = ", ".join(f"{split} {e.mean:.2f}" for split in ("train", "test") if (e := group.score(split, "rmse")))
        panel.set(title=f"{shortened(group.label, 28)}\nRMSE: {errors}", xlabel="x")
        margin = float(test_y.max() - test_y.min()) / 10  # a wild fit may leave the picture
        panel.set_ylim(float(y.min().minimum(test_y.min())) - margin, float(y.max().maximum(test_y.max())) + margin)
    for panel in axes[len(groups) :]:
        panel.set_visible(False)
    add_legend(figure, [trained, tested, lines[0]], ["train", "test", "the fit, one line a seed"])
    return Chart("The fitted curves", "Each model's prediction across the range of the test inputs.", figure)


def attack_curves(groups: Sequence[Group]) -> Chart:
    figure, (panel,) = panels(1, 1, 3.6)
    metric = "accuracy" if groups[0].score("test", "accuracy") else "rmse"
    scale, lines = 100 if metric == "accuracy" else 1, {}
    for group, colour in zip(groups, COLOURS, strict=False):
        points = {0.0: group.score("test", metric)}
        for title in group.runs[0].evaluation:
            if title.startswith("pgd"):
                eps = float(title.partition("eps=")[2].split()[0])
                points[eps] = group.estimate(lambda run, title=title: run.evaluation.get(title))  # type: ignore[misc]
        radii, means, widths = np.array([(eps, e.mean, e.ci95 or 0) for eps, e in points.items() if e]).T
        ink = colour if group.acting else INK
        lines[group.label] = panel.errorbar(radii, means * scale, widths * scale, color=ink, marker="o").lines[0]
    panel.set(xlabel="radius of the attack, eps", ylabel="test accuracy (%)" if scale > 1 else "test RMSE")
    add_legend(figure, list(lines.values()), list(lines))
    return Chart("Under attack", f"PGD-{PGD_STEPS} in L∞: the mean over seeds, with its 95% interval.", figure)


def distances(groups: Sequence[Group], trust: bool) -> Table:
    """Returns a table of how far each group's weights lie from each other's, in their first runs."""
    networks = [load(group.runs[0].folder, trust).network for group in groups]
    weights = [parameters_to_vector(network.parameters()).detach() for network in networks]
    if len({len(vector) for vector in weights}) > 1:
        raise BadInput("Weights can be compared only between models of one size.")
    columns = []
    for group, own in zip(groups, weights, strict=True):
        gaps = [float((own - other).abs().max()) for other in weights]
        columns.append(Column(group.label, [f"{gap:.6f}" for gap in gaps], list(gaps)))
    return Table("The largest difference in any weight", Column("group", [g.label for g in groups]), [columns])


def costs(groups: Sequence[Group], trust: bool) -> Table:
    """Returns a table of each group's number of parameters and speed of prediction.

    Groups that share a model share one timing, so that the machine's noise does not set them apart.
    """
    speeds: dict[str, float] = {}
    sizes, rates = [group.runs[0].result["parameters"] for group in groups], []
    for group in groups:
        run = group.runs[0]
        if (kind := str([run.result["config"][part] for part in ("model", "norm")])) not in speeds:
            model = load(run.folder, trust)
            test, scorer = run_data(run.folder, model, trust).test, Scorer(model.task, {}, torch.device("cpu"))
            seconds = []
            for _ in range(TIMED_PASSES):
                start = time.perf_counter()
                scorer.outputs(model, test)
                seconds.append(time.perf_counter() - start)
            speeds[kind] = len(test) / min(seconds)
        rates.append(float(f"{speeds[kind]:.2g}"))
    columns = [
        Column(title, [f"{n:,.0f}" for n in numbers], list(numbers))
        for title, numbers in (("parameters", sizes), ("examples/s", rates))
    ]
    return Table("Size, and speed of prediction on this CPU", Column("group", [g.label for g in groups]), [columns])
