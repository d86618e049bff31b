"""Keeps decoded images in a temporary file, so that a dataset need not fit in memory."""

import os
from array import array
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from viewsmith.core.catalog import MAX_OVERSHOOT
from viewsmith.core.errors import UserError
from viewsmith.core.storage import Array
from viewsmith.data.images import Originals
from viewsmith.data.readers.decoding import DecodedImage

# An image's record has the location of its square, the location of its frame, and the height and width of its
# original. A location is a byte offset, the bytes per value, a height, a width and a channel count.
LOCATION_LENGTH = 5
SQUARE_FIELD, FRAME_FIELD, ORIGINAL_SHAPE_FIELD, RECORD_LENGTH = 0, 5, 10, 12


class DecodedImageCache:
    """Decoded images on disk. After `finish_writing`, it can be indexed like an N×H×W×C array of squares.

    If the images' formats differ, 8-bit images are read as float32 and gray images as RGB.

    Attributes:
        dtype: The data type in which all images are read: uint8, or float32 if any image needs it.
        shape: The shape of the array of squares. It is set by `finish_writing`.
    """

    def __init__(self, file: IO[bytes], image_size: int, source: Path) -> None:
        """Creates an empty cache.

        Args:
            file: An empty file, open for reading and writing. The caller closes it.
            image_size: The edge length of the squares, in pixels.
            source: The dataset's path, for error messages.
        """
        self._file, self._image_size, self._source = file, image_size, source
        self._records, self._digests = array("q"), array("Q")
        self.dtype: np.dtype = np.dtype(np.uint8)
        self._name_by_channel_count: dict[int, str] = {}
        self._name_with_white_level = self._name_out_of_range = ""

    def append_image(self, image: DecodedImage, name: str) -> None:
        """Writes an image as the next row.

        Args:
            image: The decoded image.
            name: The image's name, for error messages.
        """
        square_location = self._write_pixels(image.pixels)
        is_frame_square = image.frame.shape == image.pixels.shape
        frame_location = square_location if is_frame_square else self._write_pixels(image.frame)
        self._records.extend((*square_location, *frame_location, *image.original_shape))
        self._digests.append(image.digest)
        self._name_by_channel_count.setdefault(image.pixels.shape[2], name)
        if image.has_known_white_level:
            self._name_with_white_level = name
        elif image.pixels.dtype != np.uint8 and (
            image.frame.min() < -MAX_OVERSHOOT or image.frame.max() > 1 + MAX_OVERSHOOT
        ):
            self._name_out_of_range = name

    def finish_writing(self) -> Originals:
        """Determines the common format of the images, which makes the cache readable.

        Returns:
            The images' frames, original shapes and digests.

        Raises:
            UserError: If the images' channel counts or value ranges are incompatible.
        """
        self._file.flush()
        name_by_channel_count = self._name_by_channel_count
        if len(name_by_channel_count) > 1 and set(name_by_channel_count) != {1, 3}:
            examples = "; ".join(f"{name} has {count}" for count, name in name_by_channel_count.items())
            raise UserError(f"The images of {self._source} differ in their number of channels: {examples}.")
        if self._name_with_white_level and self._name_out_of_range:
            raise UserError(
                f"{self._name_out_of_range} has values outside 0 to 1, so its scale cannot be matched to "
                f"that of {self._name_with_white_level}. Save all images of {self._source} in one data type."
            )
        self.shape = len(self._digests), self._image_size, self._image_size, max(name_by_channel_count)
        records = np.frombuffer(self._records, np.int64).reshape(-1, RECORD_LENGTH)
        read_frame = partial(self._read_pixels, field=FRAME_FIELD)
        return Originals(
            records[:, ORIGINAL_SHAPE_FIELD:], read_frame, np.frombuffer(self._digests, np.uint64)
        )

    def __getitem__(self, rows: Array) -> Array:
        images = np.empty((len(rows), *self.shape[1:]), self.dtype)
        for index, row in enumerate(rows.tolist()):
            images[index] = self._read_pixels(row, SQUARE_FIELD)
        return images

    def _write_pixels(self, pixels: Array) -> tuple[int, ...]:
        self.dtype = np.promote_types(self.dtype, pixels.dtype)
        offset = self._file.tell()
        self._file.write(pixels.tobytes())
        return offset, pixels.itemsize, *pixels.shape

    def _read_pixels(self, row: int, field: int) -> Array:
        start = RECORD_LENGTH * row + field
        offset, item_size, height, width, channel_count = self._records[start : start + LOCATION_LENGTH]
        content = os.pread(self._file.fileno(), height * width * channel_count * item_size, offset)
        dtype = np.uint8 if item_size == 1 else np.float32
        pixels: Array = np.frombuffer(content, dtype).reshape(height, width, channel_count)
        pixels = pixels if dtype == self.dtype else (pixels / 255).astype(self.dtype)
        return pixels if channel_count == self.shape[3] else pixels.repeat(self.shape[3], axis=2)
