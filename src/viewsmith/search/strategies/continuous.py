"""The strategies `caco` and `nsga2`, which run a population optimizer on policy vectors."""

from typing import Any

import numpy as np

from viewsmith.augment.magnitudes import compute_strengths
from viewsmith.core.storage import Array
from viewsmith.search.populations.ant_colony import AntColonyOptimizer
from viewsmith.search.populations.mutation import interpolate_step_size
from viewsmith.search.populations.nsga2 import Nsga2Optimizer
from viewsmith.search.space import ABSENT
from viewsmith.search.strategy import Candidate, Strategy

# A policy search has few and small generations, so these explore more than the optimizers' defaults.
STEP_SIZE_RANGE = (0.2, 0.1)
LOCALITY = 0.15
DISTRIBUTION_INDEX = 3
COORDINATE_BOUNDS = (2 * ABSENT, 1.0)


class _VectorStrategy(Strategy):
    """Starts from the starting recipes and random policies, and decodes vectors to candidates."""

    _optimizer: AntColonyOptimizer | Nsga2Optimizer

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._initial_vectors = np.array(self.draw_initial_vectors(self.search.population), float)
        self._generator = np.random.default_rng(self.random.getrandbits(64))
        self._candidates: list[Candidate] = []

    def ask(self, left: float) -> list[Candidate]:
        # Decoding the vectors of the starting recipes would only approximate them.
        starts = [] if self._candidates else self.starts
        self._candidates = starts + list(map(self._decode_vector, self._optimizer.members[len(starts) :]))
        return self._candidates

    def _decode_vector(self, vector: Array) -> Candidate:
        coordinates = vector.clip(max=1)
        if self.space.length:  # the largest coordinates become the genes
            ranks = (-vector).argsort(kind="stable").argsort()
            coordinates = np.where(ranks < self.space.length, coordinates.clip(min=0), ABSENT)
        return Candidate(self.method, self.space.decode_policy(coordinates.tolist(), self.default))


class AntColonyStrategy(_VectorStrategy):
    """Runs the ant colony optimizer, with a step size that shrinks as the budget is spent."""

    description = "continuous ant colony optimization"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._optimizer: AntColonyOptimizer = AntColonyOptimizer(
            self._initial_vectors, self._generator, LOCALITY
        )
        self._remaining_budgets: list[float] = []

    def ask(self, left: float) -> list[Candidate]:
        self._remaining_budgets.append(left)
        return super().ask(left)

    def tell(self, fitnesses: list[float | None]) -> None:
        progress = 1 - self._remaining_budgets[-1] / self._remaining_budgets[0]
        step_size = interpolate_step_size(STEP_SIZE_RANGE, progress)
        self._optimizer.run_generation(_convert_to_losses(fitnesses), step_size)
        self._optimizer.members = self._optimizer.members.clip(*COORDINATE_BOUNDS)


class Nsga2Strategy(_VectorStrategy):
    """Runs NSGA-II to maximize the fitness and minimize the strength of policies."""

    description = "NSGA-II on fitness and strength"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._optimizer: Nsga2Optimizer = Nsga2Optimizer(
            self._initial_vectors, self._generator, COORDINATE_BOUNDS, DISTRIBUTION_INDEX
        )

    def tell(self, fitnesses: list[float | None]) -> None:
        strengths = compute_strengths(candidate.policy for candidate in self._candidates)
        # A failed candidate gets the maximum strength, so that it is the worst in both objectives.
        max_strength = len(self.space.ranges) + len(self.space.pinned)
        strengths[[fitness is None for fitness in fitnesses]] = max_strength
        self._optimizer.run_generation(np.column_stack([_convert_to_losses(fitnesses), strengths]))


def _convert_to_losses(fitnesses: list[float | None]) -> Array:
    """Negates the fitnesses. A failed training counts as a fitness of 0."""
    return np.array([-(fitness or 0) for fitness in fitnesses])
