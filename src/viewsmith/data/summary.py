"""Summarizes a dataset from its listing and a small sample of its images."""

import time
from itertools import islice
from typing import NamedTuple

import numpy as np

from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.core.errors import UserError
from viewsmith.data.discovery.listing import Listing
from viewsmith.data.frames import compute_stored_frame_shapes
from viewsmith.data.readers.source_reader import decode_entries
from viewsmith.data.sizes import BUILT_IN_SHAPES, SplitSizes, estimate_split_sizes
from viewsmith.data.sources import list_source

SAMPLED_IMAGE_COUNT = 48
# The time for reading archives, finding near-duplicates and writing the prepared file.
SECONDS_PER_STORED_IMAGE = 7e-4


class DatasetSummary(NamedTuple):
    """What `viewsmith init` and `viewsmith estimate` know about a dataset that is not prepared yet.

    Attributes:
        sizes: The estimated split sizes.
        channels: The highest number of channels among the sampled images.
        is_high_bit_depth: Whether any sampled image needs more than 8 bits per channel.
        original_shapes: The height and width of each sampled image.
        preparation_seconds: The estimated duration of the preparation on one core.
        listing: The source's listing, or None for a built-in dataset.
    """

    sizes: SplitSizes
    channels: int
    is_high_bit_depth: bool
    original_shapes: list[tuple[int, int]]
    preparation_seconds: float
    listing: Listing | None = None

    @property
    def short_edge_lengths(self) -> list[int]:
        """The length of each sampled image's shorter edge in pixels, in ascending order."""
        return sorted(map(min, self.original_shapes))

    def estimate_frame_shape(self, image_size: int) -> tuple[int, int]:
        """Estimates the height and width to which the stored frames are padded.

        Args:
            image_size: The edge length of the views, in pixels.
        """
        shapes = compute_stored_frame_shapes(self.original_shapes, image_size)
        return (image_size, image_size) if shapes is None else tuple(shapes.max(axis=0).tolist())


def summarize_dataset(dataset: DatasetConfig) -> DatasetSummary:
    """Summarizes a dataset by decoding up to `SAMPLED_IMAGE_COUNT` images. Nothing is downloaded.

    Args:
        dataset: The dataset's entry in the config.

    Raises:
        UserError: If the source is invalid, or none of the sampled images can be decoded.
    """
    if not dataset.source:
        shape = BUILT_IN_SHAPES[dataset.name]
        return DatasetSummary(
            estimate_split_sizes(dataset, None),
            shape.channel_count,
            is_high_bit_depth=False,
            original_shapes=[(shape.image_size, shape.image_size)],
            preparation_seconds=(shape.train_count + shape.test_count) * SECONDS_PER_STORED_IMAGE,
        )
    listing = list_source(dataset)
    sampled_entries = listing.entries[:: max(1, len(listing.entries) // SAMPLED_IMAGE_COUNT)]
    start_time = time.perf_counter()
    results = list(islice(decode_entries(dataset, sampled_entries, core_count=1), SAMPLED_IMAGE_COUNT))
    seconds_per_image = (time.perf_counter() - start_time) / len(results) + SECONDS_PER_STORED_IMAGE
    if not (images := [result for result in results if not isinstance(result, str)]):
        raise UserError(
            f"The images of {dataset.source} cannot be read. "
            f"For example, {sampled_entries[0].name}: {results[0]}"
        )
    return DatasetSummary(
        estimate_split_sizes(dataset, listing),
        max(image.pixels.shape[2] for image in images),
        is_high_bit_depth=any(image.pixels.dtype != np.uint8 for image in images),
        original_shapes=[image.original_shape for image in images],
        preparation_seconds=len(listing.entries) * seconds_per_image,
        listing=listing,
    )
