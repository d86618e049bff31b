"""The strategies `tpe` and `tpe_hyperband`, which use Optuna's sampler and pruner."""

import warnings
from typing import Any

import optuna
from optuna.trial import TrialState

from viewsmith.search.space import ABSENT, PolicyVector
from viewsmith.search.strategy import RUNGS, Candidate, Strategy

# TPE learns best from one result at a time, but a job needs several trials to occupy its cores.
CONCURRENT_TRIAL_COUNT = 4
STARTUP_TRIAL_COUNT = 10
# The range below 0 encodes an absent operator. In simulated searches, this bound did better than -1 and -3.
MIN_COORDINATE = -0.4


class TpeStrategy(Strategy):
    """Samples policy vectors with the multivariate tree-structured Parzen estimator (TPE)."""

    description = "Optuna's TPE"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        seed = self.random.getrandbits(32)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            sampler = optuna.samplers.TPESampler(
                seed=seed,
                n_startup_trials=STARTUP_TRIAL_COUNT,
                multivariate=True,
                group=True,
                constant_liar=True,
            )
        pruner = optuna.pruners.HyperbandPruner(1, _convert_to_step(1), reduction_factor=3)
        # Optuna assigns trials to Hyperband's brackets by a hash of the study's name.
        self._study = optuna.create_study(
            study_name=str(seed),
            direction="maximize",
            sampler=sampler,
            pruner=pruner if self.uses_pruning else optuna.pruners.NopPruner(),
        )
        if not self.space.length:  # the startup trials are those of a random search
            for vector in self.draw_initial_vectors(STARTUP_TRIAL_COUNT):
                self._study.enqueue_trial(dict(zip(self.space.ranges, vector, strict=True)))
        self._rungs = RUNGS if self.uses_pruning else (1.0,)
        self._running_trials: list[tuple[optuna.Trial, Candidate]] = []

    def ask(self, left: float) -> list[Candidate]:
        while len(self._running_trials) < CONCURRENT_TRIAL_COUNT:
            # A new trial starts only if the budget lets it and all running trials train to the end.
            if self._running_trials and self._compute_committed_budget() + 1 > left:
                break
            trial = self._study.ask()
            policy = self.space.decode_policy(self._suggest_vector(trial), self.default)
            if trial.number < len(self.starts):  # decoding their vectors would only approximate them
                policy = self.starts[trial.number].policy
            self._running_trials.append((trial, Candidate(self.method, policy, self._rungs[0])))
        return [candidate for _, candidate in self._running_trials]

    def tell(self, fitnesses: list[float | None]) -> None:
        scored_trials, self._running_trials = self._running_trials, []
        for (trial, candidate), fitness in zip(scored_trials, fitnesses, strict=True):
            if fitness is None or candidate.budget == 1:
                self._study.tell(trial, fitness or 0)
                continue
            trial.report(fitness, _convert_to_step(candidate.budget))
            if trial.should_prune():
                self._study.tell(trial, state=TrialState.PRUNED)
            else:
                next_rung = self._rungs[self._rungs.index(candidate.budget) + 1]
                self._running_trials.append((trial, candidate._replace(budget=next_rung)))

    def _suggest_vector(self, trial: optuna.Trial) -> PolicyVector:
        names, length = list(self.space.ranges), self.space.length
        if not length:
            return [trial.suggest_float(name, MIN_COORDINATE, 1) for name in names]
        active_names = sorted(names, key=lambda name: trial.suggest_float(f"rank of {name}", 0, 1))[:length]
        return [trial.suggest_float(name, 0, 1) if name in active_names else ABSENT for name in names]

    def _compute_committed_budget(self) -> float:
        """Computes the cost of training all running trials to the end."""
        previous_rungs = dict(zip(self._rungs, (0, *self._rungs), strict=False))
        return sum(1 - previous_rungs[candidate.budget] for _, candidate in self._running_trials)


class TpeHyperbandStrategy(TpeStrategy):
    """Samples with TPE, and stops trainings early with the Hyperband pruner."""

    description = "Optuna's TPE with Hyperband"
    uses_pruning = True


def _convert_to_step(schedule_fraction: float) -> int:
    """Converts to Optuna's integer steps, in which the first rung is 1."""
    return round(schedule_fraction / RUNGS[0])
