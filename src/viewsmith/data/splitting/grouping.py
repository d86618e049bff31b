"""Finds the images that are not independent: duplicates, and the named groups that duplicates connect."""

import tempfile
from typing import IO

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from viewsmith.core.files import StrPath
from viewsmith.core.storage import Array
from viewsmith.data.duplicates.near_duplicates import THUMBNAIL_SIZE, group_near_duplicates
from viewsmith.data.images import Split, get_display_bands, resize_to_square

# Named groups that share duplicates are merged up to this fraction of the images, or twice the largest group.
MAX_MERGED_FRACTION = 0.1
# Below this edge length in pixels, unrelated images are similar by chance.
MIN_COMPARED_IMAGE_SIZE = 8


def find_duplicates(
    images: Split, digests: Array, scratch_directory: StrPath | None, thread_count: int
) -> Array:
    """Returns an ID per image that is equal for identical images and for near-duplicates.

    Args:
        images: All images of a dataset.
        digests: The content digest of each image.
        scratch_directory: The directory for a temporary file of thumbnails, or None for the system's.
        thread_count: The number of threads for the search.
    """
    if images.get_original_shapes().max() < MIN_COMPARED_IMAGE_SIZE:
        return digests
    # The images are ordered by digest, so that the result does not depend on file names.
    _, first_indices, inverse = np.unique(digests, return_index=True, return_inverse=True)
    with tempfile.TemporaryFile(dir=scratch_directory) as file:
        thumbnails = _write_thumbnails(images.select_rows(first_indices), file)
        return group_near_duplicates(thumbnails, thread_count, images.labels[first_indices])[inverse]


def merge_groups(duplicate_ids: Array, named_group_ids: Array | None) -> Array:
    """Merges the named groups that share a duplicate, because they may be one patient under two names.

    An image that many groups contain, such as a blank tile, would merge them all. Such groups stay separate.

    Args:
        duplicate_ids: An ID per image, equal for duplicates.
        named_group_ids: An ID per image, equal within a named group, or None if the source names no groups.

    Returns:
        An ID per image, consecutive from 0, that is equal for images that must stay in one split.
    """
    duplicate_ids = renumber_ids(duplicate_ids)
    if named_group_ids is None or not len(named_group_ids):
        return duplicate_ids
    named_group_ids, image_count = renumber_ids(named_group_ids), len(named_group_ids)
    # In this bipartite graph, each image links its set of duplicates to its named group.
    group_nodes, node_count = named_group_ids + image_count, 2 * image_count
    graph = coo_array(
        (np.ones(image_count, bool), (duplicate_ids, group_nodes)), shape=(node_count, node_count)
    )
    components = connected_components(graph, directed=False)[1][duplicate_ids]
    group_sizes = np.bincount(named_group_ids)
    max_component_size = max(MAX_MERGED_FRACTION * image_count, 2 * group_sizes.max())
    is_oversized = np.bincount(components)[components] > max_component_size
    unmerged_ids = np.where(group_sizes[named_group_ids] > 1, group_nodes, duplicate_ids)
    return renumber_ids(np.where(is_oversized, unmerged_ids + node_count, components))


def renumber_ids(ids: Array) -> Array:
    """Maps IDs to consecutive integers from 0, preserving their order.

    Args:
        ids: One-dimensional integers.
    """
    return np.unique(ids, return_inverse=True)[1]


def _write_thumbnails(images: Split, file: IO[bytes]) -> Array:
    """Writes a uint8 thumbnail per image to `file`, and returns them as a memory map."""
    channel_count = images.source.shape[3]
    bands = slice(None) if channel_count in (1, 3) else get_display_bands(channel_count)
    for frame in images.iterate_frames():
        thumbnail = resize_to_square(frame[..., bands], THUMBNAIL_SIZE)
        if thumbnail.dtype != np.uint8:
            levels = (thumbnail - thumbnail.min()) / (np.ptp(thumbnail) or 1)
            thumbnail = np.rint(255 * levels).astype(np.uint8)
        file.write(thumbnail.tobytes())
    file.flush()
    # Indexing a plain array is much faster than indexing its subclass `np.memmap`.
    return np.asarray(np.memmap(file, np.uint8, "r", shape=(len(images), *thumbnail.shape)))
