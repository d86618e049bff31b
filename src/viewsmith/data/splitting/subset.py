"""Selects the stratified subset of a training split that `max_train_images` asks for."""

import numpy as np

from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.core.errors import UserError
from viewsmith.data.images import UNLABELED, Split
from viewsmith.data.splitting.holdout import compute_priorities


def select_stratified_subset(split: Split, image_count: int, dataset: DatasetConfig) -> Split:
    """Selects images by the hash of their content, with the classes in proportion and none omitted.

    Args:
        split: The training images.
        image_count: The size of the subset. A smaller split is kept whole.
        dataset: The `split_seed`, and the name for the error message.

    Raises:
        UserError: If `image_count` is less than the number of classes.
    """
    classes = np.unique(split.labels)
    if image_count < len(classes):
        raise UserError(
            f"max_train_images is {image_count}, but {dataset.name} has {len(classes)} classes. "
            "Allow at least one image per class."
        )
    priorities = compute_priorities(split.compute_digests(), dataset.split_seed, "subset")
    quantiles = np.empty(len(split))
    for label in classes:
        members = np.flatnonzero(split.labels == label)
        quantiles[members] = priorities[members].argsort(kind="stable").argsort() / len(members)
    # Labeled and unlabeled images are selected at the same rate, so that scarce labels are all kept.
    is_unlabeled = split.labels == UNLABELED
    quantiles[is_unlabeled] *= is_unlabeled.sum() / max(1, (~is_unlabeled).sum())
    return split.select_rows(np.sort(np.argsort(quantiles, kind="stable")[:image_count]))
