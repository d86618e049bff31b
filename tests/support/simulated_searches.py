"""Runs search strategies on synthetic fitness functions, without training."""

from random import Random
from typing import NamedTuple

from viewsmith.augment.constraints import apply_constraints
from viewsmith.augment.recipes import build_default_policy
from viewsmith.configuration.constraints import Constraints
from viewsmith.configuration.search import SearchConfig
from viewsmith.search.strategy import Candidate, build_strategy, run_strategy

THESIS_OPTIONS = {"space": "thesis", "sampling": "fixed", "repeats": "keep"}


class SimulatedSearch(NamedTuple):
    populations: list[list[Candidate]]
    resume_fractions: list[tuple[Candidate, float]]
    """Each training in order, with the schedule fraction from which it resumed."""

    @property
    def trained_candidates(self):
        return [candidate for candidate, _ in self.resume_fractions]

    @property
    def spent_budget(self):
        return sum(candidate.budget - fraction for candidate, fraction in self.resume_fractions)


def compute_noise_fitness(candidate):
    return 83 + Random(candidate.method + candidate.policy.to_json()).random()


def get_intensities(policy):
    return {operator.name: operator.intensity for operator in policy.operators}


def simulate_search(
    strategy_name,
    compute_fitness=compute_noise_fitness,
    methods=("byol",),
    seed=0,
    constraints=None,
    **options,
):
    """Runs one search. `options` are the keys of the config's `search` section."""
    search, constraints = SearchConfig(**options), Constraints(**constraints or {})
    defaults = {
        method: apply_constraints(build_default_policy(method, 32), constraints) for method in methods
    }
    resume_fractions = []

    def evaluate_generation(pending):
        resume_fractions.extend(pending.completed_fractions.items())
        return list(map(compute_fitness, pending.completed_fractions))

    strategy = build_strategy(strategy_name, search, constraints, defaults, seed)
    budget = search.budget.trials or search.population * search.generations
    return SimulatedSearch(list(run_strategy(strategy, budget, evaluate_generation)), resume_fractions)
