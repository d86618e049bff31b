import pandas as pd
import pytest
from scipy import stats

from tests.support.simulated_results import CELL
from viewsmith.augment.policy import Policy
from viewsmith.experiments.policy_search.analysis.summaries import compute_best_so_far, summarize_searches


def test_summaries_use_only_successful_full_trainings():
    best_fitnesses_by_seed = [(80, 81), (80, 82), (81, 84), (70, 80)]
    default_fitnesses = [78, 79, 80, 79]
    rows = [
        (seed, generation, *trial)
        for seed, best_fitnesses in enumerate(best_fitnesses_by_seed)
        for generation, fitness in enumerate(best_fitnesses)
        for trial in ((fitness - 5, "ok", 1), (fitness, "ok", 1), (99, "collapsed", 1), (98, "ok", 0.5))
    ]
    generations = pd.DataFrame(rows, columns=["seed", "generation", "fitness", "status", "budget"])
    generations = generations.assign(**CELL._asdict(), strategy="ga", policy=Policy(operators=[]).to_json())
    baselines = pd.DataFrame(
        {**CELL._asdict(), "arm": "default", "seed": range(4), "fitness": default_fitnesses}
    )

    summaries = {name: table.iloc[0] for name, table in summarize_searches(generations, baselines).items()}

    for name in ("improvement", "improvement_by_method"):
        assert summaries[name][["improvement", "improvement_first_seeds"]].tolist() == [4, 2]
    assert summaries["seed_counts"]["seeds"] == 4
    assert summaries["best_policies"][["seed", "fitness"]].tolist() == [2, 84]
    assert summaries["best_accuracy"][["default", "ga"]].tolist() == [79, 81.75]
    expected = stats.ttest_ind([81, 82, 84, 80], default_fitnesses)
    assert summaries["published_t_tests"]["p"] == pytest.approx(expected.pvalue)


def test_best_so_far_sums_the_images_of_all_trials_and_lists_only_full_trainings():
    rows = [
        ("byol", 0.5, 90, "ok"),
        ("byol", 1, 70, "ok"),
        ("swav", 1, 95, "diverged"),
        ("byol", 1, 60, "ok"),
    ]
    trials = pd.DataFrame(rows, columns=["method", "budget", "fitness", "status"])
    trials = trials.assign(dataset="photos", batch_size=32, seed=0, images_seen=10)
    table = compute_best_so_far(
        pd.concat([trials.assign(strategy=name) for name in ("evolve", "ga_joint")], ignore_index=True)
    )
    assert table[["images_seen", "best"]].to_numpy().tolist() == [[20, 70], [30, 70], [20, 70], [40, 70]]
