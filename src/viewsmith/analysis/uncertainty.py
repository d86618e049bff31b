"""The margin of error of a mean over seeds × sampling units, where both are random samples."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit  # Importing scipy.stats takes a second.

from viewsmith.core.storage import Array

MIN_P_VALUE = 1e-30


class Uncertainty(NamedTuple):
    """Three estimates of the variance of a mean, in the squared units of that mean.

    Attributes:
        seed_variance: The estimate from the means of the seeds.
        unit_variance: The estimate from the means of the sampling units.
        residual_variance: The estimate from the residuals. Both other estimates include this variance.
        seed_dof: Degrees of freedom of `seed_variance`.
        unit_dof: Degrees of freedom of `unit_variance`. With unequal weights, it need not be an integer.
    """

    seed_variance: float
    unit_variance: float
    residual_variance: float
    seed_dof: float
    unit_dof: float

    def compute_unit_margin(self, alpha: float) -> float:
        """Computes t·√unit_variance, which is the part of the margin that the finite number of units causes.

        Args:
            alpha: The two-sided error rate.
        """
        return math.sqrt(_compute_squared_margin(self.unit_variance, self.unit_dof, alpha))

    def compute_margin(self, alpha: float) -> float:
        """Computes the half-width of the confidence interval of the mean.

        The half-width is √(t²·unit_variance + max(0, t²·seed_variance − t²·residual_variance)). Every
        variance has its own t quantile, as in Banerjee's interval. Satterthwaite's pooled degrees of freedom
        are highest when a few seeds agree by chance, so that its intervals have too little coverage.

        Args:
            alpha: The two-sided error rate, such as 0.05 for a 95% interval.
        """
        seed_term = _compute_squared_margin(self.seed_variance, self.seed_dof, alpha)
        residual_term = _compute_squared_margin(self.residual_variance, self.seed_dof * self.unit_dof, alpha)
        return math.sqrt(self.compute_unit_margin(alpha) ** 2 + max(0, seed_term - residual_term))

    def compute_p_value(self, mean: float) -> float:
        """Computes the two-sided p-value, as the error rate at which the confidence interval ends at 0.

        Args:
            mean: The center of the interval.

        Returns:
            A p-value from MIN_P_VALUE to 1.
        """
        if abs(mean) <= self.compute_margin(1):
            return 1.0
        if abs(mean) >= self.compute_margin(MIN_P_VALUE):
            return MIN_P_VALUE
        return math.exp(
            brentq(lambda log_p: self.compute_margin(math.exp(log_p)) - abs(mean), math.log(MIN_P_VALUE), 0)
        )


def estimate_uncertainty(differences: Array, weights: Array) -> Uncertainty:
    """Estimates the variance of the mean by a two-way analysis, with seeds and units as random effects.

    The unit variance is the cluster-robust CR2 estimator, which allows every unit its own variance, with
    Bell and McCaffrey's degrees of freedom.

    Args:
        differences: Paired differences of shape seeds × units, with two or more seeds and two or more units.
        weights: Weight of every unit in the mean. The weights sum to 1.
    """
    seed_count = len(differences)
    seed_means, unit_means = differences @ weights, differences.mean(axis=0)
    deviations = unit_means - seed_means.mean()
    residuals = differences - seed_means[:, None] - deviations
    # CR2 corrects for leverage: a unit with a large weight moves the mean, which shrinks its own deviation.
    squared_weight_sum = weights @ weights
    cr2_factors = weights**2 / (1 - 2 * weights + squared_weight_sum)
    # A few units can agree by chance, so the largest weight times the largest difference is a lower bound.
    min_unit_variance = (weights.max() * np.abs(differences).max()) ** 2
    unit_variance = max(cr2_factors @ deviations**2, min_unit_variance)
    residual_variance = (residuals**2 @ cr2_factors).sum() / (seed_count * (seed_count - 1))
    # The closed form of Bell and McCaffrey's formula. Equal weights give the number of units minus 1.
    offsets = squared_weight_sum / 2 - weights
    trace = cr2_factors**2 @ (1 + 4 * offsets)
    trace += 2 * cr2_factors.sum() * (cr2_factors @ offsets**2) + 2 * (cr2_factors @ offsets) ** 2
    return Uncertainty(
        seed_variance=seed_means.var(ddof=1) / seed_count,
        unit_variance=unit_variance,
        residual_variance=min(residual_variance, unit_variance),
        seed_dof=seed_count - 1,
        unit_dof=squared_weight_sum**2 / trace,
    )


def _compute_squared_margin(variance: float, dof: float, alpha: float) -> float:
    """Returns t²·variance, where t is the two-sided quantile of Student's t-distribution."""
    return 0.0 if alpha >= 1 else float(stdtrit(dof, alpha / 2) ** 2 * variance)
