"""Fine-tunes a champion's backbone, for the downstream loss curve and the loss landscape."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from viewsmith.augment.policy import load_policy
from viewsmith.configuration.cells import Cell
from viewsmith.experiments.job_cost import JobEstimate, get_timing_key
from viewsmith.experiments.policy_search import paths
from viewsmith.experiments.policy_search.columns import build_loss_curve
from viewsmith.experiments.policy_search.history import read_tests
from viewsmith.experiments.stage import NamedValues, Stage

if TYPE_CHECKING:
    from viewsmith.experiments.context import StageContext


class FinetuningStage(Stage):
    """Trains a classifier for `finetune.epochs` from the backbone of the confirmation's first seed."""

    name = "finetune_champion"
    label = "fine-tuning the champion"
    input_files: ClassVar = {"champion": paths.CHAMPION, "test": paths.CHAMPION_TEST}
    output_files: ClassVar = {"weights": paths.DOWNSTREAM_WEIGHTS, "losses": paths.DOWNSTREAM_LOSSES}

    @property
    def is_enabled(self) -> bool:
        return self.study.is_labeled

    def estimate_cost(self, cell: Cell) -> JobEstimate:
        image_count = self.config.finetune.epochs * self.study.sizes[cell.dataset].labeled
        timing_key = get_timing_key(cell, self.config, self.is_reduced)
        return JobEstimate(self.name, cell.name, timing_key, finetuning_image_count=image_count)

    @staticmethod
    def run_job(context: StageContext, cell: Cell, inputs: NamedValues, params: NamedValues) -> NamedValues:
        (test,) = read_tests([inputs["test"]])
        factory, seed = context.factory, test.seeds[0]
        scoring = factory.build_held_out_scoring(factory.settings.finetune.epochs)
        trial = factory.build_trial(cell, load_policy(inputs["champion"]), seed, scoring)
        trial = trial.model_copy(update={"keep": "classifier"})
        (outcome,) = context.run_trials([trial])
        key_columns = {**cell._asdict(), "arm": "champion", "seed": seed}
        losses = build_loss_curve(key_columns, "finetune", outcome.finetune_losses)
        return {"weights": context.runner.load_weights(trial), "losses": losses}
