"""The `linear` metric: the accuracy of a ridge probe on frozen features."""

from collections.abc import Iterator

from viewsmith.core.metric import Block, Metric, MetricInputs
from viewsmith.metrics.classification import score_predictions


def predict_class_scores(inputs: MetricInputs) -> Iterator[Block]:
    """Fits a ridge probe to the training split and applies it to the held-out split.

    Args:
        inputs: The features of both splits.

    Yields:
        The class scores and the labels of a block of held-out images.
    """
    from viewsmith.metrics.probes import RidgeProbe

    probe = RidgeProbe(inputs.train.iterate_blocks(), inputs.class_count, inputs.class_weights)
    for features, labels in inputs.held_out.iterate_blocks():
        yield probe.predict_scores(features), labels


METRIC = Metric(
    compute_scores=lambda inputs: score_predictions(predict_class_scores(inputs)),
    description="a ridge probe on frozen features",
    cross_validated_variant="linear_cv",
)
