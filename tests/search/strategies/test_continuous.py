from statistics import fmean

from tests.support.simulated_searches import get_intensities, simulate_search
from viewsmith.augment.magnitudes import compute_strengths


def compute_fitness(candidate):
    return 50 + 10 * get_intensities(candidate.policy).get("Erasing", 0)


def simulate_populations(strategy_name):
    """Returns the first generation and the last one that the budget cannot have truncated."""
    populations = simulate_search(
        strategy_name, compute_fitness, population=12, budget={"trials": 120}
    ).populations
    return populations[0], populations[-2]


def test_ant_colony_increases_the_mean_fitness():
    initial_population, final_population = simulate_populations("caco")
    assert fmean(map(compute_fitness, final_population)) > fmean(map(compute_fitness, initial_population)) + 2


def test_nsga2_lowers_the_strength_and_finds_a_high_fitness():
    populations = simulate_populations("nsga2")
    initial_strength, final_strength = (
        compute_strengths(candidate.policy for candidate in population).mean() for population in populations
    )
    assert final_strength < 0.7 * initial_strength
    assert max(map(compute_fitness, populations[1])) > 52
