"""Paired tests of one arm against another, with both the seeds and the scored images as random samples."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr  # Importing scipy.stats takes a second.

from viewsmith.analysis.uncertainty import estimate_uncertainty
from viewsmith.core.storage import Array

ALPHA = 0.05
POWER = 0.8
MAX_GAIN = 100
# `detectable_gain` × √(image count), measured with five seeds on a few hundred held-out images of flowers.
DETECTABLE_GAIN_SCALE = 85


class Gain(NamedTuple):
    """The result of a paired test. With a single seed, all fields but `gain` are NaN.

    Attributes:
        gain: Mean score of the arm minus that of the baseline arm, in percentage points.
        ci_low: Lower end of the 95% confidence interval of `gain`.
        ci_high: Upper end of that interval.
        detectable_gain: True gain, in percentage points, that the test detects with probability POWER.
        p_seeds: Two-sided p-value of a paired t-test over the seeds, which treats the images as fixed.
        p: Two-sided p-value that corresponds to the interval, before any correction for multiple tests.
    """

    gain: float
    ci_low: float = math.nan
    ci_high: float = math.nan
    detectable_gain: float = math.nan
    p_seeds: float = math.nan
    p: float = math.nan


def estimate_gain(unit_scores: Array, baseline_scores: Array, weights: Array | None = None) -> Gain:
    """Estimates the mean paired difference between two arms, and tests it against 0.

    The estimate is the mean over the seeds of the weighted mean over the units. Its interval comes from
    `Uncertainty.compute_margin`.

    Args:
        unit_scores: Scores from 0 to 1 of the arm under test, of shape seeds × units.
        baseline_scores: Scores of the baseline arm on the same seeds and units, or an array that broadcasts
            to that shape.
        weights: Relative weight of every unit. None means equal weights.

    Returns:
        The gain with its interval and p-values. With a single unit, the interval is ±MAX_GAIN and `p` is 1.
    """
    differences, weights = _compute_differences(unit_scores, baseline_scores, weights)
    gain = float((differences @ weights).mean())
    seed_count, unit_count = differences.shape
    if seed_count < 2:
        return Gain(gain)
    if unit_count < 2:
        return Gain(gain, -MAX_GAIN, MAX_GAIN, MAX_GAIN, p=1)
    uncertainty = estimate_uncertainty(differences, weights)
    margin = uncertainty.compute_margin(ALPHA)
    return Gain(
        gain=gain,
        ci_low=max(gain - margin, min(gain, -MAX_GAIN)),
        ci_high=min(gain + margin, max(gain, MAX_GAIN)),
        detectable_gain=margin + uncertainty.compute_margin(2 * (1 - POWER)),
        p_seeds=compute_t_test_p_value(gain, math.sqrt(uncertainty.seed_variance), uncertainty.seed_dof),
        p=uncertainty.compute_p_value(gain),
    )


def compute_unit_margin(unit_scores: Array, baseline_scores: Array, weights: Array | None = None) -> float:
    """Computes the part of the 95% interval's half-width that the finite number of units causes.

    Args:
        unit_scores: Scores from 0 to 1 of the arm under test, of shape seeds × units, with two or more seeds.
        baseline_scores: Scores of the baseline arm on the same seeds and units.
        weights: Relative weight of every unit. None means equal weights.

    Returns:
        The margin in percentage points, or MAX_GAIN for a single unit.
    """
    differences, weights = _compute_differences(unit_scores, baseline_scores, weights)
    if len(weights) < 2:
        return MAX_GAIN
    return estimate_uncertainty(differences, weights).compute_unit_margin(ALPHA)


def _compute_differences(
    unit_scores: Array, baseline_scores: Array, weights: Array | None
) -> tuple[Array, Array]:
    """Returns the paired differences in percentage points, and unit weights that sum to 1."""
    weights = np.ones(unit_scores.shape[1]) if weights is None else weights
    return 100 * (unit_scores.astype(float) - baseline_scores), weights / weights.sum()


def compute_t_test_p_value(difference: float, standard_error: float, dof: float) -> float:
    """Computes the two-sided p-value of Student's t-test.

    Args:
        difference: Estimated difference, which is 0 under the null hypothesis.
        standard_error: Standard error of `difference`. If it is 0, any nonzero difference has p = 0.
        dof: Degrees of freedom of `standard_error`.
    """
    if standard_error == 0:
        return 1.0 if difference == 0 else 0.0
    return float(2 * stdtr(dof, -abs(difference) / standard_error))


def adjust_p_values(p_values: pd.Series) -> pd.Series:
    """Applies Holm's step-down correction, which controls the family-wise error rate.

    Args:
        p_values: P-values of one family of tests. A NaN does not count as a test.

    Returns:
        The adjusted p-values, with the index and the NaNs of `p_values`.
    """
    ascending = p_values.dropna().sort_values()
    return (ascending * np.arange(len(ascending), 0, -1)).cummax().clip(upper=1).reindex(p_values.index)


def tabulate_gains(
    comparisons: pd.DataFrame,
    gains: Iterable[Gain],
    p_factors: Sequence[float] | float = 1,
    verdict_names: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Tabulates one family of tests, and decides their verdicts at the level ALPHA after Holm's correction.

    Args:
        comparisons: The leading columns, which identify the tests. It has one row per gain.
        gains: The results of the tests.
        p_factors: Factor on every p-value, or one factor per test. It applies before Holm's correction.
        verdict_names: Replacements for the names of the verdicts. None keeps all names.

    Returns:
        The columns of `comparisons`, the fields of `Gain`, `p_adjusted` and `verdict`. The verdict is
        `better`, `worse`, `no_detectable_gain`, or `untested` if the test has no p-value.
    """
    table = comparisons.join(pd.DataFrame(list(gains), comparisons.index, Gain._fields, dtype=float))
    table["p_adjusted"] = adjust_p_values(table["p"] * p_factors)
    conditions = [table["p"].isna(), table["p_adjusted"] >= ALPHA, table["gain"] > 0]
    table["verdict"] = np.select(conditions, ["untested", "no_detectable_gain", "better"], "worse")
    return table.replace({"verdict": verdict_names}) if verdict_names else table


def stack_scores_by_arm(
    trials: pd.DataFrame, arms: pd.Series, trial_scores: Sequence[Array]
) -> dict[Any, Array]:
    """Stacks the unit scores of every arm's trials in the order of their seeds, which pairs the arms.

    Args:
        trials: One row per trial, with the column `seed`. Its index holds indices into `trial_scores`.
        arms: The arm of every row of `trials`.
        trial_scores: One array of shape (units,) per trial.

    Returns:
        By arm, a float array of shape seeds × units.
    """
    return {
        arm: np.stack([trial_scores[index] for index in arm_trials.sort_values("seed").index]).astype(float)
        for arm, arm_trials in trials.groupby(arms)
    }


def estimate_required_label_count(gain: float) -> int:
    """Estimates how many labeled test images five seeds need to detect a gain, rounded to hundreds.

    Args:
        gain: The true gain in percentage points.
    """
    return int(round((DETECTABLE_GAIN_SCALE / gain) ** 2, -2))
