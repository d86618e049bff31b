"""The evaluator of the optimizers study, which retrains a classifier's last layer with a population."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from viewsmith.core.frozen_model import FrozenModel
from viewsmith.core.trial import Outcome
from viewsmith.experiments.optimizers.settings import CANDIDATE_WORK, PopulationOptimizerName
from viewsmith.experiments.supervised_evaluator import SupervisedEvaluator, SupervisedScoring
from viewsmith.metrics.classification import score_predictions
from viewsmith.metrics.finetune import predict_class_scores
from viewsmith.training.evaluator import Evaluator
from viewsmith.training.protocols import Stepwise
from viewsmith.training.workload import INFERENCE_WORK

if TYPE_CHECKING:
    from viewsmith.training.trial_run import TrialRun

# Pairs of a layer's training loss and its sum of squared weights.
ParetoFront = list[tuple[float, float]]


class LastLayer(FrozenModel):
    """How a population optimizer trains a classifier's last layer from scratch.

    Attributes:
        optimizer: The name of the population optimizer.
        population: The number of candidate layers per generation.
        generations: The number of generations.
        bound: The initial weights are uniform between `-bound` and `bound`. NSGA-II stays within that range.
        batch_size: The number of images that score one generation. None uses all training images.
        step_range: The size of the Gaussian mutation in the first and the last generation. None for NSGA-II.
    """

    optimizer: PopulationOptimizerName
    population: int
    generations: int
    bound: float
    batch_size: int | None = None
    step_range: tuple[float, float] | None = None

    def compute_generation_work(self, train_count: int) -> float:
        """Computes the work of scoring one generation.

        Args:
            train_count: The number of labeled training images.
        """
        return CANDIDATE_WORK * self.population * (self.batch_size or train_count)


class LastLayerScoring(SupervisedScoring):
    """A supervised scoring that may retrain the classifier's last layer, and that keeps the predictions.

    Attributes:
        last_layer: How the last layer is retrained. None scores the classifier as Adam trained it.
        keep_answers: Always true. It distinguishes the key from that of a `SupervisedScoring`.
    """

    evaluator: str = "last_layer"
    last_layer: LastLayer | None = None
    keep_answers: Literal[True] = True

    @property
    def finetuning_scoring(self) -> Self:
        return self.model_copy(update={"last_layer": None})


class LastLayerOutcome(Outcome):
    """An outcome with the classifier's predictions.

    Attributes:
        answers: The predicted class of every scored image, as int32.
        loss: The mean cross-entropy of the scored images. None for a diverged network.
        front: The Pareto front of NSGA-II. Empty for the other optimizers.
    """

    answers: bytes = b""
    loss: float | None = None
    front: ParetoFront = Field(default_factory=list)


class LastLayerEvaluator(Evaluator[LastLayerScoring]):
    """Trains a classifier with Adam, or loads it, and then replaces its last layer if the scoring says so."""

    scoring_class = LastLayerScoring
    outcome_class = LastLayerOutcome

    def estimate_work(self, scoring: LastLayerScoring, train_count: int, held_out_count: int) -> float:
        if not (last_layer := scoring.last_layer):
            return SupervisedEvaluator().estimate_work(scoring, train_count, held_out_count)
        # The classifier is loaded from the artifact of the group's first trial.
        evolution_work = last_layer.generations * last_layer.compute_generation_work(train_count)
        return INFERENCE_WORK * (train_count + held_out_count) + evolution_work

    def evaluate_backbone(self, scoring: LastLayerScoring, run: TrialRun) -> Stepwise[LastLayerOutcome]:
        import torch

        from viewsmith.experiments.optimizers.last_layer import retrain_last_layer

        classifier, history = yield from run.finetune_backbone(reuse_artifact=bool(scoring.last_layer))
        loss_curve, front = history.losses, ParetoFront()
        if scoring.last_layer and not history.diverged:
            yield from run.restart_timer()  # The classifier's training counts only for Adam's trial.
            loss_curve, front = yield from retrain_last_layer(classifier, scoring.last_layer, run)

        scores, predictions, mean_loss = None, run.predict_majority_class(), None
        if blocks := run.apply_model(classifier, lambda inputs: list(predict_class_scores(inputs))):
            losses = [
                logits.logsumexp(dim=1) - logits.gather(1, labels[:, None])[:, 0] for logits, labels in blocks
            ]
            scores = score_predictions(blocks)
            predictions = torch.cat([logits.argmax(dim=1) for logits, _ in blocks])
            mean_loss = run.compute_percentage(torch.cat(losses)) / 100
        return LastLayerOutcome(
            **dict(run.build_outcome(scores, loss_curve)),
            answers=predictions.int().numpy(force=True).tobytes(),
            loss=mean_loss,
            front=front,
        )
