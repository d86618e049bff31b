"""The strategies `ga` and `ga_joint`: the thesis's genetic algorithm with elitism."""

from typing import Any

from viewsmith.search.samplers.genetic import GeneticSampler, Individual
from viewsmith.search.strategy import Candidate, Strategy

# Limits the mutations that make a repeated child new, since a small space can run out of new policies.
MAX_EXTRA_MUTATION_COUNT = 50


class GeneticStrategy(Strategy):
    """Trains every individual fully, and replaces all but the elites with offspring in each generation."""

    description = "a genetic algorithm"
    has_elites = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._sampler = GeneticSampler(self.space, list(self.defaults), self.search.roulette, self.random)
        self._generation = 0
        self._seen_candidates: set[Candidate] = set()
        self._population = self._draw_initial_population()

    def ask(self, left: float) -> list[Candidate]:
        if self._generation == self.search.generations and not self.search.budget.is_set:
            return []
        return list(map(self._build_candidate, self._population))

    def tell(self, fitnesses: list[float | None]) -> None:
        self._generation += 1
        self._seen_candidates.update(map(self._build_candidate, self._population))
        results = zip(self._population, fitnesses, strict=True)
        parents = [individual for individual, fitness in results if fitness is not None]
        if not parents:
            self._population = [self._draw_individual(individual.method) for individual in self._population]
            return
        parent_fitnesses = [fitness for fitness in fitnesses if fitness is not None]
        elites = self._select_elites(parents, parent_fitnesses)
        offspring_count = self.search.population - len(elites)
        offspring = self._sampler.sample_offspring(parents, parent_fitnesses, offspring_count)
        if self.search.repeats == "mutate":
            offspring = list(map(self._mutate_until_new, offspring))
        self._population = elites + offspring

    def _build_candidate(self, individual: Individual) -> Candidate:
        method, genes = individual
        return Candidate(method, self.space.policy(genes, self.defaults[method]))

    def _draw_individual(self, method: str) -> Individual:
        return Individual(method, self.space.draw(self.random))

    def _draw_initial_population(self) -> list[Individual]:
        methods, size = list(self.defaults), self.search.population
        # A joint search has starting recipes for each method, which could leave no random individuals.
        start_count = size if len(methods) == 1 else max(len(methods), size // 2)
        starts = self.starts[:start_count]
        return [
            *(Individual(start.method, self.space.genes(start.policy)) for start in starts),
            *(self._draw_individual(methods[index % len(methods)]) for index in range(len(starts), size)),
        ]

    def _select_elites(self, population: list[Individual], fitnesses: list[float]) -> list[Individual]:
        """Selects the best distinct individuals, but fewer than a whole population."""
        index_by_candidate = {
            self._build_candidate(individual): index for index, individual in enumerate(population)
        }
        ranked_indices = sorted(index_by_candidate.values(), key=fitnesses.__getitem__, reverse=True)
        ranking = [population[index] for index in ranked_indices]
        elite_ranks = list(range(min(self.search.elites, len(ranking))))
        if len(self.defaults) > 1 and self.search.joint_elites == "per_method":
            methods = [individual.method for individual in ranking]
            elite_ranks = list(dict.fromkeys([*map(methods.index, methods), *elite_ranks]))
        return [ranking[rank] for rank in elite_ranks[: self.search.population - 1]]

    def _mutate_until_new(self, child: Individual) -> Individual:
        for _ in range(MAX_EXTRA_MUTATION_COUNT):
            if self._build_candidate(child) not in self._seen_candidates:
                break
            child = self._sampler.mutate_individual(child, rate=1 / (1 + len(child.genes)))
        self._seen_candidates.add(self._build_candidate(child))
        return child


class JointGeneticStrategy(GeneticStrategy):
    """The same algorithm in one search over all methods, with the method as one more gene."""

    description = "a genetic algorithm over policies and methods"
