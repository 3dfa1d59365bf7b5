"""How often verdicts are wrong, on simulated runs. `python -m tests.report.error_rates` prints the docs' figures."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import stats

from regbench.report.statistics import LEVEL, holm, over_seeds_and_examples

SKILL = 1.0


class Luck(NamedTuple):
    """Standard deviations, where that of an example's difficulty is 1."""

    stack: float  # of a group with an example, the same for every seed
    seed: float  # of a run with all the examples
    noise: float  # of a run with an example


LUCKS = {
    "noise": Luck(0, 0.02, 0.3),
    "examples": Luck(0.3, 0.02, 0.1),
    "seeds": Luck(0.1, 0.1, 0.1),
    "all": Luck(0.3, 0.05, 0.3),
}


def margins(rng: np.random.Generator, groups: int, seeds: int, examples: int, luck: Luck) -> np.ndarray:
    """By group, seed and example. Above zero is right, and every group is as good as the others."""
    shared = SKILL + rng.normal(size=examples) + luck.stack * rng.normal(size=(groups, 1, examples))
    own = luck.seed * rng.normal(size=(groups, seeds, 1)) + luck.noise * rng.normal(size=(groups, seeds, examples))
    return shared + own


def scores(margin: np.ndarray, metric: str) -> np.ndarray:
    return (margin > 0).astype(float) if metric == "accuracy" else np.logaddexp(0, -3 * margin)


def adjusted_p(by_group: np.ndarray, seeds_alone: bool = False) -> np.ndarray:
    """Each group against the first."""
    differences = by_group[1:] - by_group[0]
    means = differences.mean(2)
    if seeds_alone:
        return np.array(holm(np.nan_to_num(stats.ttest_1samp(means, 0, axis=1).pvalue, nan=1)))
    shares = (differences - means[..., None]) / differences.shape[2]
    return np.array(holm([over_seeds_and_examples(*each).p for each in zip(means, shares, strict=True)]))


def false_verdicts(
    reports: int, seeds: int, examples: int, luck: Luck, metric: str = "accuracy", seeds_alone: bool = False
) -> float:
    """The share of reports, of 20 equally good groups each, that give some verdict."""
    rng = np.random.default_rng(0)
    draws = (scores(margins(rng, 20, seeds, examples, luck), metric) for _ in range(reports))
    return float(np.mean([(adjusted_p(draw, seeds_alone) < LEVEL).any() for draw in draws]))


def false_verdicts_in_clusters(reports: int, clusters: int, unevenness: float, allowing: bool = True) -> float:
    """Like `false_verdicts` with five groups and five seeds, where a group's luck is shared by a cluster's examples.

    A cluster has about ten, and `unevenness` is the standard deviation of the logarithm of its size.
    """
    rng, count = np.random.default_rng(0), 0
    for _ in range(reports):
        sizes = np.ceil(10 * rng.lognormal(0, unevenness, clusters)).astype(int)
        shared = np.repeat(0.4 * rng.normal(size=(5, 1, clusters)), sizes, axis=2)
        by_group = scores(margins(rng, 5, 5, sizes.sum(), LUCKS["noise"]) + shared, "accuracy")
        p_values = []
        for differences in by_group[1:] - by_group[0]:
            means = differences.mean(1)
            shares = (differences - means[:, None]) / sizes.sum()
            summed = np.add.reduceat(shares, np.cumsum(sizes) - sizes, axis=1)
            p_values.append(over_seeds_and_examples(means, *((summed, sizes) if allowing else (shares,))).p)
        count += min(holm(p_values)) < LEVEL
    return count / reports


def power(reports: int, examples: int, luck: Luck, seeds_alone: bool = False) -> tuple[float, float]:
    """How often one of three groups is found to help, with five seeds, when it is four standard deviations better:
    by the verdict, and by a z test that is told the true standard error.

    The deviation is that of a run's accuracy among equally good runs on one dev set, or among the seeds of one group.
    """
    rng = np.random.default_rng(0)
    equals = np.array([(margins(rng, 2, 5, examples, luck) > 0).mean(2) for _ in range(500)])
    chance = equals[:, 1] - equals[:, 0]
    deviation = np.sqrt(equals.var(2, ddof=1).mean()) if seeds_alone else chance.std() / np.sqrt(2)
    spread = np.sqrt(1 + np.square(luck).sum())
    extra_skill = spread * stats.norm.ppf(stats.norm.cdf(SKILL / spread) + 4 * deviation) - SKILL
    skills = np.array([0, extra_skill, 0])[:, None, None]
    found = []
    for _ in range(reports):
        draw = scores(margins(rng, 3, 5, examples, luck) + skills, "accuracy")
        z = (draw[1:] - draw[0]).mean((1, 2)) / chance.mean(1).std()
        found.append([adjusted_p(draw)[0], holm(2 * stats.norm.sf(np.abs(z)))[0]])
    return tuple((np.array(found) < LEVEL).mean(0).tolist())


if __name__ == "__main__":
    for clusters, unevenness in product((6, 20, 100), (0, 1)):
        rates = [false_verdicts_in_clusters(1000, clusters, unevenness, allowing) for allowing in (True, False)]
        print(f"{clusters=}, {unevenness=}: {rates[0]:.1%}, and with the examples taken as independent {rates[1]:.1%}")
    for name, luck in LUCKS.items():
        for examples, seeds in ((50, 5), (50, 20), (450, 2), (450, 5), (450, 20)):
            rates = [false_verdicts(2000, seeds, examples, luck, metric) for metric in ("accuracy", "loss")]
            alone = false_verdicts(500, seeds, examples, luck, seeds_alone=True)
            print(f"{name}, {examples=}, {seeds=}: accuracy {rates[0]:.1%}, loss {rates[1]:.1%}, t test {alone:.1%}")
        for examples, seeds_alone in product((450, 1000), (False, True)):
            found, told = power(2000, examples, luck, seeds_alone)
            print(f"{name}, {examples=}, deviation over {seeds_alone=}: found {found:.1%}, z test {told:.1%}")
