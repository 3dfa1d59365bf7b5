import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from regbench.report.statistics import holm, over_seeds, over_seeds_and_examples
from regbench.tasks import figures
from regbench.tasks.metrics import METRICS
from tests.report.error_rates import LUCKS, false_verdicts, false_verdicts_in_clusters, power


def estimate_of(differences):
    means = differences.mean(1)
    return over_seeds_and_examples(means, (differences - means[:, None]) / differences.shape[1])


@pytest.mark.parametrize("seeds", [2, 3, 5, 20])
def test_intervals_over_seeds_equal_scipys(seeds):
    values = np.random.default_rng(seeds).normal(0.8, 0.01, seeds)
    estimate = over_seeds(values.tolist())
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert (estimate.mean - estimate.ci95, estimate.mean + estimate.ci95) == pytest.approx(expected, rel=1e-12)
    assert estimate.std == pytest.approx(values.std(ddof=1))


def test_with_both_kinds_of_luck_it_is_the_two_way_analysis_of_variance():
    rng = np.random.default_rng(0)
    seeds, examples = 6, 80
    table = 0.5 * rng.normal(size=(seeds, 1)) + 5 * rng.normal(size=examples) + rng.normal(size=(seeds, examples))
    residuals = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    error = np.square(residuals).sum() / ((seeds - 1) * (examples - 1))
    from_seeds = table.mean(1).var(ddof=1) / seeds
    from_examples = (seeds * table.mean(0).var(ddof=1) - error) / table.size
    freedom = (from_seeds + from_examples) ** 2 / (from_seeds**2 / (seeds - 1) + from_examples**2 / (examples - 1))
    assert estimate_of(table).ci95 == pytest.approx(stats.t.ppf(0.975, freedom) * np.sqrt(from_seeds + from_examples))


def test_seeds_that_agree_exactly_leave_the_t_test_over_examples():
    row = np.random.default_rng(0).normal(0.1, 1, 60)
    assert estimate_of(np.tile(row, (5, 1))).p == pytest.approx(stats.ttest_1samp(row, 0).pvalue)
    assert estimate_of(np.zeros((5, 60))).p == 1


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(2, 8), st.integers(1, 40), st.integers(0, 1000))
def test_a_difference_never_claims_more_than_the_t_test_over_seeds(seeds, examples, draw):
    rng = np.random.default_rng(draw)
    table = rng.normal(size=(seeds, examples)) + rng.random() * rng.normal(size=examples) + rng.random()
    estimate, test = estimate_of(table), stats.ttest_1samp(table.mean(1), 0)
    assert estimate.p >= test.pvalue - 1e-12
    assert estimate.mean + estimate.ci95 >= test.confidence_interval().high - 1e-9
    assert (estimate.p < 0.05) == (abs(estimate.mean) > estimate.ci95)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
    assert holm([]) == []


def summarize(examples):
    of_task = figures.of_classes if "confidence" in examples else figures.of_values
    return {"loss": examples["loss"].mean(), **of_task(examples)}


@pytest.mark.parametrize("metric", [name for name in METRICS if f"{name}_influence" not in METRICS[name][1]])
def test_influences_give_the_bootstraps_standard_error(metric):
    """Those that a run stores are tested with the tasks."""
    rng, size = np.random.default_rng(0), 1500
    if metric in ("rmse", "mae", "r2"):
        target = rng.normal(size=(size, 2)) * [1, 5]
        examples = {"target": target, "prediction": target + rng.normal(size=(size, 2)), "loss": rng.random(size)}
    else:
        target, confidence = rng.choice(3, size, p=[0.8, 0.15, 0.05]), rng.uniform(0.6, 1, size)
        prediction = np.where(rng.random(size) < confidence - 0.2, target, (target + 1) % 3)
        examples = {"target": target, "prediction": prediction, "confidence": confidence, "loss": rng.gamma(1, 1, size)}
    resamples = rng.integers(size, size=(600, size))
    bootstrap = [summarize({name: values[rows] for name, values in examples.items()})[metric] for rows in resamples]
    _, fields, influence = METRICS[metric]
    influences = influence({name: examples[name] for name in fields})
    assert influences.mean() == pytest.approx(0, abs=1e-9)
    assert influences.std() / np.sqrt(size) == pytest.approx(np.std(bootstrap), rel=0.1)


@pytest.mark.parametrize(("seeds", "examples"), [(5, 450), (20, 450), (5, 50), (20, 50)])
def test_equally_good_groups_rarely_get_a_verdict(seeds, examples):
    assert false_verdicts(150, seeds, examples, LUCKS["all"]) <= 0.06


@pytest.mark.parametrize(("clusters", "unevenness"), [(6, 0), (20, 1)])
def test_luck_that_a_clusters_examples_share_rarely_gives_a_verdict(clusters, unevenness):
    assert false_verdicts_in_clusters(200, clusters, unevenness) <= 0.06
    assert false_verdicts_in_clusters(50, clusters, unevenness, allowing=False) > 0.25


def test_a_t_test_over_seeds_alone_would_be_fooled_by_that_simulation():
    assert false_verdicts(20, 20, 450, LUCKS["all"], seeds_alone=True) > 0.5


@pytest.mark.parametrize("luck", ["noise", "seeds", "all"])
def test_an_effect_of_four_standard_deviations_is_found(luck):
    assert power(200, 1000, LUCKS[luck], seeds_alone=True)[0] >= 0.9


def test_where_the_examples_luck_rules_knowing_the_standard_error_would_gain_little():
    found, told = power(400, 1000, LUCKS["examples"])
    assert found >= 0.9 and found >= told - 0.03
