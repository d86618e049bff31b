"""The operations from which an evaluator computes a trial's outcome."""

import copy
from collections.abc import Callable
from functools import cached_property, partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from viewsmith.core.metric import MetricInputs, SampleScores, get_metric
from viewsmith.core.storage import read_arrays_or_empty, write_arrays
from viewsmith.core.trial import LossCurve, Outcome, Trial
from viewsmith.metrics.class_weights import compute_class_weights
from viewsmith.training.artifacts import dump_weights, restore_weights
from viewsmith.training.backbone_training import PretrainedBackbone
from viewsmith.training.device_utils import move_to_device
from viewsmith.training.environment import TrainingEnvironment
from viewsmith.training.features import DivergenceError, FeatureExtractor
from viewsmith.training.finetuning import ClassificationObjective, build_finetuning_spec
from viewsmith.training.loop import TrainingHistory, run_training_loop
from viewsmith.training.protocols import Result, Stepwise, Stream
from viewsmith.training.workload import compute_step_work


class TrialRun:
    """One trial between its pretraining and its outcome.

    Args:
        trial: The trial to evaluate.
        pretrained: Its pretrained backbone, which other trials share and an evaluator must not modify.
        environment: The dataset, the device and the storage.
        stream: The stream to train on.

    Attributes:
        metric: The trial's metric.
        train_loader: The scoring's training images. If the metric requires labels, only the labeled ones.
    """

    def __init__(
        self, trial: Trial, pretrained: PretrainedBackbone, environment: TrainingEnvironment, stream: Stream
    ) -> None:
        self.trial = trial
        self.pretrained = pretrained
        self.environment = environment
        self.metric = get_metric(trial.scoring.metric)
        train_loader = environment.get_loader("train").select_subset(trial.scoring.train_subset, trial.seed)
        self.train_loader = train_loader.select_labeled() if self.metric.requires_labels else train_loader
        self._held_out_loader = environment.get_loader(trial.scoring.split)
        self._stream = stream
        self._start_seconds = stream.busy_seconds

    @property
    def elapsed_seconds(self) -> float:
        """The device time of the evaluation, up to its last yield."""
        return self._stream.busy_seconds - self._start_seconds

    def restart_timer(self) -> Stepwise[None]:
        """Excludes the evaluation so far from the outcome's `seconds`."""
        yield
        self._start_seconds = self._stream.busy_seconds

    def finetune_backbone(self, reuse_artifact: bool = False) -> Stepwise[tuple[nn.Module, TrainingHistory]]:
        """Trains the scoring's classifier on a copy of the backbone, and saves it if the trial keeps it.

        Args:
            reuse_artifact: Whether to load a saved classifier, if there is one, instead of training.

        Returns:
            The classifier and its training history. If the scoring trains none, the backbone itself and an
            empty history.
        """
        trial, environment = self.trial, self.environment
        if not (supervision := trial.scoring.resolve_supervision(len(self.train_loader))):
            return self.pretrained.backbone, TrainingHistory()
        backbone = copy.deepcopy(self.pretrained.backbone)
        spec = build_finetuning_spec(backbone, len(environment.data.classes), trial, self.train_loader)
        artifact_path = environment.storage.get_classifier_artifact_path(trial)
        if reuse_artifact and (artifact := read_arrays_or_empty(artifact_path)):
            classifier = cast(ClassificationObjective, spec.objective).classifier
            restore_weights(classifier, artifact)
            move_to_device(classifier, environment.compute)
            return classifier, TrainingHistory.pop_from(artifact)
        checkpoints = environment.storage.get_finetuning_manager(trial, spec.step_count)
        report_step = partial(environment.report_work, compute_step_work(supervision))
        training_step, history = yield from run_training_loop(spec, self._stream, report_step, checkpoints)
        classifier = cast(ClassificationObjective, training_step.objective).classifier
        if trial.keep == "classifier":
            write_arrays(dump_weights(classifier) | history.to_arrays(), artifact_path)
        return classifier, history

    @torch.no_grad()
    def apply_model(self, model: nn.Module, function: Callable[[MetricInputs], Result]) -> Result | None:
        """Calls a function on a model's outputs, in evaluation mode and without gradients.

        Args:
            model: The backbone or a classifier.
            function: A function of the outputs on both splits, such as a metric's `compute_scores`.

        Returns:
            The function's result, or None if the pretraining diverged or the outputs are not finite.
        """
        if self.pretrained.history.diverged:
            return None
        train, held_out = (
            FeatureExtractor(model.eval(), loader, self.trial, self.environment.report_work)
            for loader in (self.train_loader, self._held_out_loader)
        )
        class_weights = None
        if self.trial.scoring.balanced:
            fitted_labels = self._scored_labels if self.metric.scores_train_split else train.labels
            class_weights = _compute_normalized_weights(fitted_labels).to(train.labels.device)
        try:
            return function(MetricInputs(train, held_out, len(self.environment.data.classes), class_weights))
        except DivergenceError:
            return None

    def predict_majority_class(self) -> Tensor:
        """Returns the most frequent training class once per scored image, on the CPU."""
        return self.train_loader.labels.bincount().argmax().cpu().expand_as(self._scored_labels)

    def compute_percentage(self, values: Tensor) -> float:
        """Computes 100 times the mean of per-image values, with class weights if the scoring is balanced.

        Args:
            values: A value per scored image.
        """
        labels = self._scored_labels
        weights = _compute_normalized_weights(labels)[labels] if self.trial.scoring.balanced else 1
        return 100 * (values.cpu().double() * weights).sum().item() / len(values)

    def build_outcome(self, scores: SampleScores | None, finetune_losses: LossCurve) -> Outcome:
        """Builds the trial's outcome. The caller of the evaluator fills in `seconds`.

        Args:
            scores: The per-image scores. None marks the trial as diverged and scores a constant prediction.
            finetune_losses: The loss curve of the classifier's training.
        """
        smoothed = None
        if scores is not None:
            values = scores.values.cpu()
            smoothed = self.compute_percentage(values if scores.smoothed is None else scores.smoothed)
        elif self.metric.chance_score is None:
            values = self._scored_labels == self.predict_majority_class()
        else:
            values = torch.full(self._scored_labels.shape, self.metric.chance_score)
        keeps_bits = self.trial.scoring.keep_hits and values.dtype == torch.bool
        keeps_floats = self.trial.scoring.keep_hits and not keeps_bits
        pretraining = self.trial.pretraining
        return Outcome(
            accuracy=self.compute_percentage(values),
            smoothed=smoothed,
            status="diverged" if scores is None else self.pretrained.status,
            images_seen=self.pretrained.history.steps * pretraining.batch_size if pretraining else 0,
            seconds=0,
            pretrain_losses=self.pretrained.history.losses,
            finetune_losses=finetune_losses,
            hits=np.packbits(values.numpy()).tobytes() if keeps_bits else b"",
            credits=values.float().numpy().tobytes() if keeps_floats else b"",
        )

    @cached_property
    def _scored_labels(self) -> Tensor:
        train_labels = [self.train_loader.labels] if self.metric.scores_train_split else []
        return torch.cat([*train_labels, self._held_out_loader.labels]).cpu()


def _compute_normalized_weights(labels: Tensor) -> Tensor:
    return torch.from_numpy(compute_class_weights(labels.numpy(force=True), normalize=True))
