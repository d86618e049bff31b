"""Groups images that show one scene: bursts, and mirrored, resized, re-encoded or cropped copies.

A link is a pair of images with their distance after alignment. Groups are the connected components of the
short links. Look-alikes are distinct images of similar appearance, such as handwritten digits, and must not
be grouped. An image's chaining distance is the link length at which its component exceeds the size limit. It
is low among look-alikes, and lowers their threshold.
"""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from threadpoolctl import threadpool_limits

from viewsmith.core.storage import Array
from viewsmith.data.blocks import iterate_slices
from viewsmith.data.duplicates.alignment import measure_distances
from viewsmith.data.duplicates.similarity_search import (
    CANDIDATE_COUNT,
    CandidatePairs,
    FrameIndex,
    GrayReader,
    ParallelMap,
)
from viewsmith.data.images import UNLABELED

THUMBNAIL_SIZE = 32
"""The edge length of the smallest common images (CIFAR-10), so that a reduced copy has the same detail."""
MAX_DISTANCE = 0.3
"""The largest `measure_distances` of near-duplicates. It admits noisy and blurred burst frames."""
LOOK_ALIKE_RATIO = 0.4
"""The threshold as a fraction of the chaining distance. At 0.6, false pairs of traffic signs quadruple."""
MAX_LINK_DISTANCE = MAX_DISTANCE / LOOK_ALIKE_RATIO
"""Longer links are discarded, because they cannot lower a threshold."""
DENSE_DISTANCE = 0.2
"""Look-alikes that chain below this distance, as solar cells do, are as close as burst frames."""
DENSE_GROUP_SIZE = 16
"""The size limit among such look-alikes. It reduces the largest group of solar cells to a third."""
MIN_DENSE_RATIO = 0.06
"""Their lowest threshold as a fraction of the chaining distance, which keeps mirrored copies linked."""
MIN_GROUP_COUNT = 12
"""Without labels, fewer clusters than this may be the classes, of which there are often 10."""
MAX_CLASS_FRACTION = 0.6
"""If every cluster is more than this fraction of its class, the clusters are the classes."""
MIN_LABEL_AGREEMENT = 0.98
"""A scene has one label, except for errors. A fixed camera's images of good and bad parts have several."""
MAX_JOIN_ROUNDS = 4
PAIR_BLOCK_SIZE = 256
"""The pairs per alignment call. That many float32 thumbnails take 1 MB, which fits in a CPU's cache."""
LINK_DTYPE = np.dtype([("first", np.int32), ("second", np.int32), ("distance", np.float32)])


def group_near_duplicates(thumbnails: Array, thread_count: int = 1, labels: Array | None = None) -> Array:
    """Returns one group ID per image, equal for near-duplicates: the lowest row index in the group.

    Args:
        thumbnails: Whole frames resized to `THUMBNAIL_SIZE` squared, uint8 with 1 or 3 channels.
            The array may be a memory map.
        thread_count: The number of threads. The result does not depend on it.
        labels: Each image's class or `UNLABELED`, or None if no image has a label. They only serve to
            distinguish a very long burst from a class of look-alikes.
    """
    row_count = len(thumbnails)
    if row_count < 2:
        return np.arange(row_count)
    order = _sort_by_content(thumbnails)

    def read_gray_images(rows: Array) -> Array:
        unique_rows, inverse = np.unique(order[rows], return_inverse=True)
        return _convert_to_gray(thumbnails[unique_rows])[inverse]

    with threadpool_limits(1), ThreadPoolExecutor(thread_count) as pool:
        labels = np.full(row_count, UNLABELED) if labels is None else labels[order]
        groups = _group_rows(read_gray_images, labels, pool.map)[np.argsort(order)]
    _, first_rows, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return first_rows[inverse]


def get_max_group_size(row_count: int) -> int:
    """Returns the size above which a set of similar images is a class of look-alikes, not a burst.

    Args:
        row_count: The number of images in the dataset.
    """
    # One image has 8 orientations. The upper bound keeps groups of look-alikes small in large datasets.
    return min(max(row_count // MIN_GROUP_COUNT, 8), 200)


def _sort_by_content(thumbnails: Array) -> Array:
    """Returns the rows sorted by hash, so that sampling and ties do not depend on the order of the input."""
    digests = (hashlib.sha1(image.tobytes(), usedforsecurity=False).digest() for image in thumbnails)
    return np.argsort(np.fromiter(digests, "S8"), kind="stable")


def _convert_to_gray(images: Array) -> Array:
    if images.shape[3] == 1:
        return images[..., 0].astype(np.float32)
    # JPEG stores this luma more precisely than the colors.
    return images.astype(np.float32) @ np.array([0.299, 0.587, 0.114], np.float32)


def _group_rows(read_gray_images: GrayReader, labels: Array, parallel_map: ParallelMap) -> Array:
    row_count = len(labels)
    index = FrameIndex(read_gray_images, row_count, parallel_map)
    rows = np.arange(row_count, dtype=np.int32)

    def find_links(query_rows: Array, groups: Array) -> Array:
        blocks = list(index.find_candidates(query_rows, groups))
        verified_links = [_verify_candidates(read_gray_images, block, parallel_map) for block in blocks]
        return np.concatenate([np.empty(0, LINK_DTYPE), *verified_links])

    links = find_links(rows, rows)
    groups = _group_linked_rows(links, row_count)
    # The candidates of a burst's frames are all within the burst. A search outside it finds its other parts
    # and its look-alikes.
    links = np.concatenate([links, find_links(_select_representatives(groups), groups)])
    groups = _group_linked_rows(links, row_count)
    bursts = _find_long_bursts(links, labels, find_links)
    return np.where(bursts < 0, groups, row_count + bursts)


def _find_long_bursts(links: Array, labels: Array, find_links: Callable[[Array, Array], Array]) -> Array:
    """Returns a cluster ID per image of a burst above the size limit, such as a video, and -1 for others.

    Unlike look-alikes, such a burst is far from all other images, and some class has more than one scene.
    """
    row_count = len(labels)
    clusters = _label_components(links[links["distance"] < MAX_DISTANCE], row_count)
    for _ in range(MAX_JOIN_ROUNDS):
        rows = _select_representatives(clusters)
        rows = rows[_measure_class_fractions(clusters, labels)[clusters[rows]] <= 1]
        if not len(rows):
            break
        links = np.concatenate([links, find_links(rows, clusters)])
        previous_clusters = clusters
        clusters = _label_components(links[links["distance"] < MAX_DISTANCE], row_count)
        if clusters.max() == previous_clusters.max():
            break
    fractions = _measure_class_fractions(clusters, labels)
    first_clusters, second_clusters = clusters[links["first"]], clusters[links["second"]]
    is_internal = first_clusters == second_clusters
    # Per cluster, the length of its shortest link to another cluster.
    separations = np.full(len(fractions), MAX_LINK_DISTANCE)
    for endpoint_clusters in (first_clusters, second_clusters):
        np.minimum.at(separations, endpoint_clusters[~is_internal], links["distance"][~is_internal])
    is_short = is_internal & (links["distance"] < LOOK_ALIKE_RATIO * separations[first_clusters])
    short_link_counts = np.bincount(first_clusters, is_short, len(separations))
    internal_link_counts = np.bincount(first_clusters, is_internal, len(separations))
    is_burst = (fractions <= 1) & (2 * short_link_counts > internal_link_counts)
    return np.where(is_burst[clusters] & (fractions[is_burst] <= MAX_CLASS_FRACTION).any(), clusters, -1)


def _measure_class_fractions(clusters: Array, labels: Array) -> Array:
    """Returns each cluster's fraction of its class, or infinity if its size or labels rule out a burst."""
    cluster_sizes, class_sizes = np.bincount(clusters), np.bincount(labels - UNLABELED)
    fractions = np.full(len(cluster_sizes), np.inf)
    for cluster in np.flatnonzero(cluster_sizes > get_max_group_size(len(labels))):
        label_counts = np.bincount(labels[clusters == cluster] - UNLABELED)[1:]
        if label_counts.any() and label_counts.max() >= MIN_LABEL_AGREEMENT * label_counts.sum():
            fractions[cluster] = label_counts.max() / class_sizes[1 + label_counts.argmax()]
        elif not label_counts.any() and cluster_sizes[cluster] <= len(labels) // MIN_GROUP_COUNT:
            fractions[cluster] = cluster_sizes[cluster] / len(labels)
    return fractions


def _select_representatives(groups: Array) -> Array:
    """Returns one row per `CANDIDATE_COUNT` of each group. Smaller groups have outside candidates."""
    rows = np.argsort(groups, kind="stable")
    ranks = np.arange(len(rows)) - np.searchsorted(groups[rows], groups[rows])
    return rows[ranks % CANDIDATE_COUNT == CANDIDATE_COUNT - 1]


def _verify_candidates(
    read_gray_images: GrayReader, candidates: CandidatePairs, parallel_map: ParallelMap
) -> Array:
    links = np.empty(len(candidates.outer_rows), LINK_DTYPE)
    links["first"], links["second"] = candidates.outer_rows, candidates.inner_rows

    def verify_block(block: slice) -> None:
        outer, inner = read_gray_images(links["first"][block]), read_gray_images(links["second"][block])
        links["distance"][block] = measure_distances(outer, inner, candidates.transforms[block])

    list(parallel_map(verify_block, iterate_slices(len(links), PAIR_BLOCK_SIZE)))
    return links[links["distance"] < MAX_LINK_DISTANCE]


def _label_components(links: Array, row_count: int) -> Array:
    graph = coo_array((np.ones(len(links), bool), (links["first"], links["second"])), (row_count, row_count))
    return connected_components(graph, directed=False)[1]


def _find_chaining_distances(links: Array, row_count: int, max_size: int) -> Array:
    """Returns, per image, the link distance from which its component exceeds `max_size` images.

    The distances are rounded up to a geometric grid, except that the lowest step is 0.
    """
    distances = np.full(row_count, np.inf)
    for distance in np.geomspace(MAX_LINK_DISTANCE, 1e-3, 64):
        links = links[links["distance"] < distance]
        components = _label_components(links, row_count)
        is_oversized = np.bincount(components)[components] > max_size
        if not is_oversized.any():
            break
        distances[is_oversized] = distance
        links = links[is_oversized[links["first"]]]
    distances[is_oversized] = 0
    return distances


def _group_linked_rows(links: Array, row_count: int) -> Array:
    """Joins images by the links that are much shorter than those that chain their look-alikes."""
    max_size = get_max_group_size(row_count)
    chaining_distances = _find_chaining_distances(links, row_count, max_size)
    thresholds = np.minimum(MAX_DISTANCE, LOOK_ALIKE_RATIO * chaining_distances)
    # Close look-alikes have subtypes, such as the cells of one solar module, that resemble bursts.
    is_dense = chaining_distances < DENSE_DISTANCE
    dense_links = links[is_dense[links["first"]]]
    subtype_distances = _find_chaining_distances(dense_links, row_count, min(max_size, DENSE_GROUP_SIZE))
    dense_thresholds = np.maximum(LOOK_ALIKE_RATIO * subtype_distances, MIN_DENSE_RATIO * chaining_distances)
    thresholds = np.where(is_dense, dense_thresholds, thresholds)
    is_kept = links["distance"] < np.minimum(thresholds[links["first"]], thresholds[links["second"]])
    return _label_components(links[is_kept], row_count)
