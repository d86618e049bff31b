"""Retrains a champion and its default recipe at longer lengths, with one job per cell and seed."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from viewsmith.augment.policy import load_policy
from viewsmith.configuration.cells import Cell
from viewsmith.configuration.stages import RetrainConfig
from viewsmith.core.metric import get_metric, select_classifier_metric
from viewsmith.experiments.job_cost import JobEstimate
from viewsmith.experiments.outputs import Figure, Table
from viewsmith.experiments.policy_search import paths
from viewsmith.experiments.policy_search.columns import build_held_out_columns
from viewsmith.experiments.policy_search.history import read_tests
from viewsmith.experiments.policy_search.seeds import list_fresh_seeds, shift_seed
from viewsmith.experiments.stage import NamedValues, Stage

if TYPE_CHECKING:
    from viewsmith.experiments.context import StageContext
    from viewsmith.experiments.study import Study

# The champion and the default recipe.
ARM_COUNT = 2


class RetrainingRun(NamedTuple):
    """The unit of one retraining job.

    Attributes:
        cell: The cell.
        seed: The seed of a first attempt, which a later attempt shifts.
    """

    cell: Cell
    seed: int

    @property
    def dataset(self) -> str:
        """The name of the cell's dataset."""
        return self.cell.dataset

    @property
    def wildcards(self) -> dict[str, str]:
        """The values of `{cell}` and `{seed}` in file patterns."""
        return {"cell": self.cell.name, "seed": str(self.seed)}


def _has_comparable_scores(study: Study) -> bool:
    """Returns whether some retraining is scored by the same metric as the confirmation."""
    retraining_metrics = map(select_classifier_metric, (0, *study.config.retrain.finetune_epochs))
    return not get_metric(study.metric).requires_labels or study.confirmation_metric in retraining_metrics


class RetrainingStage(Stage):
    """Scores both arms at every length on the confirmation split, and keeps their backbones.

    A job's table and its array `hits` have a row per trial, in the same order.
    """

    name = "retrain_champion"
    label = "retraining for longer"
    input_files: ClassVar = {"champion": paths.CHAMPION, "test": paths.CHAMPION_TEST}
    output_files: ClassVar = {"table": paths.RETRAINING, "hits": paths.RETRAINING_HITS}
    outputs = (
        Table("retraining", parts=(paths.RETRAINING,)),
        Table(
            "retraining_gains",
            caption="The champion against the default at each length. The linear probe has 0 fine-tuning "
            "epochs.",
            function="viewsmith.experiments.policy_search.tables:tabulate_retraining_gains",
            inputs=(paths.RETRAINING, paths.RETRAINING_HITS, paths.CHAMPION_TEST),
            get_arguments=lambda study: (study.is_labeled,),
            hidden_columns=("against", "p_seeds", "p"),
        ),
        Figure(
            "retraining",
            caption="Champions (solid) and defaults (dashed), retrained for each length.",
            function="viewsmith.experiments.policy_search.figures.champions:plot_retraining",
            inputs=("retraining",),
            get_metric_name=lambda study: select_classifier_metric(0) if study.is_labeled else study.metric,
        ),
        Figure(
            "retraining_improvement",
            caption="What each retraining length adds to the champion's confirmed accuracy.",
            function="viewsmith.experiments.policy_search.figures.champions:plot_retraining_improvement",
            inputs=("retraining", "confirmation"),
            get_arguments=lambda study: (study.metric,),
            is_enabled=_has_comparable_scores,
        ),
    )

    @property
    def is_enabled(self) -> bool:
        return bool(self.config.retrain.epochs)

    def list_units(self) -> list[RetrainingRun]:
        seeds = list_fresh_seeds(self.config, "retrain")
        return [RetrainingRun(cell, seed) for cell, seed in product(self.study.cells, seeds)]

    def get_params(self, run: RetrainingRun) -> NamedValues:
        return self.config.retrain.model_dump(mode="json", exclude={"seeds"})

    def count_parallel_trials(self) -> int:
        # The longest training of each arm takes most of the time.
        return ARM_COUNT

    def estimate_cost(self, run: RetrainingRun) -> JobEstimate:
        retrain, sizes = self.config.retrain, self.study.sizes[run.dataset]
        finetune_lengths = _list_finetune_lengths(retrain, self.study.is_labeled)
        pretraining_count = ARM_COUNT * len(retrain.epochs)
        image_count = ARM_COUNT * sum(retrain.epochs) * sizes.train
        estimate = self.estimate_trials(
            run.cell, pretraining_count * len(finetune_lengths), image_count, is_held_out=True
        )
        return estimate._replace(
            parallel_trial_count=ARM_COUNT,
            finetuning_image_count=pretraining_count * sum(finetune_lengths) * sizes.labeled,
            backbone_artifact_count=pretraining_count,
        )

    @staticmethod
    def run_job(
        context: StageContext, run: RetrainingRun, inputs: NamedValues, params: NamedValues
    ) -> NamedValues:
        import pandas as pd

        (test,) = read_tests([inputs["test"]])
        factory, retrain, seed = context.factory, RetrainConfig(**params), shift_seed(run.seed, test.attempt)
        policies = {
            "champion": load_policy(inputs["champion"]),
            "default": factory.build_default_policy(run.cell.method),
        }
        finetune_lengths = _list_finetune_lengths(retrain, bool(factory.data.classes))
        runs, trials = list(product(retrain.epochs, policies, finetune_lengths)), []
        for epochs, arm, finetune_epochs in runs:
            scoring = factory.build_held_out_scoring(finetune_epochs)
            trial = factory.build_trial(run.cell, policies[arm], seed, scoring, epochs)
            trials.append(trial.model_copy(update={"keep": "backbone"}))
        outcomes = context.run_trials(trials)
        table = pd.DataFrame(
            {
                **run.cell._asdict(),
                "arm": arm,
                "seed": seed,
                "pretrain_epochs": epochs,
                "finetune_epochs": finetune_epochs,
                **build_held_out_columns(trial, outcome),
            }
            for (epochs, arm, finetune_epochs), trial, outcome in zip(runs, trials, outcomes, strict=True)
        )
        return {"table": table, "hits": context.stack_sample_scores(trials, outcomes)}


def _list_finetune_lengths(retrain: RetrainConfig, is_labeled: bool) -> list[int]:
    return sorted({0, *retrain.finetune_epochs}) if is_labeled else [0]
