"""The `rotation` metric: how well a ridge probe predicts an image's rotation from frozen features."""

import math
from collections.abc import Iterator

from viewsmith.core.metric import BLOCK_ROW_COUNT, Block, FeatureSource, Metric, MetricInputs, SampleScores
from viewsmith.metrics.classification import score_predictions

ROTATION_COUNT = 4
# The probe is fitted to at most this many training images, each in all rotations.
MAX_ROTATED_IMAGE_COUNT = 4096


def compute_rotation_scores(inputs: MetricInputs) -> SampleScores:
    """Fits a probe to rotated training images and applies it to all rotations of the held-out images.

    Args:
        inputs: The features of both splits.

    Returns:
        For every held-out image, the fraction of its rotations that the probe predicts correctly.
    """
    from viewsmith.metrics.probes import RidgeProbe

    train_stride = math.ceil(len(inputs.train) / MAX_ROTATED_IMAGE_COUNT)
    probe = RidgeProbe(_iterate_rotated_blocks(inputs.train, train_stride), ROTATION_COUNT)
    is_correct, smoothed = score_predictions(
        (probe.predict_scores(features), rotations)
        for features, rotations in _iterate_rotated_blocks(inputs.held_out, stride=1)
    )
    assert smoothed is not None
    return SampleScores(
        *(scores.view(-1, ROTATION_COUNT).float().mean(dim=1) for scores in (is_correct, smoothed))
    )


def _iterate_rotated_blocks(source: FeatureSource, stride: int) -> Iterator[Block]:
    """Yields the features of every `stride`-th image in all rotations, labeled by their quarter turns."""
    import torch

    for indices in torch.arange(0, len(source), stride).split(BLOCK_ROW_COUNT // ROTATION_COUNT):
        features = torch.stack(
            [source.extract_block(indices, quarter_turns)[0] for quarter_turns in range(ROTATION_COUNT)],
            dim=1,
        )
        yield (
            features.flatten(0, 1),
            torch.arange(ROTATION_COUNT, device=features.device).repeat(len(indices)),
        )


def _count_read_images(train_count: int, held_out_count: int) -> int:
    return ROTATION_COUNT * (min(train_count, MAX_ROTATED_IMAGE_COUNT) + held_out_count)


METRIC = Metric(
    compute_scores=compute_rotation_scores,
    description="a ridge probe that predicts an image's rotation from frozen features",
    quantity="score",
    requires_labels=False,
    requires_canonical_orientation=True,
    confirmation_metric="linear",
    pretext_transformation="rotation",
    chance_score=1 / ROTATION_COUNT,
    count_read_images=_count_read_images,
)
