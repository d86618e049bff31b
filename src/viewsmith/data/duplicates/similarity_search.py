"""Proposes pairs of images that may show one scene, each with an approximate transform between the two.

Crops of every image are looked up in an index of whole images, by a descriptor of their low frequencies.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from viewsmith.core.storage import Array
from viewsmith.data.blocks import iterate_slices

GrayReader = Callable[[Array], Array]
"""Returns the float32 gray thumbnails of the given rows."""
ParallelMap = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

FREQUENCY_COUNT = 7
"""The number of cosine frequencies per axis. Higher frequencies would need a finer grid of `CROPS`."""
DESCRIPTOR_LENGTH = FREQUENCY_COUNT**2
DESCRIPTOR_NORM = 127
"""Descriptors are int8, so their dot products are exact in float32 whatever the order of summation."""
CANDIDATE_COUNT = 4
"""The candidates per image. Each costs one alignment. Grouping is transitive, so long bursts need no more."""
MAX_LEAF_SIZE = 4096
"""Leaves are searched exhaustively, so this bounds the time per query."""
MAX_BRANCH_COUNT = 512
"""The limit on an inner node's children, which bounds the time per query."""
MAX_DEPTH = 3
"""The depth limit ends the recursion on equal descriptors, which no centroids can separate."""
BLOCK_SIZE = 512
"""Rows per matrix product, which bounds the memory of each thread."""
QUERY_BLOCK_SIZE = 256
"""Queries per matrix product in a leaf."""

# Each crop's scale, center x and center y, in coordinates from -1 to 1. The first crop is the whole image.
# The others of scale 1 extend beyond the image, and match the shifted frames of a burst.
CROPS = np.array(
    [
        (scale, x, y)
        for scale, offsets in (
            (1.0, (0, -0.19, 0.19)),
            (0.97, (-0.07, 0.07)),
            (0.89, (-0.1, 0, 0.1)),
            (0.8, (-0.15, 0, 0.15)),
            (0.73, (-0.21, -0.07, 0.07, 0.21)),
        )
        for x, y in product(offsets, repeat=2)
    ]
)
# Orientation `4 * transposed + 2 * flipped_y + flipped_x` maps canonical (x, y) to the image's (x, y).
ORIENTATIONS = np.array(
    [np.diag([sign_x, sign_y])[:, ::step] for step, sign_y, sign_x in product((1, -1), repeat=3)]
)


class CandidatePairs(NamedTuple):
    """Pairs of images in which the inner image may show a crop of the outer image.

    Attributes:
        outer_rows: The row of each outer image.
        inner_rows: The row of each inner image.
        transforms: N×2×3 affine maps from the inner image's (x, y, 1) to the outer image's (x, y), in
            coordinates from -1 to 1.
    """

    outer_rows: Array
    inner_rows: Array
    transforms: Array


class _InnerNode(NamedTuple):
    """An inner node of the search tree, with one centroid per child. A leaf is an array of entries."""

    centroids: Array
    children: list["_Node"]


_Node = _InnerNode | Array


class FrameIndex:
    """An approximate nearest-neighbor index of whole images.

    Each image has two entries, `2 * row` and `2 * row + 1`, for its two most likely canonical orientations.
    """

    def __init__(self, read_gray_images: GrayReader, row_count: int, parallel_map: ParallelMap) -> None:
        """Builds the index, which reads every image once.

        Args:
            read_gray_images: The source of the images. Its rows must be in pseudorandom order.
            row_count: The number of images.
            parallel_map: Works like `map`, on any number of threads.
        """
        self._read_gray_images = read_gray_images
        self._parallel_map = parallel_map
        blocks = parallel_map(self._compute_frame_descriptors, _split_rows(np.arange(row_count), BLOCK_SIZE))
        self._descriptors, self._orientations = map(np.concatenate, zip(*blocks, strict=True))
        entries = np.flatnonzero(self._descriptors.any(axis=1)).astype(np.int32)
        self._root = self._build_node(entries, depth=0)

    def find_candidates(self, rows: Array, groups: Array) -> Iterator[CandidatePairs]:
        """Yields, in blocks, up to `CANDIDATE_COUNT` indexed images that resemble a crop of each image.

        Args:
            rows: The images whose crops are looked up.
            groups: A group ID for every indexed image. Images of one group are never paired.
        """
        # Blocks grow with the index so that each leaf gets enough queries for one matrix product.
        blocks = _split_rows(rows, max(8 * BLOCK_SIZE, len(groups) // 64))
        return self._parallel_map(lambda block: self._search_block(block, groups), blocks)

    def _compute_frame_descriptors(self, rows: Array) -> tuple[Array, Array]:
        spectra = _compute_spectra(self._read_gray_images(rows), 1)
        orientations = np.stack(_choose_orientations(spectra), axis=1).ravel()
        return _orient_spectra(spectra.repeat(2, axis=0), orientations), orientations

    def _compute_crop_descriptors(self, rows: Array) -> tuple[Array, Array]:
        spectra = _compute_spectra(self._read_gray_images(rows), len(CROPS))
        orientations, _ = _choose_orientations(spectra)
        return _orient_spectra(spectra, orientations), orientations

    def _build_node(self, entries: Array, depth: int) -> _Node:
        if len(entries) <= (MAX_LEAF_SIZE if depth else MAX_LEAF_SIZE // 2) or depth == MAX_DEPTH:
            # Only descriptors that are almost equal exceed the size at MAX_DEPTH.
            return entries[:MAX_LEAF_SIZE]
        # An entry goes to several branches, because its duplicate may lie across a boundary.
        copy_count = (3, 2, 1)[depth]
        branch_count = min(
            MAX_BRANCH_COUNT, int(np.sqrt(len(entries))) if depth == 0 else len(entries) // 512
        )
        # Fitted centroids (k-means) would all move when one image is deleted, and change unrelated groups.
        centroids = self._descriptors[entries[:branch_count]].astype(np.float32)
        branches = _find_nearest_centroids(self._descriptors[entries], centroids, copy_count)
        members = _partition_indices(branches.ravel(), branch_count)
        children = [self._build_node(entries[indices // copy_count], depth + 1) for indices in members]
        return _InnerNode(centroids, children)

    def _search_node(self, node: _Node, queries: Array, query_groups: Array, groups: Array) -> Array:
        """Returns each query's nearest entry outside its group and their dot product, or zeros."""
        matches = np.zeros((len(queries), 2), np.int32)
        if isinstance(node, _InnerNode):
            branches = _find_nearest_centroids(queries, node.centroids, 1).ravel()
            members = _partition_indices(branches, len(node.children))
            for child, indices in zip(node.children, members, strict=True):
                if len(indices):
                    matches[indices] = self._search_node(
                        child, queries[indices], query_groups[indices], groups
                    )
        elif len(node):
            descriptors = self._descriptors[node].astype(np.float32)
            entry_groups = groups[node // 2]
            for block in iterate_slices(len(queries), QUERY_BLOCK_SIZE):
                products = queries[block].astype(np.float32) @ descriptors.T
                best_indices = products.argmax(axis=1)
                same_group_queries = np.flatnonzero(entry_groups[best_indices] == query_groups[block])
                products[same_group_queries] *= entry_groups != query_groups[block][same_group_queries, None]
                best_indices[same_group_queries] = products[same_group_queries].argmax(axis=1)
                matches[block, 0] = node[best_indices]
                matches[block, 1] = products[np.arange(len(best_indices)), best_indices]
        return matches

    def _search_block(self, rows: Array, groups: Array) -> CandidatePairs:
        blocks = map(self._compute_crop_descriptors, _split_rows(rows, BLOCK_SIZE // 4))
        queries, orientations = map(np.concatenate, zip(*blocks, strict=True))
        matches = self._search_node(self._root, queries, groups[rows].repeat(len(CROPS)), groups)
        entries, products = matches.T.reshape(2, len(rows), len(CROPS))
        selected_queries = []
        for _ in range(CANDIDATE_COUNT):
            best_indices = products.argmax(axis=1)[:, None]
            matched_rows = np.flatnonzero(products.max(axis=1) > 0)
            selected_queries.append(matched_rows * len(CROPS) + best_indices[matched_rows, 0])
            products = products * (entries // 2 != np.take_along_axis(entries, best_indices, axis=1) // 2)
        query_indices = np.sort(np.concatenate(selected_queries))
        entries = entries.ravel()[query_indices]
        crops = CROPS[query_indices % len(CROPS)]
        linear_maps = ORIENTATIONS[orientations[query_indices]] @ ORIENTATIONS[self._orientations[entries]].mT
        transforms = np.concatenate([linear_maps * crops[:, :1, None], crops[:, 1:, None]], axis=2)
        return CandidatePairs(rows[query_indices // len(CROPS)], entries // 2, transforms.astype(np.float32))


def _split_rows(rows: Array, block_size: int) -> list[Array]:
    return [rows[block] for block in iterate_slices(len(rows), block_size)]


def _partition_indices(branches: Array, branch_count: int) -> list[Array]:
    """Returns, per branch, the indices at which it occurs in `branches`."""
    boundaries = np.bincount(branches, minlength=branch_count).cumsum()[:-1]
    return np.split(np.argsort(branches, kind="stable"), boundaries)


@cache
def _build_projection(image_size: int) -> Array:
    """Returns the matrix from the pixels of a square image to the weighted spectra of all `CROPS`."""
    frequencies = np.arange(FREQUENCY_COUNT)
    positions = (np.arange(128) + 0.5) / 128
    # The taper makes a spectrum tolerate content that enters or leaves at the borders.
    taper = np.sin(np.pi * positions) ** 0.5
    cosines = np.cos(np.pi * frequencies[:, None] * positions)
    cosines[1:] -= np.average(cosines[1:], axis=1, weights=taper)[:, None]

    def build_axis_projection(scale: float, center: float) -> Array:
        pixels = np.clip((center + scale * (2 * positions - 1) + 1) * image_size / 2 - 0.5, 0, image_size - 1)
        return (cosines * taper) @ np.maximum(0, 1 - np.abs(pixels[:, None] - np.arange(image_size)))

    # Photographs' amplitudes fall as 1 / frequency. The weight of the mean is 0.
    weights = np.hypot(*np.meshgrid(frequencies, frequencies)).reshape(-1, 1) / len(positions) ** 2
    spectra = [
        weights * np.kron(build_axis_projection(scale, y), build_axis_projection(scale, x))
        for scale, x, y in CROPS
    ]
    return np.concatenate(spectra).astype(np.float32)


def _compute_spectra(images: Array, crop_count: int) -> Array:
    downsampled = images[:, ::2] + images[:, 1::2]
    downsampled = downsampled[:, :, ::2] + downsampled[:, :, 1::2]
    projection = _build_projection(downsampled.shape[1])[: crop_count * DESCRIPTOR_LENGTH]
    return (downsampled.reshape(len(images), -1) @ projection.T).reshape(-1, DESCRIPTOR_LENGTH)


def _choose_orientations(spectra: Array) -> tuple[Array, Array]:
    """Returns the orientation that puts the brightness slope in the first octant, and the second-best one."""
    slope_x, slope_y = spectra[:, 1], spectra[:, FREQUENCY_COUNT]
    transposed = np.abs(slope_y) > np.abs(slope_x)
    orientations = 4 * transposed + 2 * (slope_y < 0) + (slope_x < 0)
    minor, major = np.minimum(abs(slope_x), abs(slope_y)), np.maximum(abs(slope_x), abs(slope_y))
    uncertain_bit = np.where(minor > np.tan(np.pi / 8) * major, 4, np.where(transposed, 1, 2))
    return orientations.astype(np.uint8), (orientations ^ uncertain_bit).astype(np.uint8)


def _orient_spectra(spectra: Array, orientations: Array) -> Array:
    """Returns the int8 descriptors of the reoriented images. Those of flat images are zero."""
    norms = np.sqrt(np.einsum("ij,ij->i", spectra, spectra))
    scaled = (
        spectra * (DESCRIPTOR_NORM * (norms > 0.05) / np.maximum(norms, 0.05)).astype(np.float32)[:, None]
    )
    frequency_y, frequency_x = np.divmod(np.arange(DESCRIPTOR_LENGTH), FREQUENCY_COUNT)
    signs = np.array([y**frequency_y * x**frequency_x for y, x in product((1, -1), repeat=2)], np.int8)
    descriptors = np.rint(scaled).astype(np.int8) * signs[orientations % 4]
    transposed = orientations >= 4
    descriptors[transposed] = descriptors[transposed][:, frequency_x * FREQUENCY_COUNT + frequency_y]
    return descriptors


def _find_nearest_centroids(descriptors: Array, centroids: Array, neighbor_count: int) -> Array:
    nearest = np.empty((len(descriptors), neighbor_count), np.int16)
    for block in iterate_slices(len(descriptors), BLOCK_SIZE):
        products = descriptors[block].astype(np.float32) @ centroids.T
        for rank in range(neighbor_count):
            nearest[block, rank] = best_indices = products.argmax(axis=1)
            products[np.arange(len(best_indices)), best_indices] = -np.inf
    return nearest
