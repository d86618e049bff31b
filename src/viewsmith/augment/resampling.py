"""Separable linear filters with different weights for each image: antialiased resizing and blurring."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from viewsmith.augment.geometry import Boxes

# How many values of the frames are converted to float32 at once. On a CPU, they fit in the L2 cache.
CONVERSION_CHUNK_VALUES = {"cpu": 2**19, "cuda": 2**26}
# Up to this view size, a dense matrix resamples the columns: its zeros cost less than two transpositions.
MAX_DENSE_SIZE = 64
# Absorbs float32 rounding where a box's edge falls on a pixel boundary.
EDGE_TOLERANCE = 1e-3


class Taps(NamedTuple):
    """A sparse linear filter along one axis. Both tensors have the shape images × output positions × taps.

    Attributes:
        indices: The input positions that each output position reads.
        weights: The weight of each of these inputs.
    """

    indices: Tensor
    weights: Tensor


def resize_crops(frames: Tensor, crops: Sequence[tuple[Boxes, int]]) -> list[Tensor]:
    """Crops boxes from a batch, and resizes them with an antialiased bilinear filter.

    Args:
        frames: N×C×H×W, as uint8 or as floats in 0 to 1.
        crops: For each output batch, its boxes and its edge length. Boxes are in pixels of `frames`, and may
            have fractional coordinates.

    Returns:
        For each entry of `crops`, N×C×size×size floats in 0 to 1.
    """
    image_count, channel_count, height, width = frames.shape
    chunk_values = CONVERSION_CHUNK_VALUES["cpu" if frames.is_cpu else "cuda"]
    chunk_size = max(1, chunk_values // (channel_count * height * width))
    max_value = 255 if frames.dtype == torch.uint8 else 1
    filters = []
    for boxes, size in crops:
        row_taps = _compute_resize_taps(boxes.top, boxes.height, height, size)
        row_taps = _expand_to_planes(row_taps, channel_count, height, chunk_size)
        column_taps = _compute_resize_taps(boxes.left, boxes.width, width, size)
        filters.append((row_taps, Taps(column_taps.indices.long(), column_taps.weights / max_value)))
    outputs = [
        frames.new_empty((image_count, channel_count * size, size), dtype=torch.float32) for _, size in crops
    ]
    for start in range(0, image_count, chunk_size):
        chunk = slice(start, start + chunk_size)
        row_table = frames[chunk].reshape(-1, width).float()
        for (row_taps, column_taps), output in zip(filters, outputs, strict=True):
            rows = _sum_weighted_rows(row_table, row_taps.indices[chunk], row_taps.weights[chunk])
            chunk_taps = Taps(column_taps.indices[chunk], column_taps.weights[chunk])
            _filter_columns(rows.view(len(chunk_taps.weights), -1, width), chunk_taps, output[chunk])
    return [output.unflatten(1, (channel_count, -1)) for output in outputs]


def apply_separable_filter(images: Tensor, taps: Taps) -> Tensor:
    """Applies each image's own linear filter along both axes.

    Args:
        images: N×C×H×W floats, with H equal to W.
        taps: The filter, with one output position per input position.

    Returns:
        The filtered images, in the shape of `images`.
    """
    transposed = _filter_rows(images.flatten(1, 2).mT, taps, plane_count=1)
    return _filter_rows(transposed.mT, taps, plane_count=images.shape[1]).view(images.shape)


def _compute_resize_taps(starts: Tensor, lengths: Tensor, input_size: int, output_size: int) -> Taps:
    """Computes the taps of an antialiased bilinear resize that reads nothing outside each box."""
    starts, lengths = starts[:, None], lengths[:, None]
    scales = lengths / output_size
    radii = scales.clamp(min=1)
    centers = (torch.arange(output_size, device=starts.device) + 0.5) * scales + (starts - 0.5)
    min_indices = (starts + EDGE_TOLERANCE).floor()
    max_indices = (starts + lengths - EDGE_TOLERANCE).ceil() - 1
    # The short tap axis is the outermost in memory, so that the arithmetic vectorizes along the long axes.
    tap_count = math.ceil(2 * max(1, input_size / output_size))
    tap_offsets = torch.arange(tap_count, device=starts.device)[:, None, None]
    indices = (centers - radii).floor_().add_(1).maximum(min_indices) + tap_offsets
    clipped_indices = indices.minimum(max_indices)
    weights = (radii - (indices - centers).abs_()).clamp_(min=0).mul_(indices == clipped_indices)
    weights.div_(weights.sum(dim=0))
    return Taps(clipped_indices.int().permute(1, 2, 0), weights.permute(1, 2, 0))


def _filter_columns(rows: Tensor, taps: Taps, output: Tensor) -> None:
    """Combines the columns of N×R×W `rows`, and writes the result to `output`."""
    image_count, output_size, _ = taps.weights.shape
    if rows.is_cpu and output_size > MAX_DENSE_SIZE:
        output.copy_(_filter_rows(rows.mT, taps, plane_count=1).mT)
    else:
        matrices = rows.new_zeros(image_count, output_size, rows.shape[2]).scatter_add_(2, *taps)
        torch.bmm(rows, matrices.mT, out=output)


def _filter_rows(rows: Tensor, taps: Taps, plane_count: int) -> Tensor:
    """Combines the rows within each stacked plane of N×R×W `rows`, at a cost in proportion to the taps."""
    image_count, row_count, width = rows.shape
    plane_taps = _expand_to_planes(taps, plane_count, row_count // plane_count, image_count)
    return _sum_weighted_rows(rows.contiguous().view(-1, width), *plane_taps).view(image_count, -1, width)


def _expand_to_planes(taps: Taps, plane_count: int, height: int, chunk_size: int) -> Taps:
    """Repeats the taps for each plane, as indices into a table of all rows of `chunk_size` images."""
    image_count, _, tap_count = taps.indices.shape
    plane_indices = torch.arange(image_count * plane_count, dtype=torch.int32, device=taps.indices.device)
    row_offsets = (plane_indices % (chunk_size * plane_count) * height).view(image_count, plane_count, 1)
    indices = taps.indices.reshape(image_count, 1, -1) + row_offsets
    weights = taps.weights.reshape(image_count, 1, -1).expand_as(indices)
    return Taps(indices.view(image_count, -1, tap_count), weights.reshape(image_count, -1, tap_count))


def _sum_weighted_rows(row_table: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    return F.embedding_bag(
        indices.flatten(0, 1), row_table, mode="sum", per_sample_weights=weights.flatten(0, 1)
    )
