"""Scores the default recipe and an untrained backbone with the settings and seeds of the searches."""

from __future__ import annotations

from statistics import fmean
from typing import TYPE_CHECKING, ClassVar

from viewsmith.configuration.cells import Cell
from viewsmith.core.progress import publish_status
from viewsmith.experiments.job_cost import JobEstimate
from viewsmith.experiments.outputs import Table
from viewsmith.experiments.policy_search.columns import score_policies
from viewsmith.experiments.stage import NamedValues, Stage

if TYPE_CHECKING:
    from viewsmith.experiments.context import StageContext

BASELINES = "parts/baselines/{cell}.csv"


class BaselineStage(Stage):
    """Scores the arms `default` and `no_pretraining` by the fitness metric, with a row per arm and seed."""

    name = "train_baselines"
    label = "training the baselines"
    is_reduced = True
    output_files: ClassVar = {"table": BASELINES}
    outputs = (Table("baselines", parts=(BASELINES,)),)

    def get_params(self, cell: Cell) -> NamedValues:
        return {"seeds": self.config.seeds}

    def count_parallel_trials(self) -> int:
        return len(self.config.seeds)

    def estimate_cost(self, cell: Cell) -> JobEstimate:
        seed_count = len(self.config.seeds)
        estimate = self.estimate_trials(cell, 2 * seed_count, seed_count * self.count_training_images(cell))
        return estimate._replace(parallel_trial_count=seed_count)

    @staticmethod
    def run_job(context: StageContext, cell: Cell, inputs: NamedValues, params: NamedValues) -> NamedValues:
        policies = {"default": context.factory.build_default_policy(cell.method), "no_pretraining": None}
        table = score_policies(context, cell, policies, params["seeds"], "arm")
        publish_status(default=fmean(table.loc[table["arm"] == "default", "fitness"]))
        return {"table": table}
