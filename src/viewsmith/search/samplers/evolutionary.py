"""Proposes policies by tournament selection, uniform crossover and mutation of policy vectors."""

from collections.abc import Mapping
from random import Random

from deap import tools

from viewsmith.augment.policy import Policy
from viewsmith.search.samplers.selection import build_scored_items, seed_deap
from viewsmith.search.space import ABSENT, PolicyVector, SearchSpace

PARENT_POOL_SIZE = 10
TOURNAMENT_SIZE = 3
CROSSOVER_RATE = 0.5
# Mutation is strong, because the fitness model discards poor offspring before they train.
MAX_MUTATION_COUNT = 4
MUTATION_STD = 0.15


class EvolutionarySampler:
    """Proposes offspring of the best policies so far."""

    def __init__(self, space: SearchSpace, default_policy: Policy, random: Random) -> None:
        """Creates the sampler.

        Args:
            space: The search space.
            default_policy: The method's default recipe, which provides what the genes leave open.
            random: The random number generator.
        """
        self._space, self._default_policy, self._random = space, default_policy, random

    def sample_policies(self, fitnesses: Mapping[Policy, float], count: int) -> list[Policy]:
        """Generates offspring.

        Args:
            fitnesses: The fitness of each possible parent. If it is empty, the offspring are random.
            count: The number of offspring to generate.

        Returns:
            The offspring without duplicates, so possibly fewer than `count`.
        """
        space = self._space
        if fitnesses:
            vectors = list(map(self._mutate_vector, self._recombine_parents(fitnesses, count)))
        else:
            vectors = [space.encode_genes(space.draw(self._random)) for _ in range(count)]
        return list(dict.fromkeys(space.decode_policy(vector, self._default_policy) for vector in vectors))

    def _recombine_parents(self, fitnesses: Mapping[Policy, float], count: int) -> list[PolicyVector]:
        """Selects `count` pairs of parents, and returns a crossover of each pair or its first parent."""
        space, children = self._space, []
        pool = tools.selBest(build_scored_items(fitnesses.items()), PARENT_POOL_SIZE)
        with seed_deap(self._random):
            winners = tools.selTournament(pool, 2 * count, TOURNAMENT_SIZE)
            parents = [space.encode_genes(space.genes(winner.item)) for winner in winners]
            for child, other_parent in zip(parents[::2], parents[1::2], strict=True):
                if self._random.random() < CROSSOVER_RATE:
                    recombined, _ = tools.cxUniform(child.copy(), other_parent, 0.5)
                    if space.length in (None, sum(coordinate >= 0 for coordinate in recombined)):
                        child = recombined
                children.append(child)
        return children

    def _mutate_vector(self, vector: PolicyVector) -> PolicyVector:
        """Perturbs, redraws, adds or removes a few genes, in place."""
        random = self._random
        for _ in range(random.randint(1, MAX_MUTATION_COUNT)):
            active_indices = [index for index, coordinate in enumerate(vector) if coordinate >= 0]
            absent_indices = [index for index, coordinate in enumerate(vector) if coordinate < 0]
            # A mutation that is listed twice is twice as likely.
            mutations = []
            if active_indices:
                mutations += ["perturb", "perturb", "redraw"] + ([] if self._space.length else ["remove"])
            if absent_indices:
                mutations += ["replace"] if self._space.length else ["add", "add"]
            mutation = random.choice(mutations)
            if mutation == "perturb":
                index = random.choice(active_indices)
                vector[index] = min(max(random.gauss(vector[index], MUTATION_STD), 0), 1)
            if mutation == "redraw":
                vector[random.choice(active_indices)] = random.random()
            if mutation in ("remove", "replace"):
                vector[random.choice(active_indices)] = ABSENT
            if mutation in ("add", "replace"):
                vector[random.choice(absent_indices)] = random.random()
        return vector
