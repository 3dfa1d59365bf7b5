"""How an experiment ends: with its claim, its report and its page."""

from pathlib import Path

from regbench.cli.report import print_study
from regbench.cli.terminal import err, out
from regbench.config.experiment import TEACHER, read_study
from regbench.errors import BadInput
from regbench.report import text
from regbench.report.ablation import ablate
from regbench.report.labels import plain
from regbench.report.page import compose_page
from regbench.report.study import study
from regbench.sweeps.extras import evaluate_runs, extras

PAGE = "report.html"


def present(folder: Path, trust: bool = False) -> None:
    """Scores the runs as the experiment asks, prints the report and writes the page."""
    keys = read_study(folder)
    claim = keys.claim and f"The claim: {keys.claim}"
    try:
        if keys.evaluate or keys.pgd:
            evaluate_runs(folder, keys.pgd, trust)
        found = study([folder], keys.metric, keys.baseline)
        for group in found.groups:
            if [run.folder.name for run in group.attempts] == [TEACHER]:
                group.label = f"the teacher: {group.label}"
        ablation = ablate(found) if keys.ablation else None
        charts, tables = extras(found, keys.extras, trust)
        page = compose_page(found, keys.title, claim, charts, tables, keys.plot, [keys.command], ablation)
    except BadInput as error:  # overrides can leave out what the experiment was to show
        err.print(f"The usual report follows, since the experiment's own does not fit these runs: {error}")
        found, tables, ablation = study([folder]), [], None
        page = compose_page(found, keys.title, commands=[keys.command])
    if claim:
        out.print(f"\n{plain(claim)}\n", soft_wrap=False)
    if tables:
        out.print(text.terminal(text.Document(tables, [], "", []), out.width))
    print_study(found, ablation=ablation)
    page.write(folder / PAGE)
    out.print(f"Page: {folder / PAGE}")
