"""What the terminal shows of a tuning."""

from collections import Counter

from regbench.cli.single import resume_command, show_where
from regbench.cli.terminal import command, err, format_figure, out, plain_table, progress_bar
from regbench.config.trust import foreign_code
from regbench.errors import BadInput
from regbench.report.statistics import Estimate
from regbench.runs.folder import claim_folder, give_up_folder, sweep_label
from regbench.runs.lock import working_in
from regbench.runs.result import read_result
from regbench.sweeps.runner import Ending, Task, result_so_far
from regbench.tune.budget import BASELINE, DEFAULTS, duration
from regbench.tune.finals import BEST, best_task
from regbench.tune.findings import effects, standings
from regbench.tune.journal import Journal
from regbench.tune.run import Hopeless, Unfinished, tune
from regbench.tune.search import TuneWatcher
from regbench.tune.space import fit_space
from regbench.tune.trial import Trial
from regbench.tune.wishes import Wishes


def start_tuning(wishes: Wishes, budget: float | None, trials: int | None, started: float) -> int:
    space, notes = fit_space(wishes)
    scored = f"{space.folds}-fold cross-validation" if space.folds else "dev"
    err.print(*notes, f"Candidates: {', '.join(space.candidates)}. Scored by {space.metric} on {scored}.", sep="\n")
    folder = claim_folder(wishes.request.folder, sweep_label(wishes.label))
    journal = Journal(folder, space, budget, trials, started)
    try:
        with working_in(folder):
            return _tune_and_show(journal)
    except BadInput:
        if not journal.finalists:  # such as a budget that the first trial showed to be too short
            give_up_folder(folder)
        raise


def resume_tuning(journal: Journal) -> int:
    """The caller holds the folder's lock."""
    journal.read_trials()
    if (best := result_so_far(journal.folder / BEST)) and best["status"] == "finished":
        _show_findings(journal)
        return 0
    return _tune_and_show(journal)


def _tune_and_show(journal: Journal) -> int:
    view = LiveView(journal)
    to_resume = resume_command(journal.folder, trust=bool(foreign_code([journal.space.spec.config])))
    try:
        with view.bar:
            tune(journal, view)
    except KeyboardInterrupt:
        err.print(f"Interrupted. To go on: {to_resume}")
        raise
    except (Unfinished, OSError) as error:
        err.print(str(error) if isinstance(error, Hopeless) else f"{error}\nTo try again: {to_resume}")
        return 1
    _show_findings(journal)
    return 0


def _show_findings(journal: Journal) -> None:
    space, metric = journal.space, journal.space.metric
    counts = Counter(trial.status for trial in journal.trials.values())
    tally = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    folds = f" of {space.folds} folds" if space.folds else ""
    out.print(f"{counts.total():,} trials ({tally}). The finalists' {metric} on {journal.seeds} fresh seeds{folds}:\n")
    rows, table = standings(journal), plain_table([], ["dev", "test", "Δ test"])
    table.add_column("stack", overflow="fold")
    for row in rows:
        gain = BASELINE if row.name == BASELINE else _shown(metric, row.gains["test"], "+")
        table.add_row(*(_shown(metric, row.scores[split]) for split in ("dev", "test")), gain, row.label)
    out.print(table, soft_wrap=False)
    winner = rows[0]
    if winner.name in (BASELINE, DEFAULTS):
        out.print("\nNo regularizer beat training without one, on dev.")
    elif winner.gains["test"]:
        test, dev = (_shown(metric, winner.gains[split], "+") for split in ("test", "dev"))
        out.print(f"\nThe winner less the baseline, in {metric}: {test} on test; {dev} on dev, which chose it.")
    out.print("± is a 95% interval over the runs, and for a difference over the examples too.")

    out.print("\nWhat mattered, by single trials on dev:\n")
    table = plain_table(["choice", "in the winner"], ["alone", "without"])
    for effect in effects(journal):
        changes = (None if change is None else Estimate(change, 1) for change in (effect.alone, effect.without))
        table.add_row(effect.choice, effect.in_winner, *(_shown(metric, change, "+") for change in changes))
    out.print(table)
    out.print(
        "alone: its usual strength against the baseline. without: the best trial that lacks it, against the best.",
        soft_wrap=False,
    )

    best = best_task(journal)
    metrics = read_result(best.folder)["metrics"]
    figures = (
        f"{split} {format_figure(metric, metrics[split][metric])}" for split in ("dev", "test") if split in metrics
    )
    out.print(f"\nWinner: {command('regbench', 'train', *best.spec.overrides)}")
    out.print(f"Its own run has {metric} {', '.join(figures)}.")
    show_where(best.folder)


def _shown(metric: str, estimate: Estimate | None, sign: str = "") -> str:
    if estimate is None:
        return ""
    scale, digits = (100, ".1f") if metric.endswith("accuracy") else (1, "#.3g")
    interval = "" if estimate.ci95 is None else f"±{estimate.ci95 * scale:{digits.replace('3', '2')}}"
    return f"{estimate.mean * scale:{sign}z{digits}}{interval}"


class LiveView(TuneWatcher):
    """A bar at a terminal, and everywhere a line for each new best."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self.bar, self.errors = journal, progress_bar(), set[str]()
        self.task = self.bar.add_task("", total=1, note="")
        self.best = next(iter(journal.ranked), None)
        self.final_runs = 0

    def stage(self, description: str) -> None:
        err.print(f"{description} ({duration(self.journal.seconds)} in)")

    def tick(self, running: int, progress: float) -> None:
        journal = self.journal
        by_trials = (len(journal.trials) + progress) / journal.most_trials if journal.most_trials else 0
        share = max(journal.seconds / journal.budget if journal.budget else 0, by_trials)
        best = f", best {format_figure(journal.space.metric, self.best.dev)}" if self.best and self.best.dev else ""
        note = f"{self.final_runs} final runs" if journal.finalists else f"{len(journal.trials):,} trials{best}"
        self.bar.update(self.task, description="tuning", completed=min(share, 0.99), note=f"{note}, {running} running")

    def tried(self, trial: Trial) -> None:
        space = self.journal.space
        line = f"trial {trial.number + 1}, {'+'.join(space.stack(trial.setting)) or BASELINE}"
        if trial.error and trial.error not in self.errors:
            self.errors.add(trial.error)
            err.print(f"{line} failed. {trial.error}", style="red")
        elif trial.dev is not None and self.journal.ranked[0] is trial and trial.dev != (self.best and self.best.dev):
            self.best = trial
            err.print(f"{line}: dev {space.metric} {format_figure(space.metric, trial.dev)}")

    def ended(self, task: Task, ending: Ending) -> None:
        self.final_runs += 1
        if ending.status != "finished":
            err.print(f"{task.folder} {ending.status}. {ending.error}", style="red")
