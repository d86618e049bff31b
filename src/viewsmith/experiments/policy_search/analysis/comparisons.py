"""Tests every cell's champion against the other arms of its confirmation and retraining."""

from collections.abc import Mapping, Sequence

import pandas as pd

from viewsmith.analysis.gains import estimate_gain, stack_scores_by_arm, tabulate_gains
from viewsmith.configuration.cells import CELL_COLUMNS, Cell
from viewsmith.core.storage import Array
from viewsmith.experiments.policy_search.analysis.repeated_tests import compute_repeat_factor

BASELINE_ARMS = ("default", "no_pretraining", "best_start")
LENGTH_COLUMNS = ["pretrain_epochs", "finetune_epochs"]

ScoresByCell = Mapping[Cell, Mapping[str, Array]]
"""By cell and arm, unit scores of shape seeds × units. The entry `weights` holds any unequal unit weights."""


def compare_arms(
    scores_by_cell: ScoresByCell, arm: str, baseline_arm: str, attempt_counts: Mapping[Cell, float]
) -> pd.DataFrame:
    """Tests one arm against another in every cell, with Holm's correction over the cells.

    Args:
        scores_by_cell: The unit scores of both arms.
        arm: The arm under test.
        baseline_arm: The arm to compare it with.
        attempt_counts: The result of `count_attempts`.

    Returns:
        One row per cell, with the columns of t_tests.csv.
    """
    return tabulate_gains(
        pd.DataFrame(list(scores_by_cell), columns=CELL_COLUMNS).assign(against=baseline_arm),
        [
            estimate_gain(scores[arm], scores[baseline_arm], scores.get("weights"))
            for scores in scores_by_cell.values()
        ],
        p_factors=[compute_repeat_factor(attempt_counts[cell]) for cell in scores_by_cell],
    )


def compute_t_tests(scores_by_cell: ScoresByCell, attempt_counts: Mapping[Cell, float]) -> pd.DataFrame:
    """Tests every champion against every baseline arm. Every baseline arm is its own family of tests.

    Args:
        scores_by_cell: The unit scores of the confirmation.
        attempt_counts: The result of `count_attempts`.

    Returns:
        The rows of t_tests.csv, ordered by cell.
    """
    confirmed_arms = next(iter(scores_by_cell.values()))
    tables = [
        compare_arms(scores_by_cell, "champion", baseline_arm, attempt_counts)
        for baseline_arm in BASELINE_ARMS
        if baseline_arm in confirmed_arms
    ]
    return pd.concat(tables).sort_index(kind="stable")


def compute_retraining_gains(
    retraining: pd.DataFrame,
    trial_scores: Sequence[Array],
    weights_by_dataset: Mapping[str, Array],
    attempt_counts: Mapping[Cell, float],
) -> pd.DataFrame:
    """Tests every champion against its default. Every pair of training lengths is its own family of tests.

    Args:
        retraining: The rows of retraining.csv.
        trial_scores: The unit scores of every row, of shape (units,).
        weights_by_dataset: The unit weights, for the datasets where they are unequal.
        attempt_counts: The result of `count_attempts`.

    Returns:
        The rows of retraining_gains.csv, ordered by cell.
    """
    tables = []
    for lengths, trials in retraining.reset_index(drop=True).groupby(LENGTH_COLUMNS):
        scores_by_cell = {
            Cell(*cell): stack_scores_by_arm(cell_trials, cell_trials["arm"], trial_scores)
            for cell, cell_trials in trials.groupby(CELL_COLUMNS, sort=False)
        }
        for cell, scores in scores_by_cell.items():
            if cell.dataset in weights_by_dataset:
                scores["weights"] = weights_by_dataset[cell.dataset]
        gains = compare_arms(scores_by_cell, "champion", "default", attempt_counts)
        tables.append(gains.assign(**dict(zip(LENGTH_COLUMNS, lengths, strict=True))))
    table = pd.concat(tables).sort_index(kind="stable")
    key_columns = [*CELL_COLUMNS, *LENGTH_COLUMNS]
    return table[[*key_columns, *table.columns.drop(key_columns)]]


def mark_proxy_verdicts(table: pd.DataFrame, uses_labels: bool) -> pd.DataFrame:
    """Replaces `better` by `better_on_proxy` for a label-free score, whose gain need not raise the accuracy.

    Args:
        table: A table with the column `verdict`.
        uses_labels: Whether the tested scores come from labels. If so, the table is returned unchanged.
    """
    return table if uses_labels else table.replace({"verdict": {"better": "better_on_proxy"}})
