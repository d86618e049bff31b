"""A vectorized genetic algorithm on real vectors. DEAP's operators would loop over the genes in Python."""

import numpy as np

from viewsmith.core.storage import Array
from viewsmith.search.populations.mutation import add_gaussian_noise

TOURNAMENT_SIZE = 4
ELITE_COUNT = 2


class GeneticOptimizer:
    """Applies tournament selection, blend crossover, Gaussian mutation and elitism.

    Attributes:
        members: Members × parameters: the generation to score next.
        finalists: The elites of the last scored generation, with the best first.
    """

    def __init__(self, members: Array, random: np.random.Generator) -> None:
        """Creates the optimizer.

        Args:
            members: Members × parameters: the initial population.
            random: The random number generator.
        """
        self.members, self._random = members, random
        self.elites = members[:0]

    def run_generation(self, losses: Array, step_size: float) -> None:
        """Replaces `members` with the elites and their generation's offspring.

        Args:
            losses: The loss of each current member.
            step_size: The standard deviation of the mutation.
        """
        member_count, ranking = len(losses), np.argsort(losses, kind="stable")
        contestant_ranks = self._random.integers(member_count, size=(TOURNAMENT_SIZE, 2, member_count))
        first_parents, second_parents = self.members[ranking[contestant_ranks.min(axis=0)]]
        blend_weights = self._random.random((member_count, 1), first_parents.dtype)
        children = first_parents + blend_weights * (second_parents - first_parents)
        self.elites = self.members[ranking[:ELITE_COUNT]]
        self.members = add_gaussian_noise(children, step_size, self._random)
        self.members[:ELITE_COUNT] = self.elites
