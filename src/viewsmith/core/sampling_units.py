"""Converts scores per image to scores per sampling unit.

A sampling unit is a group of correlated images, such as the tiles of one slide, or an image that is in no
group. Statistical tests treat the units as independent, and not the images.
"""

import numpy as np

from viewsmith.core.storage import Array

# The arrays in a file of image scores that describe the images. They are also the parameter names below.
UNIT_METADATA_KEYS = ("weights", "groups", "labels")


def average_by_unit(
    image_scores: Array,
    weights: Array | None = None,
    groups: Array | None = None,
    labels: Array | None = None,
) -> Array:
    """Averages the scores of the images within every sampling unit.

    Args:
        image_scores: Scores of shape seeds × images.
        weights: For balanced accuracy, the inverse of the size of every image's class. None means plain
            accuracy.
        groups: Group ID of every image. None means that every image is a unit.
        labels: For balanced accuracy, the class of every image. None infers the classes from `weights`.

    Returns:
        Scores of shape seeds × units, in the order of the group IDs. Their mean under `compute_unit_weights`
        counts every group once.
    """
    if groups is None:
        return image_scores
    unit_indices, image_weights = _compute_image_weights(weights, groups, labels)
    weighted_sums = np.array([np.bincount(unit_indices, row) for row in image_scores * image_weights])
    return weighted_sums / np.bincount(unit_indices, image_weights)


def compute_unit_weights(
    weights: Array | None = None, groups: Array | None = None, labels: Array | None = None
) -> Array | None:
    """Computes the relative weight of every column that `average_by_unit` returns.

    Args:
        weights: For balanced accuracy, the inverse of the size of every image's class. None means plain
            accuracy.
        groups: Group ID of every image. None means that every image is a unit.
        labels: For balanced accuracy, the class of every image. None infers the classes from `weights`.

    Returns:
        Weights of shape (units,), under which all classes count equally, and so do all groups within a class.
        For plain accuracy it returns None, which means equal weights.
    """
    if weights is None or groups is None:
        return weights
    return np.bincount(*_compute_image_weights(weights, groups, labels))


def _compute_image_weights(weights: Array | None, groups: Array, labels: Array | None) -> tuple[Array, Array]:
    """Returns every image's unit index and weight. A group with several classes counts once per class."""
    unit_indices = np.unique(groups, return_inverse=True)[1]
    if weights is None:
        return unit_indices, np.ones(len(unit_indices))
    # Files of earlier releases have no labels. In those, classes of equal size form one stratum.
    class_indices = np.unique(weights if labels is None else labels, return_inverse=True)[1]
    unit_count = unit_indices.max() + 1
    class_unit_pairs, pair_indices, pair_sizes = np.unique(
        class_indices * unit_count + unit_indices, return_inverse=True, return_counts=True
    )
    weight_per_group = np.bincount(class_indices, weights) / np.bincount(class_unit_pairs // unit_count)
    return unit_indices, weight_per_group[class_indices] / pair_sizes[pair_indices]
