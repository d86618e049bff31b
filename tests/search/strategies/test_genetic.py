import random
from functools import partial
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.simulated_searches import (
    THESIS_OPTIONS,
    compute_noise_fitness,
    get_intensities,
    simulate_search,
)
from viewsmith.augment.policy import Policy
from viewsmith.augment.recipes import RECIPES, build_default_policy
from viewsmith.core.catalog import list_operators

simulate_ga = partial(simulate_search, "ga")


def list_best_fitnesses(search, method, compute_fitness):
    return [
        max((compute_fitness(candidate) for candidate in population if candidate.method == method), default=0)
        for population in search.populations
    ]


@given(
    st.integers(0, 9999), st.sampled_from([THESIS_OPTIONS, {}]), st.sampled_from([("byol",), tuple(RECIPES)])
)
def test_candidates_are_valid_and_distinct_and_the_best_of_each_method_survives(seed, options, methods):
    search = simulate_ga(methods=methods, seed=seed, population=8, generations=5, **options)
    assert [len(population) for population in search.populations] == [8] * 5
    assert len(search.trained_candidates) == len(set(search.trained_candidates))
    for method in methods:
        best_fitnesses = list_best_fitnesses(search, method, compute_noise_fitness)
        assert best_fitnesses[0] > 0 and best_fitnesses == sorted(best_fitnesses)
    default_views = {method: build_default_policy(method, 32).views for method in methods}
    for method, policy, _ in search.trained_candidates:
        assert Policy.model_validate_json(policy.to_json()) == policy
        assert policy.views == default_views[method]
        if options:
            assert len(policy.operators) == 3
            assert set(get_intensities(policy)) <= set(list_operators("thesis"))


def test_overall_elites_can_lose_the_best_individual_of_a_method():
    def compute_fitness(candidate):
        return compute_noise_fitness(candidate) + (candidate.method == "swav")

    search = simulate_ga(
        compute_fitness, tuple(RECIPES), joint_elites="overall", roulette="raw", **THESIS_OPTIONS
    )
    best_fitnesses = list_best_fitnesses(search, "byol", compute_fitness)
    assert best_fitnesses != sorted(best_fitnesses)


def test_search_starts_with_the_default_recipe_and_varies_the_policy_length():
    search = simulate_ga()
    assert search.populations[0][0].policy == build_default_policy("byol", 32)
    assert len({len(candidate.policy.operators) for candidate in search.trained_candidates}) > 4


def test_search_depends_on_its_seed_and_not_on_the_global_generator():
    global_state = random.getstate()
    expected = simulate_ga(generations=3)
    assert random.getstate() == global_state
    random.seed(99)
    assert simulate_ga(generations=3) == expected
    assert simulate_ga(generations=3, seed=1) != expected


@pytest.mark.parametrize("seed", range(3))
def test_every_child_is_new_unless_repeats_are_kept(seed):
    assert len(simulate_ga(seed=seed).trained_candidates) == 15 + 9 * 13
    assert len(simulate_ga(seed=seed, repeats="keep").trained_candidates) < 15 + 9 * 13


def test_more_generations_extend_the_same_search():
    assert simulate_ga(generations=6).populations[:3] == simulate_ga(generations=3).populations


def test_search_beats_an_equal_number_of_random_policies():
    useful_names = {"Rotate90", "Hue", "Erasing", "ShearX", "Sharpness"}

    def compute_fitness(candidate):
        return 83 + sum(0.3 if name in useful_names else -0.1 for name in get_intensities(candidate.policy))

    def compute_mean_best_fitness(**options):
        searches = (simulate_ga(compute_fitness, seed=seed, **options) for seed in range(10))
        return fmean(max(map(compute_fitness, search.trained_candidates)) for search in searches)

    random_fitness = compute_mean_best_fitness(population=300, generations=1)
    assert compute_mean_best_fitness(generations=20) > random_fitness + 0.1


@pytest.mark.parametrize("roulette", ["raw", "scaled"])
@pytest.mark.parametrize("fitness", [None, 0.0, 83.1])
def test_constant_or_failed_fitness_does_not_stall_the_search(fitness, roulette):
    search = simulate_ga(lambda candidate: fitness, roulette=roulette, generations=4)
    assert len(search.populations) == 4
    assert len(search.trained_candidates) > 30


def test_failed_candidate_has_no_offspring():
    def compute_fitness(candidate):
        return None if "Rotate" in get_intensities(candidate.policy) else 80

    populations = simulate_ga(compute_fitness, generations=2, **THESIS_OPTIONS).populations
    assert None in map(compute_fitness, populations[0])
    assert None not in map(compute_fitness, populations[1])
