"""Estimates the sizes of a dataset's splits without reading any image."""

from collections import Counter
from typing import NamedTuple

from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.data.discovery.listing import Listing


class BuiltInShape(NamedTuple):
    """The dimensions of a built-in dataset, so that an estimate needs no download.

    Attributes:
        train_count: The number of published training images.
        test_count: The number of published test images.
        image_size: The edge length of the square images, in pixels.
        channel_count: The number of channels.
    """

    train_count: int
    test_count: int
    image_size: int
    channel_count: int


BUILT_IN_SHAPES = {
    "cifar10": BuiltInShape(50_000, 10_000, 32, 3),
    "svhn": BuiltInShape(73_257, 26_032, 32, 3),
    "fashion_mnist": BuiltInShape(60_000, 10_000, 28, 1),
    "sample": BuiltInShape(5_000, 1_000, 28, 1),
}
BUILT_IN_CLASS_COUNT = 10


class SplitSizes(NamedTuple):
    """The numbers of images and classes of a dataset.

    Attributes:
        train: The number of training images, with or without a label.
        labeled: The number of training images that have a label.
        validation: The number of validation images.
        test: The number of test images.
        classes: The number of classes, which is 0 for an unlabeled dataset.
    """

    train: int
    labeled: int
    validation: int
    test: int
    classes: int

    @property
    def total(self) -> int:
        """The number of images in all three splits."""
        return self.train + self.validation + self.test


def estimate_split_sizes(dataset: DatasetConfig, listing: Listing | None) -> SplitSizes:
    """Estimates the sizes after preparation. Small classes, duplicates and groups change them slightly.

    Args:
        dataset: The split fractions and `max_train_images`.
        listing: The source's listing, or None for a built-in dataset.
    """
    if listing:
        scored_counts = Counter(
            entry.split for entry in listing.entries if entry.label or not listing.classes
        )
        unlabeled_count = sum(entry.split == "train" for entry in listing.entries) - scored_counts["train"]
        class_count = len(listing.classes)
    else:
        shape = BUILT_IN_SHAPES[dataset.name]
        scored_counts = Counter(train=shape.train_count, test=shape.test_count)
        unlabeled_count, class_count = 0, BUILT_IN_CLASS_COUNT
    # A source's only held-out split becomes the test split, whatever its name.
    held_out_counts = [scored_counts[split] for split in ("test", "validation") if scored_counts[split]]
    scored_train_count = scored_counts["train"]
    for fraction in (dataset.test_share, dataset.validation_share)[len(held_out_counts) :]:
        held_out_counts.append(round(fraction * scored_train_count))
        scored_train_count -= held_out_counts[-1]
    test_count, validation_count = held_out_counts
    train_count = scored_train_count + unlabeled_count
    train_count = min(train_count, dataset.max_train_images or train_count)
    labeled_count = min(scored_train_count, train_count) if class_count else 0
    return SplitSizes(train_count, labeled_count, validation_count, test_count, class_count)
