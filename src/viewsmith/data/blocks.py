"""Divides the rows of an array into blocks, which bounds the memory that an operation needs."""

import math
from collections.abc import Iterator, Sequence

MAX_VALUES_PER_BLOCK = 3 * 2**20


def iterate_slices(row_count: int, block_size: int) -> Iterator[slice]:
    """Yields consecutive slices that cover all rows.

    Args:
        row_count: The number of rows.
        block_size: The number of rows per slice. The last slice may extend beyond `row_count`.
    """
    return (slice(start, start + block_size) for start in range(0, row_count, block_size))


def iterate_image_slices(shape: Sequence[int]) -> Iterator[slice]:
    """Yields slices of an image array's first axis, each with about `MAX_VALUES_PER_BLOCK` values.

    Args:
        shape: The array's shape, with the images along the first axis.
    """
    return iterate_slices(shape[0], max(1, MAX_VALUES_PER_BLOCK // math.prod(shape[1:])))
