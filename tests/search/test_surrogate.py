import math
from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from viewsmith.core.catalog import OPERATORS
from viewsmith.search.surrogate import PRIORS, Observations, Surrogate, compute_negative_log_posterior

ACTIVE_COUNT = 4
NOISE_STD = 0.3


def pad_inactive_operators(magnitudes):
    return np.pad(magnitudes, [(0, 0), (0, len(OPERATORS) - ACTIVE_COUNT)])


def compute_true_effects(magnitudes):
    return 3 * magnitudes[:, 0] - 8 * (magnitudes[:, 1] - 0.4) ** 2 + 2 * magnitudes[:, 0] * magnitudes[:, 2]


def generate_observations(count, seed=0, effect_scale=1):
    """The offsets of seeds and budgets are much larger than the effects of policies."""
    random = np.random.default_rng(seed)
    magnitudes = pad_inactive_operators(random.random((count, ACTIVE_COUNT)))
    budgets, seeds = random.choice([1 / 9, 1], count), random.integers(2, size=count)
    offsets = 50 + 10 * budgets + 7 * seeds
    fitnesses = offsets + effect_scale * compute_true_effects(magnitudes) + random.normal(0, NOISE_STD, count)
    return Observations(magnitudes, budgets, seeds, fitnesses)


def test_gradient_equals_finite_differences():
    observations = generate_observations(30)
    observations = observations._replace(fitnesses=observations.fitnesses / 10 - 5)
    hyperparameters = np.random.default_rng(0).normal(*np.array(list(PRIORS.values())).T)
    expected = approx_fprime(
        hyperparameters, lambda point: compute_negative_log_posterior(point, observations)[0], 1e-6
    )
    _, actual = compute_negative_log_posterior(hyperparameters, observations)
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_predictions_for_new_policies_are_accurate_and_calibrated():
    surrogate, magnitudes = (
        Surrogate(generate_observations(120)),
        generate_observations(200, seed=1).magnitudes,
    )
    true_effects = compute_true_effects(magnitudes)
    errors = surrogate.predict_fitnesses(magnitudes) - true_effects
    assert errors.std() < 0.25 < true_effects.std() / 4
    covariance = surrogate.compute_covariance(magnitudes)
    expected_error_std = math.sqrt(covariance.diagonal().mean() - covariance.mean())
    assert 0.5 < errors.std() / expected_error_std < 2
    expected_r2 = 1 - NOISE_STD**2 / (NOISE_STD**2 + true_effects.var())
    assert surrogate.compute_cross_validated_r2() == pytest.approx(expected_r2, abs=0.06)


@pytest.mark.parametrize("seed", range(5))
def test_offsets_and_duplicate_trials_do_not_inflate_r2(seed):
    observations = generate_observations(40, seed, effect_scale=0).select_rows(np.arange(80) % 40)
    assert Surrogate(observations).compute_cross_validated_r2() < 0.2


def test_shap_values_equal_the_sum_over_all_coalitions():
    observations = generate_observations(6)
    surrogate, explained_row = Surrogate(observations), observations.magnitudes[0]
    background = np.stack(np.meshgrid(*observations.magnitudes.T[:ACTIVE_COUNT]), axis=-1).reshape(
        -1, ACTIVE_COUNT
    )

    def compute_coalition_value(columns):
        magnitudes = pad_inactive_operators(background)
        magnitudes[:, columns] = explained_row[columns]
        return surrogate.predict_fitnesses(magnitudes).mean()

    expected = [
        sum(
            (compute_coalition_value([*coalition, column]) - compute_coalition_value(list(coalition)))
            / (ACTIVE_COUNT * math.comb(ACTIVE_COUNT - 1, size))
            for size in range(ACTIVE_COUNT)
            for coalition in combinations(set(range(ACTIVE_COUNT)) - {column}, size)
        )
        for column in range(ACTIVE_COUNT)
    ]
    assert np.abs(expected).max() > 0.01
    actual = surrogate.compute_shap_values(explained_row[None])
    np.testing.assert_allclose(actual, pad_inactive_operators([expected]), atol=1e-9)
