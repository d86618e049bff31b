"""The kernels of the pixel operators, for batches of square images that are gray, RGB or of other bands.

A kernel takes N×C×H×W floats in 0 to 1, N magnitudes and a `Context`, and returns the changed images without
modifying its input. At the operator's neutral magnitude it must leave an image unchanged, because that is
how an operator is skipped for a part of the batch.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from viewsmith.augment.geometry import BOX_ATTEMPT_COUNT, draw_boxes, draw_uniform
from viewsmith.augment.resampling import Taps, apply_separable_filter
from viewsmith.core.catalog import REFERENCE_IMAGE_SIZE

# The value of torchvision's RandomErasing.
MAX_ERASING_ASPECT_RATIO = 3.3


class Context(NamedTuple):
    """What a kernel may need besides the images and the magnitudes.

    Attributes:
        generator: The operator's random number generator, on the images' device. A kernel uses it for any
            random values other than the magnitudes, such as positions.
        intensity: The operator's intensity in the policy. It bounds the magnitudes, so a kernel can size a
            filter without reading them back from a GPU.
    """

    generator: Generator
    intensity: float


def _each(values: Tensor) -> Tensor:
    """Reshapes N values, one per image, to N×1×1×1, so that they broadcast over N×C×H×W images."""
    return values[:, None, None, None]


def _compute_luma(images: Tensor) -> Tensor:
    """Converts RGB images to one gray channel. Images with another channel count are returned unchanged."""
    if images.shape[1] != 3:
        return images
    red, green, blue = images.split(1, dim=1)
    return (red * 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _blend_images(baseline: Tensor, images: Tensor, factors: Tensor) -> Tensor:
    return torch.addcmul(baseline * _each(1 - factors), images, _each(factors)).clamp_(0, 1)


def _select_images(images: Tensor, changed_images: Tensor, mask: Tensor) -> Tensor:
    # Exact for a mask of 0 and 1, and unlike torch.where it is vectorized on CPUs.
    return (images * _each(1 - mask)).addcmul_(changed_images, _each(mask))


def apply_kaleidoscope(images: Tensor, mask: Tensor, context: Context) -> Tensor:
    """Fills each image with a random patch of half its edge length and three reflections of that patch.

    Unlike a small crop, which is enlarged, this shows the network a texture at its true scale.

    Args:
        images: N×C×H×W floats in 0 to 1.
        mask: 1 for each image to change, and 0 for each other one.
        context: Provides the random number generator.
    """
    image_count, channel_count, image_size, _ = images.shape
    patch_size, positions = math.ceil(image_size / 2), torch.arange(image_size, device=images.device)
    max_corner = image_size - patch_size
    draws = draw_uniform(context.generator, 2, image_count, 1)
    corners = (draws * (max_corner + 1)).long().clamp_(max=max_corner)
    reflected_positions = positions.minimum(2 * patch_size - 1 - positions)
    rows, columns = torch.where(mask[:, None] > 0, corners + reflected_positions, positions)
    indices = (rows[:, :, None] * image_size + columns[:, None, :]).view(image_count, 1, -1)
    return images.flatten(2).gather(2, indices.expand(-1, channel_count, -1)).view(images.shape)


def apply_horizontal_flip(images: Tensor, mask: Tensor, context: Context) -> Tensor:
    """Reverses the order of the columns.

    Args:
        images: N×C×H×W floats in 0 to 1.
        mask: 1 for each image to change, and 0 for each other one.
        context: Unused.
    """
    return _select_images(images, images.flip(3), mask)


def apply_vertical_flip(images: Tensor, mask: Tensor, context: Context) -> Tensor:
    """Reverses the order of the rows.

    Args:
        images: N×C×H×W floats in 0 to 1.
        mask: 1 for each image to change, and 0 for each other one.
        context: Unused.
    """
    return _select_images(images, images.flip(2), mask)


def apply_right_angle_rotation(images: Tensor, mask: Tensor, context: Context) -> Tensor:
    """Rotates each image by 0, 90, 180 or 270 degrees, with equal probabilities.

    Args:
        images: N×C×H×W floats in 0 to 1.
        mask: 1 for each image to change, and 0 for each other one.
        context: Provides the random number generator.
    """
    mask_90, mask_180 = draw_uniform(context.generator, 2, len(images)).round() * mask
    images = _select_images(images, images.rot90(1, (2, 3)), mask_90)
    return _select_images(images, images.flip(2, 3), mask_180)


def adjust_brightness(images: Tensor, factors: Tensor, context: Context) -> Tensor:
    """Multiplies the pixel values.

    Args:
        images: N×C×H×W floats in 0 to 1.
        factors: One per image. 0 gives black, and 1 the original.
        context: Unused.
    """
    return (images * _each(factors)).clamp_(0, 1)


def adjust_contrast(images: Tensor, factors: Tensor, context: Context) -> Tensor:
    """Blends each image with its mean luma or, unless it is RGB, with the mean of each channel.

    Args:
        images: N×C×H×W floats in 0 to 1.
        factors: One per image. 0 gives the mean, and 1 the original.
        context: Unused.
    """
    return _blend_images(_compute_luma(images.mean(dim=(2, 3), keepdim=True)), images, factors)


def adjust_saturation(images: Tensor, factors: Tensor, context: Context) -> Tensor:
    """Blends each RGB image with its grayscale version. Other images are unchanged.

    Args:
        images: N×C×H×W floats in 0 to 1.
        factors: One per image. 0 gives grayscale, and 1 the original.
        context: Unused.
    """
    return images if images.shape[1] != 3 else _blend_images(_compute_luma(images), images, factors)


def convert_to_grayscale(images: Tensor, mask: Tensor, context: Context) -> Tensor:
    """Sets all three channels of RGB images to the luma. Other images are unchanged.

    Args:
        images: N×C×H×W floats in 0 to 1.
        mask: 1 for each image to change, and 0 for each other one.
        context: Unused.
    """
    return adjust_saturation(images, 1 - mask, context)


def adjust_hue(images: Tensor, shifts: Tensor, context: Context) -> Tensor:
    """Shifts the HSV hue of RGB images, without converting them to HSV. Other images are unchanged.

    Args:
        images: N×C×H×W floats in 0 to 1.
        shifts: One per image, as a fraction of the color circle.
        context: Unused.
    """
    if images.shape[1] != 3:
        return images
    red, green, blue = images.split(1, dim=1)
    value = red.maximum(green).maximum(blue)
    chroma = value - red.minimum(green).minimum(blue)
    # Hues are measured along the color hexagon, in sixths of the circle. Red is 0, green is 2 and blue is 4.
    red_distance = (value - red).add_(green.maximum(blue)).sub_(value).add_(chroma)
    red_distance.add_(green.minimum(blue).sub_(red).clamp_(min=0)).div_(chroma.clamp(min=1e-12))
    shifted_hues = red_distance.copysign_(green - blue).add_(_each(6 * shifts))
    offsets = shifted_hues - torch.arange(0, 6, 2, device=images.device)[:, None, None]
    primary_distances = offsets.sub_((offsets / 6).round_(), alpha=6).abs_()
    return torch.addcmul(value, chroma, primary_distances.sub_(1).clamp_(0, 1), value=-1)


def adjust_sharpness(images: Tensor, factors: Tensor, context: Context) -> Tensor:
    """Blends each image with the result of Pillow's 3×3 smoothing filter, which leaves the border unchanged.

    Args:
        images: N×C×H×W floats in 0 to 1.
        factors: One per image. 0 gives the smoothed image, 1 the original, and more than 1 sharpens.
        context: Unused.
    """
    column_sums = images[:, :, :-2] + images[:, :, 1:-1] + images[:, :, 2:]
    window_sums = column_sums[..., :-2] + column_sums[..., 1:-1] + column_sums[..., 2:]
    laplacian = window_sums.sub_(images[:, :, 1:-1, 1:-1], alpha=9)
    return images.addcmul(F.pad(laplacian, (1, 1, 1, 1)), _each((1 - factors) / 13)).clamp_(0, 1)


def apply_gaussian_blur(images: Tensor, sigmas: Tensor, context: Context) -> Tensor:
    """Blurs each image, with reflection padding as in torchvision.

    Args:
        images: N×C×H×W floats in 0 to 1.
        sigmas: The standard deviation for each image, in pixels at `REFERENCE_IMAGE_SIZE`.
        context: Provides the intensity, which sets the filter's radius.
    """
    image_size = images.shape[-1]
    radius = math.ceil(3 * context.intensity * image_size / REFERENCE_IMAGE_SIZE)
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    pixel_sigmas = (sigmas * image_size / REFERENCE_IMAGE_SIZE).clamp(min=1e-3)
    weights = (-0.5 * (offsets / pixel_sigmas[:, None]) ** 2).softmax(dim=1)
    indices = (torch.arange(image_size, device=images.device)[:, None] + offsets).abs()
    reflected_indices = (image_size - 1 - (image_size - 1 - indices).abs()).int().expand(len(images), -1, -1)
    taps = Taps(reflected_indices, weights[:, None].expand_as(reflected_indices))
    return apply_separable_filter(images, taps)


def solarize_images(images: Tensor, thresholds: Tensor, context: Context) -> Tensor:
    """Inverts the values at or above a threshold, as torchvision does.

    Args:
        images: N×C×H×W floats in 0 to 1.
        thresholds: One per image. A threshold of 1 changes nothing, not even white pixels.
        context: Unused.
    """
    thresholds = thresholds.masked_fill(thresholds >= 1, torch.inf)
    is_inverted = (images - _each(thresholds)).sign_().add_(1).clamp_(max=1)
    return images.addcmul(is_inverted, 1 - 2 * images)


def erase_boxes(images: Tensor, areas: Tensor, context: Context) -> Tensor:
    """Sets one random box in each image to black.

    Args:
        images: N×C×H×W floats in 0 to 1.
        areas: The area of each box, as a fraction of the image's area.
        context: Provides the random number generator.
    """
    image_size = images.shape[-1]
    attempt_areas = areas[:, None].expand(-1, BOX_ATTEMPT_COUNT)
    shapes = areas.new_full((len(areas), 2), image_size)
    boxes, has_fit = draw_boxes(attempt_areas, shapes, MAX_ERASING_ASPECT_RATIO, context.generator)
    top, left, height, width = (field[:, None] for field in boxes)
    positions = torch.arange(image_size, device=images.device)
    row_mask = (positions >= top) & (positions < top + height) & has_fit[:, None]
    column_mask = (positions >= left) & (positions < left + width)
    return images * (1 - row_mask.float()[:, None, :, None] * column_mask.float()[:, None, None, :])
