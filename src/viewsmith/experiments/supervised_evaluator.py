"""The evaluator for experiments that specify the training of their classifier in full."""

from viewsmith.core.trial import Scoring, Subset, Supervision
from viewsmith.training.evaluator import MetricEvaluator


class SupervisedScoring(Scoring):
    """A scoring with an explicit classifier training.

    Attributes:
        supervision: The classifier's training, which replaces `finetune_epochs`.
    """

    evaluator: str = "supervised"
    supervision: Supervision

    @property
    def train_subset(self) -> Subset:
        return self.supervision.subset

    def resolve_supervision(self, image_count: int) -> Supervision:
        return self.supervision


class SupervisedEvaluator(MetricEvaluator):
    """Trains the classifier of a `SupervisedScoring` and computes its metric."""

    scoring_class = SupervisedScoring
