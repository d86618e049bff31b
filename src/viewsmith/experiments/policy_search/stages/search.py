"""Searches for policies, with one job per cell, strategy and seed."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from viewsmith.configuration.cells import CELL_COLUMNS, SearchRun, list_search_runs
from viewsmith.configuration.search import SearchConfig
from viewsmith.core.errors import UserError
from viewsmith.core.progress import publish_status
from viewsmith.core.trial import Trial
from viewsmith.experiments.job_cost import JobEstimate
from viewsmith.experiments.outputs import Table
from viewsmith.experiments.policy_search import paths
from viewsmith.experiments.policy_search.budgets import compute_trial_budget
from viewsmith.experiments.policy_search.columns import build_score_columns
from viewsmith.experiments.stage import NamedValues, Stage
from viewsmith.search.strategy import (
    Candidate,
    PendingGeneration,
    build_strategy,
    get_strategy_class,
    run_strategy,
)

if TYPE_CHECKING:
    import pandas as pd

    from viewsmith.experiments.context import StageContext

logger = logging.getLogger(__name__)

GENERATIONS = "parts/generations/{search}.csv"
GENERATION_COLUMNS = [
    *CELL_COLUMNS,
    "strategy",
    "seed",
    "generation",
    "policy",
    "fitness",
    "status",
    "budget",
]
# For cost estimates: the scorings per full trial under pruning, and the number of starting recipes.
SCORINGS_PER_PRUNED_TRIAL = 5
INITIAL_POLICY_COUNT = 7


class SearchStage(Stage):
    """Runs `run_search` for each search."""

    name = "search_policies"
    label = "searching"
    is_reduced = True
    output_files: ClassVar = {"evaluations": paths.EVALUATIONS, "generations": GENERATIONS}
    outputs = (
        Table("evaluations", parts=(paths.EVALUATIONS,), has_latex=False),
        Table("generations", parts=(GENERATIONS,), has_latex=False),
    )

    def list_units(self) -> list[SearchRun]:
        return list_search_runs(self.config)

    def get_params(self, run: SearchRun) -> NamedValues:
        return self.config.search.model_dump(mode="json", exclude={"strategies", "reduced"})

    def count_parallel_trials(self) -> int:
        return max(1, self.config.search.population - self.config.search.elites)

    def estimate_cost(self, run: SearchRun) -> JobEstimate:
        search, cell = self.config.search, run.get_cell(run.methods[0])
        budget, training_length = search.budget, self.count_training_images(cell)
        image_count = (
            budget.hours * self.study.images_per_hour.get(cell, 0) if budget.hours else budget.images
        )
        if image_count is None:
            full_trial_count = budget.trials or search.population * search.generations
        else:
            full_trial_count = image_count / training_length
        pruning_strategies = [name for name in search.strategies if get_strategy_class(name).uses_pruning]
        scoring_factor = SCORINGS_PER_PRUNED_TRIAL if run.strategy in pruning_strategies else 1
        # The disk estimate assumes that one strategy runs at a time.
        has_checkpoints = run.strategy in pruning_strategies[:1]
        estimate = self.estimate_trials(
            cell, full_trial_count * scoring_factor, full_trial_count * training_length
        )
        return estimate._replace(
            name=run.name,
            parallel_trial_count=search.population,
            checkpoint_count=2 * max(search.population, INITIAL_POLICY_COUNT) if has_checkpoints else 0,
            budget_seconds=3600 * budget.hours if budget.hours else None,
        )

    @staticmethod
    def run_job(
        context: StageContext, run: SearchRun, inputs: NamedValues, params: NamedValues
    ) -> NamedValues:
        evaluations, generations = run_search(context, run, SearchConfig(**params))
        return {"evaluations": evaluations, "generations": generations}


def run_search(
    context: StageContext, run: SearchRun, search: SearchConfig
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Runs one strategy until it stops or has spent its budget.

    Args:
        context: The context with the search's settings.
        run: The search's dataset, methods, batch size, strategy and seed.
        search: The config's `search` section.

    Returns:
        The evaluations, with a row per trial, and the generations, with a row per member of each population.

    Raises:
        UserError: If too few operators remain for a dataset without colors.
    """
    import pandas as pd

    factory = context.factory
    try:
        search.validate_search_space(factory.constraints)
    except ValueError as error:
        raise UserError(
            f"{run.dataset} has no colors to change, and without those operators {error}."
        ) from None
    default_policies = {method: factory.build_default_policy(method) for method in run.methods}
    strategy = build_strategy(run.strategy, search, factory.constraints, default_policies, run.seed)
    evaluator = CandidateEvaluator(context, run, search.objective_column)
    populations = run_strategy(
        strategy, compute_trial_budget(context, run, search), evaluator.evaluate_generation
    )
    generation_rows: list[dict[str, Any]] = []
    best: Candidate | None = None
    for generation, population in enumerate(populations):
        best = evaluator.select_best_candidate([best, *population] if best else population)
        if best and not strategy.has_elites and best not in population:
            population = [*population, best]
        generation_rows += [evaluator.rows[member] | {"generation": generation} for member in population]
        summary = "no full training yet"
        if best:
            fitness = evaluator.rows[best]["fitness"]
            publish_status(best=fitness, policy=best.policy.describe())
            summary = f"best fitness {fitness:.2f}"
        logger.info(
            "generation %d, %s images seen: %s", generation + 1, f"{evaluator.images_seen:,}", summary
        )
    evaluator.delete_checkpoints()

    estimates = strategy.estimate_fitnesses()
    evaluations = pd.DataFrame(
        {
            **row,
            "estimate": estimates.get(candidate, row[search.objective_column]),
            "start": strategy.start_names.get(candidate._replace(budget=1.0)),
        }
        for candidate, row in evaluator.rows.items()
    )
    return evaluations, pd.DataFrame(generation_rows)[GENERATION_COLUMNS]


class CandidateEvaluator:
    """Trains the candidates of a search, and keeps a checkpoint only while its candidate can be promoted.

    Attributes:
        rows: The row of each evaluated candidate in the table `evaluations`.
    """

    def __init__(self, context: StageContext, run: SearchRun, objective_column: str) -> None:
        """Starts with no evaluations.

        Args:
            context: The context with the search's settings.
            run: The search that the candidates belong to.
            objective_column: The column that the strategy maximizes.
        """
        self._context, self._run, self._objective_column = context, run, objective_column
        self._paused_candidates: list[Candidate] = []
        self.rows: dict[Candidate, dict[str, Any]] = {}

    @property
    def images_seen(self) -> int:
        """The number of images that all pretrainings have seen so far."""
        return sum(row["images_seen"] for row in self.rows.values())

    def select_best_candidate(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """Selects the fittest candidate among those that finished a full training.

        Args:
            candidates: Evaluated candidates. Of several with equal fitness, the last one wins.

        Returns:
            The candidate, or None if none has finished with the status `ok`.
        """
        finished = (
            candidate
            for candidate in reversed(candidates)
            if candidate.budget == 1 and self.rows[candidate]["status"] == "ok"
        )
        return max(finished, key=lambda candidate: self.rows[candidate]["fitness"], default=None)

    def evaluate_generation(self, pending: PendingGeneration) -> list[float | None]:
        """Trains and scores the candidates that a strategy has asked for.

        Args:
            pending: The candidates, each with the fraction of its training that is already done.

        Returns:
            The objective of each candidate, or None for one that collapsed or diverged.
        """
        candidates = list(pending.completed_fractions)
        resume_points = {
            candidate: candidate._replace(budget=fraction)
            for candidate, fraction in pending.completed_fractions.items()
            if fraction
        }
        self.delete_checkpoints(excluded=list(resume_points.values()))
        trials = list(map(self._build_trial, candidates))
        outcomes = self._context.run_trials(trials, pending.remaining_budget)
        self.delete_checkpoints()
        self._paused_candidates = candidates
        objectives = []
        for candidate, trial, outcome in zip(candidates, trials, outcomes, strict=True):
            row = self.rows[candidate] = {
                **self._run.get_cell(candidate.method)._asdict(),
                "strategy": self._run.strategy,
                "seed": self._run.seed,
                "generation": pending.generation,
                "policy": candidate.policy.to_json(),
                **build_score_columns(trial, outcome, candidate.budget),
            }
            if candidate in resume_points:
                earlier_trial = self._build_trial(resume_points[candidate])
                row["images_seen"] = max(0, outcome.images_seen - earlier_trial.pretrained_image_count)
            objectives.append(row[self._objective_column] if outcome.status == "ok" else None)
        return objectives

    def delete_checkpoints(self, excluded: Sequence[Candidate] = ()) -> None:
        """Deletes the checkpoints of the paused candidates.

        Args:
            excluded: The candidates that stay paused and keep their checkpoints.
        """
        self._context.runner.checkpoints.delete_rung_checkpoints(
            self._build_trial(candidate) for candidate in self._paused_candidates if candidate not in excluded
        )
        self._paused_candidates = list(excluded)

    def _build_trial(self, candidate: Candidate) -> Trial:
        factory, cell = self._context.factory, self._run.get_cell(candidate.method)
        trial = factory.build_trial(cell, candidate.policy, self._run.seed, factory.fitness_scoring)
        return trial.stop_at_fraction(candidate.budget)
