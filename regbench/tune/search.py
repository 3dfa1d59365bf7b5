"""Keeps the workers busy with trials until the time, the trials or the settings run out."""

from itertools import count

from regbench.config.overrides import MOST_RUNS
from regbench.sweeps.runner import SweepWatcher, in_words
from regbench.sweeps.workers import Workers
from regbench.tune.budget import check_budget, choose_finalists, seconds_for_finals
from regbench.tune.journal import Journal
from regbench.tune.proposals import Proposals
from regbench.tune.trial import Order, Trial, run_trial

SEED_OF_TRIALS = 1000  # beyond the user's. All trials share it, so that they differ by their settings alone.
RIVALS = 50  # the latest finished trials, against which one is pruned
SHARE_FOR_OPENING = 0.4  # of the budget or the trials, at most
SECONDS_TO_JUDGE_SPEED = 2
MOST_TRIES = 12  # without a finished baseline and a finished stack


class TuneWatcher(SweepWatcher):
    def tried(self, trial: Trial) -> None:
        pass

    def stage(self, description: str) -> None:
        pass


class Search:
    def __init__(self, journal: Journal, workers: Workers, watcher: TuneWatcher) -> None:
        self.journal, self.workers, self.watcher = journal, workers, watcher
        self.proposals = Proposals(journal.space)
        self.running: dict[int, Trial] = {}
        self.learned: dict[int, Trial] = {}
        self.exhausted = False
        self.first_steps: tuple[float, float] | None = None  # when they were seen, and the trials done by then
        self.speed_checked = bool(journal.trials) or journal.budget is None
        self._plan()

    def run(self) -> None:
        while not self._out_of_time():
            while self.workers.running < self.workers.layout.workers and (order := self._next()):
                self.running[order.trial.number] = order.trial
                self.workers.submit(run_trial, order)
            if not self.running:
                break
            for order, outcome in self.workers.ended():
                self._record(self.running.pop(order.trial.number), outcome)
            self._check_speed()
            self.watcher.tick(self.workers.running, self.workers.progress)
        self.workers.abandon()

    def _record(self, trial: Trial, outcome: Trial | Exception) -> None:
        if isinstance(outcome, Trial):
            trial = outcome
        else:
            trial.error = in_words(outcome)
        self.journal.add(trial)
        self.watcher.tried(trial)
        self._plan()

    def _plan(self) -> None:
        journal, workers = self.journal, self.workers.layout.workers
        finalists, seeds = choose_finalists(journal, workers)
        self.reserve = seconds_for_finals(journal, finalists.values(), seeds, workers)
        self.comparable = len({bool(journal.space.stack(trial.setting)) for trial in finalists.values()}) == 2

    def _out_of_time(self) -> bool:
        journal = self.journal
        if journal.budget is None or journal.seconds + self.reserve < journal.budget:
            return False
        return self.comparable or len(journal.trials) >= MOST_TRIES

    def _check_speed(self) -> None:
        """Once, as soon as the first trials show it. Their first steps are slow, so the pace is taken after those."""
        now, ranked = self.journal.seconds, self.journal.ranked
        done = len(self.journal.trials) + self.workers.progress
        self.first_steps = self.first_steps or ((now, done) if done else None)
        if self.speed_checked or not self.first_steps:
            return
        then, done_then = self.first_steps
        if ranked or (now > then + SECONDS_TO_JUDGE_SPEED and done > done_then):
            self.speed_checked = True
            seconds = ranked[0].seconds if ranked else self.workers.running * (now - then) / (done - done_then)
            check_budget(self.journal, seconds, then, self.workers.layout.workers)

    def _next(self) -> Order | None:
        journal, space = self.journal, self.journal.space
        begun = journal.trials | self.running
        number = next(number for number in count() if number not in begun)
        if self.exhausted or number >= (journal.most_trials or MOST_RUNS):
            return None
        # Without a budget nothing may depend on timing, so a trial knows just those a fixed distance before it.
        known = number - 3 * (self.workers.layout.workers - 1) if journal.budget is None else MOST_RUNS
        if journal.budget is None and any(earlier < known for earlier in self.running):
            return None
        for earlier in sorted(earlier for earlier in journal.trials.keys() - self.learned.keys() if earlier < known):
            self.learned[earlier] = journal.trials[earlier]
            self.proposals.learn(journal.trials[earlier])
        done = max(number / (journal.most_trials or MOST_RUNS), journal.seconds / (journal.budget or float("inf")))
        tried = [trial.setting for other, trial in begun.items() if other < number or journal.budget]
        setting = self.proposals.next(number, tried, in_a_hurry=done > SHARE_FOR_OPENING and number > 5)
        if setting is None:
            self.exhausted = True
            return None
        rivals = [trial.merits for trial in self.learned.values() if trial.status == "finished"][-RIVALS:]
        # The baseline and each candidate alone run to the end, since the closing tables quote them.
        configs = [space.scored_run(setting, SEED_OF_TRIALS, fold).config for fold in space.fold_numbers]
        return Order(Trial(number, setting), configs, rivals if len(space.stack(setting)) > 1 else [])
