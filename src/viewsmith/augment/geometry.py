"""Random boxes and affine warps for N×C×H×W batches, with separate parameters for each image.

The kernel of an affine operator takes N magnitudes and the image size. It returns N×3×3 matrices for
`warp_images`, so that all affine operators of a policy share one resampling.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from viewsmith.core.catalog import REFERENCE_IMAGE_SIZE

# The values of torchvision's RandomResizedCrop.
BOX_ATTEMPT_COUNT = 10
MAX_CROP_ASPECT_RATIO = 4 / 3


class Boxes(NamedTuple):
    """One rectangle per image. Each field holds N floats, in pixels.

    Attributes:
        top: The coordinate of the upper edge.
        left: The coordinate of the left edge.
        height: The vertical extent.
        width: The horizontal extent.
    """

    top: Tensor
    left: Tensor
    height: Tensor
    width: Tensor


def draw_uniform(generator: Generator, *shape: int) -> Tensor:
    """Draws uniformly distributed floats in [0, 1).

    Args:
        generator: The random number generator, which also determines the device.
        *shape: The shape of the result.
    """
    return torch.rand(shape, generator=generator, device=generator.device)


def draw_boxes(
    areas: Tensor, shapes: Tensor, max_aspect_ratio: float, generator: Generator
) -> tuple[Boxes, Tensor]:
    """Draws one box per image, with a log-uniform aspect ratio and a uniform position.

    Args:
        areas: Images × attempts, as fractions of the image's area. The first attempt that fits is used.
        shapes: Images × 2: the height and the width of each image.
        max_aspect_ratio: The largest ratio of a box's longer edge to its shorter edge.
        generator: The random number generator.

    Returns:
        The boxes, and for each image whether an attempt fit. If none did, the box is the largest one within
        `max_aspect_ratio`.
    """
    image_heights, image_widths = shapes.split(1, dim=1)
    aspect_ratios = ((2 * draw_uniform(generator, *areas.shape) - 1) * math.log(max_aspect_ratio)).exp()
    pixel_areas = areas * image_heights * image_widths
    widths = (pixel_areas * aspect_ratios).sqrt().round()
    heights = (pixel_areas / aspect_ratios).sqrt().round()
    is_inside = (widths <= image_widths) & (heights <= image_heights)
    has_fit, attempt_indices = is_inside.max(dim=1, keepdim=True)
    fallback_sizes = shapes.minimum((shapes.flip(1) * max_aspect_ratio).round())
    sizes = torch.cat([heights.gather(1, attempt_indices), widths.gather(1, attempt_indices)], dim=1)
    sizes = sizes.where(has_fit, fallback_sizes)
    corners = (draw_uniform(generator, 2, len(areas)).T * (shapes - sizes + 1)).floor()
    return Boxes(*corners.T, *sizes.T), has_fit[:, 0]


def draw_crops(min_areas: Tensor, max_areas: Tensor, shapes: Tensor, generator: Generator) -> Boxes:
    """Draws boxes as torchvision's RandomResizedCrop does.

    Where no attempt fits, torchvision crops the center. Here the fallback box has a random position too,
    because otherwise no view would show the ends of an elongated image.

    Args:
        min_areas: The minimum area for each image, as a fraction. A value of 1 selects the whole image.
        max_areas: The maximum area for each image, as a fraction.
        shapes: Images × 2: the height and the width of each image.
        generator: The random number generator.
    """
    draws = draw_uniform(generator, len(min_areas), BOX_ATTEMPT_COUNT)
    areas = min_areas[:, None].lerp(max_areas[:, None], draws)
    (top, left, height, width), _ = draw_boxes(areas, shapes, MAX_CROP_ASPECT_RATIO, generator)
    is_uncropped, (image_height, image_width) = min_areas >= 1, shapes.T
    return Boxes(
        top.minimum(image_height - 1).masked_fill(is_uncropped, 0),
        left.minimum(image_width - 1).masked_fill(is_uncropped, 0),
        image_height.where(is_uncropped, height.clamp(min=1)),
        image_width.where(is_uncropped, width.clamp(min=1)),
    )


def warp_images(images: Tensor, matrices: Tensor) -> Tensor:
    """Applies an affine transformation to each image, with bilinear sampling and black padding.

    Args:
        images: N×C×H×W floats, with H equal to W.
        matrices: N×3×3 matrices that map output coordinates to input coordinates, both from −1 to 1.
    """
    image_size = images.shape[-1]
    centers = (2 * torch.arange(image_size, device=images.device) + 1) / image_size - 1
    x, y = torch.meshgrid(centers, centers, indexing="xy")
    points = torch.stack([x, y, torch.ones_like(y)]).flatten(1)
    grid = (matrices[:, :2].flatten(0, 1) @ points).view(-1, 2, image_size, image_size).permute(0, 2, 3, 1)
    return F.grid_sample(images, grid, align_corners=False)


def build_x_shears(slopes: Tensor, image_size: int) -> Tensor:
    """Builds the matrices of horizontal shears.

    Args:
        slopes: The tangent of each shear angle.
        image_size: Unused, since a shear does not depend on it.
    """
    return _build_matrices({(0, 1): slopes})


def build_y_shears(slopes: Tensor, image_size: int) -> Tensor:
    """Builds the matrices of vertical shears.

    Args:
        slopes: The tangent of each shear angle.
        image_size: Unused, since a shear does not depend on it.
    """
    return _build_matrices({(1, 0): slopes})


def build_x_translations(shifts: Tensor, image_size: int) -> Tensor:
    """Builds the matrices of horizontal translations by whole pixels.

    Args:
        shifts: The distances to the right, in pixels at `REFERENCE_IMAGE_SIZE`.
        image_size: The edge length of the images, in pixels.
    """
    return _build_matrices({(0, 2): _convert_to_grid_offsets(shifts, image_size)})


def build_y_translations(shifts: Tensor, image_size: int) -> Tensor:
    """Builds the matrices of vertical translations by whole pixels.

    Args:
        shifts: The distances downward, in pixels at `REFERENCE_IMAGE_SIZE`.
        image_size: The edge length of the images, in pixels.
    """
    return _build_matrices({(1, 2): _convert_to_grid_offsets(shifts, image_size)})


def build_rotations(degrees: Tensor, image_size: int) -> Tensor:
    """Builds the matrices of rotations around the center.

    Args:
        degrees: The counterclockwise angles.
        image_size: Unused, since a rotation does not depend on it.
    """
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    return _build_matrices({(0, 0): cos, (0, 1): -sin, (1, 0): sin, (1, 1): cos})


def _build_matrices(entries: dict[tuple[int, int], Tensor]) -> Tensor:
    """Builds N×3×3 identity matrices in which the given (row, column) entries are replaced."""
    first_entry = next(iter(entries.values()))
    matrices = torch.eye(3, device=first_entry.device).repeat(len(first_entry), 1, 1)
    for (row, column), values in entries.items():
        matrices[:, row, column] = values
    return matrices


def _convert_to_grid_offsets(shifts: Tensor, image_size: int) -> Tensor:
    # Rounded, because a shift by a fraction of a pixel would also blur the image.
    return (shifts * image_size / REFERENCE_IMAGE_SIZE).round() * (-2 / image_size)
