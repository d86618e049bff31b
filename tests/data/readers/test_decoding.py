"""Image files of every format and bit depth, compared with an 8-bit PNG of the same pixels."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from tests.support.datasets import generate_noise_image, prepare_source
from viewsmith.core.errors import UserError
from viewsmith.data.readers.decoding import decode_file

PIXELS = generate_noise_image(40, 56, 3)
GRAY_PIXELS = PIXELS[..., 0]
OPAQUE_PIXELS = np.dstack([PIXELS, np.full_like(GRAY_PIXELS, 255)])


def convert_to_16_bits(pixels):
    return pixels.astype(np.uint16) * 257


def build_pillow_writer(pixels, mode=None, **options):
    image = Image.fromarray(pixels)
    return lambda path: (image.convert(mode) if mode else image).save(path, **options)


def build_tiff_writer(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


def build_png_writer(pixels):
    return lambda path: path.write_bytes(imagecodecs.png_encode(pixels))


FORMAT_VARIANTS = {
    "bmp": (PIXELS, build_pillow_writer(PIXELS, format="BMP")),
    "webp": (PIXELS, build_pillow_writer(PIXELS, format="WEBP", lossless=True)),
    "alpha": (PIXELS, build_pillow_writer(OPAQUE_PIXELS, format="PNG")),
    "cmyk": (PIXELS, build_pillow_writer(PIXELS, "CMYK", format="TIFF")),
    "lzw": (PIXELS, build_pillow_writer(PIXELS, format="TIFF", compression="tiff_lzw")),
    "palette": (GRAY_PIXELS, build_pillow_writer(GRAY_PIXELS, "P", format="PNG")),
    "palette tiff": (GRAY_PIXELS, build_pillow_writer(GRAY_PIXELS, "P", format="TIFF")),
    "gray with alpha": (GRAY_PIXELS, build_pillow_writer(GRAY_PIXELS, "LA", format="PNG")),
    "gray as color": (GRAY_PIXELS, build_pillow_writer(GRAY_PIXELS, "RGB", format="PNG")),
    "16-bit gray": (GRAY_PIXELS, build_png_writer(convert_to_16_bits(GRAY_PIXELS))),
    "16-bit pgm": (GRAY_PIXELS, build_pillow_writer(convert_to_16_bits(GRAY_PIXELS), format="PPM")),
    "16-bit color": (PIXELS, build_png_writer(convert_to_16_bits(PIXELS))),
    "16-bit alpha": (PIXELS, build_png_writer(convert_to_16_bits(OPAQUE_PIXELS))),
    "16-bit tiff": (PIXELS, build_tiff_writer(convert_to_16_bits(PIXELS), byteorder=">", compression="lzw")),
    "16-bit tiff with alpha": (
        PIXELS,
        build_tiff_writer(convert_to_16_bits(OPAQUE_PIXELS), photometric="rgb", extrasamples=["unassalpha"]),
    ),
    "white is zero": (
        GRAY_PIXELS,
        build_tiff_writer(convert_to_16_bits(255 - GRAY_PIXELS), photometric="miniswhite"),
    ),
    "planes": (
        PIXELS,
        build_tiff_writer(PIXELS.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    ),
    "float": (PIXELS, build_tiff_writer(PIXELS / 255, photometric="rgb")),
}


@pytest.mark.parametrize("name", FORMAT_VARIANTS)
def test_every_format_decodes_to_the_reference_pixels_despite_a_wrong_extension(tmp_path, name):
    pixels, write_file = FORMAT_VARIANTS[name]
    Image.fromarray(pixels).save(tmp_path / "reference.png")
    write_file(tmp_path / "variant.JPG")
    expected = decode_file(tmp_path / "reference.png", 16).pixels
    np.testing.assert_array_equal(decode_file(tmp_path / "variant.JPG", 16).pixels, expected, strict=True)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations_match_pillow(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PIXELS).save(tmp_path / "oriented.png", exif=exif)
    Image.fromarray(PIXELS).save(tmp_path / "oriented.tif", exif=exif)
    tifffile.imwrite(
        tmp_path / "16-bit.tif", convert_to_16_bits(PIXELS), extratags=[(0x0112, "H", 1, orientation)]
    )
    upright_image = ImageOps.exif_transpose(Image.open(tmp_path / "oriented.png"))
    Image.fromarray(np.asarray(upright_image)).save(tmp_path / "reference.png")
    expected = decode_file(tmp_path / "reference.png", 16).pixels
    for name in ("oriented.png", "oriented.tif", "16-bit.tif"):
        assert np.array_equal(decode_file(tmp_path / name, 16).pixels, expected), name


def test_draft_decoding_of_a_large_jpeg_is_close_to_a_full_resize(tmp_path):
    photo = Image.fromarray(generate_noise_image(6, 8, 3)).resize((1600, 1200), Image.Resampling.BICUBIC)
    photo.save(tmp_path / "photo.jpg")
    expected = Image.open(tmp_path / "photo.jpg").resize((32, 32), Image.Resampling.BILINEAR)
    assert np.abs(decode_file(tmp_path / "photo.jpg", 32).pixels - np.asarray(expected, float)).mean() < 1


def write_split_directories(tmp_path, images, build_writer):
    for index, image in enumerate(images):
        split = ("train", "train", "val", "test")[index // 2 % 4]
        (tmp_path / f"photos/{split}/{index % 2}").mkdir(parents=True, exist_ok=True)
        build_writer(image)(tmp_path / f"photos/{split}/{index % 2}/{index:02}.tif")
    return tmp_path / "photos"


@pytest.mark.parametrize(
    ("dtype", "low", "high", "channel_count", "build_writer"),
    [
        (np.uint16, 0, 4095, 1, build_png_writer),
        (np.uint16, 30_000, 30_200, 3, build_png_writer),
        (np.float32, 0, 1e-6, 1, build_tiff_writer),
        (np.int16, -1000, 3000, 1, build_tiff_writer),
        (np.float32, -5, 1e4, 3, lambda image: build_tiff_writer(image, photometric="rgb")),
        (np.uint16, 0, 10_000, 4, build_tiff_writer),
        (np.uint16, 0, 10_000, 13, build_tiff_writer),
        (np.uint16, 0, 10_000, 13, lambda image: build_tiff_writer(image.transpose(2, 0, 1))),
        (
            np.uint16,
            0,
            10_000,
            13,
            lambda image: build_tiff_writer(image, photometric="minisblack", planarconfig="contig"),
        ),
    ],
)
def test_high_bit_depth_images_keep_their_values_and_bands(
    tmp_path, dtype, low, high, channel_count, build_writer
):
    images = np.random.default_rng(0).uniform(low, high, (16, 16, 16, channel_count)).astype(dtype)
    data = prepare_source(
        write_split_directories(tmp_path, images, lambda image: build_writer(image.squeeze()))
    )
    train = data.read_split("train").images
    assert (train.dtype, data.channels, train.min(), train.max()) == (np.float32, channel_count, 0, 1)
    normalization = data.normalization
    restored_values = (
        data.read_split("test").images * np.subtract(normalization.high, normalization.low)
        + normalization.low
    )
    np.testing.assert_allclose(
        restored_values * (65535 if dtype == np.uint16 else 1), images[[6, 14, 7, 15]], atol=0.02
    )
    np.testing.assert_allclose(normalization.mean[:channel_count], train.mean(axis=(0, 1, 2)), atol=1e-4)
    np.testing.assert_allclose(normalization.std[:channel_count], train.std(axis=(0, 1, 2)), atol=1e-4)


def test_invalid_and_no_data_values_become_the_image_minimum(tmp_path):
    image = np.full((16, 16), 7, np.float32)
    image[0, :5] = np.nan, np.inf, 9, -9999, np.finfo(np.float32).min
    tifffile.imwrite(tmp_path / "no-data.tif", image)
    assert decode_file(tmp_path / "no-data.tif", 16).pixels[0, :5, 0].tolist() == [7, 7, 9, 7, 7]


@pytest.mark.parametrize(
    ("outlier_image", "message"),
    [
        (
            generate_noise_image(16, 16, 5),
            "differ in their number of channels: .* has 3; .*outlier.tif has 5",
        ),
        (generate_noise_image(16, 16).astype(np.float32), "outlier.tif has values outside 0 to 1"),
    ],
)
def test_incompatible_image_formats_are_rejected(make_image_directory, outlier_image, message):
    directory = make_image_directory({"a": 5, "b": 5})
    tifffile.imwrite(directory / "b/outlier.tif", outlier_image)
    with pytest.raises(UserError, match=message):
        prepare_source(directory)


def test_oversized_image_is_rejected_by_its_header(make_image_directory):
    directory = make_image_directory({"a": 5, "b": 5})
    (directory / "a/huge.pgm").write_bytes(b"P5 30000 30000 255\n")
    with pytest.raises(UserError, match=r"huge.pgm: .*30000 × 30000 values"):
        prepare_source(directory)
