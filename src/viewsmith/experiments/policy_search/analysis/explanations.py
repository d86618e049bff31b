"""Explains a search: the cost of removing an operator, the noise of the fitness, and SHAP values."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr
from threadpoolctl import threadpool_limits

from viewsmith.analysis.gains import ALPHA, estimate_gain, tabulate_gains
from viewsmith.augment.magnitudes import compute_magnitudes
from viewsmith.augment.policy import Policy
from viewsmith.configuration.cells import CELL_COLUMNS, Cell
from viewsmith.configuration.stages import MIN_RETEST_COUNT
from viewsmith.core.catalog import OPERATORS
from viewsmith.core.storage import Array
from viewsmith.search.surrogate import Observations, Surrogate

KNOCKOUT_VERDICTS = {"better": "helps", "worse": "hurts", "no_detectable_gain": "no_detectable_effect"}
# Below either threshold, a surrogate that is fitted to pure noise too often appears predictive.
MIN_POLICY_COUNT = 20
MIN_R2 = 0.2
MAX_EXPLAINED_POLICY_COUNT = 80


def compute_knockout_costs(
    cell: Cell,
    champion_scores: Array,
    knockout_scores: Mapping[str, Array],
    failure_counts: list[int],
    images_seen: int,
    weights: Array | None = None,
) -> pd.DataFrame:
    """Tests a champion against every copy of it that lacks one operator, with Holm's correction over those.

    Args:
        cell: The champion's cell.
        champion_scores: The champion's unit scores, of shape seeds × units.
        knockout_scores: By operator, the unit scores of the champion without that operator.
        failure_counts: For every operator, the number of trials of both arms that collapsed or diverged.
        images_seen: Length of one pretraining, in images.
        weights: Relative weight of every unit. None means equal weights.

    Returns:
        The cell's rows of knockouts.csv. `cost` is the score lost without the operator, in percentage points.
    """
    comparisons = pd.DataFrame(
        [(*cell, operator, images_seen) for operator in knockout_scores],
        columns=[*CELL_COLUMNS, "operator", "images_seen"],
    )
    gains = [estimate_gain(champion_scores, scores, weights) for scores in knockout_scores.values()]
    table = tabulate_gains(comparisons, gains, verdict_names=KNOCKOUT_VERDICTS)
    table = table.rename(columns={"gain": "cost"}).drop(columns=["detectable_gain", "p_seeds"])
    return table.assign(failures=failure_counts)


def compute_fitness_noise(retests: pd.DataFrame, cells: Iterable[Cell], objective: str) -> pd.DataFrame:
    """Estimates the test-retest reliability of the search's objective, from policies scored on two seeds.

    `noise` is the standard deviation of one score, in percentage points: that of the difference between the
    two scores, divided by √2. `retest_correlation` is Spearman's rank correlation between the two scores, and
    `p` is its one-sided p-value under the t approximation.

    Args:
        retests: The rows of retests.csv. Only those with the status `ok` count.
        cells: The cells to tabulate.
        objective: The column that the search maximized: `fitness` or `smoothed`.

    Returns:
        The rows of noise.csv. The estimates are NaN for a cell with fewer than MIN_RETEST_COUNT policies.
    """
    successful_rows = retests[retests["status"] == "ok"]
    rows_by_cell = dict(iter(successful_rows.groupby(CELL_COLUMNS)))
    return pd.DataFrame(
        cell._asdict() | _estimate_cell_noise(rows_by_cell.get(cell, successful_rows[:0]), objective)
        for cell in cells
    )


def _estimate_cell_noise(retests: pd.DataFrame, objective: str) -> dict[str, Any]:
    scores, retest_scores = retests[objective], retests[f"retest_{objective}"]
    policy_count, budget = len(retests), retests["budget"].max()
    noise = correlation = p_value = math.nan
    sentence = "Too few policies trained well to measure the fitness's noise."
    if policy_count >= MIN_RETEST_COUNT:
        # An offset that a seed adds to all of its scores does not change this standard deviation.
        noise = (scores - retest_scores).std() / math.sqrt(2)
        # Without ranks, a single outlier among equivalent policies would give a high correlation.
        has_variance = scores.std() * retest_scores.std() > 0
        correlation = scores.rank().corr(retest_scores.rank()) if has_variance else 0
        dof = policy_count - 2
        p_value = stdtr(dof, -correlation * math.sqrt(dof / max(1 - correlation**2, 1e-12)))
        evidence = (
            f"after {budget:.0%} of a training, the ranks of {policy_count} policies on two seeds "
            f"correlate {correlation:.2f}, and a score's noise is {noise:.2f} points"
        )
        sentence = f"The search could tell policies apart: {evidence}."
        if p_value >= ALPHA:
            sentence = (
                f"The search could not tell policies apart: {evidence}. Its ranking may be luck; "
                "longer trainings or more labeled images would help."
            )
    return {
        "policies": policy_count,
        "budget": budget,
        "noise": noise,
        "retest_correlation": correlation,
        "p": p_value,
        "tells_apart": bool(p_value < ALPHA),
        "sentence": sentence,
    }


@threadpool_limits.wrap(1)  # type: ignore[untyped-decorator]  # The job holds one core.
def compute_shap_values(evaluations: pd.DataFrame, objective: str) -> dict[str, pd.DataFrame]:
    """Fits a surrogate to every cell's evaluations, and attributes its predictions to the operators.

    Args:
        evaluations: The rows of evaluations.csv. Only those with the status `ok` count.
        objective: The column to predict: `fitness` or `smoothed`.

    Returns:
        The tables `shap_models` and `shap`, by name. The second has SHAP values in percentage points,
        for up to MAX_EXPLAINED_POLICY_COUNT policies of every cell whose cross-validated R² reaches MIN_R2.
    """
    model_rows, shap_rows = [], []
    for cell, rows in evaluations.groupby(CELL_COLUMNS, sort=False):
        trials = rows[rows["status"] == "ok"].drop_duplicates(["policy", "seed", "budget"])
        policy_indices, policies = trials["policy"].factorize()
        r2 = math.nan
        if len(policies) >= MIN_POLICY_COUNT:
            magnitudes = compute_magnitudes(map(Policy.model_validate_json, policies))
            columns = (trials[name].to_numpy(float) for name in ("budget", "seed", objective))
            surrogate = Surrogate(Observations(magnitudes[policy_indices], *columns))
            r2 = surrogate.compute_cross_validated_r2()
        model_rows.append((*cell, len(policies), len(trials), r2, r2 >= MIN_R2))
        if r2 >= MIN_R2:
            explained_count = min(len(policies), MAX_EXPLAINED_POLICY_COUNT)
            explained_indices = np.linspace(0, len(policies) - 1, explained_count).astype(int)
            shap_values = surrogate.compute_shap_values(magnitudes[explained_indices])
            shap_rows += [
                (*cell, policies[index], operator, magnitudes[index, column], shap_values[row, column])
                for row, index in enumerate(explained_indices)
                for column, operator in enumerate(OPERATORS)
                if magnitudes[:, column].any()
            ]
    return {
        "shap_models": pd.DataFrame(
            model_rows, columns=[*CELL_COLUMNS, "policies", "trials", "r2", "predicts"]
        ),
        "shap": pd.DataFrame(shap_rows, columns=[*CELL_COLUMNS, "policy", "operator", "amount", "shap"]),
    }
