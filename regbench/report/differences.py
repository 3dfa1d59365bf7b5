"""The gain of one group over another, paired by seed, with intervals over both the seeds and the examples."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from regbench.report.groups import Group
from regbench.report.runs import Run
from regbench.report.statistics import Estimate, over_seeds_and_examples

SCORED = ("dev", "test")
ROWS, CLUSTERS = "row", "group"  # the fields that number the examples, and the clusters of `dataset.group`

Arrays = dict[str, np.ndarray]
Influences = dict[str, Arrays]  # split, then metric, with `ROWS` and `CLUSTERS`
Pair = tuple[Run, Run]
BySplit = dict[str, dict[str, Estimate]]  # split, then metric


class Reference:
    """A baseline that keeps its examples' results while any number of groups are compared with it."""

    def __init__(self, group: Group, metrics: Sequence[str]) -> None:
        self.metrics = metrics
        self._runs = {(run.seed, run.data_hash): run for run in group.runs}
        self._influences: dict[Run, Influences] = {}

    def differences(self, group: Group) -> BySplit:
        """Returns `group` minus the baseline, by split and metric.

        A difference has no interval if there is only one seed, or if the per-example results are missing.
        """
        pairs = [(run, self._runs[key]) for run in group.runs if (key := (run.seed, run.data_hash)) in self._runs]
        influences: dict[Run, Influences] = {}
        if len({run.seed for run, _ in pairs}) > 1:
            self._influences |= {run: _influences(run, self.metrics) for _, run in pairs if run not in self._influences}
            influences = self._influences | {run: _influences(run, self.metrics) for run, _ in pairs}
        return {
            split: {
                metric: found for metric in self.metrics if (found := _difference(pairs, split, metric, influences))
            }
            for split in SCORED
        }


def gain(group: Group, baseline: Group, split: str = "dev") -> Estimate | None:
    """Returns `group` minus `baseline` in the group's metric, or None if they share no seed on the same data."""
    return Reference(baseline, [group.metric]).differences(group)[split].get(group.metric)


def _influences(run: Run, metrics: Sequence[str]) -> Influences:
    scored = run.scores["dev"].keys() | run.scores["test"].keys()
    known = {name: metric for name in metrics if name in scored and (metric := run.known_metric(name))}
    fields = sorted({ROWS, *(field for metric in known.values() for field in metric.fields)})
    examples = run.examples([split for split in SCORED if run.scores[split]], fields, [CLUSTERS]) or {}
    return {
        split: {ROWS: arrays[ROWS], CLUSTERS: arrays.get(CLUSTERS, arrays[ROWS])}
        | {name: metric.influence(arrays) for name, metric in known.items()}
        for split, arrays in examples.items()
    }


def _difference(pairs: list[Pair], split: str, metric: str, influences: dict[Run, Influences]) -> Estimate | None:
    by_seed = defaultdict(list)  # a seed's folds are pooled
    for pair in pairs:
        if all(metric in run.scores[split] for run in pair):
            by_seed[pair[0].seed].append(pair)
    if not by_seed:
        return None
    differences = [
        sum(run.scores[split][metric] - base.scores[split][metric] for run, base in folds) / len(folds)
        for folds in by_seed.values()
    ]
    arrays = [
        [[influences.get(run, {}).get(split, {}) for run in pair] for pair in folds] for folds in by_seed.values()
    ]
    if len(differences) > 1 and (shares_and_sizes := _shares(arrays, metric)):
        return over_seeds_and_examples(differences, *shares_and_sizes)
    return Estimate(sum(differences) / len(differences), len(differences))


def _shares(by_seed: list[list[list[Arrays]]], metric: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns each cluster's share of each seed's sampling error, and the clusters' sizes.

    The shares have a row for each seed and a column for each cluster that any fold scored. An example that is in no
    cluster is one by itself. Returns None if the per-example results are missing, do not match or are not finite.
    """
    pairs = [pair for folds in by_seed for pair in folds]
    if not all(metric in own and metric in base and np.array_equal(own[ROWS], base[ROWS]) for own, base in pairs):
        return None
    by_fold = {own[ROWS].tobytes(): own[CLUSTERS] for own, _ in pairs}
    clusters, sizes = np.unique(np.concatenate(list(by_fold.values())), return_counts=True)
    columns = {fold: np.searchsorted(clusters, own) for fold, own in by_fold.items()}
    shares = np.zeros((len(by_seed), len(clusters)))
    for seed, folds in enumerate(by_seed):
        for own, base in folds:
            share = (own[metric] - base[metric]) / (len(own[ROWS]) * len(folds))
            shares[seed] += np.bincount(columns[own[ROWS].tobytes()], share, len(clusters))
    return (shares, sizes) if np.isfinite(shares).all() else None
