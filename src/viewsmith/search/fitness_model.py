"""Denoises the fitnesses that one search has measured, and screens untrained policies, with the surrogate."""

from collections.abc import Iterable, Mapping
from random import Random

import numpy as np
from threadpoolctl import threadpool_limits

from viewsmith.augment.magnitudes import compute_magnitudes
from viewsmith.augment.policy import Policy
from viewsmith.core.storage import Array
from viewsmith.search.strategy import Candidate
from viewsmith.search.surrogate import Observations, Surrogate

# Multiplies the posterior standard deviation in Thompson sampling. At 0, the choice would be greedy.
EXPLORATION_SCALE = 0.7
# A rung with fewer fitnesses has no reliable median, so its low outliers are not clipped.
MIN_COUNT_FOR_CLIPPING = 6


class FitnessModel:
    """Predicts the fitness of policies after a full training, from all trials of one search.

    Its linear algebra runs on one thread, so that rounding, and with it the course of the search, does not
    depend on the number of cores.

    Attributes:
        predicted_fitnesses: The prediction for each scored policy that has never failed, in fitness points
            relative to the average scored policy.
    """

    def __init__(self) -> None:
        self.predicted_fitnesses: dict[Policy, float] = {}
        self._measured_fitnesses: dict[Candidate, float | None] = {}
        self._surrogate: Surrogate | None = None

    def add_results(self, results: Iterable[tuple[Candidate, float | None]]) -> None:
        """Refits the surrogate to all results so far, and updates `predicted_fitnesses`.

        Args:
            results: Candidates with their measured fitness, or with None if the training failed.
        """
        measured = self._measured_fitnesses
        measured.update(results)
        failed_policies = {candidate.policy for candidate, fitness in measured.items() if fitness is None}
        scored_policies = dict.fromkeys(candidate.policy for candidate in measured)
        successful_policies = [policy for policy in scored_policies if policy not in failed_policies]
        if not successful_policies:
            self._surrogate, self.predicted_fitnesses = None, {}
            return
        with threadpool_limits(1):
            self._surrogate = Surrogate(_build_observations(measured))
            predictions = self._surrogate.predict_fitnesses(compute_magnitudes(successful_policies))
        self.predicted_fitnesses = dict(zip(successful_policies, predictions, strict=True))

    def select_policies(self, policies: list[Policy], count: int, random: Random) -> list[Policy]:
        """Selects policies by Thompson sampling: each is the best remaining one in a draw from the posterior.

        Args:
            policies: The distinct policies to choose from.
            count: The maximum number of policies to select.
            random: The random number generator.

        Returns:
            The selected policies. Without any successful trial, they are the first `count` of `policies`.
        """
        if not self._surrogate or len(policies) <= count:
            return policies[:count]
        magnitudes = compute_magnitudes(policies)
        noise = np.random.default_rng(random.getrandbits(64)).normal(size=(count, len(policies)))
        with threadpool_limits(1):
            covariance = self._surrogate.compute_covariance(magnitudes)
            cholesky = np.linalg.cholesky(covariance + 1e-6 * covariance.max() * np.eye(len(policies)))
            samples = self._surrogate.predict_fitnesses(magnitudes) + EXPLORATION_SCALE * noise @ cholesky.T
        selected_indices: list[int] = []
        for sample in samples:
            sample[selected_indices] = -np.inf
            selected_indices.append(int(sample.argmax()))
        return [policies[index] for index in selected_indices]

    def estimate_fitnesses(self, method: str) -> dict[Candidate, float]:
        """Shifts the predictions to the scale of the measured fitnesses of full trainings.

        Args:
            method: The name of the searched method.

        Returns:
            An estimate for the full training of each policy in `predicted_fitnesses`, or an empty dict if no
            full training has succeeded.
        """
        predictions = {Candidate(method, policy): value for policy, value in self.predicted_fitnesses.items()}
        residuals = [
            fitness - prediction
            for candidate, prediction in predictions.items()
            if (fitness := self._measured_fitnesses.get(candidate))
        ]
        if not residuals:
            return {}
        offset = float(np.mean(residuals))
        return {candidate: prediction + offset for candidate, prediction in predictions.items()}


def _build_observations(measured_fitnesses: Mapping[Candidate, float | None]) -> Observations:
    budgets = np.array([candidate.budget for candidate in measured_fitnesses])
    fitnesses = np.array(list(measured_fitnesses.values()), float)
    for budget in np.unique(budgets):
        fitnesses[budgets == budget] = _clip_low_outliers(fitnesses[budgets == budget])
    magnitudes = compute_magnitudes(candidate.policy for candidate in measured_fitnesses)
    return Observations(magnitudes, budgets, np.zeros(len(fitnesses)), fitnesses)


def _clip_low_outliers(fitnesses: Array) -> Array:
    """Raises very low fitnesses, and the NaNs of failed trials, to a floor.

    Their exact values matter little, and would dominate the differences among the good policies.
    """
    if np.isnan(fitnesses).all():
        return np.zeros_like(fitnesses)
    minimum, median, maximum = np.nanpercentile(fitnesses, [0, 50, 100])
    floor = median - 2 * (maximum - median) if len(fitnesses) >= MIN_COUNT_FOR_CLIPPING else minimum
    return np.fmax(fitnesses, floor)
