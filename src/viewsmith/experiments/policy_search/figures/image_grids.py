"""Figures that show augmented images. All images are uint8 arrays with one or three channels last."""

import math
import textwrap
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from viewsmith.core.catalog import OPERATORS
from viewsmith.core.storage import Array, read_arrays

# Both are in pixels.
TILE_SIZE = 96
TILE_PADDING = 4

# One file holds the examples of all figures.
_read_examples = cache(read_arrays)


def _draw_image_grid(axes: Axes, image_rows: list[Array]) -> None:
    """Draws rows of shape N×H×W×C, with every image centered at (x, y) = (column, row)."""
    # One mosaic renders far faster than one artist per image.
    tiles = np.stack([_resize_to_tiles(images) for images in image_rows])
    padding = TILE_PADDING, TILE_PADDING
    tiles = np.pad(tiles, [(0, 0), (0, 0), padding, padding, (0, 0)], constant_values=255)
    mosaic = np.concatenate(np.concatenate(tiles, axis=1), axis=1)
    row_count, column_count = tiles.shape[:2]
    extent = -0.5, column_count - 0.5, row_count - 0.5, -0.5
    axes.imshow(np.broadcast_to(mosaic, (*mosaic.shape[:2], 3)), extent=extent, interpolation="nearest")
    axes.set(xticks=[], yticks=[])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _resize_to_tiles(images: Array) -> Array:
    """Resizes square images to TILE_SIZE by nearest-neighbor interpolation."""
    source_indices = np.arange(TILE_SIZE) * images.shape[1] // TILE_SIZE
    return images[:, source_indices][:, :, source_indices]


def plot_views(figure: Figure, example_paths: Sequence[Path], cell_name: str) -> None:
    """Plots example images with two views from a cell's champion, and with two from its default recipe.

    Args:
        figure: The empty figure.
        example_paths: One file, with the arrays of `generate_policy_examples` under `<cell_name>/`.
        cell_name: Name of the cell.
    """
    examples = _read_examples(example_paths[0])
    figure.set_size_inches(10, 2.25)
    for axes, arm in zip(figure.subplots(1, 2), ("champion", "default"), strict=True):
        _draw_image_grid(axes, [examples[f"{cell_name}/original"], *examples[f"{cell_name}/{arm}"]])
        axes.set(title=arm.capitalize(), yticks=range(3), yticklabels=["image", "view 1", "view 2"])


def plot_operator_intensities(figure: Figure, example_paths: Sequence[Path]) -> None:
    """Plots one image at several intensities of every operator.

    Args:
        figure: The empty figure.
        example_paths: One file, with the arrays of `generate_intensity_examples`.
    """
    examples = _read_examples(example_paths[0])
    operators = [name for name in OPERATORS if f"{name}/images" in examples]
    row_count = math.ceil(len(operators) / 2)
    figure.set_size_inches(9, 1.1 * row_count)
    for index, operator in enumerate(operators):
        axes = figure.add_subplot(row_count, 2, index + 1)
        _draw_image_grid(axes, [examples[f"{operator}/images"]])
        labels = [f"{intensity:zg}" for intensity in examples[f"{operator}/intensities"]]
        axes.set(title=operator, xticks=range(len(labels)), xticklabels=labels)


def plot_preview(figure: Figure, originals: Array, views: Array, title: str) -> None:
    """Plots a row of images, and rows of their views below it.

    Args:
        figure: The empty figure.
        originals: Images of shape N×H×W×C.
        views: Views of shape rows×N×H×W×C. The rows alternate between a policy's first and second view.
        title: The title, which is wrapped to the width of the figure.
    """
    figure.set_size_inches(1.1 * len(originals) + 0.8, 1.1 * len(views) + 1.8)
    axes = figure.subplots()
    _draw_image_grid(axes, [originals, *views])
    labels = ["image", *(f"view {1 + row % 2}" for row in range(len(views)))]
    axes.set(title=textwrap.fill(title, 14 * len(originals)), yticks=range(len(labels)), yticklabels=labels)
