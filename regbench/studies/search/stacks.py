"""The search for the best stack. It grows the leading stack by one regularizer at a time, in rounds.

Each round's plan depends only on the trials of the rounds before it, so a search that is resumed makes the same plans.
"""

import math
from collections.abc import Callable, Iterator
from itertools import count

from regbench.config.keys import regularizer_of, stack_name
from regbench.execution.pool import Pool
from regbench.studies.search.cell import Cell
from regbench.studies.search.knobs import Knob
from regbench.studies.search.schedule import TRIALS_BEFORE_OTHERS, logged_trials, search
from regbench.studies.search.tabular import OPENINGS
from regbench.studies.search.trial import Trial
from regbench.studies.study import Study

FIRST_LOOK = 3  # trials of a new stack
LEADERS, TRIALS_FOR_A_LEADER = 2, 3  # in each round
NEW_STACKS = 2  # in each round
MOST_FOR_A_STACK = 40
SHARE_FOR_BASELINE, SHARE_FOR_OPENING = 0.3, 0.55  # of the trials or the time, at most


class StackSearch:
    def __init__(self, study: Study) -> None:
        state = study.state
        self.study, self.spec, self.logged = study, study.manifest.templates[0].spec, logged_trials(study.manifest)
        self.base, self.kinds = frozenset(state["base"]), state["candidates"]
        self.knobs = [Knob(**knob) for knob in state["knobs"]]
        self.cells: dict[frozenset[str], Cell] = {}
        self.limits: dict[Cell, int] = {}
        self.parents: dict[Cell, tuple[Cell, int]] = {}
        self.baseline = self.cell(self.base)
        # Where a stack is known to be good, it is searched first, and just as the baseline is.
        self.proven = self.cell(self.base | set(state["proven"])) if state.get("proven") else None
        if self.proven:
            self.baseline.openings = self.proven.openings = OPENINGS

    def cell(self, stack: frozenset[str]) -> Cell:
        if stack not in self.cells:
            knobs = [knob for knob in self.knobs if regularizer_of(knob.key) in (None, *stack)]
            name, state = stack_name(stack - self.base), self.study.state
            self.cells[stack] = Cell(
                name, self.spec.with_stack(stack), knobs, state["folds"], state.get("lag", 1), self.logged[name]
            )
        return self.cells[stack]

    @property
    def trials(self) -> int:
        return sum(map(len, self.logged.values()))

    def standings(self) -> list[tuple[Cell, Trial]]:
        """Returns each stack that has a finished trial, with its best one. The best stack is first."""
        bests = [(cell, best) for cell, limit in self.limits.items() if (best := cell.best(limit))]
        return sorted(bests, key=lambda pair: (-(pair[1].merit or 0), len(pair[0].spec.stack)))

    def run(self, pool: Pool, time_used: Callable[[], float], tick: Callable[[], bool]) -> None:
        """Runs rounds of trials until the trials or the time are used up, or nothing is left to try.

        `time_used` returns the share of the search's time that has passed. `tick` returns False when the time is up.
        """
        most = self.study.state["trials"] or math.inf
        for wanted in self._rounds(most, time_used):
            room = most - sum(self.limits.values())
            for _ in range(max(wanted.values(), default=0)):  # one trial each in turn, while the trials last
                for cell in [cell for cell in wanted if self.limits.get(cell, 0) < min(wanted[cell], cell.settings)]:
                    if room > 0:
                        self.limits[cell], room = self.limits.get(cell, 0) + 1, room - 1
            search(self.study.manifest, pool, self.limits, self.parents, tick)
            if room <= 0 or not tick():
                break
        for name, trials in list(self.logged.items()):  # count trials that an earlier command logged, too
            stack = self.base | (set(name.split("+")) - {"none"})
            if trials and stack <= self.spec.stack and self.study.state["budget"]:
                self.limits[self.cell(stack)] = max(trials) + 1

    def _rounds(self, most: float, time_used: Callable[[], float]) -> Iterator[dict[Cell, int]]:
        """Yields a plan for each round: how many trials some cells are to have by its end."""
        first = int(max(min(TRIALS_BEFORE_OTHERS, SHARE_FOR_BASELINE * most), 1))
        yield dict.fromkeys([self.proven, self.baseline] if self.proven else [self.baseline], first)
        singles = [self._grown(self.baseline, name) for name in self.kinds]
        step = max(self.study.at_once, NEW_STACKS)
        for start in range(0, len(singles), step):  # the likeliest to help come first, so the rest may be left out
            is_late = max(sum(self.limits.values()) / most, time_used()) > SHARE_FOR_OPENING
            if (start or self.proven) and is_late and not singles[start].trials:
                break
            yield dict.fromkeys(singles[start : start + step], FIRST_LOOK if most > 4 * len(singles) else 2)
        for _ in count():
            ranked = [cell for cell, _ in self.standings() if cell is not self.baseline]
            wanted = dict.fromkeys(self._new_stacks(ranked), FIRST_LOOK)
            unfinished = [cell for cell in ranked if self.limits[cell] < min(cell.settings, MOST_FOR_A_STACK)]
            wanted |= {cell: self.limits[cell] + TRIALS_FOR_A_LEADER for cell in unfinished[:LEADERS]}
            # The baseline is searched at least as hard as any stack, so that a gain over it is a fair one.
            hardest = max([*wanted.values(), *self.limits.values(), TRIALS_BEFORE_OTHERS])
            wanted = {self.baseline: hardest} | wanted
            if all(self.limits.get(cell, 0) >= min(limit, cell.settings) for cell, limit in wanted.items()):
                return
            yield wanted

    def _new_stacks(self, ranked: list[Cell]) -> list[Cell]:
        """Returns new stacks that add one regularizer to a leading stack.

        The regularizers added are those that did best alone and have not yet been tried with it.
        """
        singles = [name for cell in ranked if len(own := cell.spec.stack - self.base) == 1 for name in own]
        for leader in ranked[:LEADERS]:
            kinds = {self.kinds.get(name) for name in leader.spec.stack} - {None}
            new = [
                n
                for n in singles
                if self.kinds[n] not in kinds and self.cells.get(leader.spec.stack | {n}) not in self.limits
            ]
            if new:
                return [self._grown(leader, name) for name in new[:NEW_STACKS]]
        return []

    def _grown(self, parent: Cell, name: str) -> Cell:
        cell = self.cell(parent.spec.stack | {name})
        self.parents[cell] = parent, self.limits[parent]
        return cell
