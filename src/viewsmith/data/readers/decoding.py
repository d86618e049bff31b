"""Decodes one image, from a file or an array, into its frame and its square."""

import math
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from viewsmith.core.catalog import MAX_PIXEL_VALUE, NO_DATA_VALUES
from viewsmith.core.storage import Array
from viewsmith.data.images import compute_content_digest, compute_frame_shapes, resize_frame, resize_to_square

# Limits the pixels of one image. For arrays, and TIFFs that Pillow does not read, every channel counts.
MAX_VALUE_COUNT = 250_000_000
MAX_CHANNEL_COUNT = 512
Image.MAX_IMAGE_PIXELS = None  # `validate_image_shape` replaces Pillow's limit.
# Larger JPEGs are decoded at down to 1/8 of their size, which rounds differently from a lossless copy.
DRAFT_PIXEL_THRESHOLD = 1_000_000
PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PNG_BIT_DEPTH_OFFSET = 24


class DecodedImage(NamedTuple):
    """One decoded image. Its values are uint8 or float32, and 16-bit values are divided by 65,535.

    Attributes:
        pixels: The whole image resized to a square, H×W×C.
        frame: The whole image in its own aspect ratio, at the resolution that crops need.
        original_shape: The height and width of the original, after its EXIF orientation is applied.
        digest: The content digest of the original, which does not depend on the prepared size.
        has_known_white_level: Whether the original's data type defines white, as uint8 and uint16 do.
        is_transparent: Whether transparent pixels were composited on white.
    """

    pixels: Array
    frame: Array
    original_shape: tuple[int, int]
    digest: int
    has_known_white_level: bool = True
    is_transparent: bool = False


def decode_file(path: str, image_size: int) -> DecodedImage:
    """Decodes an image file. The format is detected from the content, whatever the extension is.

    Args:
        path: Path of the file.
        image_size: The edge length of the square, in pixels.

    Raises:
        ValueError: If the file is not an image or is too large. A damaged file raises its decoder's error.
    """
    with open(path, "rb") as file:  # noqa: PTH123 (a Path costs a tenth of a small image's time)
        header = file.read(PNG_BIT_DEPTH_OFFSET + 1)
        file.seek(0)
        if header[:4] in TIFF_SIGNATURES and (tiff_pixels := _read_scientific_tiff(file)) is not None:
            return decode_array(tiff_pixels, image_size)
        try:
            image = Image.open(file, formats=PILLOW_FORMATS)
        except UnidentifiedImageError:
            raise ValueError("the file is not an image" if header else "the file is empty") from None
        validate_image_shape(image.size)
        # Pillow would drop the low 8 bits of a color image.
        if image.format == "PNG" and header[PNG_BIT_DEPTH_OFFSET] == 16:
            return decode_array(_read_16_bit_png(image, file), image_size)
        stored_size, is_large = image.size, image.width * image.height > DRAFT_PIXEL_THRESHOLD
        if is_large:
            image.draft(None, tuple(compute_frame_shapes(image.size, image_size).tolist()))
        draft_size = image.size
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode in ("I", "F"):
            return decode_array(np.asarray(image, np.uint16 if image.mode == "I" else None), image_size)
        pixels, is_transparent = _convert_to_gray_or_rgb(image)
        if not is_large or image.format not in ("JPEG", "MPO"):
            return decode_array(pixels, image_size)._replace(is_transparent=is_transparent)
        # The decoded pixels of a large JPEG depend on `image_size`, so its digest is that of its bytes.
        file.seek(0)
        digest = compute_content_digest(file.read())
        original_shape = stored_size[::-1] if image.size == draft_size else stored_size
        return _resize_original(_collapse_equal_channels(pixels), image_size, original_shape, digest)


def decode_array(pixels: Array, image_size: int) -> DecodedImage:
    """Converts an array to a decoded image. Invalid and no-data values become the image's minimum.

    Args:
        pixels: H×W or H×W×C values of any numeric type.
        image_size: The edge length of the square, in pixels.
    """
    pixels = np.atleast_3d(pixels)
    has_known_white_level = pixels.dtype.kind in "bu" and pixels.itemsize <= 2
    if pixels.dtype != np.uint8:
        pixels = _quantize_if_lossless(_convert_to_float(pixels))
    pixels = np.ascontiguousarray(_collapse_equal_channels(pixels))
    height, width, _ = pixels.shape
    image = _resize_original(pixels, image_size, (height, width), compute_content_digest(pixels.data))
    return image._replace(has_known_white_level=has_known_white_level)


def validate_image_shape(shape: Sequence[int]) -> None:
    """Rejects an empty or oversized image before it is decoded.

    Args:
        shape: The lengths of the image's axes, in any order.

    Raises:
        ValueError: If the image has no values, or exceeds `MAX_VALUE_COUNT` or `MAX_CHANNEL_COUNT`.
    """
    if not 0 < math.prod(shape) <= MAX_VALUE_COUNT:
        raise ValueError(
            f"an image has {' × '.join(map(str, shape))} values, and must have 1 to {MAX_VALUE_COUNT:,}"
        )
    if len(shape) == 3 and min(shape) > MAX_CHANNEL_COUNT:
        raise ValueError(f"an image has {min(shape)} channels, and the limit is {MAX_CHANNEL_COUNT}")


def _resize_original(
    pixels: Array, image_size: int, original_shape: tuple[int, int], digest: int
) -> DecodedImage:
    frame = resize_frame(pixels, tuple(compute_frame_shapes(original_shape, image_size).tolist()))
    return DecodedImage(resize_to_square(frame, image_size), frame, original_shape, digest)


def _convert_to_gray_or_rgb(image: Image.Image) -> tuple[Array, bool]:
    """Returns the H×W×C pixels on a white background, and whether any pixel was transparent."""
    is_transparent = False
    if image.has_transparency_data:
        image = image.convert("RGBA")
        is_transparent = bool(np.asarray(image.getchannel("A")).min() < 255)
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    pixels = np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))
    return np.atleast_3d(pixels), is_transparent


def _collapse_equal_channels(pixels: Array) -> Array:
    """Reduces a gray image that is stored as RGB to one channel."""
    first_pixel = pixels[0, 0].tolist()  # This rules out most color images without a full scan.
    is_gray = len(first_pixel) == 3 and len(set(first_pixel)) == 1 and (pixels == pixels[..., :1]).all()
    return pixels[..., :1] if is_gray else pixels


def _convert_to_float(pixels: Array) -> Array:
    values = pixels.astype(np.float32)
    if pixels.dtype.kind == "u" and pixels.itemsize == 2:
        values /= 65535
    is_valid = (np.abs(values) < MAX_PIXEL_VALUE) & ~np.isin(values, NO_DATA_VALUES)
    if not is_valid.all():
        values[~is_valid] = values[is_valid].min() if is_valid.any() else 0
    return values


def _quantize_if_lossless(values: Array) -> Array:
    """Converts multiples of 1/255 to uint8, so that an 8-bit image gives the same result in any data type."""
    if values.min() < 0 or values.max() > 1:
        return values
    levels = np.rint(values * 255)
    return levels.astype(np.uint8) if np.allclose(values * 255, levels, rtol=1e-5, atol=0) else values


def _read_16_bit_png(image: Image.Image, file: BinaryIO) -> Array:
    from imagecodecs import png_decode

    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    file.seek(0)
    pixels = np.atleast_3d(png_decode(file.read()))
    has_alpha = pixels.shape[2] in (2, 4)
    return _apply_exif_orientation(_composite_on_white(pixels) if has_alpha else pixels, orientation)


def _read_scientific_tiff(file: BinaryIO) -> Array | None:
    """Reads a TIFF of high bit depth or many bands. Returns None for others, whose colors Pillow converts."""
    import tifffile
    from tifffile import PHOTOMETRIC, SAMPLEFORMAT

    with tifffile.TiffFile(file) as tiff:
        series = tiff.series[0]
        page, shape = series.keyframe, series.shape
        has_alpha = any(page.extrasamples[-1:])
        color_count = page.samplesperpixel - has_alpha
        color_models = (3, PHOTOMETRIC.RGB), (3, PHOTOMETRIC.YCBCR), (4, PHOTOMETRIC.SEPARATED)
        is_gray_or_color = color_count == 1 or (color_count, page.photometric) in color_models
        is_8_bit = page.bitspersample <= 8 and page.sampleformat == SAMPLEFORMAT.UINT
        if is_8_bit and is_gray_or_color and shape == page.shape:
            return None
        validate_image_shape(shape)
        pixels = np.atleast_3d(series.asarray().squeeze())
        if pixels.ndim > 3:
            raise ValueError(
                f"the image has the shape {shape}, but must have only rows, columns and channels"
            )
        declared_axis = max(series.get_axes(squeeze=True).find(axis) for axis in "SC")
        pixels = np.moveaxis(pixels, declared_axis if declared_axis >= 0 else int(np.argmin(pixels.shape)), 2)
        white_level = _get_white_level(pixels)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            pixels = white_level - pixels
        # Writers often tag a fourth band as alpha, but a real alpha channel is opaque somewhere.
        if has_alpha and is_gray_or_color and pixels[..., -1].max() == white_level:
            pixels = _composite_on_white(pixels)
        return _apply_exif_orientation(pixels, page.tags.valueof("Orientation", 1))


def _get_white_level(pixels: Array) -> int:
    return int(np.iinfo(pixels.dtype).max) if pixels.dtype.kind in "iu" else 1


def _composite_on_white(pixels: Array) -> Array:
    white_level = _get_white_level(pixels)
    opacity = pixels[..., -1:].astype(np.float32) / white_level
    return (pixels[..., :-1] * opacity + white_level * (1 - opacity)).astype(pixels.dtype)


def _apply_exif_orientation(pixels: Array, orientation: int) -> Array:
    flipped_axes = [(), (1,), (0, 1), (0,)][(orientation - 1) % 4] if 1 <= orientation <= 8 else ()
    return np.flip(pixels.swapaxes(0, 1) if 5 <= orientation <= 8 else pixels, flipped_axes)
