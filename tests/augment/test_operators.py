"""Compares each operator with torchvision's, with a different magnitude for every image of the batch."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as TF

from viewsmith.augment import geometry, pixels
from viewsmith.augment.resampling import resize_crops
from viewsmith.core.catalog import OPERATORS
from viewsmith.training.finetuning import apply_random_crop_and_flip


def build_generator(seed=0):
    return torch.Generator().manual_seed(seed)


def apply_reference_affine(image, angle=0, translate=(0, 0), shear=(0, 0)):
    degrees = [math.degrees(math.atan(slope)) for slope in shear]
    return TF.affine(image, angle, list(translate), 1, degrees, InterpolationMode.BILINEAR)


def convert_to_pixels(image, magnitude):
    return magnitude * image.shape[-1] / 32


def apply_reference_blur(image, sigma):
    kernel_size = 2 * math.ceil(convert_to_pixels(image, 6)) + 1
    return TF.gaussian_blur(image, kernel_size, convert_to_pixels(image, sigma)) if sigma > 0.01 else image


REFERENCES = {
    "ShearX": lambda image, slope: apply_reference_affine(image, shear=(slope, 0)),
    "ShearY": lambda image, slope: apply_reference_affine(image, shear=(0, slope)),
    "TranslateX": lambda image, shift: apply_reference_affine(
        image, translate=(round(convert_to_pixels(image, shift)), 0)
    ),
    "TranslateY": lambda image, shift: apply_reference_affine(
        image, translate=(0, round(convert_to_pixels(image, shift)))
    ),
    "Rotate": lambda image, angle: TF.rotate(image, angle, InterpolationMode.BILINEAR),
    "HorizontalFlip": lambda image, is_applied: TF.horizontal_flip(image) if is_applied else image,
    "VerticalFlip": lambda image, is_applied: TF.vertical_flip(image) if is_applied else image,
    "Grayscale": lambda image, is_applied: TF.rgb_to_grayscale(image, len(image)) if is_applied else image,
    "Brightness": TF.adjust_brightness,
    "Contrast": TF.adjust_contrast,
    "Color": TF.adjust_saturation,
    "Hue": TF.adjust_hue,
    "Sharpness": TF.adjust_sharpness,
    "GaussianBlur": apply_reference_blur,
    "Solarize": TF.solarize,
}


def apply_operator(name, images, magnitudes):
    spec = OPERATORS[name]
    if spec.stage == "affine":
        return geometry.warp_images(images, getattr(geometry, spec.kernel)(magnitudes, images.shape[-1]))
    return getattr(pixels, spec.kernel)(images, magnitudes, pixels.Context(build_generator(), spec.high))


def test_operators_without_a_reference_are_those_with_dedicated_tests():
    assert set(OPERATORS) - set(REFERENCES) == {"RandomResizedCrop", "Kaleidoscope", "Rotate90", "Erasing"}


@pytest.mark.parametrize("name", REFERENCES)
@given(
    seed=st.integers(0, 999),
    channel_count=st.sampled_from([1, 3]),
    image_size=st.sampled_from([8, 21, 32, 48]),
)
def test_operator_equals_torchvision(name, seed, channel_count, image_size):
    spec, generator = OPERATORS[name], build_generator(seed)
    images = torch.rand(4, channel_count, image_size, image_size, generator=generator)
    images[:, :, :2] = images[:, :, :2].round() * 0.99  # gray and pure colors, where channels tie
    low = -spec.high if (spec.draw, spec.neutral) == ("two_sided", 0) else spec.low
    magnitudes = torch.rand(4, generator=generator) * (spec.high - low) + low
    magnitudes = magnitudes.round() if spec.draw == "chance" else magnitudes
    original_images = images.clone()
    expected = torch.stack(
        [
            REFERENCES[name](image, magnitude)
            for image, magnitude in zip(images, magnitudes.tolist(), strict=True)
        ]
    )
    torch.testing.assert_close(apply_operator(name, images, magnitudes), expected, atol=1e-4, rtol=0)
    assert torch.equal(images, original_images)


@pytest.mark.parametrize("name", [name for name, spec in OPERATORS.items() if spec.stage != "crop"])
def test_neutral_magnitude_changes_nothing(name):
    images = torch.randint(256, (16, 3, 32, 32), generator=build_generator()) / 255
    magnitudes = torch.full((16,), float(OPERATORS[name].neutral))
    torch.testing.assert_close(apply_operator(name, images, magnitudes), images, atol=1e-5, rtol=0)


@given(
    seed=st.integers(0, 999),
    size=st.sampled_from([5, 8, 14, 24, 32, 65, 96]),
    shape=st.sampled_from([(32, 32), (9, 14), (40, 150), (200, 310)]),
)
def test_resized_crop_equals_torchvision(seed, size, shape):
    images = torch.randint(256, (4, 3, *shape), dtype=torch.uint8, generator=build_generator(seed))
    shapes = torch.tensor([shape] * 4).float()
    boxes = geometry.draw_crops(torch.full((4,), 0.05), torch.ones(4), shapes, build_generator(seed))
    expected = [
        TF.resized_crop(image / 255, *map(int, box), [size, size])
        for image, *box in zip(images, *boxes, strict=True)
    ]
    for frames in (images, images / 255):
        (actual,) = resize_crops(frames, [(boxes, size)])
        torch.testing.assert_close(actual, torch.stack(expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("area", "shape"),
    [((0.08, 1.0), (32, 32)), ((0.05, 0.14), (32, 32)), ((0.9, 1.0), (32, 32)), ((0.08, 1.0), (64, 160))],
)
def test_crop_boxes_have_the_distribution_of_torchvision(area, shape):
    torch.manual_seed(0)
    image = torch.empty(3, *shape)
    expected = torch.tensor(
        [v2.RandomResizedCrop.get_params(image, area, (3 / 4, 4 / 3)) for _ in range(3000)]
    )
    shapes = torch.tensor([shape] * 3000).float()
    actual = geometry.draw_crops(*(torch.full((3000,), bound) for bound in area), shapes, build_generator(1))
    for actual_values, expected_values in zip(actual, expected.T, strict=True):
        assert stats.ks_2samp(actual_values, expected_values).pvalue > 0.01


def test_right_angle_rotations_equal_torchvision_and_are_equally_likely():
    image = torch.rand(3, 8, 8, generator=build_generator())
    rotated_images = apply_operator("Rotate90", image.expand(2000, -1, -1, -1), torch.ones(2000))
    counts = [
        int((rotated_images == TF.rotate(image, angle)).flatten(1).all(dim=1).sum())
        for angle in (0, 90, 180, 270)
    ]
    assert sum(counts) == 2000
    assert stats.chisquare(counts).pvalue > 0.01


def test_erasing_equals_torchvision_with_a_box_of_the_requested_area():
    images = torch.rand(50, 3, 32, 32, generator=build_generator()) + 0.1
    areas, corners = torch.linspace(0.05, 0.5, 50), set()
    for image, erased, area in zip(images, apply_operator("Erasing", images, areas), areas, strict=True):
        rows, columns = (erased[0] == 0).nonzero().T.tolist()
        top, left, height, width = min(rows), min(columns), len(set(rows)), len(set(columns))
        assert torch.equal(erased, TF.erase(image, top, left, height, width, torch.zeros(1)))
        assert height * width / 1024 == pytest.approx(float(area), abs=0.03)
        corners.add((top, left))
    assert len(corners) > 35


def test_finetuning_views_equal_the_padded_crops_and_flips_of_torchvision():
    image = torch.randint(1, 256, (3, 32, 32), dtype=torch.uint8, generator=build_generator())
    crops = [TF.crop(TF.pad(image, [4]), top, left, 32, 32) for top in range(9) for left in range(9)]
    expected = {view.numpy().tobytes() for crop in crops for view in (crop, TF.horizontal_flip(crop))}
    assert {
        view.numpy().tobytes()
        for view in apply_random_crop_and_flip(image.expand(3000, -1, -1, -1), build_generator(), 4)
    } == expected


@pytest.mark.parametrize("image_size", [8, 9])
def test_kaleidoscope_reflects_a_patch_from_any_position(image_size):
    images = torch.arange(3.0 * image_size**2).view(1, 3, image_size, image_size).expand(400, -1, -1, -1)
    mask, padding = (torch.arange(400) > 0).float(), image_size // 2
    views = pixels.apply_kaleidoscope(images, mask, pixels.Context(build_generator(), 1))
    corners = [divmod(int(view[0, 0, 0]), image_size) for view in views[1:]]
    assert torch.equal(views[0], images[0])
    assert set(corners) == {(top, left) for top in range(padding + 1) for left in range(padding + 1)}
    for view, corner in zip(views[1:], corners, strict=True):
        patch = TF.crop(images[0], *corner, image_size - padding, image_size - padding)
        assert torch.equal(view, TF.pad(patch, [0, 0, padding, padding], padding_mode="symmetric"))
