"""Aligns pairs of gray thumbnails and measures how much their fine structure differs."""

from functools import cache

import numpy as np

from viewsmith.core.storage import Array

COARSE_STEP_COUNT = 3
"""The initial transform is off by up to half the spacing of the search's crops, which takes several steps."""
FINE_STEP_COUNT = 1
"""A step at full resolution has 4 times the pixels, and only corrects a subpixel error."""
MAX_COARSE_DISTANCE = 0.35
"""Pairs that differ more at half resolution are not aligned at full resolution, which saves time."""
INNER_BLUR_SIGMA = 0.8
"""The blur of `inner`, in pixels, against noise and JPEG artifacts. At 0.5, more burst frames are missed."""
OUTER_BLUR_SIGMA = 0.7
"""The blur of `outer`, which is lower because the bilinear warp also blurs."""
GRADIENT_FLOOR = 0.3
"""Gradients below this fraction of the root mean square are mostly noise, and get less weight."""
MIN_OVERLAP = 0.6
"""The fraction of `inner` that must lie inside `outer`, since a small overlap can match by chance."""


def measure_distances(outer: Array, inner: Array, transforms: Array) -> Array:
    """Aligns each pair of images and compares their gradient directions.

    Args:
        outer: N×T×T float32 images, which are warped.
        inner: N×T×T float32 images that may show a part of `outer`.
        transforms: N×2×3 initial affine maps from `inner` to `outer`, in coordinates from -1 to 1.

    Returns:
        Per pair, 1 minus the correlation of the gradient directions, clipped to the range from 0 to 1.
    """
    image_size = outer.shape[1]
    coarse_outer, coarse_inner = (
        _blur_images(outer, image_size, 1.0),
        _blur_images(inner, image_size // 2, 1.2),
    )
    transforms = _refine_transforms(coarse_outer, coarse_inner, transforms, COARSE_STEP_COUNT)
    is_close = _compare_gradients(coarse_outer, coarse_inner, transforms) < MAX_COARSE_DISTANCE
    distances = np.ones(len(outer), np.float32)
    if is_close.any():
        outer = _blur_images(outer[is_close], image_size, OUTER_BLUR_SIGMA)
        inner = _blur_images(inner[is_close], image_size, INNER_BLUR_SIGMA)
        transforms = _refine_transforms(outer, inner, transforms[is_close], FINE_STEP_COUNT)
        distances[is_close] = _compare_gradients(outer, inner, transforms)
    return distances


@cache
def _build_blur_matrix(source_size: int, image_size: int, sigma: float) -> Array:
    """Returns the matrix that blurs one axis with a Gaussian and resamples it to `image_size` pixels."""
    centers = (np.arange(image_size) + 0.5) * source_size / image_size - 0.5
    weights = np.exp(-0.5 * ((centers[:, None] - np.arange(source_size)) / sigma) ** 2)
    weights[weights < 1e-6] = 0  # Subnormal numbers are slow.
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _blur_images(images: Array, image_size: int, sigma: float) -> Array:
    matrix = _build_blur_matrix(images.shape[1], image_size, sigma)
    return matrix @ (images @ np.ascontiguousarray(matrix.T))


@cache
def _build_grid(image_size: int) -> Array:
    """Returns the rows x, y and 1 of all pixel centers."""
    x, y = np.meshgrid(*[(2 * np.arange(image_size) + 1) / image_size - 1] * 2)
    return np.stack([x, y, np.ones_like(x)]).reshape(3, -1).astype(np.float32)


def _warp_images(images: Array, transforms: Array, image_size: int) -> tuple[Array, Array]:
    """Returns the flattened bilinear samples, and a mask of those inside both images."""
    pair_count, source_size, _ = images.shape
    grid = _build_grid(image_size)
    pixel_transforms = transforms * (source_size / 2)
    pixel_transforms[:, :, 2] += (source_size - 1) / 2
    points = pixel_transforms.transpose(1, 0, 2) @ grid
    clipped = points.clip(0, source_size - 1.001)
    mask = (points == clipped).all(axis=0) & (np.abs(grid[:2]).max(axis=0) < 1 - 2 / image_size)
    corners = np.floor(clipped)
    fraction_x, fraction_y = clipped - corners
    indices = (corners[1] * source_size + corners[0]).astype(np.intp)
    indices += np.arange(pair_count)[:, None] * source_size**2
    top, top_right, bottom, bottom_right = (
        images.ravel()[offset:].take(indices, mode="wrap") for offset in (0, 1, source_size, source_size + 1)
    )
    top += (top_right - top) * fraction_x
    bottom += (bottom_right - bottom) * fraction_x
    return top + (bottom - top) * fraction_y, mask.astype(np.float32)


def _compute_gradients(pixels: Array, image_size: int) -> Array:
    """Returns central differences along x and y of flattened images. Those at the borders are invalid."""
    gradients = np.zeros((2, *pixels.shape), np.float32)
    np.subtract(pixels[:, 2:], pixels[:, :-2], out=gradients[0, :, 1:-1])
    np.subtract(
        pixels[:, 2 * image_size :], pixels[:, : -2 * image_size], out=gradients[1, :, image_size:-image_size]
    )
    return gradients


def _standardize_pixels(pixels: Array, mask: Array) -> tuple[Array, Array]:
    """Returns the masked pixels with mean 0 and norm 1, and their original norm."""
    centered = (pixels - (np.vecdot(pixels, mask) / mask.sum(axis=1).clip(1))[:, None]) * mask
    norms = np.sqrt(np.vecdot(centered, centered))[:, None] + 1e-3
    return centered / norms, norms


def _refine_transforms(outer: Array, inner: Array, transforms: Array, step_count: int) -> Array:
    """Takes Gauss-Newton steps (Lucas-Kanade) that ignore differences in brightness and contrast."""
    pair_count, image_size, _ = inner.shape
    grid = _build_grid(image_size)
    monomials = (grid[:, None] * grid).reshape(9, -1)
    pixels = inner.reshape(pair_count, -1)
    for step in range(step_count):
        warped, mask = _warp_images(outer, transforms, image_size)
        template, norms = _standardize_pixels(pixels, mask)
        if step == 0:
            gradients = _compute_gradients(pixels, image_size) * (mask * (image_size / 4) / norms)
            hessians = ((gradients[:, None] * gradients) @ monomials.T).reshape(2, 2, pair_count, 3, 3)
            hessians = hessians.transpose(2, 0, 3, 1, 4).reshape(pair_count, 6, 6)
            # Damping bounds the step along stripes, where the position is undetermined.
            damping = 1e-3 * np.trace(hessians, axis1=1, axis2=2) + 1e-3
            inverses = np.linalg.inv(hessians + damping[:, None, None] * np.eye(6, dtype=np.float32))
        residuals = template - _standardize_pixels(warped, mask)[0]
        descent_directions = ((gradients * residuals) @ grid.T).transpose(1, 0, 2).reshape(pair_count, 6, 1)
        transforms = transforms + transforms[:, :, :2] @ (inverses @ descent_directions).reshape(
            pair_count, 2, 3
        )
    return transforms


def _compare_gradients(outer: Array, inner: Array, transforms: Array) -> Array:
    pair_count, image_size, _ = inner.shape
    warped, mask = _warp_images(outer, transforms, image_size)
    overlap_sizes = mask.sum(axis=1)
    directions = []
    for pixels in (warped, inner.reshape(pair_count, -1)):
        gradients = _compute_gradients(pixels, image_size) * mask
        energies = gradients[0] ** 2 + gradients[1] ** 2
        floors = GRADIENT_FLOOR**2 * energies.sum(axis=1) / overlap_sizes.clip(1) + 1e-2
        directions.append(gradients / np.sqrt(energies + floors[:, None]))
    outer_directions, inner_directions = directions
    outer_energy, inner_energy = (np.vecdot(field, field).sum(axis=0) for field in directions)
    norms = np.sqrt(outer_energy * inner_energy)
    correlations = np.vecdot(outer_directions, inner_directions).sum(axis=0) / (norms + 1e-3)
    return np.where(overlap_sizes >= MIN_OVERLAP * image_size**2, 1 - correlations, 1).clip(0, 1)
