"""An evaluator turns a pretrained backbone into an outcome. `registry.EVALUATORS` names the evaluators.

Cost estimates and journal readers use evaluators too, so their modules import torch only inside functions.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from viewsmith.core.metric import get_metric
from viewsmith.core.registry import EVALUATORS
from viewsmith.core.trial import Outcome, Scoring, Trial
from viewsmith.training.protocols import Stepwise
from viewsmith.training.workload import INFERENCE_WORK, compute_step_work

if TYPE_CHECKING:
    from viewsmith.training.trial_run import TrialRun

ScoringType = TypeVar("ScoringType", bound=Scoring, contravariant=True)


class Evaluator(Protocol[ScoringType]):
    """Everything that a trial does after its pretraining. An evaluator has no state.

    Attributes:
        scoring_class: The type of the trial's `scoring`, whose `evaluator` field names this evaluator.
        outcome_class: The type that `evaluate_backbone` returns, and that the journal reads back.
    """

    scoring_class: type[Scoring]
    outcome_class: type[Outcome]

    def estimate_work(self, scoring: ScoringType, train_count: int, held_out_count: int) -> float:
        """Estimates the work of one evaluation, in the units of `viewsmith.training.workload`.

        Args:
            scoring: The trial's scoring.
            train_count: The number of training images that the evaluation uses.
            held_out_count: The number of images in the scored split.
        """

    def evaluate_backbone(self, scoring: ScoringType, run: TrialRun) -> Stepwise[Outcome]:
        """Computes the outcome. This is a generator that yields None after every training step.

        Args:
            scoring: The trial's scoring.
            run: The pretrained backbone, and the operations to fine-tune and score it.
        """


class MetricEvaluator(Evaluator[Scoring]):
    """Trains the scoring's classifier, if it has one, and computes its metric."""

    scoring_class: type[Scoring] = Scoring
    outcome_class: type[Outcome] = Outcome

    def estimate_work(self, scoring: Scoring, train_count: int, held_out_count: int) -> float:
        read_count = get_metric(scoring.metric).count_read_images(train_count, held_out_count)
        supervision = scoring.resolve_supervision(train_count)
        training_work = supervision.steps * compute_step_work(supervision) if supervision else 0
        return INFERENCE_WORK * read_count + training_work

    def evaluate_backbone(self, scoring: Scoring, run: TrialRun) -> Stepwise[Outcome]:
        model, history = yield from run.finetune_backbone()
        return run.build_outcome(run.apply_model(model, run.metric.compute_scores), history.losses)


def get_evaluator(scoring: Scoring) -> Evaluator[Any]:
    """Returns the evaluator that a scoring names.

    Args:
        scoring: A trial's scoring.
    """
    return pkgutil.resolve_name(EVALUATORS[scoring.evaluator])()


def estimate_group_work(
    trials: Sequence[Trial], split_sizes: Mapping[str, int], resume_step: int = 0
) -> float:
    """Estimates the work of one pretraining and all evaluations of it.

    Args:
        trials: Trials that differ only in their scoring.
        split_sizes: The number of scored images in each split.
        resume_step: The number of pretraining steps that are already done.
    """
    pretraining, step_count = trials[0].pretraining, trials[0].pretrained_step_count - resume_step
    evaluation_work = sum(
        get_evaluator(scoring).estimate_work(scoring, split_sizes["train"], split_sizes[scoring.split])
        for scoring in (trial.scoring for trial in trials)
    )
    return (step_count * compute_step_work(pretraining) if pretraining else 0) + evaluation_work
