import numpy as np
import pytest

from viewsmith.analysis.gains import estimate_gain
from viewsmith.core.sampling_units import average_by_unit, compute_unit_weights


def test_repeating_every_image_within_its_group_changes_no_gain():
    arms = np.random.default_rng(0).random((2, 5, 40)) < 0.6
    groups = np.repeat(np.arange(40), 7)
    grouped_arms = (average_by_unit(np.repeat(is_correct, 7, axis=1), None, groups) for is_correct in arms)
    assert estimate_gain(*grouped_arms) == pytest.approx(estimate_gain(*arms))


def test_intervals_have_nominal_coverage_with_unequal_groups_and_weights():
    generator, covered_count = np.random.default_rng(0), 0
    groups = np.repeat(np.arange(60), generator.integers(1, 12, 60))
    weights = np.where(groups % 4 == 0, 3.0, 1.0)
    for _ in range(400):
        probabilities = generator.uniform(0.2, 0.9, (2, 1, 60))[..., groups]
        arms = generator.random((2, 5, len(groups))) < probabilities
        unit_scores = (average_by_unit(is_correct, weights, groups) for is_correct in arms)
        gain = estimate_gain(*unit_scores, compute_unit_weights(weights, groups))
        covered_count += gain.ci_low < 0 < gain.ci_high
    assert 0.94 < covered_count / 400 < 0.98
