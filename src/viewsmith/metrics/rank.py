"""The `rank` metric: the effective rank of the frozen features (Roy and Vetterli 2007)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from viewsmith.core.metric import BLOCK_ROW_COUNT, Metric, MetricInputs, SampleScores

if TYPE_CHECKING:
    from torch import Tensor


def compute_rank_scores(inputs: MetricInputs) -> SampleScores:
    """Computes the effective rank of the held-out split, in interleaved blocks of equal size.

    Args:
        inputs: The features of both splits, of which only the held-out split is read.

    Returns:
        For every held-out image, its score from `compute_effective_rank` within its block.
    """
    import torch

    image_count = len(inputs.held_out)
    block_count = math.ceil(image_count / BLOCK_ROW_COUNT)
    sample_scores = torch.empty(image_count)
    for block_index in range(block_count):
        features, _ = inputs.held_out.extract_block(torch.arange(block_index, image_count, block_count))
        sample_scores[block_index::block_count] = compute_effective_rank(features)
    return SampleScores(sample_scores)


def compute_effective_rank(features: Tensor) -> Tensor:
    """Computes the effective rank of standardized features, as a fraction of its maximum.

    Args:
        features: An N × D matrix with a row per image.

    Returns:
        For every image, that fraction plus the image's influence on it. The mean of these N values is the
        fraction, and their spread gives its standard error.
    """
    import torch

    centered = features.double() - features.double().mean(dim=0)
    standardized = centered / centered.std(dim=0).clamp(min=1e-6)
    left_vectors, singular_values, _ = torch.linalg.svd(standardized, full_matrices=False)
    if singular_values[0] == 0:
        return features.new_zeros(len(features))
    fractions = (singular_values / singular_values.sum()).clamp(min=1e-30)
    entropy = -(fractions * fractions.log()).sum()
    # The entropy's derivatives by the log variance of each principal axis. An image contributes the square
    # of its entry in the left singular vector to that variance.
    derivatives = -fractions * (fractions.log() + entropy) / 2
    influences = len(features) * left_vectors.square() @ derivatives
    return (entropy.exp() / len(singular_values) * (1 + influences)).float()


METRIC = Metric(
    compute_scores=compute_rank_scores,
    description="the effective rank of the frozen features",
    quantity="score",
    requires_labels=False,
    confirmation_metric="linear",
    chance_score=0.0,
    count_read_images=lambda train_count, held_out_count: held_out_count,
)
