"""Containers for labeled images, and the functions that resize images for storage.

An image is kept in two forms. Its square is the whole image resized to the views' size, which probes score.
Its frame is the whole image in its own aspect ratio, from which training views are cropped.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from viewsmith.core.catalog import MIN_CROP_AREA
from viewsmith.core.policy import Normalization
from viewsmith.core.storage import Array
from viewsmith.data.blocks import iterate_image_slices

SPLITS = ("train", "validation", "test")
UNLABELED = -1


@dataclass(frozen=True)
class Originals:
    """What is known of the images from before they were resized to squares, by row of `Split.source`.

    Attributes:
        shapes: N×2, the height and width of each original.
        read_frame: Returns a row's whole image as H×W×C, at least at the size of `compute_frame_shapes`.
        digests: The 64-bit content digest of each original, or None to compute them from the frames.
    """

    shapes: Array
    read_frame: Callable[[int], Array]
    digests: Array | None = None


@dataclass(frozen=True)
class Split:
    """A selection of images with their labels. Several splits may share one `source`.

    Attributes:
        source: N×H×W×C images, uint8 or float32, in memory or on disk. It is indexed by arrays of rows.
        labels: The class index of each selected image, or `UNLABELED`.
        row_indices: The selected rows of `source`, or None for all rows.
        groups: A group ID per selected image, such as one per patient, or None if the images are independent.
        originals: The images' frames and original shapes, or None if `source` contains the originals.
    """

    source: Any
    labels: Array
    row_indices: Array | None = None
    groups: Array | None = None
    originals: Originals | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def images(self) -> Array:
        """The selected images as one N×H×W×C array."""
        return self.source if self.row_indices is None else self.source[self.row_indices]

    def select_rows(self, selection: Array) -> "Split":
        """Returns a subset of this split without copying any image.

        Args:
            selection: Indices into this split, or a boolean mask over it.
        """
        return replace(
            self,
            labels=self.labels[selection],
            row_indices=self.get_source_rows()[selection],
            groups=None if self.groups is None else self.groups[selection],
        )

    def iterate_blocks(self, image_size: int = 0) -> Iterator[Array]:
        """Yields the images in order, in N×H×W×C blocks of about `blocks.MAX_VALUES_PER_BLOCK` values.

        Args:
            image_size: The edge length to which the caller enlarges the images, which makes blocks shorter.
        """
        _, stored_size, _, channel_count = self.source.shape
        rows, size = self.get_source_rows(), max(image_size, stored_size)
        blocks = iterate_image_slices((len(self), size, size, channel_count))
        return (self.source[rows[block]] for block in blocks)

    def get_source_rows(self) -> Array:
        """Returns each image's row index in `source`."""
        return np.arange(len(self)) if self.row_indices is None else self.row_indices

    def get_original_shapes(self) -> Array:
        """Returns the height and width of each image's original as an N×2 array."""
        if self.originals:
            return self.originals.shapes[self.get_source_rows()]
        return np.tile(self.source.shape[1:3], (len(self), 1))

    def iterate_frames(self) -> Iterator[Array]:
        """Yields each whole image as H×W×C, in its own aspect ratio."""
        if self.originals:
            return map(self.originals.read_frame, self.get_source_rows().tolist())
        return (image for block in self.iterate_blocks() for image in block)

    def compute_digests(self) -> Array:
        """Returns a 64-bit digest per image, which is equal for identical images."""
        if self.originals and self.originals.digests is not None:
            return self.originals.digests[self.get_source_rows()]
        digests = (
            compute_content_digest(np.ascontiguousarray(frame).data) for frame in self.iterate_frames()
        )
        return np.fromiter(digests, np.uint64, len(self))


@dataclass(frozen=True)
class ImageSet:
    """A dataset between reading and writing.

    Attributes:
        classes: The class names in the order of their integer labels. Empty for an unlabeled dataset.
        splits: The splits by name: `train`, and those of `validation` and `test` that exist so far.
        notes: Warnings for the user that do not stop the preparation.
        file_names: The name of each row of the source that all splits share. Empty if they share none.
        normalization: The statistics of images that are already rescaled, or None for raw pixel values.
        conflicts: The result of `check_conflicts`, or None if the check has yet to run.
        group_names: The group name of each row, as in `file_names`. An ungrouped image has an empty string.
    """

    classes: list[str]
    splits: dict[str, Split]
    notes: list[str] = field(default_factory=list)
    file_names: list[str] = field(default_factory=list)
    normalization: Normalization | None = None
    conflicts: Mapping[str, tuple[float, ...]] | None = None
    group_names: list[str] = field(default_factory=list)


def compute_content_digest(content: bytes | memoryview) -> int:
    """Returns the first 64 bits of a SHA-256 digest.

    Args:
        content: The bytes to hash.
    """
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def compute_frame_shapes(original_shapes: ArrayLike, image_size: int) -> Array:
    """Computes the resolution at which the smallest crop still covers `image_size` × `image_size` pixels.

    Args:
        original_shapes: One pair of a height and a width, or N×2 of them.
        image_size: The edge length of the views, in pixels.

    Returns:
        The shapes in the originals' aspect ratios. No image is enlarged.
    """
    shapes = np.asarray(original_shapes)
    scales = image_size / np.sqrt(MIN_CROP_AREA * shapes.prod(axis=-1, keepdims=True))
    return np.minimum(shapes, np.ceil(shapes * scales).astype(int))


def resize_frame(pixels: Array, shape: tuple[int, int]) -> Array:
    """Resizes an image with the sharp Lanczos filter, because every view is resampled once more.

    Args:
        pixels: An H×W×C image, uint8 or float32.
        shape: The new height and width.
    """
    frame = _resize_image(pixels, shape, Image.Resampling.LANCZOS)
    if frame is pixels or frame.dtype == np.uint8:
        return frame
    return frame.clip(pixels.min(axis=(0, 1)), pixels.max(axis=(0, 1)))  # The filter overshoots at edges.


def resize_to_square(pixels: Array, image_size: int) -> Array:
    """Resizes a whole image to a square with the bilinear filter, without cropping.

    Args:
        pixels: An H×W×C image, uint8 or float32.
        image_size: The new edge length, in pixels.
    """
    return _resize_image(pixels, (image_size, image_size), Image.Resampling.BILINEAR)


def resize_all_to_square(images: Array, image_size: int) -> Array:
    """Applies `resize_to_square` to a batch of images.

    Args:
        images: N×H×W×C images, uint8 or float32.
        image_size: The new edge length, in pixels.
    """
    if images.shape[1:3] == (image_size, image_size):
        return images
    return np.stack([resize_to_square(image, image_size) for image in images])


def get_display_bands(channel_count: int) -> list[int]:
    """Returns the channels to show: the only one of a gray image, or else the first, middle and last as RGB.

    Args:
        channel_count: The number of channels of the images.
    """
    return [0, channel_count // 2, channel_count - 1] if channel_count > 1 else [0]


def _resize_image(pixels: Array, shape: tuple[int, int], resampling: Image.Resampling) -> Array:
    if pixels.shape[:2] == shape:
        return pixels
    is_rgb = pixels.dtype == np.uint8 and pixels.shape[2] == 3
    # `reducing_gap` first shrinks large photos by an integer factor, which is several times faster.
    planes = [
        np.asarray(Image.fromarray(plane).resize(shape[::-1], resampling, reducing_gap=2))
        for plane in ([pixels] if is_rgb else np.moveaxis(pixels, 2, 0))
    ]
    return planes[0] if is_rgb else np.dstack(planes)
