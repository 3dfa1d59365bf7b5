"""The search of one stack on one data set and model: what to try next, and what is best so far.

A proposal depends only on the trials that are at least `lag` before it. So the same command makes the same choices
however the workers' timing falls, and whether or not it was interrupted.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from regbench.config.keys import LENGTH, RATE
from regbench.config.request import RunSpec
from regbench.studies.search.knobs import Knob
from regbench.studies.search.surface import Surface
from regbench.studies.search.trial import Order, Setting, Trial

Point = tuple[int, ...]  # each knob's place among its values

SEED_OF_TRIALS = 1000  # added to `seed`. All trials share it, so that they differ by their settings alone.
OPENING_RATES = (1, 0.1, 0.01, 4)  # times the usual one
LONG_RUN = 3  # times the usual length
WEAK, STRONG = 0.1, 0.7  # of the way along a strength's range
WIDENING = 3  # places beyond the best
MOST_CANDIDATES = 3000
THRIFT = 0.4  # how much a trial's length counts against it: 0 not at all, and 1 in full


@dataclass(eq=False)
class Cell:
    name: str  # under which its trials are logged
    spec: RunSpec
    knobs: list[Knob]
    folds: int | None
    lag: int = 1
    trials: dict[int, Trial] = field(default_factory=dict)  # the trials that have ended
    running: dict[int, Trial] = field(default_factory=dict)
    openings: Sequence[Mapping[str, float]] = ()  # its first trials, where good ones are known: multiples of the usual

    @property
    def settings(self) -> int:
        """Returns how many settings there are to try."""
        return math.prod(len(knob.values) for knob in self.knobs)

    @property
    def next_number(self) -> int:
        return next(number for number in range(self.settings + 1) if number not in self.trials | self.running)

    def values_of(self, setting: Setting) -> Setting:
        """Returns the setting's values for this cell's knobs.

        They must be numbers, since they go into a config that has already been checked for code.
        """
        values = {knob.key: setting[knob.key] for knob in self.knobs if knob.key in setting}
        if any(type(value) not in (int, float) for value in values.values()):
            raise TypeError(setting)
        return values

    def runs(self, setting: Setting, seed: int) -> list[RunSpec]:
        """Returns the runs of one setting on one seed, one for each fold."""
        values = self.values_of(setting) | {"seed": seed}
        if self.spec.config["refit"]:
            values["refit"] = False
        folds = [{"dataset.folds": self.folds, "dataset.fold": fold} for fold in range(self.folds or 0)]
        return [self.spec.with_values(values | fold) for fold in folds or [{}]]

    def propose(self, start: Setting | None) -> Order | None:
        """Returns the next trial to run, or None while it must wait for others.

        `start` is the best setting of a smaller stack.
        """
        number = self.next_number
        earlier = [trial for n, trial in sorted((self.trials | self.running).items()) if n < number]
        tried = {self._point(trial.setting) for trial in earlier}
        point = next((point for point in self._opening(start) if point not in tried), None)
        known = earlier[: max(number - self.lag + 1, 1)] if point is None else []
        if any(trial.number in self.running for trial in known):
            return None
        if point is None:
            point = self._most_promising(known, earlier[len(known) :], tried, number)
        setting = {knob.key: knob.values[place] for knob, place in zip(self.knobs, point, strict=True)}
        trial, best = Trial(self.name, number, setting), self._best_of(known)
        configs = [run.config for run in self.runs(setting, int(self.spec.config["seed"]) + SEED_OF_TRIALS)]
        return Order(trial, configs, best.merits if best else [])

    def best(self, among: int | None = None) -> Trial | None:
        """Returns the best finished trial, of all of them or of the first `among`."""
        return self._best_of([trial for n, trial in sorted(self.trials.items()) if among is None or n < among])

    def edges(self, setting: Setting) -> list[str]:
        """Returns the keys whose value is at an end of its range, with nothing tried beyond it."""
        tried = [self._point(trial.setting) for trial in self.trials.values()]
        return [self.knobs[knob].key for knob, _ in self._open_ends(self._point(setting), tried)]

    def seconds(self, setting: Setting) -> float:
        """Estimates how long a trial of this setting takes, going by those that have finished."""
        paces = [t.seconds / t.setting.get(LENGTH, 1) for t in self.trials.values() if t.status == "finished"]
        return float(np.median(paces or [0])) * setting.get(LENGTH, 1)

    def _best_of(self, trials: list[Trial]) -> Trial | None:
        finished = [trial for trial in trials if trial.status == "finished"]
        if len(finished) < 2:
            return next(iter(finished), None)
        heights = self._surface(trials).at(self._coordinates([self._point(trial.setting) for trial in finished]))[0]
        return finished[int(heights.argmax())]

    def _opening(self, start: Setting | None) -> list[Point]:
        """Returns the points to try first, which are the cell's `openings` if it has any.

        Otherwise a baseline tries rates far apart. Any other stack tries `start`, the defaults, a long and strong run,
        and `start` with its own strengths weak, so that it is not said to hurt only because it was too strong.
        """
        usual = {knob.key: knob.values[knob.usual] for knob in self.knobs}
        if self.openings:
            return [self._point({key: usual[key] * times.get(key, 1) for key in usual}) for times in self.openings]
        if start is None:
            return [self._point(usual | {RATE: usual.get(RATE, 0) * factor}) for factor in OPENING_RATES]
        own = [knob for knob in self.knobs if knob.key not in start]
        weak, strong = (
            {knob.key: knob.values[round(knob.first + share * (knob.last - knob.first))] for knob in own}
            for share in (WEAK, STRONG)
        )
        long_run = {LENGTH: usual.get(LENGTH, 0) * LONG_RUN}
        return [self._point(usual | setting) for setting in (start, {}, strong | long_run, start | weak)]

    def _most_promising(self, known: list[Trial], pending: list[Trial], tried: set[Point], number: int) -> Point:
        best, rng = self._best_of(known), np.random.default_rng(number)
        centre = self._point(best.setting if best else {})
        for index, direction in self._open_ends(centre, list(tried)):
            place = min(max(centre[index] + direction * WIDENING, 0), len(self.knobs[index].values) - 1)
            if (beyond := (*centre[:index], place, *centre[index + 1 :])) not in tried:
                return beyond
        candidates = [point for point in self._candidates(centre, rng) if point not in tried]
        if not candidates:
            return next(point for point in product(*(range(len(k.values)) for k in self.knobs)) if point not in tried)
        if not best:
            return candidates[rng.integers(len(candidates))]
        surface = self._surface(known)
        if pending:
            surface.expect(self._coordinates([self._point(trial.setting) for trial in pending]))
        gains = surface.expected_gain(self._coordinates(candidates))
        for index, knob in enumerate(self.knobs):
            if knob.key == LENGTH:
                gains /= np.array([max(knob.values[p[index]], knob.values[knob.usual]) for p in candidates]) ** THRIFT
        return candidates[int(gains.argmax())]

    def _candidates(self, centre: Point, rng: np.random.Generator) -> list[Point]:
        """Returns the points in the ranges and just past the best.

        If there are too many, it returns a sample, half of it near the best.
        """
        ranges = [
            range(max(min(knob.first, place - 1), 0), min(max(knob.last, place + 1) + 1, len(knob.values)))
            for knob, place in zip(self.knobs, centre, strict=True)
        ]
        if math.prod(map(len, ranges)) <= MOST_CANDIDATES:
            return list(product(*ranges))
        starts, stops = [each.start for each in ranges], [each.stop for each in ranges]
        shape = MOST_CANDIDATES // 2, len(ranges)
        near = np.clip(centre + rng.integers(-2, 3, shape), starts, np.subtract(stops, 1))
        return list(map(tuple, np.concatenate([near, rng.integers(starts, stops, shape)]).tolist()))

    def _open_ends(self, point: Point, tried: list[Point]) -> list[tuple[int, int]]:
        """Finds the knobs for which the point is the furthest tried, and at or past an end of the range.

        Returns each one's index, with -1 for the low end or 1 for the high end.
        """
        ends = []
        for index, (knob, place) in enumerate(zip(self.knobs, point, strict=True)):
            places = [other[index] for other in tried]
            if knob.first < knob.last and place <= min(knob.first, *places):
                ends.append((index, -1))
            elif knob.first < knob.last and place >= max(knob.last, *places):
                ends.append((index, 1))
        return ends

    def _surface(self, trials: list[Trial]) -> Surface:
        merits = np.array([trial.merit for trial in trials], float)
        return Surface(self._coordinates([self._point(trial.setting) for trial in trials]), merits)

    def _point(self, setting: Setting) -> Point:
        return tuple(knob.place_of(setting[knob.key]) if knob.key in setting else knob.usual for knob in self.knobs)

    def _coordinates(self, points: list[Point]) -> np.ndarray:
        return np.array(points, float) / [max(knob.last - knob.first, 1) for knob in self.knobs]
