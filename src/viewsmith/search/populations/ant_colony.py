"""Continuous ant colony optimization (Arlidge, Roche and U, Algorithm 2)."""

import numpy as np

from viewsmith.core.storage import Array
from viewsmith.search.populations.mutation import add_gaussian_noise

DEFAULT_LOCALITY = 0.03
# The factor by which the weight of an archived solution decays per generation (pheromone evaporation).
ARCHIVE_DECAY = 0.3
ARCHIVE_SIZE = 16


class AntColonyOptimizer:
    """Samples each new member from a Gaussian around a parent, drawn by rank or from an archive.

    Attributes:
        members: Members × parameters: the generation to score next.
        finalists: The archive: the best member of each recent generation, with the latest first.
    """

    def __init__(
        self, members: Array, random: np.random.Generator, locality: float = DEFAULT_LOCALITY
    ) -> None:
        """Creates the optimizer.

        Args:
            members: Members × parameters: the initial population.
            random: The random number generator.
            locality: The standard deviation of the Gaussian that weights parents by rank, as a fraction of
                the population size (q in Socha and Blum). A smaller value favors the best members more.
        """
        self.members, self._random, self._locality = members, random, locality
        self.elites = members[:0]

    def run_generation(self, losses: Array, step_size: float) -> None:
        """Archives the best member, and replaces `members` with the next generation.

        Args:
            losses: The loss of each current member.
            step_size: The standard deviation of a child around its parent.
        """
        member_count, ranking = len(losses), np.argsort(losses, kind="stable")
        rank_weights = np.exp(-0.5 * (np.arange(member_count) / (self._locality * member_count)) ** 2)
        weights = np.concatenate([rank_weights, ARCHIVE_DECAY ** np.arange(1, len(self.elites) + 1)])
        drawn_ranks = self._random.choice(len(weights), member_count, p=weights / weights.sum())
        parent_indices = np.concatenate([ranking, np.arange(member_count, len(weights))])[drawn_ranks]
        parents = np.concatenate([self.members, self.elites])[parent_indices]
        self.elites = np.concatenate([self.members[ranking[:1]], self.elites[: ARCHIVE_SIZE - 1]])
        self.members = add_gaussian_noise(parents, step_size, self._random)
