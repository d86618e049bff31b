"""Compares the search strategies on a training simulator. Every figure that it prints is simulated.

python -m benchmarks.strategies flowers
"""

from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Row, create_parser, create_process_pool, print_table
from benchmarks.quick_study import QUICK_CELL, QUICK_CONFIG
from benchmarks.training_simulator import TrainingSimulator
from viewsmith.augment.recipes import build_default_policy
from viewsmith.configuration.search import BudgetConfig
from viewsmith.search.initial_policies import build_initial_policies
from viewsmith.search.strategy import Candidate, PendingGeneration, build_strategy, run_strategy

DEFAULT_POLICY = build_default_policy(QUICK_CELL.method, 32)
# Strategies and their budgets in trials.
CASES = [
    ("evolve", 15),
    ("evolve", 25),
    ("evolve", 50),
    ("tpe_hyperband", 50),
    ("tpe", 50),
    ("random", 50),
    ("caco", 50),
    ("nsga2", 50),
    ("ga", 50),
    ("ga", 150),
]


@cache
def _fit_simulator(name: str) -> TrainingSimulator:
    threadpool_limits(1)
    return TrainingSimulator(name)


def _simulate_search(
    curves_name: str, noise_std: float, strategy_name: str, trial_budget: int, seed: int
) -> float:
    """Returns the noise-free gain of the search's best policy over the default recipe."""
    simulator, random = _fit_simulator(curves_name), np.random.default_rng(seed)
    search_config = QUICK_CONFIG.search.model_copy(update={"budget": BudgetConfig(trials=trial_budget)})
    default_policies = {QUICK_CELL.method: DEFAULT_POLICY}
    strategy = build_strategy(strategy_name, search_config, QUICK_CONFIG.constraints, default_policies, seed)
    observed_scores: dict[Candidate, float] = {}

    def evaluate_generation(generation: PendingGeneration) -> list[float | None]:
        candidates = list(generation.completed_fractions)
        policies = [candidate.policy for candidate in candidates]
        scores = 50 + simulator.predict_scores(
            policies, [candidate.budget for candidate in candidates], "smoothed"
        )
        scores += random.normal(0, noise_std, len(candidates))
        observed_scores.update(zip(candidates, scores, strict=True))
        return list(scores)

    for _ in run_strategy(strategy, trial_budget, evaluate_generation):
        pass
    estimates = observed_scores | dict(strategy.estimate_fitnesses())
    best_candidate = max(observed_scores, key=lambda candidate: (candidate.budget, estimates[candidate]))
    return float(np.subtract(*simulator.predict_scores([best_candidate.policy, DEFAULT_POLICY], [1, 1])))


def main() -> None:
    """Prints the simulator's fit and each strategy's mean gain."""
    parser = create_parser(__doc__)
    parser.add_argument("curves", help="the name of a table in benchmarks/curves")
    parser.add_argument("--noise", type=float, default=0.4, help="a score's standard deviation in points")
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--only", nargs="+", help="the strategies to compare")
    options = parser.parse_args()
    cases = [(name, budget) for name, budget in CASES if not options.only or name in options.only]

    simulator = _fit_simulator(options.curves)
    recipes = list(build_initial_policies(DEFAULT_POLICY, QUICK_CONFIG.constraints).values())
    recipe_scores = simulator.predict_scores(recipes, [1] * len(recipes))
    print(
        f"{len(simulator.curves)} real trials of {simulator.curves['number'].nunique()} policies; "
        f"cross-validated R² {simulator.compute_cross_validated_r2():.2f}. "
        f"The best starting recipe gains {recipe_scores.max() - recipe_scores[0]:.2f}.\n"
    )
    with create_process_pool(2) as pool:

        def evaluate_strategy(name: str, trial_budget: int) -> Row:
            futures = [
                pool.submit(_simulate_search, options.curves, options.noise, name, trial_budget, seed)
                for seed in range(options.repeats)
            ]
            gains = np.array([future.result() for future in futures])
            return [name, trial_budget, f"{gains.mean():+.2f} ± {gains.std(ddof=1) / len(gains) ** 0.5:.2f}"]

        header = "strategy | budget (trials) | simulated gain ± standard error"
        print_table(header, (evaluate_strategy(*case) for case in cases))


if __name__ == "__main__":
    main()
