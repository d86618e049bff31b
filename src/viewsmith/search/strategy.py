"""The ask/tell interface of search strategies, and the loop that runs a strategy within a budget."""

import itertools
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from random import Random
from typing import ClassVar, NamedTuple

from viewsmith.augment.policy import Policy
from viewsmith.configuration.constraints import Constraints
from viewsmith.configuration.search import SearchConfig
from viewsmith.core.registry import STRATEGIES
from viewsmith.core.seeds import derive_seed
from viewsmith.search.initial_policies import build_initial_policies
from viewsmith.search.space import PolicyVector, SearchSpace

# The fractions of a full training at which pruning strategies compare their candidates.
RUNGS = (1 / 9, 1 / 3, 1.0)
# Absorbs the floating-point error in sums of such fractions.
BUDGET_TOLERANCE = 1e-9
# Ends a search that has exhausted a small space, where generations repeat candidates and spend no budget.
MAX_GENERATIONS_PER_TRIAL = 3


class Candidate(NamedTuple):
    """A training that a strategy requests. It is hashable, and equal candidates are trained only once.

    Attributes:
        method: The name of the self-supervised method, such as "simclr".
        policy: The augmentation policy to pretrain with.
        budget: The fraction of the training schedule after which the candidate is scored, above 0 and at
            most 1. If the next generation requests the same method and policy with a larger budget, the
            training resumes from its checkpoint and costs only the difference.
    """

    method: str
    policy: Policy
    budget: float = 1.0


class Strategy(ABC):
    """The base class of search strategies, which propose candidates and are told their fitness.

    A subclass implements `ask` and `tell`, and has one entry in `viewsmith.core.registry.STRATEGIES`. The
    search calls the two methods alternately, once per generation, and takes care of the budget, the journal
    and the checkpoints. An interrupted search is resumed by replaying it from the start, so a strategy must
    take all of its randomness from `random`.

    Attributes:
        description: The noun phrase that completes "Policies were proposed by ..." in the report. If it is
            None, the report uses the strategy's name in the registry.
        uses_pruning: Whether the strategy requests candidates with a `budget` below 1. Time estimates then
            allow for several scorings per full training.
        has_elites: Whether each generation repeats the best candidates of the previous one. If not, the
            table of generations adds the best candidate so far to each generation.
        search: The config's `search` section. `search.population` is the intended size of a generation.
        defaults: The default recipe of each searched method, by name. Only a joint search has several.
        method: The name of the searched method. In a joint search, it is the first one.
        default: The default recipe of `method`.
        space: The search space. `space.draw(random)` draws a list of operators (genes),
            `space.genes(policy)` lists those of a policy, and `space.policy(genes, default)` builds a policy.
        random: The strategy's seeded random number generator.
        starts: The starting recipes as candidates, with the default recipe first. It is empty if the space
            cannot express them, as with `search.space: thesis`.
        start_names: The recipe name of each candidate in `starts`.

    Examples:
        A strategy that trains random policies:

        ```python
        class RandomPolicies(Strategy):
            description = "independent random draws"

            def ask(self, left):
                gene_lists = [self.space.draw(self.random) for _ in range(self.search.population)]
                policies = [self.space.policy(genes, self.default) for genes in gene_lists]
                return [Candidate(self.method, policy) for policy in policies]

            def tell(self, fitnesses):
                pass
        ```
    """

    description: ClassVar[str | None] = None
    uses_pruning: ClassVar[bool] = False
    has_elites: ClassVar[bool] = False

    def __init__(
        self, search: SearchConfig, constraints: Constraints, defaults: Mapping[str, Policy], seed: int
    ) -> None:
        """Builds the search space and the starting recipes.

        Args:
            search: The config's `search` section.
            constraints: The constraints that every policy must satisfy.
            defaults: The default recipe of each method to search, by name.
            seed: The seed of `random`.
        """
        self.search = search
        self.defaults = defaults
        self.method, self.default = next(iter(defaults.items()))
        self.space = SearchSpace.from_config(search, constraints)
        self.random = Random(seed)
        starts_by_method = [
            [
                (Candidate(method, policy), name)
                for name, policy in build_initial_policies(default, constraints).items()
            ]
            for method, default in defaults.items()
            if search.contains_default_recipes
        ]
        # The methods alternate, so that a strategy that takes only the first starts covers every method.
        interleaved = itertools.chain.from_iterable(itertools.zip_longest(*starts_by_method))
        self.start_names: dict[Candidate, str] = dict(filter(None, interleaved))
        self.starts = list(self.start_names)

    @abstractmethod
    def ask(self, left: float) -> list[Candidate]:
        """Proposes the next generation.

        Args:
            left: The remaining budget, in full trainings.

        Returns:
            The candidates to score, or an empty list to end the search. A candidate that was scored before
            costs nothing. If the generation exceeds the budget, the candidates that fit are trained, and
            the search ends without a call to `tell`. It also ends once there have been more than
            `MAX_GENERATIONS_PER_TRIAL` generations per distinct candidate.
        """

    @abstractmethod
    def tell(self, fitnesses: list[float | None]) -> None:
        """Receives the results of the generation that `ask` returned last.

        Args:
            fitnesses: The value of `search.objective` for each candidate, in percent and in the same order.
                Higher is better, and None means that the training collapsed or diverged.
        """

    def estimate_fitnesses(self) -> Mapping[Candidate, float]:
        """Estimates the noise-free fitness of candidates, for the choice of finalists after the search.

        Returns:
            The estimates by candidate. A candidate without an entry is ranked by its measured fitness. The
            base class returns no entries.
        """
        return {}

    def draw_initial_vectors(self, min_count: int) -> list[PolicyVector]:
        """Encodes all starting recipes as vectors, and appends random policies.

        Args:
            min_count: The number of vectors up to which random policies are appended.
        """
        gene_lists = [self.space.genes(start.policy) for start in self.starts]
        gene_lists += [self.space.draw(self.random) for _ in range(len(gene_lists), min_count)]
        return list(map(self.space.encode_genes, gene_lists))


def get_strategy_class(name: str) -> type[Strategy]:
    """Imports the class of a strategy.

    Args:
        name: A key of `STRATEGIES`.
    """
    return pkgutil.resolve_name(STRATEGIES[name])


def build_strategy(
    name: str, search: SearchConfig, constraints: Constraints, defaults: Mapping[str, Policy], seed: int
) -> Strategy:
    """Builds a strategy by its name.

    Args:
        name: A key of `STRATEGIES`.
        search: The config's `search` section.
        constraints: The constraints that every policy must satisfy.
        defaults: The default recipe of each method to search, by name.
        seed: The search's seed. Each strategy derives a different random stream from it.
    """
    return get_strategy_class(name)(search, constraints, defaults, derive_seed(seed, name))


class PendingGeneration(NamedTuple):
    """The candidates of a generation that still have to be trained.

    Attributes:
        generation: The index of the generation, from 0.
        completed_fractions: For each candidate to train, the fraction of the schedule from which it resumes.
        remaining_budget: The budget that remains after these trainings, in full trainings.
    """

    generation: int
    completed_fractions: dict[Candidate, float]
    remaining_budget: float


def run_strategy(
    strategy: Strategy, budget: float, evaluate: Callable[[PendingGeneration], list[float | None]]
) -> Iterator[list[Candidate]]:
    """Runs a strategy until it stops or the budget is spent. No candidate is trained twice.

    Args:
        strategy: The strategy, before its first call to `ask`.
        budget: The total budget, in full trainings.
        evaluate: Trains the pending candidates and returns their fitnesses, with None for a failed training.

    Yields:
        The scored candidates of each generation. The last generation lacks those that exceed the budget.
    """
    fitnesses: dict[Candidate, float | None] = {}
    # Only the trainings of the previous generation have checkpoints.
    checkpoint_fractions: dict[tuple[str, Policy], float] = {}
    for generation in itertools.count():
        if not (population := strategy.ask(budget)):
            return
        completed_fractions = {}
        for candidate in dict.fromkeys(population):
            checkpoint_fraction = checkpoint_fractions.get((candidate.method, candidate.policy), 0)
            completed_fraction = checkpoint_fraction if checkpoint_fraction < candidate.budget else 0
            cost = candidate.budget - completed_fraction
            if candidate not in fitnesses and cost <= budget + BUDGET_TOLERANCE:
                completed_fractions[candidate] = completed_fraction
                budget -= cost
        pending = PendingGeneration(generation, completed_fractions, budget)
        fitnesses |= zip(completed_fractions, evaluate(pending), strict=True)
        checkpoint_fractions = {
            (method, policy): fraction for method, policy, fraction in completed_fractions
        }

        scored_candidates = [candidate for candidate in population if candidate in fitnesses]
        is_complete = len(scored_candidates) == len(population)
        if is_complete:
            strategy.tell([fitnesses[candidate] for candidate in population])
        if is_complete or completed_fractions:
            yield scored_candidates
        if not is_complete or generation > MAX_GENERATIONS_PER_TRIAL * len(fitnesses):
            return
