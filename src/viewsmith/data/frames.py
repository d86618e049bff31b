"""Stores the frames of the training images, from which views are cropped."""

import hashlib
import math
from collections.abc import Callable

import h5py
import numpy as np
from numpy.typing import ArrayLike

from viewsmith.core.catalog import MIN_CROP_AREA
from viewsmith.core.storage import Array
from viewsmith.data.blocks import iterate_image_slices
from viewsmith.data.images import Split, compute_frame_shapes, resize_frame

# All frames are padded to one shape. It is capped at this quantile, so a few panoramas do not enlarge it.
PADDED_SHAPE_QUANTILE = 0.9


def compute_stored_frame_shapes(original_shapes: ArrayLike, image_size: int) -> Array | None:
    """Computes the shape at which each training image's frame is stored.

    Args:
        original_shapes: N×2, the height and width of each original.
        image_size: The edge length of the views, in pixels.

    Returns:
        N×2 heights and widths, or None if every original has the views' shape, so that no frames are needed.
    """
    if (np.asarray(original_shapes) == image_size).all():
        return None
    shapes = compute_frame_shapes(original_shapes, image_size)
    square_frame_size = math.ceil(image_size / math.sqrt(MIN_CROP_AREA))
    max_shape = np.quantile(shapes, PADDED_SHAPE_QUANTILE, axis=0, method="higher").clip(
        min=square_frame_size
    )
    return np.minimum(shapes, max_shape)


def write_frames(
    split_group: h5py.Group, split: Split, image_size: int, rescale: Callable[[Array], Array]
) -> bytes:
    """Writes `frames` (N×C×H×W, padded with zeros) and `frame_shapes`, unless the squares are the originals.

    Args:
        split_group: The split's HDF5 group in the prepared file.
        split: The images.
        image_size: The edge length of the views, in pixels.
        rescale: Maps an H×W×C image's values to the stored range.

    Returns:
        The SHA-256 digest of both arrays, or empty bytes if nothing was written.
    """
    original_shapes = split.get_original_shapes()
    if (shapes := compute_stored_frame_shapes(original_shapes, image_size)) is None:
        return b""
    split_group["frame_shapes"] = shape_pairs = np.stack([shapes, original_shapes], axis=1).astype(np.int32)
    digest = hashlib.sha256(shape_pairs.data)
    padded_shape = split.source.shape[3], *shapes.max(axis=0).tolist()
    stored_frames = split_group.create_dataset("frames", (len(split), *padded_shape), split.source.dtype)
    frames = split.iterate_frames()
    for rows in iterate_image_slices(stored_frames.shape):
        block = np.zeros((len(shapes[rows]), *padded_shape), stored_frames.dtype)
        for index, (height, width) in enumerate(shapes[rows].tolist()):
            frame = rescale(resize_frame(next(frames), (height, width)))
            block[index, :, :height, :width] = frame.transpose(2, 0, 1)
        stored_frames[rows] = block
        digest.update(block.data)
    return digest.digest()
