"""Builds the trials that a config's settings describe for one dataset."""

import math
from dataclasses import dataclass
from functools import cached_property

from viewsmith.augment.policy import Policy
from viewsmith.augment.recipes import fill_policy_defaults
from viewsmith.configuration.cells import Cell
from viewsmith.configuration.config import TrialSettings
from viewsmith.configuration.constraints import Constraints
from viewsmith.core.backbone_spec import BackboneSpec
from viewsmith.core.metric import get_metric, select_classifier_metric
from viewsmith.core.pretext_tasks import get_pretext_task
from viewsmith.core.trial import TRAINING_VERSION, Compute, Pretraining, Scoring, Supervision, Trial
from viewsmith.data.prepared import PreparedData
from viewsmith.experiments.default_policies import build_constrained_policy
from viewsmith.experiments.supervised_evaluator import SupervisedScoring

# Above this ratio of the largest class size to the smallest, `fitness.accuracy: auto` is balanced.
MAX_BALANCED_CLASS_RATIO = 1.5


@dataclass(frozen=True)
class TrialFactory:
    """Builds trials and their scorings. It trains nothing.

    Attributes:
        settings: The part of the config that every trial depends on.
        data: The prepared dataset.
        compute: The device and the precision.
    """

    settings: TrialSettings
    data: PreparedData
    compute: Compute

    @cached_property
    def backbone(self) -> BackboneSpec:
        """The backbone that the settings name."""
        return BackboneSpec.from_name(self.settings.backbone)

    @property
    def constraints(self) -> Constraints:
        """The config's constraints, adapted to the dataset's channels."""
        return self.settings.constraints.adapt_to_channels(self.data.channels)

    @property
    def fitness_scoring(self) -> Scoring:
        """The scoring of baselines, searches and selection."""
        fitness = self.settings.fitness
        metric_name = fitness.resolve_metric(bool(self.data.classes), self.data.has_canonical_orientation)
        if fitness.split == "validation" and self.data.sizes["validation"] < fitness.cross_validate_below:
            metric_name = get_metric(metric_name).cross_validated_variant or metric_name
        return self._build_scoring(metric_name, fitness.split, self.settings.finetune.epochs, keep_hits=False)

    @property
    def confirmation_scoring(self) -> Scoring:
        """The scoring of confirmation, on the split that no search has seen."""
        metric_name = self.fitness_scoring.metric
        if self.data.classes:
            metric_name = get_metric(metric_name).confirmation_metric or metric_name
        split = self.settings.fitness.confirmation_split
        return self._build_scoring(metric_name, split, self.settings.finetune.epochs, keep_hits=True)

    def build_held_out_scoring(self, finetune_epochs: int) -> Scoring:
        """Builds a classifier's scoring on the split that no search has seen.

        Args:
            finetune_epochs: The length of fine-tuning. 0 selects the linear probe.

        Returns:
            That scoring or, if the dataset has no labels, the confirmation's scoring.
        """
        if not self.data.classes:
            return self.confirmation_scoring
        metric_name = select_classifier_metric(finetune_epochs)
        split = self.settings.fitness.confirmation_split
        return self._build_scoring(metric_name, split, finetune_epochs, keep_hits=True)

    def build_default_policy(self, method: str) -> Policy:
        """Builds a method's default policy, adapted to the dataset and the constraints.

        Args:
            method: A key of `registry.METHODS`.
        """
        return build_constrained_policy(method, self.data, self.settings)

    def build_trial(
        self,
        cell: Cell,
        policy: Policy | None,
        seed: int,
        scoring: Scoring,
        epochs: int | None = None,
        length: float = 1,
    ) -> Trial:
        """Builds a trial of the configured backbone.

        Args:
            cell: The pretraining method and the batch size.
            policy: The augmentation policy. None skips pretraining.
            seed: The trial's seed.
            scoring: How the backbone is evaluated.
            epochs: The length of the pretraining. None uses the config's `pretrain` section.
            length: A factor that scales that length.
        """
        pretraining = self._build_pretraining(cell, policy, epochs, length) if policy else None
        return self._assemble_trial(self.backbone, seed, pretraining, scoring)

    def build_supervised_trial(self, backbone_name: str, seed: int, supervision: Supervision) -> Trial:
        """Builds a trial without pretraining, for a study that specifies its classifier in full.

        Such a study selects nothing, so the classifier is scored on the confirmation's split.

        Args:
            backbone_name: The name of the backbone, which replaces the configured one.
            seed: The trial's seed.
            supervision: How the classifier is trained.
        """
        scoring = SupervisedScoring(
            metric=select_classifier_metric(finetune_epochs=1),
            split=self.settings.fitness.confirmation_split,
            keep_hits=True,
            balanced=self._is_balanced(),
            supervision=supervision,
        )
        return self._assemble_trial(BackboneSpec.from_name(backbone_name), seed, None, scoring)

    def _assemble_trial(
        self, backbone: BackboneSpec, seed: int, pretraining: Pretraining | None, scoring: Scoring
    ) -> Trial:
        return Trial(
            data=self.data.compute_fingerprint(["train", scoring.split]),
            backbone=backbone,
            seed=seed,
            pretraining=pretraining,
            scoring=scoring,
            compute=self.compute,
            version=TRAINING_VERSION,
        )

    def _build_scoring(self, metric_name: str, split: str, finetune_epochs: int, keep_hits: bool) -> Scoring:
        metric = get_metric(metric_name)
        return Scoring(
            metric=metric_name,
            split=split,
            finetune_epochs=finetune_epochs if metric.requires_finetuning else 0,
            keep_hits=keep_hits,
            balanced=metric.requires_labels and metric.supports_balancing and self._is_balanced(),
        )

    def _is_balanced(self) -> bool:
        """Returns whether accuracies weight all classes equally."""
        accuracy_type, class_sizes = self.settings.fitness.accuracy, self.data.class_sizes["train"]
        if not self.data.classes or accuracy_type == "plain":
            return False
        return accuracy_type == "balanced" or bool(
            class_sizes.max() > MAX_BALANCED_CLASS_RATIO * class_sizes.min()
        )

    def _build_pretraining(
        self, cell: Cell, policy: Policy, epochs: int | None, length_factor: float
    ) -> Pretraining:
        pretrain, train_count = self.settings.pretrain, self.data.sizes["train"]
        seen_image_count = epochs * train_count if epochs else pretrain.count_images(train_count)
        batch_size = min(cell.batch_size, train_count)
        return Pretraining(
            method=cell.method,
            policy=fill_policy_defaults(policy, self.build_default_policy(cell.method)),
            batch_size=batch_size,
            steps=math.ceil(length_factor * seen_image_count / batch_size),
            optimizer=pretrain.optimizer,
            learning_rate=pretrain.learning_rate,
            task=get_pretext_task(cell.method),
        )
