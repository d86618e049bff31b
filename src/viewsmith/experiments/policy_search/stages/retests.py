"""Scores some policies of a cell's searches again on a fresh seed, to measure the noise of the fitness."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from viewsmith.augment.policy import Policy
from viewsmith.configuration.cells import CELL_COLUMNS, Cell
from viewsmith.experiments.job_cost import JobEstimate
from viewsmith.experiments.outputs import Table
from viewsmith.experiments.policy_search import paths
from viewsmith.experiments.policy_search.seeds import list_fresh_seeds
from viewsmith.experiments.stage import NamedValues, Stage
from viewsmith.search.strategy import RUNGS, get_strategy_class

if TYPE_CHECKING:
    from viewsmith.experiments.context import StageContext

RETESTS = "parts/retests/{cell}.csv"


class RetestStage(Stage):
    """Scores policies again, at evenly spaced ranks within the search and rung that have the most trials."""

    name = "retest_policies"
    label = "measuring the noise"
    is_reduced = True
    output_files: ClassVar = {"table": RETESTS}
    outputs = (
        Table("retests", parts=(RETESTS,)),
        Table(
            "noise",
            caption="Policies were scored again on a fresh seed, after the fraction of a full training in "
            "“budget”. The noise is the standard deviation of one score.",
            function="viewsmith.experiments.policy_search.analysis.explanations:compute_fitness_noise",
            inputs=("retests",),
            get_arguments=lambda study: (study.cells, study.config.search.objective_column),
            hidden_columns=("sentence",),
        ),
    )

    @property
    def is_enabled(self) -> bool:
        return self.config.explain.retests > 0

    def get_input_files(self, cell: Cell) -> dict[str, list[str]]:
        return {"evaluations": paths.list_evaluation_paths(self.config, cell)}

    def get_params(self, cell: Cell) -> NamedValues:
        return {
            "policy_count": self.config.explain.retests,
            "seed": list_fresh_seeds(self.config, "retest")[0],
            "objective_column": self.config.search.objective_column,
        }

    def count_parallel_trials(self) -> int:
        return self.config.explain.retests

    def estimate_cost(self, cell: Cell) -> JobEstimate:
        trial_count = self.config.explain.retests
        uses_pruning = any(get_strategy_class(name).uses_pruning for name in self.config.search.strategies)
        length_fraction = RUNGS[0] if uses_pruning else 1
        image_count = trial_count * self.count_training_images(cell) * length_fraction
        return self.estimate_trials(cell, trial_count, image_count)

    @staticmethod
    def run_job(context: StageContext, cell: Cell, inputs: NamedValues, params: NamedValues) -> NamedValues:
        from viewsmith.core.storage import read_tables

        factory, evaluations = context.factory, read_tables(inputs["evaluations"])
        successful_rows = evaluations[
            (evaluations["method"] == cell.method) & (evaluations["status"] == "ok")
        ]
        rungs = (rows for _, rows in successful_rows.groupby(["strategy", "seed", "budget"], sort=False))
        largest_rung = max(rungs, key=len, default=successful_rows)
        ranked_rows = largest_rung.sort_values(params["objective_column"], kind="stable")
        policy_count = min(params["policy_count"], len(ranked_rows))
        ranks = [(2 * index + 1) * len(ranked_rows) // (2 * policy_count) for index in range(policy_count)]
        selected_rows = ranked_rows.iloc[ranks]
        policies, seed = map(Policy.model_validate_json, selected_rows["policy"]), params["seed"]
        trials = [
            factory.build_trial(cell, policy, seed, factory.fitness_scoring).stop_at_fraction(budget)
            for policy, budget in zip(policies, selected_rows["budget"], strict=True)
        ]
        outcomes = context.run_trials(trials)
        context.runner.checkpoints.delete_rung_checkpoints(trials)
        table = selected_rows[[*CELL_COLUMNS, "policy", "budget", "fitness", "smoothed"]].assign(
            retest_fitness=[outcome.accuracy for outcome in outcomes],
            retest_smoothed=[outcome.smoothed for outcome in outcomes],
            status=[outcome.status for outcome in outcomes],
        )
        return {"table": table}
