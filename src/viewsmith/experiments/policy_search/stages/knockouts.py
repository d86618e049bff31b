"""Trains a champion without each of its operators, with the search's settings and on fresh seeds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from viewsmith.augment.constraints import remove_operator
from viewsmith.augment.policy import Policy, load_policy
from viewsmith.configuration.cells import Cell
from viewsmith.experiments.job_cost import JobEstimate
from viewsmith.experiments.outputs import Figure, Table
from viewsmith.experiments.policy_search import paths
from viewsmith.experiments.policy_search.seeds import list_fresh_seeds
from viewsmith.experiments.stage import NamedValues, Stage

if TYPE_CHECKING:
    import pandas as pd

    from viewsmith.experiments.context import StageContext

KNOCKOUTS = "parts/knockouts/{cell}.csv"
# A champion has about as many operators as a default recipe.
TYPICAL_OPERATOR_COUNT = 8


class KnockoutStage(Stage):
    """Runs `knock_out_operators` for each cell."""

    name = "knock_out_operators"
    label = "leaving out operators"
    is_reduced = True
    # No champion may be scored on the confirmation split before the history has recorded its test.
    input_files: ClassVar = {"champion": paths.CHAMPION, "test": paths.CHAMPION_TEST}
    output_files: ClassVar = {"table": KNOCKOUTS}
    outputs = (
        Table(
            "knockouts",
            caption="Each operator was left out on {config.explain.knockout_seeds} fresh, paired seeds with "
            "the search's settings, and scored on the {config.fitness.confirmation_split} split. The costs "
            "hold for this number of images seen.",
            parts=(KNOCKOUTS,),
            hidden_columns=("p",),
        ),
        Figure(
            "knockouts",
            caption="What the champion loses without each operator, with its 95% interval. Removing an "
            "operator can cost little because another one has a similar effect.",
            function="viewsmith.experiments.policy_search.figures.explanations:plot_knockouts",
            inputs=("knockouts",),
            get_metric_name=lambda study: study.confirmation_metric,
        ),
    )

    @property
    def is_enabled(self) -> bool:
        return self.config.explain.knockout_seeds > 0

    def get_params(self, cell: Cell) -> NamedValues:
        return {
            "seeds": list_fresh_seeds(self.config, "knockout"),
            "length_fraction": self.config.explain.knockout_length,
        }

    def count_parallel_trials(self) -> int:
        return TYPICAL_OPERATOR_COUNT * self.config.explain.knockout_seeds

    def estimate_cost(self, cell: Cell) -> JobEstimate:
        search, explain = self.config.search, self.config.explain
        operator_count = search.policy_length if search.space == "thesis" else TYPICAL_OPERATOR_COUNT
        trial_count = (1 + operator_count) * explain.knockout_seeds
        image_count = trial_count * self.count_training_images(cell) * explain.knockout_length
        return self.estimate_trials(cell, trial_count, image_count, is_held_out=True)

    @staticmethod
    def run_job(context: StageContext, cell: Cell, inputs: NamedValues, params: NamedValues) -> NamedValues:
        return {"table": knock_out_operators(context, cell, load_policy(inputs["champion"]), **params)}


def knock_out_operators(
    context: StageContext, cell: Cell, champion: Policy, seeds: Sequence[int], length_fraction: float
) -> pd.DataFrame:
    """Scores a champion, and the champion without each of its operators, on the confirmation split.

    Args:
        context: The context with the search's settings.
        cell: The cell.
        champion: The policy to explain.
        seeds: The seeds that all policies share.
        length_fraction: The length of each pretraining, as a fraction of the search's.

    Returns:
        The cell's rows of knockouts.csv.
    """
    import numpy as np

    from viewsmith.analysis.inputs import convert_to_unit_scores
    from viewsmith.experiments.policy_search.analysis.explanations import compute_knockout_costs

    # On the images that selected the champion, every one of its operators would seem to help.
    scoring = context.factory.confirmation_scoring
    operator_names = [operator.name for operator in champion.operators]
    trials = [
        context.factory.build_trial(cell, policy, seed, scoring, None, length_fraction)
        for policy in (champion, *(remove_operator(champion, name) for name in operator_names))
        for seed in seeds
    ]
    outcomes = context.run_trials(trials)
    arrays = convert_to_unit_scores(context.stack_sample_scores(trials, outcomes))
    champion_scores, *knockout_scores = np.split(arrays["hits"], 1 + len(operator_names))
    has_failed = np.reshape([outcome.status != "ok" for outcome in outcomes], (-1, len(seeds)))
    return compute_knockout_costs(
        cell,
        champion_scores,
        dict(zip(operator_names, knockout_scores, strict=True)),
        list(has_failed[0].sum() + has_failed[1:].sum(axis=1)),
        trials[0].pretrained_image_count,
        arrays.get("weights"),
    )
