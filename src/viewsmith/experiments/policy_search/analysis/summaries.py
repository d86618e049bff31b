"""Summarizes the searches as the thesis does. The summaries use maxima of noisy scores, and are biased up."""

import math

import numpy as np
import pandas as pd

from viewsmith.analysis.gains import compute_t_test_p_value
from viewsmith.augment.magnitudes import compute_strengths
from viewsmith.augment.policy import Policy
from viewsmith.configuration.cells import CELL_COLUMNS
from viewsmith.core.registry import JOINT_STRATEGIES
from viewsmith.search.populations.nsga2 import find_pareto_front

STRATEGY_COLUMNS = [*CELL_COLUMNS, "strategy"]
SEARCH_COLUMNS = [*STRATEGY_COLUMNS, "seed"]
# The thesis reports the mean of its first three seeds beside the mean of all seeds.
FIRST_SEED_COUNT = 3


def summarize_searches(generations: pd.DataFrame, baselines: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Computes the thesis's tables about its searches, from the full trainings with the status `ok`.

    Args:
        generations: The rows of generations.csv.
        baselines: The rows of baselines.csv.

    Returns:
        The tables by file name without the extension. docs/outputs.md describes their columns.
    """
    trials = generations[generations["budget"] == 1]
    # Masking keeps a row for a generation in which all trials failed.
    trials = trials.assign(fitness=trials["fitness"].where(trials["status"] == "ok"))
    best_by_generation = trials.groupby([*SEARCH_COLUMNS, "generation"], sort=False, as_index=False).agg(
        best=("fitness", "max")
    )
    by_search = best_by_generation.groupby(SEARCH_COLUMNS, sort=False, as_index=False)
    searches = by_search["best"].agg(["first", "last", "max"])
    improvement = _compute_improvement(searches)
    by_method = improvement.drop(columns=["dataset", "batch_size"]).groupby(
        ["method", "strategy"], sort=False
    )
    return {
        "best_by_generation": best_by_generation,
        "improvement": improvement,
        "improvement_by_method": by_method.mean().reset_index(),
        "seed_counts": searches.groupby(STRATEGY_COLUMNS, sort=False).size().reset_index(name="seeds"),
        "best_policies": _select_best_policies(trials),
        "best_accuracy": _compute_best_accuracy(searches, baselines),
        "published_t_tests": _compute_published_t_tests(searches, baselines),
    }


def compute_best_so_far(evaluations: pd.DataFrame) -> pd.DataFrame:
    """Computes every search's running maximum of the fitness, against its cumulative cost.

    Args:
        evaluations: The rows of evaluations.csv, in the order of evaluation within a search.

    Returns:
        The rows of best_so_far.csv: one per successful full training. `images_seen` is the sum over all of
        the search's trials up to that one, including pruned and failed trials.
    """
    # A joint search has one budget for all of its methods.
    method_keys = evaluations["method"].mask(evaluations["strategy"].isin(JOINT_STRATEGIES), "")
    by_search = evaluations.groupby(["dataset", method_keys, "batch_size", "strategy", "seed"])
    trials = evaluations.assign(images_seen=by_search["images_seen"].cumsum())
    trials = trials.query("budget == 1 and status == 'ok'")
    best_fitnesses = trials.groupby(SEARCH_COLUMNS)["fitness"].cummax()
    return trials[[*SEARCH_COLUMNS, "images_seen"]].assign(best=best_fitnesses)


def compute_trade_offs(evaluations: pd.DataFrame) -> pd.DataFrame:
    """Lists the policies of NSGA-II, and marks the Pareto front of low strength and high estimated objective.

    Args:
        evaluations: The rows of evaluations.csv.

    Returns:
        The rows of trade_offs.csv, by increasing strength. Every search has its own front.
    """
    trials = evaluations.query("strategy == 'nsga2' and status == 'ok'")
    policies = [Policy.model_validate_json(policy) for policy in trials["policy"]]
    table = trials[[*SEARCH_COLUMNS, "policy", "fitness", "estimate"]].assign(
        strength=compute_strengths(policies),
        operators=[policy.describe() for policy in policies],
        on_front=False,
    )
    for _, rows in table.groupby(SEARCH_COLUMNS):
        losses = np.column_stack([rows["strength"], -rows["estimate"]])
        table.loc[rows.index[find_pareto_front(losses)], "on_front"] = True
    return table.sort_values("strength", kind="stable")


def _compute_improvement(searches: pd.DataFrame) -> pd.DataFrame:
    """Returns the best fitness of the last generation minus that of the first, averaged over the seeds."""
    improvements = searches["last"] - searches["first"]
    is_first_seed = searches.groupby(STRATEGY_COLUMNS).cumcount() < FIRST_SEED_COUNT
    table = searches[STRATEGY_COLUMNS].assign(
        improvement=improvements, improvement_first_seeds=improvements.where(is_first_seed)
    )
    return table.groupby(STRATEGY_COLUMNS, sort=False, as_index=False).mean()


def _select_best_policies(trials: pd.DataFrame) -> pd.DataFrame:
    """Returns the trial with the highest fitness in every cell."""
    best_indices = trials.dropna(subset="fitness").groupby(CELL_COLUMNS, sort=False)["fitness"].idxmax()
    best_trials = trials.loc[best_indices]
    descriptions = [Policy.model_validate_json(policy).describe() for policy in best_trials["policy"]]
    return best_trials.assign(operators=descriptions)[[*SEARCH_COLUMNS, "fitness", "operators", "policy"]]


def _compute_best_accuracy(searches: pd.DataFrame, baselines: pd.DataFrame) -> pd.DataFrame:
    """Returns one column per baseline arm and per strategy, with its best fitness averaged over the seeds."""
    scores = pd.concat([baselines, searches.rename(columns={"strategy": "arm", "max": "fitness"})])
    means = scores.groupby([*CELL_COLUMNS, "arm"], sort=False)["fitness"].mean()
    return means.unstack("arm")[scores["arm"].unique()].rename_axis(columns=None).reset_index()


def _compute_published_t_tests(searches: pd.DataFrame, baselines: pd.DataFrame) -> pd.DataFrame:
    """Tests the maxima of the searches against the default, which is significant even without an effect."""
    defaults_by_cell = baselines[baselines["arm"] == "default"].groupby(CELL_COLUMNS)["fitness"]
    rows = []
    for (*cell, strategy), strategy_rows in searches.groupby(STRATEGY_COLUMNS, sort=False):
        best_scores, default_scores = strategy_rows["max"].dropna(), defaults_by_cell.get_group(tuple(cell))
        gain, p_value = best_scores.mean() - default_scores.mean(), math.nan
        if len(best_scores) > 1 and best_scores.var() + default_scores.var() > 0:
            p_value = compute_t_test_p_value(gain, *_compute_pooled_error(best_scores, default_scores))
        rows.append((*cell, strategy, gain, p_value, p_value < 0.05, p_value < 0.01))
    return pd.DataFrame(
        rows, columns=[*STRATEGY_COLUMNS, "biased_gain", "p", "significant_at_95", "significant_at_99"]
    )


def _compute_pooled_error(*samples: pd.Series) -> tuple[float, int]:
    """Returns the standard error and the degrees of freedom of Student's two-sample t-test."""
    dof = sum(len(sample) - 1 for sample in samples)
    pooled_variance = sum(len(sample) * sample.var(ddof=0) for sample in samples) / dof
    return math.sqrt(sum(pooled_variance / len(sample) for sample in samples)), dof
