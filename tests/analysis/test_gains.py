import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.support import reference_statistics
from tests.support.simulated_results import simulate_scores
from viewsmith.analysis.gains import Gain, adjust_p_values, estimate_gain, tabulate_gains


def simulate_gain(generator, *accuracies, **options):
    return estimate_gain(*(simulate_scores(generator, accuracy, **options) for accuracy in accuracies))


@given(st.integers(0, 9999), st.integers(2, 6), st.sampled_from([0, 0.3]))
def test_gain_matches_the_reference_implementation_and_scipy(seed, seed_count, image_effect):
    generator = np.random.default_rng(seed)
    scores, baseline_scores = (
        simulate_scores(generator, accuracy, seed_count, 211, image_effect) for accuracy in (0.6, 0.55)
    )
    actual = estimate_gain(scores, baseline_scores)._asdict()
    expected = reference_statistics.compute_gain(scores, baseline_scores)
    assert {name: actual[name] for name in expected} == pytest.approx(expected)
    if np.ptp(scores.sum(axis=1) - baseline_scores.sum(axis=1)):
        t_test = stats.ttest_rel(scores.mean(axis=1), baseline_scores.mean(axis=1))
        assert actual["p_seeds"] == pytest.approx(t_test.pvalue)


def test_identical_arms_have_zero_gain_and_p_value_1():
    scores = simulate_scores(np.random.default_rng(0), 0.6)
    assert estimate_gain(scores, scores) == (0, 0, 0, 0, 1, 1)


def test_zero_variance_between_seeds_does_not_collapse_the_interval():
    scores, baseline_scores = np.zeros((2, 5, 200), bool)
    for seed in range(5):
        scores[seed, 20 * seed : 20 * seed + 10] = True
        baseline_scores[seed, 20 * seed + 10 : 20 * seed + 19] = True
    gain = estimate_gain(scores, baseline_scores)
    assert gain.ci_low < 0 < gain.gain
    assert gain.p == pytest.approx(reference_statistics.compute_gain(scores, baseline_scores)["p"])


def test_a_single_unit_gives_the_widest_interval():
    gain = estimate_gain(np.ones((5, 1)), np.zeros((5, 1)))
    assert (gain.ci_low, gain.ci_high, gain.p) == (-100, 100, 1)


def test_false_positive_rate_is_controlled_where_a_t_test_over_seeds_exceeds_it():
    generator = np.random.default_rng(0)
    gains = pd.DataFrame(
        simulate_gain(generator, 0.5, 0.5, image_count=300, image_effect=0.5, seed_std=0) for _ in range(500)
    )
    assert (gains["p"] < 0.05).mean() < 0.06 < 0.1 < (gains["p_seeds"] < 0.05).mean()


def test_power_at_the_detectable_gain_is_about_80_percent():
    generator = np.random.default_rng(0)
    detectable_gain = np.mean([simulate_gain(generator, 0.5, 0.5).detectable_gain for _ in range(100)])
    power = np.mean([simulate_gain(generator, 0.5 + detectable_gain / 100, 0.5).p < 0.05 for _ in range(300)])
    assert 0.7 < power < 0.95


def test_holm_correction_is_monotonic_and_skips_missing_p_values():
    adjusted = adjust_p_values(pd.Series([0.01, 0.04, np.nan, 0.03, 0.005, 0.9]))
    assert adjusted.tolist() == pytest.approx([0.04, 0.09, np.nan, 0.09, 0.025, 0.9], nan_ok=True)


def test_verdicts_use_the_adjusted_p_values_and_the_given_names():
    comparisons = pd.DataFrame({"arm": list("abcd")}, index=[7, 5, 3, 1])
    gains = [Gain(2, p=0.001), Gain(-2, p=0.001), Gain(2, p=0.02), Gain(2)]
    table = tabulate_gains(comparisons, gains, [1, 1, 3, 1], {"better": "helps"})
    assert table["verdict"].tolist() == ["helps", "worse", "no_detectable_gain", "untested"]
