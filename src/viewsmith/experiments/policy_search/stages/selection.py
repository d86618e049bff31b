"""Selects a cell's champion at the full settings and on fresh seeds, which avoids selection bias."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from viewsmith.augment.policy import Policy
from viewsmith.configuration.cells import Cell
from viewsmith.experiments.job_cost import JobEstimate
from viewsmith.experiments.outputs import Table
from viewsmith.experiments.policy_search import paths
from viewsmith.experiments.policy_search.columns import score_policies
from viewsmith.experiments.policy_search.seeds import list_fresh_seeds
from viewsmith.experiments.policy_search.stages.search import INITIAL_POLICY_COUNT
from viewsmith.experiments.stage import NamedValues, Stage

if TYPE_CHECKING:
    import pandas as pd

    from viewsmith.experiments.context import StageContext

logger = logging.getLogger(__name__)

SELECTION = "parts/selection/{cell}.csv"
# These identify a search within a cell.
SEARCH_COLUMNS = ["strategy", "seed"]


class Selection(NamedTuple):
    """The result of `select_champion`.

    Attributes:
        champion: The best finalist, or the default recipe if every finalist failed on some seed.
        best_start: The best starting recipe, with the same fallback.
        table: A row per finalist and seed.
    """

    champion: Policy
    best_start: Policy
    table: pd.DataFrame


class SelectionStage(Stage):
    """Runs `select_champion` for each cell."""

    name = "select_champion"
    label = "choosing the champion"
    output_files: ClassVar = {"champion": paths.CHAMPION, "best_start": paths.BEST_START, "table": SELECTION}
    outputs = (Table("selection", parts=(SELECTION,)),)

    def get_input_files(self, cell: Cell) -> dict[str, list[str]]:
        return {"evaluations": paths.list_evaluation_paths(self.config, cell)}

    def get_params(self, cell: Cell) -> NamedValues:
        return {
            "top_count": self.config.select.top,
            "seeds": list_fresh_seeds(self.config, "select"),
            "objective_column": self.config.search.objective_column,
        }

    def count_parallel_trials(self) -> int:
        return self.config.select.top * self.config.select.seeds * len(self.config.seeds)

    def estimate_cost(self, cell: Cell) -> JobEstimate:
        select, search = self.config.select, self.config.search
        search_count = len(search.strategies) * len(self.config.seeds)
        finalist_count = select.top * search_count
        if search.contains_default_recipes:
            finalist_count += min(INITIAL_POLICY_COUNT, select.top + search_count // 2)
        trial_count = finalist_count * select.seeds
        return self.estimate_trials(cell, trial_count, trial_count * self.count_training_images(cell))

    @staticmethod
    def run_job(context: StageContext, cell: Cell, inputs: NamedValues, params: NamedValues) -> NamedValues:
        from viewsmith.core.storage import read_tables

        return select_champion(context, cell, read_tables(inputs["evaluations"]), **params)._asdict()


def select_champion(
    context: StageContext,
    cell: Cell,
    evaluations: pd.DataFrame,
    top_count: int,
    seeds: Sequence[int],
    objective_column: str,
) -> Selection:
    """Trains the finalists of a cell's searches again, and selects the one with the best mean.

    Args:
        context: The context with the full settings.
        cell: The cell.
        evaluations: The evaluations of the cell's searches. Rows of other methods are ignored.
        top_count: How many of each search's best policies are finalists, and how many of its best starting
            recipes.
        seeds: The seeds on which each finalist trains.
        objective_column: The column to maximize.

    Returns:
        The champion, the best starting recipe and the finalists' scores.
    """
    import pandas as pd

    cell_rows = evaluations[evaluations["method"] == cell.method]
    failed_policies = cell_rows.loc[cell_rows["status"] != "ok", "policy"]
    successful_rows = cell_rows[~cell_rows["policy"].isin(failed_policies)]
    ranked_rows = successful_rows.sort_values(["budget", "estimate"], ascending=False, kind="stable")
    ranked_rows = ranked_rows.drop_duplicates([*SEARCH_COLUMNS, "policy"])
    finalist_rows = pd.concat(
        rows.groupby(SEARCH_COLUMNS).head(top_count)
        for rows in (ranked_rows, ranked_rows.dropna(subset="start"))
    )
    default_policy = context.factory.build_default_policy(cell.method)
    finalists = list(map(Policy.model_validate_json, finalist_rows["policy"].unique())) or [default_policy]
    table = score_policies(context, cell, {policy.to_json(): policy for policy in finalists}, seeds, "policy")

    scores = table[objective_column].where(table["status"] == "ok").groupby(table["policy"], sort=False)
    mean_scores = scores.mean()[scores.count() == len(seeds)]
    if mean_scores.empty:
        logger.warning("Every finalist collapsed or diverged, so the default recipe becomes the champion.")
    start_names = successful_rows.dropna(subset="start").groupby("policy")["start"].first()
    champion, best_start = (
        default_policy if means.empty else Policy.model_validate_json(means.idxmax())
        for means in (mean_scores, mean_scores[mean_scores.index.isin(start_names.index)])
    )
    table = table.assign(
        start=table["policy"].map(start_names),
        best_start=table["policy"] == best_start.to_json(),
        champion=table["policy"] == champion.to_json(),
    )
    return Selection(champion, best_start, table)
