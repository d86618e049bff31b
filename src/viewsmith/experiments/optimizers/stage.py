"""Compares population-based optimizers with Adam, with one job per dataset and seed."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from viewsmith.configuration.cells import DatasetRun, list_dataset_runs
from viewsmith.core.trial import Supervision, Trial
from viewsmith.experiments.job_cost import JobEstimate, estimate_supervised_job
from viewsmith.experiments.optimizers.settings import (
    CANDIDATE_WORK,
    OptimizersConfig,
    PopulationOptimizerName,
)
from viewsmith.experiments.stage import NamedValues, Stage
from viewsmith.training.workload import INFERENCE_WORK

if TYPE_CHECKING:
    import pandas as pd

    from viewsmith.data.prepared import PreparedData
    from viewsmith.experiments.context import StageContext
    from viewsmith.experiments.optimizers.evaluator import LastLayer, LastLayerOutcome
    from viewsmith.experiments.trial_factory import TrialFactory

BACKBONE = "arlidge"
ADAM_BATCH_SIZE = 128
ADAM_LEARNING_RATE = 1e-3
TIMED_BATCH_SIZE = 32

SCORES = "parts/optimizers/{run}.csv"
HITS = "parts/optimizers/{run}.h5"
LOSSES = "parts/optimizer_losses/{run}.csv"
CONFUSION = "parts/confusion/{run}.csv"
PARETO_FRONT = "parts/pareto_front/{run}.csv"


class ComparisonStage(Stage):
    """Trains a classifier with Adam, and then its last layer with every population optimizer."""

    name = "compare_optimizers"
    label = "comparing optimizers"

    def list_units(self) -> list[DatasetRun]:
        return list_dataset_runs(self.config)

    def get_output_files(self) -> dict[str, str]:
        files = {"optimizers": SCORES, "hits": HITS, "optimizer_losses": LOSSES, "confusion": CONFUSION}
        if "nsga2" in self.config.get_section(OptimizersConfig).rivals:
            files["pareto_front"] = PARETO_FRONT
        return files

    def get_params(self, run: DatasetRun) -> NamedValues:
        return self.config.get_section(OptimizersConfig).model_dump(mode="json")

    def estimate_cost(self, run: DatasetRun) -> JobEstimate:
        settings, sizes = self.config.get_section(OptimizersConfig), self.study.sizes[run.dataset]
        image_count, trial_count = settings.epochs * sizes.labeled, 1 + len(settings.rivals)
        scored_image_count = sum(
            settings.nsga2_generations * sizes.labeled
            if name == "nsga2"
            else settings.generations * settings.batch_size
            for name in settings.rivals
        )
        population_work = CANDIDATE_WORK * settings.population * scored_image_count
        estimate = estimate_supervised_job(
            self.name,
            self.config,
            run,
            backbone=BACKBONE,
            batch_size=TIMED_BATCH_SIZE,
            trial_count=trial_count,
            image_count=image_count,
            work=image_count + population_work + INFERENCE_WORK * trial_count * sizes.total,
        )
        # All trials share Adam's classifier, so they run one after another.
        return estimate._replace(parallel_trial_count=1, backbone_artifact_count=1, head_artifact_count=2)

    @staticmethod
    def run_job(
        context: StageContext, run: DatasetRun, inputs: NamedValues, params: NamedValues
    ) -> NamedValues:
        import pandas as pd

        from viewsmith.experiments.optimizers.evaluator import LastLayerOutcome

        trials = build_trials(context.factory, OptimizersConfig(**params), run.seed)
        outcomes = context.run_trials(list(trials.values()))
        parts = []
        for (optimizer_name, trial), outcome in zip(trials.items(), outcomes, strict=True):
            assert isinstance(outcome, LastLayerOutcome)
            id_columns = {"dataset": run.dataset, "optimizer": optimizer_name, "seed": run.seed}
            tables = _tabulate_outcome(context.factory.data, trial.scoring.split, outcome)
            parts.append(
                {name: table.assign(**id_columns)[[*id_columns, *table]] for name, table in tables.items()}
            )
        joined_tables = {name: pd.concat(part[name] for part in parts) for name in parts[0]}
        return {**joined_tables, "hits": context.stack_sample_scores(list(trials.values()), outcomes)}


def build_trials(factory: TrialFactory, settings: OptimizersConfig, seed: int) -> dict[str, Trial]:
    """Builds a trial per optimizer. Adam's comes first, because the others reuse its classifier.

    Args:
        factory: The trial factory for the dataset.
        settings: The config's `optimizers` section.
        seed: The seed of all trials.

    Returns:
        The trials by optimizer name.
    """
    from viewsmith.experiments.optimizers.evaluator import LastLayerScoring

    image_count = factory.data.scored_sizes["train"]
    batch_size = min(ADAM_BATCH_SIZE, image_count)
    supervision = Supervision(
        head="dropout",
        batch_size=batch_size,
        steps=math.ceil(settings.epochs * image_count / batch_size),
        optimizer="adam",
        learning_rate=ADAM_LEARNING_RATE,
    )
    supervised_trial = factory.build_supervised_trial(BACKBONE, seed, supervision)
    shared_fields = supervised_trial.scoring.model_dump(exclude={"evaluator"}, exclude_unset=True)

    def build_trial(last_layer: LastLayer | None) -> Trial:
        scoring = LastLayerScoring(**shared_fields, last_layer=last_layer)
        return supervised_trial.model_copy(update={"scoring": scoring, "keep": "classifier"})

    return {"adam": build_trial(None)} | {
        name: build_trial(build_last_layer_config(name, settings)) for name in settings.rivals
    }


def build_last_layer_config(optimizer_name: PopulationOptimizerName, settings: OptimizersConfig) -> LastLayer:
    """Selects the settings that apply to one population optimizer.

    Args:
        optimizer_name: The optimizer.
        settings: The config's `optimizers` section.
    """
    from viewsmith.experiments.optimizers.evaluator import LastLayer

    build_config = partial(LastLayer, optimizer=optimizer_name, population=settings.population)
    if optimizer_name == "nsga2":
        # Its survivors keep their losses, so every generation must be scored on the same images.
        return build_config(generations=settings.nsga2_generations, bound=settings.nsga2_bound)
    return build_config(
        generations=settings.generations,
        bound=settings.bound,
        batch_size=settings.batch_size,
        step_range=(settings.first_step, settings.last_step),
    )


def _tabulate_outcome(data: PreparedData, split: str, outcome: LastLayerOutcome) -> dict[str, pd.DataFrame]:
    import numpy as np
    import pandas as pd

    class_pairs = np.column_stack([data.read_labels(split), np.frombuffer(outcome.answers, np.int32)])
    class_pairs, image_counts = np.unique(class_pairs, axis=0, return_counts=True)
    # The leading index prevents a spreadsheet from interpreting a class name as a formula.
    class_names = np.array([f"{index}: {name}" for index, name in enumerate(data.classes)])
    confusion = pd.DataFrame(class_names[class_pairs], columns=["label", "answer"])
    scores = dict(outcome, split=split)
    return {
        "optimizers": pd.DataFrame([scores], columns=["accuracy", "loss", "seconds", "split", "status"]),
        "optimizer_losses": pd.DataFrame(outcome.finetune_losses, columns=["epoch", "loss"], dtype=float),
        "confusion": confusion.assign(images=image_counts),
        "pareto_front": pd.DataFrame(outcome.front, columns=["loss", "squared_weights"], dtype=float),
    }
