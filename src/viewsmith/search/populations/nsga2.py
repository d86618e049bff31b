"""NSGA-II (Deb et al. 2002) for two objectives, built from DEAP's operators."""

import math

import numpy as np
from deap import base, tools

from viewsmith.core.seeds import seed_global_random
from viewsmith.core.storage import Array

CROSSOVER_RATE = 0.9


class _Losses(base.Fitness):  # type: ignore[misc]
    weights = (-1.0, -1.0)


class _Individual(list[float]):
    def __init__(self, genes: Array, losses: Array) -> None:
        super().__init__(genes.tolist())
        self.fitness = _Losses(losses.tolist())


class Nsga2Optimizer:
    """Minimizes two losses by non-dominated sorting, simulated binary crossover and polynomial mutation.

    Attributes:
        members: Members × parameters: the generation to score next.
    """

    def __init__(
        self,
        members: Array,
        random: np.random.Generator,
        bounds: tuple[float, float],
        distribution_index: float = 20,
    ) -> None:
        """Creates the optimizer.

        Args:
            members: Members × parameters: the initial population.
            random: The random number generator.
            bounds: The lower and upper bound of every parameter.
            distribution_index: The η of crossover and mutation. A higher value keeps children closer to
                their parents.
        """
        self.members, self._random = members, random
        self._operator_arguments = distribution_index, *bounds
        self._survivors: list[_Individual] = []

    def run_generation(self, losses: Array) -> None:
        """Selects the survivors among the members and earlier survivors, and makes their offspring `members`.

        Args:
            losses: Members × 2: both losses of each current member.
        """
        member_count, parameter_count = self.members.shape
        individuals = [*self._survivors, *map(_Individual, self.members, losses)]
        self._survivors = tools.selNSGA2(individuals, member_count)
        with seed_global_random(int(self._random.integers(2**62))):
            # DEAP selects parents in multiples of four, and no more than there are individuals.
            parents = tools.selTournamentDCD(4 * self._survivors, 4 * math.ceil(member_count / 4))
            children = list(map(list, parents))
            for first_child, second_child in zip(children[::2], children[1::2], strict=True):
                if self._random.random() < CROSSOVER_RATE:
                    tools.cxSimulatedBinaryBounded(first_child, second_child, *self._operator_arguments)
            for child in children:
                tools.mutPolynomialBounded(child, *self._operator_arguments, indpb=1 / parameter_count)
        self.members = np.array(children[:member_count], self.members.dtype)

    def get_pareto_front(self) -> tuple[Array, Array]:
        """Returns the non-dominated survivors and their losses, in ascending order of the first loss."""
        losses = np.array([survivor.fitness.values for survivor in self._survivors])
        indices = find_pareto_front(losses)
        return np.array(self._survivors, self.members.dtype)[indices], losses[indices]


def find_pareto_front(losses: Array) -> Array:
    """Finds the non-dominated points of a minimization problem with two objectives.

    Args:
        losses: Points × 2.

    Returns:
        The row indices, in ascending order of the first loss. Of equal points, only one is included.
    """
    order = np.lexsort(losses.T[::-1])
    second_losses = losses[order, 1]
    return order[second_losses < np.minimum.accumulate(np.append(np.inf, second_losses))[:-1]]
