"""Runs the transformation-prediction study, with one job per dataset and seed."""

from __future__ import annotations

import math
from random import Random
from typing import TYPE_CHECKING, ClassVar

from viewsmith.augment.recipes import TASK_PADDING, build_default_policy
from viewsmith.configuration.cells import DatasetRun, list_dataset_runs
from viewsmith.core.seeds import derive_seed
from viewsmith.core.trial import Pretraining, Subset, Supervision, Trial
from viewsmith.core.validation import TrainingLength
from viewsmith.experiments.job_cost import JobEstimate, estimate_supervised_job
from viewsmith.experiments.stage import NamedValues, Stage
from viewsmith.experiments.vtss.arms import Arm, has_ablations, list_arms
from viewsmith.experiments.vtss.settings import VtssConfig
from viewsmith.training.workload import FROZEN_WORK, INFERENCE_WORK

if TYPE_CHECKING:
    from viewsmith.experiments.context import StageContext
    from viewsmith.experiments.trial_factory import TrialFactory

SCORES = "parts/vtss/{run}.csv"
HITS = "parts/vtss/{run}.h5"


class PredictionStage(Stage):
    """Trains and scores every arm. A job's table and its array `hits` have a row per arm."""

    name = "predict_transformations"
    label = "predicting transformations"
    output_files: ClassVar = {"table": SCORES, "hits": HITS}

    def list_units(self) -> list[DatasetRun]:
        return list_dataset_runs(self.config)

    def get_params(self, run: DatasetRun) -> NamedValues:
        return {
            "settings": self.config.get_section(VtssConfig).model_dump(mode="json"),
            "with_ablations": has_ablations(self.config, run.dataset),
        }

    def count_parallel_trials(self) -> int:
        return max(1, len(list_arms(self.config.get_section(VtssConfig), with_ablations=True)))

    def estimate_cost(self, run: DatasetRun) -> JobEstimate:
        settings, sizes = self.config.get_section(VtssConfig), self.study.sizes[run.dataset]
        arms = list_arms(settings, has_ablations(self.config, run.dataset))

        def count_images(length: TrainingLength, class_count: int | None, per_class: int | None) -> int:
            class_size = min(sizes.labeled // sizes.classes, per_class or sizes.labeled)
            return length.count_images(class_size * min(sizes.classes, class_count or sizes.classes))

        # The number of images and the work per image of each training. Equal pretexts train once.
        pretexts = dict.fromkeys(
            (arm.pretext, arm.is_augmented, arm.classes, arm.pretext_per_class) for arm in arms
        )
        trainings = [
            (count_images(settings.pretext, *subset), task.total_area)
            for task, _, *subset in pretexts
            if task
        ]
        for arm in arms:
            image_work = FROZEN_WORK if arm.head == "frozen_block" else 1
            trainings.append((count_images(settings.classifier, None, arm.labeled_per_class), image_work))
        estimate = estimate_supervised_job(
            self.name,
            self.config,
            run,
            backbone=settings.backbone,
            batch_size=settings.batch_size,
            trial_count=len(arms),
            image_count=sum(image_count for image_count, _ in trainings),
            work=sum(count * work for count, work in trainings) + len(arms) * sizes.test * INFERENCE_WORK,
        )
        return estimate._replace(pretext_methods=settings.tasks)

    @staticmethod
    def run_job(
        context: StageContext, run: DatasetRun, inputs: NamedValues, params: NamedValues
    ) -> NamedValues:
        import pandas as pd

        settings = VtssConfig(**params["settings"])
        class_sizes = context.factory.data.class_sizes["train"]
        arms = dict.fromkeys(
            arm.clip_counts(len(class_sizes), int(class_sizes.max()))
            for arm in list_arms(settings, params["with_ablations"])
        )
        trials = [build_trial(arm, context.factory, settings, run.seed) for arm in arms]
        outcomes = context.run_trials(trials)
        table = pd.DataFrame(
            {
                "dataset": run.dataset,
                "experiment": arm.experiment,
                "task": arm.task,
                "setting": arm.setting,
                "seed": run.seed,
                "accuracy": outcome.accuracy,
                "split": trial.scoring.split,
                "status": outcome.status,
                "varied": arm.varied,
                "value": arm.value,
                "labeled": arm.labeled_per_class or "all",
            }
            for arm, trial, outcome in zip(arms, trials, outcomes, strict=True)
        )
        return {"table": table, "hits": context.stack_sample_scores(trials, outcomes)}


def build_trial(arm: Arm, factory: TrialFactory, settings: VtssConfig, seed: int) -> Trial:
    """Builds the trial of one arm. Arms that describe the same training get equal trials.

    Args:
        arm: The pretext task, the classifier's head, and the images of both.
        factory: The trial factory for the dataset.
        settings: The config's `vtss` section.
        seed: The trial's seed, which also selects the classes of a subset.
    """
    data = factory.data
    class_sizes = data.class_sizes["train"]
    labeled_count, max_class_size = int(class_sizes.sum()), int(class_sizes.max())
    class_order = Random(derive_seed(seed, "classes")).sample(range(len(class_sizes)), len(class_sizes))

    def build_training_fields(
        length: TrainingLength, class_count: int | None, per_class: int | None, available_count: int
    ) -> dict[str, object]:
        """Returns the fields that `Pretraining` and `Supervision` have in common."""
        # A limit that excludes nothing becomes None, so that equal trainings have one key.
        limits_classes = class_count and class_count < len(class_sizes)
        subset = Subset(
            classes=tuple(sorted(class_order[:class_count])) if limits_classes else None,
            per_class=per_class if per_class and per_class < max_class_size else None,
        )
        if available_count > labeled_count and (class_count or per_class) and subset == Subset():
            # Otherwise, only this point of an ablation would train on the unlabeled images too.
            subset = Subset(per_class=max_class_size)
        subset_sizes = class_sizes[list(subset.classes or class_order)].clip(
            max=subset.per_class or max_class_size
        )
        image_count = available_count if subset == Subset() else int(subset_sizes.sum())
        batch_size = max(2, min(settings.batch_size, image_count))
        return {
            "subset": subset,
            "batch_size": batch_size,
            "steps": math.ceil(length.count_images(image_count) / batch_size),
            "optimizer": settings.optimizer,
            "learning_rate": settings.peak_learning_rate,
            "rate_factor": settings.rate_factor,
        }

    pretraining = None
    if arm.pretext:
        # The config's `constraints` apply only to searches.
        policy = build_default_policy(arm.task, data.image_size)
        policy = policy.model_copy(update={"normalization": data.normalization})
        pretraining = Pretraining.model_validate(
            build_training_fields(settings.pretext, arm.classes, arm.pretext_per_class, data.sizes["train"])
            | {
                "method": arm.task,
                "policy": policy if arm.is_augmented else policy.with_operators((), "fixed"),
                "task": arm.pretext,
            }
        )
    supervision = Supervision.model_validate(
        build_training_fields(settings.classifier, None, arm.labeled_per_class, labeled_count)
        | {"head": arm.head, "padding": TASK_PADDING if arm.is_augmented else 0, "margin": arm.design.margin}
    )
    trial = factory.build_supervised_trial(settings.backbone, seed, supervision)
    return trial.model_copy(update={"pretraining": pretraining})
