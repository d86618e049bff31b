"""Checks the training simulator's ranking of the strategies with real, short trainings.

python -m benchmarks.real_searches cifar10 data/cifar10-jpeg/train

An interrupted run resumes.
"""

from pathlib import Path

import numpy as np

from benchmarks.harness import CPU_COUNT, Row, create_parser, print_table
from benchmarks.quick_study import QUICK_CELL, QUICK_CONFIG, prepare_search_dataset
from viewsmith.augment.policy import Policy
from viewsmith.configuration.cells import SearchRun
from viewsmith.configuration.search import BudgetConfig
from viewsmith.experiments.context import StageContext, open_stage_context
from viewsmith.experiments.policy_search.seeds import list_fresh_seeds
from viewsmith.experiments.policy_search.stages.search import run_search

# Strategies and their budgets in trials.
CASES = [("evolve", 15), ("evolve", 25), ("tpe_hyperband", 50), ("ga", 150)]


def _measure_mean_accuracy(context: StageContext, policy: Policy) -> float:
    trials = [
        context.factory.build_trial(QUICK_CELL, policy, seed, context.factory.fitness_scoring)
        for seed in list_fresh_seeds(QUICK_CONFIG, "confirm")
    ]
    return float(np.mean([outcome.accuracy for outcome in context.run_trials(trials)]))


def _evaluate_strategy(context: StageContext, strategy: str, trial_budget: int, seed_count: int) -> Row:
    search_config = QUICK_CONFIG.search.model_copy(update={"budget": BudgetConfig(trials=trial_budget)})
    default_policy = context.factory.build_default_policy(QUICK_CELL.method)
    gains = []
    for seed in range(seed_count):
        run = SearchRun(QUICK_CELL.dataset, (QUICK_CELL.method,), QUICK_CELL.batch_size, strategy, seed)
        evaluations = run_search(context, run, search_config)[0].query("status == 'ok'")
        best_policy = Policy.model_validate_json(
            evaluations.sort_values(["budget", "estimate"])["policy"].iloc[-1]
        )
        gains.append(
            _measure_mean_accuracy(context, best_policy) - _measure_mean_accuracy(context, default_policy)
        )
    return [strategy, trial_budget, f"{np.mean(gains):+.2f}", ", ".join(f"{gain:+.2f}" for gain in gains)]


def main() -> None:
    """Prints the gain of each strategy's best policy on fresh seeds."""
    parser = create_parser(__doc__)
    parser.add_argument("name")
    parser.add_argument("directory", help="class directories, without the test images")
    parser.add_argument("--images", type=int, default=12_000, help="the length of one training in images")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()

    data_path = Path(f"results/real-searches/data/{options.name}.h5")
    prepare_search_dataset(options.directory, data_path, 5000)
    settings = QUICK_CONFIG.dump_search_settings() | {"pretrain": {"images": options.images}}
    with open_stage_context(settings, data_path, CPU_COUNT) as context:
        print_table(
            "strategy | budget (trials) | mean gain | gain of each search",
            (_evaluate_strategy(context, *case, options.seeds) for case in CASES),
        )


if __name__ == "__main__":
    main()
