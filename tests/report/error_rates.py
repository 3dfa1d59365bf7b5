"""How often verdicts are wrong, on simulated runs. `python -m tests.report.error_rates` prints the docs' figures."""

import numpy as np
from scipy import stats

from regbench.report.statistics import LEVEL, holm, over_seeds_and_examples

SKILL, SEED_LUCK, NOISE = 1.0, 0.02, 0.3


def margins(rng: np.random.Generator, groups: int, seeds: int, examples: int, stack_luck: float) -> np.ndarray:
    """By group, seed and example. Above zero is right, and every group is as good as the others."""
    shared = SKILL + rng.normal(size=examples) + stack_luck * rng.normal(size=(groups, 1, examples))
    own = SEED_LUCK * rng.normal(size=(groups, seeds, 1)) + NOISE * rng.normal(size=(groups, seeds, examples))
    return shared + own


def scores(margin: np.ndarray, metric: str) -> np.ndarray:
    return (margin > 0).astype(float) if metric == "accuracy" else np.logaddexp(0, -3 * margin)


def adjusted_p(by_group: np.ndarray, seeds_alone: bool = False) -> np.ndarray:
    """Each group against the first."""
    differences = by_group[1:] - by_group[0]
    means = differences.mean(2)
    if seeds_alone:
        return np.array(holm(stats.ttest_1samp(means, 0, axis=1).pvalue))
    shares = (differences - means[..., None]) / differences.shape[2]
    return np.array(holm([over_seeds_and_examples(*each).p for each in zip(means, shares, strict=True)]))


def false_verdicts(
    reports: int, seeds: int, examples: int, stack_luck: float, metric: str = "accuracy", seeds_alone: bool = False
) -> float:
    """The share of reports, of 20 equally good groups each, that give some verdict."""
    rng = np.random.default_rng(0)
    draws = (scores(margins(rng, 20, seeds, examples, stack_luck), metric) for _ in range(reports))
    return float(np.mean([(adjusted_p(draw, seeds_alone) < LEVEL).any() for draw in draws]))


def power(reports: int, examples: int, stack_luck: float) -> float:
    """How often one of three groups is found to help, with five seeds, when it is four standard deviations better.

    The deviation is that of one run's accuracy over seeds.
    """
    rng = np.random.default_rng(0)
    deviation = np.sqrt((margins(rng, 200, 5, examples, stack_luck) > 0).mean(2).var(1, ddof=1).mean())
    spread = np.sqrt(1 + stack_luck**2 + SEED_LUCK**2 + NOISE**2)
    extra_skill = spread * stats.norm.ppf(stats.norm.cdf(SKILL / spread) + 4 * deviation) - SKILL
    skills = np.array([0, extra_skill, 0])[:, None, None]
    draws = (scores(margins(rng, 3, 5, examples, stack_luck) + skills, "accuracy") for _ in range(reports))
    return float(np.mean([adjusted_p(draw)[0] < LEVEL for draw in draws]))


if __name__ == "__main__":
    for luck in (0, 0.1, 0.3):
        for examples in (50, 450):
            for seeds in (2, 5, 20):
                rates = [false_verdicts(1000, seeds, examples, luck, metric) for metric in ("accuracy", "loss")]
                alone = false_verdicts(200, seeds, examples, luck, seeds_alone=True)
                print(f"{luck=} {examples=} {seeds=}: accuracy {rates[0]:.1%}, loss {rates[1]:.1%}, t test {alone:.1%}")
        print(
            f"{luck=}: found", *(f"{power(1000, examples, luck):.1%} of {examples}" for examples in (450, 1000, 6000))
        )
