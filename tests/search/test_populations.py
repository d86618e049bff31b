import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from viewsmith.search.populations.ant_colony import AntColonyOptimizer
from viewsmith.search.populations.genetic import GeneticOptimizer
from viewsmith.search.populations.mutation import add_gaussian_noise, interpolate_step_size
from viewsmith.search.populations.nsga2 import Nsga2Optimizer, find_pareto_front


def test_gaussian_noise_matches_a_multivariate_normal_with_isotropic_covariance():
    mean, random = np.arange(4.0), np.random.default_rng(0)
    actual = add_gaussian_noise(np.tile(mean, (4000, 1)), 0.3, random)
    expected = random.multivariate_normal(mean, 0.3**2 * np.eye(4), 4000)
    for direction in random.normal(size=(3, 4)):
        assert stats.ks_2samp(actual @ direction, expected @ direction).pvalue > 0.01


@pytest.mark.parametrize("optimizer_class", [AntColonyOptimizer, GeneticOptimizer])
def test_optimizer_finds_the_minimum_of_a_quadratic(optimizer_class):
    random, optimum = np.random.default_rng(0), np.linspace(-2, 2, 10)
    optimizer = optimizer_class(random.uniform(-1, 1, (32, 10)), random)
    for generation in range(200):
        losses = np.square(optimizer.members - optimum).sum(axis=1)
        optimizer.run_generation(losses, interpolate_step_size((0.3, 0.003), generation / 200))
    assert optimizer.elites[0] == pytest.approx(optimum, abs=0.03)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1))
def test_pareto_front_is_the_set_of_non_dominated_points(points):
    def is_dominated(point):
        return any(other != point and other[0] <= point[0] and other[1] <= point[1] for other in points)

    expected = sorted({point for point in points if not is_dominated(point)})
    assert [points[index] for index in find_pareto_front(np.array(points))] == expected


def test_nsga2_covers_the_known_front_of_zdt1():
    random = np.random.default_rng(0)
    optimizer = Nsga2Optimizer(random.random((22, 4)), random, (0, 1))
    for _ in range(100):
        first_losses, scales = optimizer.members[:, 0], 1 + 9 * optimizer.members[:, 1:].mean(axis=1)
        second_losses = scales * (1 - np.sqrt(first_losses / scales))
        optimizer.run_generation(np.column_stack([first_losses, second_losses]))
    first_losses, second_losses = optimizer.get_pareto_front()[1].T
    assert second_losses == pytest.approx(1 - np.sqrt(first_losses), abs=0.08)
    assert np.ptp(first_losses) > 0.9
