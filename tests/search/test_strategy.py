"""The contract that every registered strategy must satisfy."""

import random
import subprocess
import sys

import pytest

from tests.support.simulated_searches import get_intensities, simulate_search
from viewsmith.augment.policy import Policy
from viewsmith.augment.recipes import build_default_policy
from viewsmith.configuration.constraints import Constraints
from viewsmith.core.catalog import OPERATORS
from viewsmith.core.registry import JOINT_STRATEGIES, STRATEGIES
from viewsmith.search.initial_policies import build_initial_policies
from viewsmith.search.strategy import RUNGS, get_strategy_class

parametrize_strategies = pytest.mark.parametrize(
    "strategy_name", [name for name in STRATEGIES if name not in JOINT_STRATEGIES]
)
SMALL_SEARCH = {"population": 7, "budget": {"trials": 12}}


@parametrize_strategies
@pytest.mark.parametrize("budget", [1, 3.5, 14])
def test_search_spends_its_budget_without_exceeding_it(strategy_name, budget):
    search = simulate_search(strategy_name, population=6, budget={"trials": budget})
    assert budget - 1 < search.spent_budget <= budget + 1e-6
    assert len(search.trained_candidates) == len(set(search.trained_candidates))
    assert all(
        Policy.model_validate_json(policy.to_json()) == policy for _, policy, _ in search.trained_candidates
    )


@parametrize_strategies
def test_search_starts_from_the_initial_policies_and_depends_only_on_its_seed(strategy_name):
    global_state = random.getstate()
    candidates = simulate_search(strategy_name, **SMALL_SEARCH).trained_candidates
    assert random.getstate() == global_state
    expected = list(build_initial_policies(build_default_policy("byol", 32), Constraints()).values())
    assert list(dict.fromkeys(candidate.policy for candidate in candidates))[: len(expected)] == expected
    assert simulate_search(strategy_name, **SMALL_SEARCH).trained_candidates == candidates
    assert simulate_search(strategy_name, seed=1, **SMALL_SEARCH).trained_candidates != candidates


@parametrize_strategies
@pytest.mark.parametrize("is_thesis_space", [False, True])
def test_every_policy_satisfies_the_constraints(strategy_name, is_thesis_space):
    constraints = {
        "forbid": ["HorizontalFlip", "Hue"],
        "pin": {"VerticalFlip": 0.3, "Color": 0.7},
        "ranges": {"Brightness": [0.9, 1.2], "RandomResizedCrop": [0.5, 0.9], "Rotate": [2, 5]},
    }
    options = {"space": "thesis", "sampling": "fixed", "policy_length": 5} if is_thesis_space else {}
    search = simulate_search(
        strategy_name, methods=["swav"], constraints=constraints, **SMALL_SEARCH, **options
    )
    for _, policy, _ in search.trained_candidates:
        intensities = get_intensities(policy)
        assert not {"HorizontalFlip", "Hue"} & set(intensities)
        assert (intensities["VerticalFlip"], intensities["Color"]) == (0.3, 0.7 if is_thesis_space else 1.3)
        assert 0.9 <= intensities.get("Brightness", 1) <= (1.2 if is_thesis_space else 1.1)
        assert 0.5 <= intensities.get("RandomResizedCrop", 0.5) <= 0.9
        assert 2 <= intensities.get("Rotate", 2) <= 5
        assert policy.views[0].area[0] == 0.5
        assert len(intensities) == 5 or not is_thesis_space


@parametrize_strategies
@pytest.mark.parametrize("fitness", [None, 83.0])
def test_search_with_constant_or_failed_fitness_ends_within_the_budget(strategy_name, fitness):
    assert (
        1
        < simulate_search(strategy_name, lambda candidate: fitness, **SMALL_SEARCH).spent_budget
        <= 12 + 1e-6
    )


@parametrize_strategies
def test_search_ends_when_the_space_is_exhausted(strategy_name):
    constraints = {"forbid": [name for name in OPERATORS if name != "Rotate"], "ranges": {"Rotate": [0, 2]}}
    search = simulate_search(strategy_name, constraints=constraints, population=4, budget={"trials": 50})
    assert 1 < len({candidate.policy for candidate in search.trained_candidates}) <= 4


@parametrize_strategies
def test_uses_pruning_declares_whether_partial_trainings_are_requested(strategy_name):
    candidates = simulate_search(strategy_name, population=2, budget={"trials": 2}).trained_candidates
    assert get_strategy_class(strategy_name).uses_pruning == any(
        candidate.budget < 1 for candidate in candidates
    )


@pytest.mark.parametrize("strategy_name", ["evolve", "tpe_hyperband"])
def test_successive_halving_prunes_candidates_and_resumes_promoted_ones(strategy_name):
    search = simulate_search(strategy_name, budget={"trials": 25})
    rung_sizes = [sum(candidate.budget == rung for candidate in search.trained_candidates) for rung in RUNGS]
    assert rung_sizes[0] > rung_sizes[1] > rung_sizes[2] > 0
    for candidate, resume_fraction in search.resume_fractions:
        assert resume_fraction == (0, *RUNGS)[RUNGS.index(candidate.budget)]


def test_searches_tables_and_planning_do_not_import_torch():
    module_names = [
        "search.fitness_model",
        "search.samplers.evolutionary",
        "experiments.policy_search.analysis.explanations",
        "experiments.policy_search.analysis.verdicts",
        "experiments.policy_search.figures.searches",
        "cli.app",
        "orchestration.preflight",
        "configuration.loading",
        "data.sources",
    ]
    imports = [f"viewsmith.{name}" for name in module_names] + [
        path.split(":")[0] for path in STRATEGIES.values()
    ]
    code = f"import sys, {', '.join(imports)}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
