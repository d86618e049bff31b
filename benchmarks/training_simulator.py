"""A regression model of real learning curves, on which a search takes seconds."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, VotingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from benchmarks.learning_curves import CURVES_DIRECTORY, parse_policy
from viewsmith.augment.policy import Policy
from viewsmith.core.catalog import OPERATORS
from viewsmith.core.storage import Array, read_table

SCORE_COLUMNS = ["fitness", "smoothed"]


class TrainingSimulator:
    """A weighted mean of extra trees and a Matérn Gaussian process.

    Both models and their features differ from the surrogate of `evolve`, which therefore has no advantage.

    Args:
        name: The name of a table in benchmarks/curves.
    """

    def __init__(self, name: str) -> None:
        self.curves = curves = read_table(CURVES_DIRECTORY / f"{name}.csv").query("status == 'ok'")
        policies = list(map(parse_policy, curves["operators"].fillna("")))
        self._inputs = _encode_policies(policies, curves["budget"])
        # Scores are centered per budget, because fewer policies were trained to the larger budgets.
        self._targets = curves[SCORE_COLUMNS] - curves.groupby("budget")[SCORE_COLUMNS].transform("median")
        self._models = {}
        for column in SCORE_COLUMNS:
            kernel = 1 * Matern(np.full(self._inputs.shape[1], 2.0), (0.5, 30), nu=2.5) + WhiteKernel(0.2)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                kernel = GaussianProcessRegressor(kernel).fit(self._inputs, self._targets[column]).kernel_
            process = GaussianProcessRegressor(kernel, optimizer=None)
            trees = ExtraTreesRegressor(50, min_samples_leaf=3, random_state=0)
            ensemble = VotingRegressor([("process", process), ("trees", trees)], weights=(3, 1))
            self._models[column] = ensemble.fit(self._inputs, self._targets[column])

    def predict_scores(
        self, policies: Sequence[Policy], budgets: Sequence[float], column: str = "fitness"
    ) -> Array:
        """Predicts noise-free scores, in points above the median at the same budget.

        Args:
            policies: The policies to score.
            budgets: Each policy's training length, as a fraction of the full schedule.
            column: One of `SCORE_COLUMNS`.
        """
        return self._models[column].predict(_encode_policies(policies, budgets)) if policies else np.empty(0)

    def compute_cross_validated_r2(self) -> float:
        """Computes R² on held-out policies. It is optimistic, because the kernel is fitted to all of them."""
        fitnesses = self._targets["fitness"]
        predictions = cross_val_predict(
            self._models["fitness"], self._inputs, fitnesses, groups=self.curves["number"], cv=GroupKFold(10)
        )
        return r2_score(fitnesses, predictions)


def _encode_policies(policies: Sequence[Policy], budgets: Sequence[float]) -> Array:
    inputs = np.zeros((len(policies), len(OPERATORS)))
    for row, policy in zip(inputs, policies, strict=True):
        for operator in policy.operators:
            spec = OPERATORS[operator.name]
            max_distance = max(spec.high - spec.neutral, spec.neutral - spec.low)
            strength = abs(operator.intensity - spec.neutral) / max_distance
            row[list(OPERATORS).index(operator.name)] = strength * operator.probability
    return np.column_stack([inputs, np.log(budgets) / 2])
