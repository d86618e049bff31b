"""The thesis's genetic operators: roulette selection, partially mapped crossover and adaptive mutation."""

import math
from collections.abc import Sequence
from random import Random
from statistics import fmean
from typing import Literal, NamedTuple

from deap import tools

from viewsmith.core.policy import Operator
from viewsmith.search.samplers.selection import build_scored_items, seed_deap
from viewsmith.search.space import SearchSpace

# As a fraction of the operator's range.
MUTATION_STEP_SIZE = 0.1
# The worst individual's weight under scaled roulette, as a fraction of the population's fitness range.
MIN_ROULETTE_WEIGHT_FRACTION = 0.1


class Individual(NamedTuple):
    """A member of the population.

    Attributes:
        method: The name of the self-supervised method.
        genes: The searchable operators of its policy. Crossover depends on their order.
    """

    method: str
    genes: list[Operator]


class GeneticSampler:
    """Proposes the offspring of a scored population. With several methods, the method is one more gene."""

    def __init__(
        self, space: SearchSpace, methods: Sequence[str], roulette: Literal["scaled", "raw"], random: Random
    ) -> None:
        """Creates the sampler.

        Args:
            space: The search space.
            methods: The names of the searched methods.
            roulette: Whether a parent's weight is its fitness minus the lowest one, or its fitness.
            random: The random number generator.
        """
        self._space, self._methods, self._roulette, self._random = space, methods, roulette, random

    def sample_offspring(
        self, population: Sequence[Individual], fitnesses: Sequence[float], count: int
    ) -> list[Individual]:
        """Selects pairs of parents, and applies crossover and mutation at rates that fall with their fitness.

        Args:
            population: The possible parents.
            fitnesses: The fitness of each individual in `population`.
            count: The number of offspring to return.
        """
        best, mean = max(fitnesses), fmean(fitnesses)
        parent_indices = self._select_parents(fitnesses, count + count % 2)
        offspring = []
        for pair in zip(parent_indices[::2], parent_indices[1::2], strict=True):
            children = [population[index] for index in pair]
            parent_fitnesses = [fitnesses[index] for index in pair]
            crossover_rate = compute_adaptive_rate(max(parent_fitnesses), best, mean, default_rate=1)
            if self._random.random() < crossover_rate:
                children = self._cross_individuals(*children)
            for child, fitness in zip(children, parent_fitnesses, strict=True):
                mutation_rate = compute_adaptive_rate(fitness, best, mean, default_rate=0.5)
                offspring.append(self.mutate_individual(child, mutation_rate))
        return offspring[:count]

    def mutate_individual(self, individual: Individual, rate: float) -> Individual:
        """Returns a copy of an individual with mutated genes and, in a joint search, possibly another method.

        Args:
            individual: The individual to copy.
            rate: The probability of each mutation.
        """
        genes = mutate_genes(individual.genes, rate, self._space, self._random)
        other_methods = [method for method in self._methods if method != individual.method]
        if other_methods and self._random.random() < rate:
            return Individual(self._random.choice(other_methods), genes)
        return Individual(individual.method, genes)

    def _select_parents(self, fitnesses: Sequence[float], count: int) -> list[int]:
        fitness_range = max(fitnesses) - min(fitnesses)
        scaled_baseline = min(fitnesses) - MIN_ROULETTE_WEIGHT_FRACTION * fitness_range
        baseline = scaled_baseline if self._roulette == "scaled" else 0
        weights = [fitness - baseline if fitness_range else 1 for fitness in fitnesses]
        with seed_deap(self._random):
            return [
                parent.item for parent in tools.selRoulette(build_scored_items(enumerate(weights)), count)
            ]

    def _cross_individuals(self, first: Individual, second: Individual) -> list[Individual]:
        common_length = min(len(first.genes), len(second.genes))
        start, end = sorted(self._random.sample(range(common_length + 1), 2)) if common_length else (0, 0)
        methods = [first.method, second.method]
        if self._random.random() < 0.5:
            methods.reverse()
        return [
            Individual(methods[0], cross_genes(first.genes, second.genes, start, end)),
            Individual(methods[1], cross_genes(second.genes, first.genes, start, end)),
        ]


def compute_adaptive_rate(
    fitness: float, best_fitness: float, mean_fitness: float, default_rate: float
) -> float:
    """Computes a parent's crossover or mutation rate, by equations 3.2 and 3.3 of the thesis.

    Args:
        fitness: The parent's fitness.
        best_fitness: The highest fitness in the population, at which the rate is 0.
        mean_fitness: The mean fitness of the population, at which the rate is 1.
        default_rate: The rate below the mean, and in a population whose fitnesses are all equal.
    """
    if fitness < mean_fitness or math.isclose(best_fitness, mean_fitness):
        return default_rate
    return (best_fitness - fitness) / (best_fitness - mean_fitness)


def cross_genes(recipient: list[Operator], donor: list[Operator], start: int, end: int) -> list[Operator]:
    """Applies partially mapped crossover (PMX) by operator name.

    DEAP's implementation needs permutations of one set, and two policies hold different operators.

    Args:
        recipient: The genes of the first parent.
        donor: The genes of the second parent.
        start: The index of the first gene to take from `donor`.
        end: The index after the last gene to take from `donor`.

    Returns:
        `recipient` with the segment of `donor`. A gene outside the segment whose operator now occurs in the
        segment is replaced by the gene that this occurrence displaced, so no operator occurs twice.
    """
    displaced_genes = {donor[index].name: recipient[index] for index in range(start, end)}

    def resolve_conflict(gene: Operator) -> Operator:
        while gene.name in displaced_genes:
            gene = displaced_genes[gene.name]
        return gene

    return [
        *map(resolve_conflict, recipient[:start]),
        *donor[start:end],
        *map(resolve_conflict, recipient[end:]),
    ]


def mutate_genes(genes: list[Operator], rate: float, space: SearchSpace, random: Random) -> list[Operator]:
    """Returns a mutated copy of a list of genes.

    Args:
        genes: The genes to copy.
        rate: The probability that an intensity moves up or down by one step. If the space does not fix the
            number of genes, it is also the probability that one gene is added, replaced or removed.
        space: The search space.
        random: The random number generator.
    """

    def step_intensity(gene: Operator) -> Operator:
        low, high = space.ranges[gene.name]
        intensity = gene.intensity + random.choice((-1, 1)) * MUTATION_STEP_SIZE * (high - low)
        return gene.with_intensity(space.clip_intensity(gene.name, intensity))

    genes = [step_intensity(gene) if random.random() < rate else gene for gene in genes]
    absent_names = [name for name in space.ranges if name not in {gene.name for gene in genes}]
    is_possible = {"add": absent_names, "replace": absent_names and genes, "remove": len(genes) > 1}
    mutations = [mutation for mutation in is_possible if is_possible[mutation]]
    if space.length is None and mutations and random.random() < rate:
        mutation = random.choice(mutations)
        if mutation != "add":
            genes.pop(random.randrange(len(genes)))
        if mutation != "remove":
            genes.insert(random.randint(0, len(genes)), space.draw_gene(random.choice(absent_names), random))
    return genes
