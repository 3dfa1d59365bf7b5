"""A tuning from wherever its journal stands to the winner's run."""

from dataclasses import replace

from regbench.runs.inputs import check_same_data, check_same_files
from regbench.sweeps.checks import check_runs
from regbench.sweeps.machine import lay_out
from regbench.sweeps.runner import run_tasks
from regbench.sweeps.workers import Workers
from regbench.tune.budget import choose_finalists
from regbench.tune.finals import best_task, choose_winner, run_finals
from regbench.tune.journal import Journal
from regbench.tune.proposals import usual_setting
from regbench.tune.search import Search, TuneWatcher


class Unfinished(RuntimeError):
    """Runs went wrong, so that there is no winner yet."""


class Hopeless(Unfinished):
    """They diverged, and would do so again."""


def tune(journal: Journal, watcher: TuneWatcher) -> None:
    """The caller holds the folder's lock."""
    space = journal.space
    if journal.threads is None:  # a new one, which can be resumed while its folds are still loading
        journal.save()
    plain = usual_setting(space)
    # The workers inherit each fold's data. The plain split comes first, for its hash.
    checked = check_runs(
        [space.scored_run(plain, 0, fold).config for fold in dict.fromkeys([None, *space.fold_numbers])]
    )
    check_same_data(space.spec.config, space.data_hash, checked.data_hashes[0])
    check_same_files(space.spec.config, space.file_hashes)
    layout = lay_out(checked.demand, journal.most_trials)
    journal.threads = journal.threads or layout.threads
    journal.save()
    with Workers(replace(layout, threads=journal.threads)) as workers:
        if not journal.finalists:
            watcher.stage(f"Searching, {layout.workers} at a time")
            Search(journal, workers, watcher).run()
            if not journal.ranked:
                last = journal.trials[max(journal.trials)]
                if last.error:
                    raise Unfinished(f"No trial finished. The last one failed. {last.error}")
                raise Hopeless("No trial finished. The last one diverged. Set a lower optimizer.lr.")
            journal.finalists = {
                name: trial.number for name, trial in choose_finalists(journal, layout.workers)[0].items()
            }
            journal.save()
        if not journal.winner:
            watcher.stage(f"Running {len(journal.finalists)} finalists on fresh seeds")
            endings = run_finals(journal, workers, watcher)
            if any(ending.status == "failed" for ending in endings.values()):
                raise Unfinished("Some of the final runs failed.")
            journal.winner = choose_winner(journal)
            if not journal.winner:
                raise Hopeless("Every finalist diverged on some seed. Set a lower optimizer.lr.")
            journal.save()
        watcher.stage("Training the winner")
        (ending,) = run_tasks(workers, [best_task(journal)], watcher).values()
        journal.save()
        if ending.status != "finished":
            raise (Hopeless if ending.status == "diverged" else Unfinished)(f"The winner's own run {ending.status}.")
