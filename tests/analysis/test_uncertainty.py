import numpy as np
import pytest

from benchmarks.false_alarms import SCENARIOS, simulate_confirmations
from viewsmith.analysis.uncertainty import estimate_uncertainty


@pytest.mark.parametrize(
    "scenario",
    [
        "a group of 150 and 30 single images",
        "the same, arms differ by group",
        "200 identical tiles and 300 single images",
        "3 groups of 100, 20 and 5",
        "6 images",
        "balanced, a class of 1 in 200",
        "balanced, a class of 4 in 200",
        "the same with 2 seeds",
    ],
)
def test_intervals_have_95_percent_coverage_and_agree_with_the_p_values(scenario):
    gains = simulate_confirmations(SCENARIOS[scenario], 0, 400, np.random.default_rng(0))
    excludes_zero = (gains["ci_low"] > 0) | (gains["ci_high"] < 0)
    assert excludes_zero.mean() <= 0.05
    assert excludes_zero.equals(gains["p"] < 0.05)


def test_unit_variance_and_degrees_of_freedom_match_the_matrix_formulas():
    generator = np.random.default_rng(0)
    weights = generator.dirichlet(np.full(200, 20))
    differences = generator.normal(size=(1, 200)).repeat(2, axis=0)
    centering = np.eye(200) - weights
    covariance = centering @ centering.T
    cr2_factors = weights**2 / covariance.diagonal()
    eigenvalues = np.linalg.eigvals(cr2_factors[:, None] * covariance).real
    uncertainty = estimate_uncertainty(differences, weights)
    assert uncertainty.unit_variance == pytest.approx(cr2_factors @ (centering @ differences[0]) ** 2)
    assert uncertainty.unit_dof == pytest.approx(eigenvalues.sum() ** 2 / (eigenvalues**2).sum())
