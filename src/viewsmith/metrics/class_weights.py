"""The class weights of balanced accuracy."""

import numpy as np

from viewsmith.core.storage import Array


def compute_class_weights(labels: Array, *, normalize: bool) -> Array:
    """Computes weights that give every class the same total weight.

    Args:
        labels: The class index of every image.
        normalize: Whether the weights have a mean of 1 over the images, instead of a sum of 1 in each class.

    Returns:
        A float64 weight per class, which is infinite for a class without images.
    """
    class_sizes = np.bincount(labels)
    with np.errstate(divide="ignore"):
        return 1 / (len(class_sizes) * class_sizes) * len(labels) if normalize else 1 / class_sizes
