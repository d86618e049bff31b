"""Converts a classifier's outputs to per-image scores. Importing this module does not import torch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from viewsmith.core.metric import Block, SampleScores

if TYPE_CHECKING:
    from torch import Tensor

# The standard deviation of the smoothing kernel, as a fraction of the root mean square margin.
SMOOTHING_WIDTH = 0.5


def score_predictions(blocks: Iterable[Block]) -> SampleScores:
    """Scores whether each image's highest class score belongs to its true class.

    Args:
        blocks: Class scores (N × classes) and true labels (N), for all scored images in order.

    Returns:
        A boolean per image, and its smoothed version.
    """
    import torch

    is_correct, margins = [], []
    for class_scores, labels in blocks:
        true_class_scores = class_scores.gather(1, labels[:, None])[:, 0]
        other_class_scores = class_scores.scatter(1, labels[:, None], -torch.inf)
        is_correct.append(class_scores.argmax(dim=1) == labels)
        margins.append(true_class_scores - other_class_scores.amax(dim=1))
    return SampleScores(torch.cat(is_correct).cpu(), compute_smoothed_scores(torch.cat(margins).cpu()))


def compute_smoothed_scores(margins: Tensor) -> Tensor:
    """Maps margins to scores between 0 and 1 with the normal distribution function.

    Most of an accuracy's noise comes from images near the decision boundary, which score about 0.5 here.

    Args:
        margins: For every image, the score of its true class minus the highest other score, in any unit.

    Returns:
        A float64 score per image.
    """
    import torch

    width = SMOOTHING_WIDTH * margins.double().square().mean().sqrt().clamp(min=1e-30)
    return torch.special.ndtr(margins.double() / width)
