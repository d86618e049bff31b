"""The `knn` metric: the accuracy of a weighted vote of nearest neighbors on frozen features."""

from collections.abc import Iterator

from viewsmith.core.metric import Block, Metric, MetricInputs
from viewsmith.metrics.classification import score_predictions


def predict_class_scores(inputs: MetricInputs) -> Iterator[Block]:
    """Computes the votes of each held-out image's nearest training images.

    Args:
        inputs: The features of both splits.

    Yields:
        The votes per class and the labels of a block of held-out images.
    """
    from viewsmith.metrics.probes import compute_knn_votes

    query_blocks, label_blocks = zip(*inputs.held_out.iterate_blocks(), strict=True)
    vote_blocks = compute_knn_votes(inputs.train.iterate_blocks(), inputs.class_count, query_blocks)
    for votes, labels in zip(vote_blocks, label_blocks, strict=True):
        yield votes if inputs.class_weights is None else votes * inputs.class_weights, labels


METRIC = Metric(
    compute_scores=lambda inputs: score_predictions(predict_class_scores(inputs)),
    description="nearest neighbors on frozen features",
)
