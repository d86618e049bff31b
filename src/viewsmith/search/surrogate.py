"""A Gaussian process that predicts fitness from a policy and from the completed fraction of its training.

The kernel is a product with one factor per operator, 1 − w + w · s, where s is the similarity of the
operator's magnitudes in two policies. Small weights w make the operators' effects additive, and large ones
let them interact, so the model can be fitted to few trials.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.special import expit

from viewsmith.core.catalog import OPERATORS
from viewsmith.core.storage import Array

# The hyperparameters are fitted to at most this many observations, and then used with all of them.
MAX_HYPERPARAMETER_FIT_ROWS = 160
# Each combination of seed and budget has its own fitness offset, with this wide prior variance.
OFFSET_VARIANCE = 25
# The correlation between the noise terms of one training at two rungs.
RUNG_NOISE_CORRELATION = 0.3
# The mean and standard deviation of each hyperparameter's normal prior, for standardized fitness. The entry
# of an operator is for the logit of its weight.
PRIORS = {
    "log_amplitude": (0.7, 0.7),
    "log_noise_std": (-1.0, 0.7),
    "log_operator_length_scale": (math.log(0.5), 0.3),
    "log_budget_length_scale": (math.log(3), 0.4),
    "budget_exponent": (0.15, 0.15),
} | dict.fromkeys(OPERATORS, (-2.8, 1.0))
PRIOR_MEANS, PRIOR_STDS = np.array(list(PRIORS.values())).T


class Observations(NamedTuple):
    """The training data of the Gaussian process, with one row per scored trial.

    Attributes:
        magnitudes: Trials × operators, as `compute_magnitudes` returns them.
        budgets: The fraction of the training schedule after which each trial was scored.
        seeds: The seed of each trial.
        fitnesses: The fitness of each trial.
    """

    magnitudes: Array
    budgets: Array
    seeds: Array
    fitnesses: Array

    def select_rows(self, indices: Array) -> "Observations":
        """Selects a subset of the trials.

        Args:
            indices: The row indices of the trials.
        """
        return Observations(*(column[indices] for column in self))

    @property
    def same_offset_mask(self) -> Array:
        """Trials × trials: whether two trials have the same seed and budget, and so the same offset."""
        return (self.seeds[:, None] == self.seeds) & (self.budgets[:, None] == self.budgets)

    @property
    def policy_indices(self) -> Array:
        """For each trial, the index of its policy among the distinct rows of `magnitudes`."""
        return np.unique(self.magnitudes, axis=0, return_inverse=True)[1].ravel()

    @property
    def noise_correlation(self) -> Array:
        """Trials × trials: the correlation matrix of the noise. Only rungs of one training are correlated."""
        policy_indices = self.policy_indices
        is_same_training = (policy_indices[:, None] == policy_indices) & (self.seeds[:, None] == self.seeds)
        identity = np.eye(len(is_same_training))
        return RUNG_NOISE_CORRELATION * is_same_training + (1 - RUNG_NOISE_CORRELATION) * identity


class _Kernel:
    """The covariance function, for hyperparameters in the order of `PRIORS`."""

    def __init__(self, hyperparameters: Array) -> None:
        scales = np.exp(hyperparameters[:4])
        self.amplitude, self.noise_std, self.operator_length_scale, self.budget_length_scale = scales
        self.budget_exponent, self.operator_weights = hyperparameters[4], expit(hyperparameters[5:])

    def __call__(
        self, magnitudes: Array, budgets: Array, other_magnitudes: Array, other_budgets: Array
    ) -> Array:
        covariance = self.compute_budget_factor(budgets, other_budgets)
        for column in range(len(self.operator_weights)):
            covariance *= self.compute_operator_factor(column, magnitudes, other_magnitudes)
        return covariance

    def compute_operator_factor(self, column: int, magnitudes: Array, other_magnitudes: Array) -> Array:
        """Computes the factor of the operator in `column`, for all pairs of rows."""
        # Most magnitudes are 0, so it is faster to compute only the distinct ones.
        distinct_values, indices = np.unique(magnitudes[:, column], return_inverse=True)
        distances = (distinct_values[:, None] - other_magnitudes[:, column]) / self.operator_length_scale
        similarities = np.exp(-0.5 * distances**2)
        return (1 + self.operator_weights[column] * (similarities - 1))[indices]

    def compute_budget_factor(self, budgets: Array, other_budgets: Array) -> Array:
        """Computes the factor by which effects grow with the budget, and decorrelate between budgets."""
        log_budgets, other_log_budgets = np.log(budgets)[:, None], np.log(other_budgets)
        distances = (log_budgets - other_log_budgets) / self.budget_length_scale
        log_growth = self.budget_exponent * (log_budgets + other_log_budgets)
        return self.amplitude**2 * np.exp(log_growth - 0.5 * distances**2)

    def add_noise(self, signal_covariance: Array, observations: Observations) -> Array:
        """Adds the covariances of the offsets and of the noise to that of the signal."""
        return (
            signal_covariance
            + OFFSET_VARIANCE * observations.same_offset_mask
            + self.noise_std**2 * observations.noise_correlation
        )


class Surrogate:
    """A fitted Gaussian process.

    Its predictions are for full trainings, in fitness points relative to the average observed policy.
    """

    def __init__(self, observations: Observations) -> None:
        """Fits the hyperparameters by maximizing their posterior, and conditions on the observations.

        Args:
            observations: At least one scored trial, with finite fitnesses.
        """
        same_offset = observations.same_offset_mask
        centered = observations.fitnesses - same_offset @ observations.fitnesses / same_offset.sum(axis=1)
        self._fitness_std = max(centered.std(), 1e-6)
        self._observations = observations = observations._replace(fitnesses=centered / self._fitness_std)
        self._kernel = _Kernel(_fit_hyperparameters(observations))
        inputs = observations.magnitudes, observations.budgets
        covariance = self._kernel.add_noise(self._kernel(*inputs, *inputs), observations)
        self._cholesky = cho_factor(covariance, lower=True)
        self._coefficients = cho_solve(self._cholesky, observations.fitnesses)
        self._mean_prediction = self._predict_standardized(observations.magnitudes).mean()

    def predict_fitnesses(self, magnitudes: Array) -> Array:
        """Computes the posterior mean of each policy's fitness.

        Args:
            magnitudes: Policies × operators.
        """
        return self._fitness_std * (self._predict_standardized(magnitudes) - self._mean_prediction)

    def compute_covariance(self, magnitudes: Array) -> Array:
        """Computes the posterior covariance of the fitnesses, as a matrix of policies × policies.

        Args:
            magnitudes: Policies × operators.
        """
        budgets = np.ones(len(magnitudes))
        cross_covariance = self._compute_cross_covariance(magnitudes)
        whitened = solve_triangular(self._cholesky[0], cross_covariance.T, lower=True)
        prior_covariance = self._kernel(magnitudes, budgets, magnitudes, budgets)
        return self._fitness_std**2 * (prior_covariance - whitened.T @ whitened)

    def compute_cross_validated_r2(self) -> float:
        """Computes R² in a cross-validation that leaves out all trials of one policy at a time.

        Returns:
            The explained fraction of the variance that remains after subtracting the offsets of seeds and
            budgets, or NaN if none remains.
        """
        observations, residuals = self._observations, []
        precision = cho_solve(self._cholesky, np.eye(len(observations.budgets)))
        # The residual of a trial that shares its offset with no other measures only that offset.
        shares_offset = observations.same_offset_mask.sum(axis=1) > 1
        policy_indices = observations.policy_indices
        for policy_index in range(policy_indices.max() + 1):
            rows = np.flatnonzero(policy_indices == policy_index)
            fold_residuals = np.linalg.solve(precision[np.ix_(rows, rows)], self._coefficients[rows])
            residuals += list(fold_residuals[shares_offset[rows]])
        sum_of_squares = np.square(observations.fitnesses).sum()
        return float(1 - np.square(residuals).sum() / sum_of_squares) if sum_of_squares > 1e-9 else math.nan

    def compute_shap_values(self, magnitudes: Array) -> Array:
        """Computes exact Shapley values, with each operator's background drawn from the observed policies.

        The Shapley value of a factor in a product is the integral of a polynomial, which Gauss-Legendre
        quadrature computes exactly.

        Args:
            magnitudes: Policies × operators.

        Returns:
            Policies × operators: each operator's contribution to the prediction, in fitness points.
        """
        kernel, columns = self._kernel, range(magnitudes.shape[1])
        observed = self._observations.magnitudes
        background_factors = np.stack(
            [kernel.compute_operator_factor(column, observed, observed).mean(0) for column in columns]
        )
        policy_factors = np.stack(
            [kernel.compute_operator_factor(column, magnitudes, observed) for column in columns], 1
        )
        budget_factors = kernel.compute_budget_factor(np.ones(1), self._observations.budgets)[0]
        coefficients = self._fitness_std * self._coefficients * budget_factors
        nodes, node_weights = np.polynomial.legendre.leggauss(len(columns) // 2 + 1)
        shap_values = []
        for differences in policy_factors - background_factors:
            factors = background_factors + (nodes[:, None, None] + 1) / 2 * differences
            other_factors = np.tensordot(node_weights / 2, factors.prod(axis=1, keepdims=True) / factors, 1)
            shap_values.append(differences * other_factors @ coefficients)
        return np.array(shap_values)

    def _predict_standardized(self, magnitudes: Array) -> Array:
        return self._compute_cross_covariance(magnitudes) @ self._coefficients

    def _compute_cross_covariance(self, magnitudes: Array) -> Array:
        """Computes the covariance between full trainings of the given policies and the observations."""
        observations, budgets = self._observations, np.ones(len(magnitudes))
        return self._kernel(magnitudes, budgets, observations.magnitudes, observations.budgets)


def _fit_hyperparameters(observations: Observations) -> Array:
    row_count = len(observations.fitnesses)
    rows = np.linspace(0, row_count - 1, min(row_count, MAX_HYPERPARAMETER_FIT_ROWS)).astype(int)
    return minimize(
        compute_negative_log_posterior,
        PRIOR_MEANS,
        args=(observations.select_rows(rows),),
        method="L-BFGS-B",
        jac=True,
        bounds=[(mean - 4 * std, mean + 4 * std) for mean, std in PRIORS.values()],
        options={"maxiter": 15},
    ).x


def compute_negative_log_posterior(hyperparameters: Array, observations: Observations) -> tuple[float, Array]:
    """Computes the objective that fitting the kernel minimizes.

    Args:
        hyperparameters: One value per entry of `PRIORS`.
        observations: The trials, with standardized fitnesses.

    Returns:
        The negative log posterior of `hyperparameters` up to a constant, and its gradient.
    """
    kernel, budgets, by_operator = _Kernel(hyperparameters), observations.budgets, observations.magnitudes.T
    weights, log_budgets = kernel.operator_weights, np.log(budgets)
    squared_distances = ((by_operator[:, :, None] - by_operator[:, None]) / kernel.operator_length_scale) ** 2
    similarities = np.exp(-0.5 * squared_distances)
    factors = 1 + weights[:, None, None] * (similarities - 1)
    signal_covariance = kernel.compute_budget_factor(budgets, budgets) * factors.prod(axis=0)
    cholesky = cho_factor(kernel.add_noise(signal_covariance, observations))
    coefficients = cho_solve(cholesky, observations.fitnesses)
    likelihood_term = observations.fitnesses @ coefficients / 2 + np.log(cholesky[0].diagonal()).sum()

    # Backpropagation: `grad_x` is the derivative of `likelihood_term` with respect to x. The derivative for
    # a similarity omits the operator's weight, which is applied below.
    grad_covariance = (cho_solve(cholesky, np.eye(len(budgets))) - np.outer(coefficients, coefficients)) / 2
    grad_log_signal = grad_covariance * signal_covariance
    grad_factors = grad_log_signal / factors
    grad_log_similarities = grad_factors * similarities
    grad_weights = grad_log_similarities.sum(axis=(1, 2)) - grad_factors.sum(axis=(1, 2))
    gradient = [
        2 * grad_log_signal.sum(),
        2 * kernel.noise_std**2 * (grad_covariance * observations.noise_correlation).sum(),
        weights @ np.einsum("dij,dij->d", grad_log_similarities, squared_distances),
        (grad_log_signal * ((log_budgets[:, None] - log_budgets) / kernel.budget_length_scale) ** 2).sum(),
        2 * grad_log_signal.sum(axis=0) @ log_budgets,
        *(weights * (1 - weights) * grad_weights),
    ]
    z_scores = (hyperparameters - PRIOR_MEANS) / PRIOR_STDS
    return likelihood_term + z_scores @ z_scores / 2, gradient + z_scores / PRIOR_STDS
