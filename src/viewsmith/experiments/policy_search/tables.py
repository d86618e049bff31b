"""Adapts the analyses of the policy search to the inputs that the output registry passes."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from viewsmith.analysis.inputs import read_table_with_unit_scores, read_unit_scores
from viewsmith.configuration.cells import Cell
from viewsmith.experiments.policy_search.analysis.comparisons import (
    compute_retraining_gains,
    compute_t_tests,
    mark_proxy_verdicts,
)
from viewsmith.experiments.policy_search.analysis.repeated_tests import count_attempts, tabulate_history
from viewsmith.experiments.policy_search.history import read_current_tests_and_history


def tabulate_t_tests(
    score_paths: Sequence[Path], test_paths: Sequence[Path], cells: Sequence[Cell], is_labeled: bool
) -> pd.DataFrame:
    """Tests each champion against every other arm of its confirmation.

    Args:
        score_paths: The file of image scores from the confirmation of each cell.
        test_paths: The champion test of each cell.
        cells: The cells.
        is_labeled: Whether the scores are based on labels.

    Returns:
        The table `t_tests`.
    """
    attempt_counts = count_attempts(*read_current_tests_and_history(test_paths))
    return mark_proxy_verdicts(
        compute_t_tests(read_unit_scores(cells, score_paths), attempt_counts), is_labeled
    )


def tabulate_retraining_gains(
    table_paths: Sequence[Path], score_paths: Sequence[Path], test_paths: Sequence[Path], is_labeled: bool
) -> pd.DataFrame:
    """Tests each champion against its default recipe at each retraining length.

    Args:
        table_paths: The table of each retraining job.
        score_paths: The file of image scores of each retraining job.
        test_paths: The champion test of each cell.
        is_labeled: Whether the scores are based on labels.

    Returns:
        The table `retraining_gains`.
    """
    attempt_counts = count_attempts(*read_current_tests_and_history(test_paths))
    gains = compute_retraining_gains(*read_table_with_unit_scores(table_paths, score_paths), attempt_counts)
    return mark_proxy_verdicts(gains, is_labeled)


def tabulate_champion_history(test_paths: Sequence[Path]) -> pd.DataFrame:
    """Lists every champion that was tested on the study's confirmation splits.

    Args:
        test_paths: The champion test of each cell.
    """
    return tabulate_history(*read_current_tests_and_history(test_paths))
