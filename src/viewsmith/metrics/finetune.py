"""The `finetune` metric: the accuracy of a classifier that is trained together with the backbone."""

from collections.abc import Iterator

from viewsmith.core.metric import Block, Metric, MetricInputs
from viewsmith.metrics.classification import score_predictions


def predict_class_scores(inputs: MetricInputs) -> Iterator[Block]:
    """Computes the classifier's logits on the held-out split.

    Under balanced accuracy, the logits are adjusted as if all classes had been equally frequent in training.

    Args:
        inputs: The outputs of the fine-tuned classifier.

    Yields:
        The logits and the labels of a block of held-out images.
    """
    adjustment = 0 if inputs.class_weights is None else inputs.class_weights.log()
    for logits, labels in inputs.held_out.iterate_blocks():
        yield logits + adjustment, labels


METRIC = Metric(
    compute_scores=lambda inputs: score_predictions(predict_class_scores(inputs)),
    description="fine-tuning",
    requires_finetuning=True,
    count_read_images=lambda train_count, held_out_count: held_out_count,
)
