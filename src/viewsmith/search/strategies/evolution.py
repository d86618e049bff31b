"""The strategy `evolve`, which combines an evolutionary sampler, a fitness model and successive halving."""

from collections.abc import Mapping
from typing import Any

from viewsmith.augment.policy import Policy
from viewsmith.search.pruners.successive_halving import SuccessiveHalvingPruner
from viewsmith.search.strategy import Candidate, Strategy

# The number of offspring that the fitness model screens for each one that trains.
OFFSPRING_PER_CANDIDATE = 25
# The search has converged if its best policy gained fewer fitness points in `search.patience` generations.
MIN_IMPROVEMENT = 0.05


class EvolutionStrategy(Strategy):
    """Starts a bracket of new policies in each generation, while the earlier brackets advance by one rung.

    The sampler proposes many offspring, the fitness model selects those that train, and the pruner stops
    most of them early. Parents and promotions are chosen by predicted fitness, which is less noisy than a
    single measurement.
    """

    description = "a surrogate-assisted evolutionary search with successive halving"
    uses_pruning = True

    def __init__(self, *arguments: Any) -> None:
        # The Snakefile reads the class attributes, and importing SciPy would slow every run's start.
        from viewsmith.search.fitness_model import FitnessModel
        from viewsmith.search.samplers.evolutionary import EvolutionarySampler

        super().__init__(*arguments)
        self._sampler = EvolutionarySampler(self.space, self.default, self.random)
        self._model = FitnessModel()
        self._generation = 0
        self._start_generations: dict[Policy, int] = {}

    def ask(self, left: float) -> list[Candidate]:
        parent_fitnesses = self._model.predicted_fitnesses
        if self._generation == 0:
            # Strong recipes score low early in training, so the default recipe is never pruned.
            self._pruner = SuccessiveHalvingPruner(budget=left, protected_policy=self.default)
            initial_policies = [start.policy for start in self.starts]
            self._start_generations = dict.fromkeys(self._pruner.start_initial_bracket(initial_policies), 0)
            parent_fitnesses = dict.fromkeys(initial_policies, 0.0)
        if not self._has_converged() and (size := self._pruner.get_affordable_size(self.search.population)):
            offspring = self._sampler.sample_policies(parent_fitnesses, size * OFFSPRING_PER_CANDIDATE)
            untrained_policies = [policy for policy in offspring if policy not in self._start_generations]
            selected_policies = self._model.select_policies(untrained_policies, size, self.random)
            self._pruner.start_bracket(selected_policies)
            self._start_generations |= dict.fromkeys(selected_policies, self._generation)
        return self._list_active_candidates()

    def tell(self, fitnesses: list[float | None]) -> None:
        self._model.add_results(zip(self._list_active_candidates(), fitnesses, strict=True))
        self._pruner.promote_policies(self._model.predicted_fitnesses)
        self._generation += 1

    def estimate_fitnesses(self) -> Mapping[Candidate, float]:
        return self._model.estimate_fitnesses(self.method)

    def _list_active_candidates(self) -> list[Candidate]:
        return [Candidate(self.method, policy, rung) for policy, rung in self._pruner.list_active_policies()]

    def _has_converged(self) -> bool:
        predictions, cutoff = self._model.predicted_fitnesses, self._generation - self.search.patience
        earlier_predictions = [
            value for policy, value in predictions.items() if self._start_generations[policy] < cutoff
        ]
        if not earlier_predictions:
            return False
        return max(predictions.values()) - max(earlier_predictions) < MIN_IMPROVEMENT
