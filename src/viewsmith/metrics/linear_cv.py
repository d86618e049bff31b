"""The `linear_cv` metric: the leave-one-group-out accuracy of a ridge probe on both splits."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import tee
from typing import TYPE_CHECKING

from viewsmith.core.metric import BLOCK_ROW_COUNT, Block, Metric, MetricInputs
from viewsmith.metrics.classification import score_predictions

if TYPE_CHECKING:
    from torch import Tensor

# Cross-validation reads the features twice. Above this many training images, it recomputes them.
MAX_CACHED_IMAGE_COUNT = 65_536


def predict_class_scores(inputs: MetricInputs) -> list[Block]:
    """Scores every image with a ridge probe that is fitted to all images outside its group.

    Args:
        inputs: The features of both splits.

    Returns:
        The class scores and the labels of the training split, and then those of the held-out split.
    """
    import torch

    from viewsmith.metrics.probes import RidgeProbe

    sources = inputs.train, inputs.held_out
    batches = [(source, indices) for source in sources for indices in _batch_whole_groups(source.groups)]

    def extract_blocks() -> Iterator[Block]:
        return (source.extract_block(indices) for source, indices in batches)

    is_cached = len(inputs.train) <= MAX_CACHED_IMAGE_COUNT
    fitted_blocks, scored_blocks = (
        tee(extract_blocks()) if is_cached else (extract_blocks(), extract_blocks())
    )
    probe = RidgeProbe(fitted_blocks, inputs.class_count, inputs.class_weights)
    class_scores = {
        source: source.labels.new_empty((len(source), inputs.class_count), dtype=torch.float64)
        for source in sources
    }
    for (source, indices), block in zip(batches, scored_blocks, strict=True):
        class_scores[source][indices] = probe.predict_left_out_scores(*block, source.groups[indices])
    return [(class_scores[source], source.labels) for source in sources]


def _batch_whole_groups(groups: Tensor) -> tuple[Tensor, ...]:
    """Splits the indices of `groups` into batches of about BLOCK_ROW_COUNT that have no group in common."""
    import torch

    sorted_groups, order = groups.sort(stable=True)
    starts = torch.searchsorted(sorted_groups, sorted_groups[::BLOCK_ROW_COUNT].contiguous()).unique()
    return order.tensor_split(starts[1:])


METRIC = Metric(
    compute_scores=lambda inputs: score_predictions(predict_class_scores(inputs)),
    description="a cross-validated ridge probe on frozen features",
    scores_train_split=True,
    confirmation_metric="linear",
)
