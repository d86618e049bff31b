import subprocess
import sys
from statistics import fmean

from tests.support.simulated_searches import compute_noise_fitness, get_intensities, simulate_search
from viewsmith.augment.recipes import build_default_policy
from viewsmith.configuration.constraints import Constraints
from viewsmith.core.catalog import OPERATORS
from viewsmith.search.initial_policies import build_initial_policies
from viewsmith.search.strategy import RUNGS


def test_better_offspring_are_promoted_and_failed_ones_never():
    def compute_fitness(candidate):
        intensities = get_intensities(candidate.policy)
        return None if "Erasing" in intensities else 80 + 10 * intensities.get("Grayscale", 0)

    candidates = simulate_search("evolve", compute_fitness, budget={"trials": 15}).trained_candidates
    initial_policies = build_initial_policies(build_default_policy("byol", 32), Constraints()).values()
    offspring = [candidate for candidate in candidates if candidate.policy not in initial_policies]
    first_rung_fitnesses, last_rung_fitnesses = (
        [compute_fitness(candidate) for candidate in offspring if candidate.budget == rung]
        for rung in (RUNGS[0], 1)
    )
    assert None in first_rung_fitnesses
    assert fmean(last_rung_fitnesses) > fmean(filter(None, first_rung_fitnesses))


def test_search_stops_after_convergence():
    def compute_fitness(candidate):
        return 80 + 5 * ("Hue" in get_intensities(candidate.policy))

    search = simulate_search("evolve", compute_fitness, population=6, patience=3, budget={"trials": 500})
    assert search.spent_budget < 50


def test_search_beats_random_search_with_a_third_of_the_budget():
    optimum = {"RandomResizedCrop": 0.3, "Rotate90": 1, "Grayscale": 0, "Erasing": 0.3, "Solarize": 1}

    def compute_true_fitness(candidate):
        intensities = get_intensities(candidate.policy)
        return 80 - 5 * sum(
            abs(intensities.get(name, OPERATORS[name].neutral) - optimum[name]) for name in optimum
        )

    def compute_noisy_fitness(candidate):
        return compute_true_fitness(candidate) + compute_noise_fitness(candidate)

    def find_best_fitness(strategy_name, trial_count, seed):
        search = simulate_search(
            strategy_name, compute_noisy_fitness, seed=seed, budget={"trials": trial_count}
        )
        candidates = search.trained_candidates
        return max(compute_true_fitness(candidate) for candidate in candidates if candidate.budget == 1)

    gains = [
        find_best_fitness("evolve", 20, seed) - find_best_fitness("random", 60, seed) for seed in range(3)
    ]
    assert fmean(gains) > 0.5


def test_class_attributes_are_readable_without_importing_numpy():
    code = "import sys, viewsmith.search.strategies.evolution; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
