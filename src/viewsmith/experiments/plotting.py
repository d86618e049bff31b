"""The style and the layout that the figures of all experiments have in common."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from viewsmith.core.registry import METHODS

# Okabe and Ito's color-blind-safe palette.
PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000"]
METHOD_COLORS = [*PALETTE, "#332288", "#882255", "#999933", "#88CCAA"]
NEUTRAL_COLOR = "#555555"
# Keyword arguments for a line that marks zero or a baseline.
REFERENCE_LINE: dict[str, Any] = {"color": NEUTRAL_COLOR, "linewidth": 0.8}
MAX_LARGE_PANEL_COUNT = 6
# Both widths are in inches.
MIN_FIGURE_WIDTH = 5.5
LEGEND_COLUMN_WIDTH = 1.3
RC_PARAMS: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # Automatic positioning of titles is slow.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "figure.dpi": 120,
    "pdf.fonttype": 42,  # Publishers reject the default Type 3 fonts.
}


def get_palette_color(index: int) -> str:
    """Returns the color of a series.

    Args:
        index: Index of the series. The colors repeat after the end of PALETTE.
    """
    return PALETTE[index % len(PALETTE)]


def get_method_color(method: str) -> str:
    """Returns the color that a pretraining method has in all figures.

    Args:
        method: The method's name in the registry.
    """
    return METHOD_COLORS[list(METHODS).index(method) % len(METHOD_COLORS)]


@contextmanager
def open_figure(*paths: Path, metadata: dict[str, str] | None = None) -> Iterator[Figure]:
    """Yields an empty figure. On exit, adds one legend for all of its axes and saves it.

    Args:
        *paths: Paths to save the figure to. Their suffixes select the file formats.
        metadata: Metadata to store in the files. None stores only Matplotlib's defaults.
    """
    with matplotlib.rc_context(RC_PARAMS):
        figure = Figure(layout="constrained")
        yield figure
        handles_by_label = {
            label: handle
            for axes in figure.axes
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        if handles_by_label:
            column_count = min(len(handles_by_label), int(figure.get_figwidth() / LEGEND_COLUMN_WIDTH))
            figure.legend(
                handles_by_label.values(), handles_by_label, loc="outside lower center", ncols=column_count
            )
        # With a layout engine set, savefig would render the figure one more time per file.
        if figure.axes:
            ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        for path in paths:
            figure.savefig(path, metadata=metadata)


def create_axes_grid(
    figure: Figure, panel_count: int, column_count: int = 2, width: float = 4.8, height: float = 3.2
) -> list[Axes]:
    """Resizes a figure, and fills it with a grid of panels.

    Args:
        figure: The empty figure.
        panel_count: Number of panels.
        column_count: Maximum number of panels per row. Above MAX_LARGE_PANEL_COUNT panels, two columns become
            four columns of smaller panels.
        width: Width of a panel in inches.
        height: Height of a panel in inches.

    Returns:
        The axes of the panels in row-major order.
    """
    if column_count == 2 and panel_count > MAX_LARGE_PANEL_COUNT:
        column_count, width, height = 4, 0.7 * width, 0.75 * height
    column_count = min(column_count, panel_count)
    row_count = math.ceil(panel_count / column_count)
    figure.set_size_inches(max(MIN_FIGURE_WIDTH, width * column_count), height * row_count + 0.4)
    panels = [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]
    for axes in panels:
        axes.locator_params(nbins=5)  # Ticks take most of the rendering time.
    return panels


def iterate_panels(
    figure: Figure,
    table: pd.DataFrame,
    group_columns: list[str],
    title_column_count: int | None = None,
    empty_message: str = "Nothing to draw: every such trial failed.",
    **grid_options: Any,
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """Creates one titled panel per group of a table's rows.

    Args:
        figure: The empty figure.
        table: The rows to plot.
        group_columns: The columns to group by.
        title_column_count: How many of the first `group_columns` form the title. None means all of them.
        empty_message: Text to show instead of panels if `table` is empty.
        **grid_options: Keyword arguments for `create_axes_grid`.

    Yields:
        The axes and the rows of every group, in the order of first appearance.
    """
    if table.empty:
        figure.set_size_inches(MIN_FIGURE_WIDTH, 0.8)
        figure.text(0.5, 0.5, empty_message, ha="center")
        return
    groups = table.groupby(group_columns, sort=False)
    panels = create_axes_grid(figure, len(groups), **grid_options)
    for axes, (group_key, rows) in zip(panels, groups, strict=True):
        axes.set_title(", ".join(group_key[:title_column_count]))
        yield axes, rows


def iterate_cell_panels(
    figure: Figure, table: pd.DataFrame, *extra_columns: str, **panel_options: Any
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """Creates one titled panel per dataset and batch size.

    Args:
        figure: The empty figure.
        table: The rows to plot, with the columns `dataset` and `batch_size`.
        *extra_columns: Further columns to group by.
        **panel_options: Keyword arguments for `iterate_panels`.

    Yields:
        The axes and the rows of every panel.
    """
    table = table.assign(batch_title="batch " + table["batch_size"].astype(str))
    yield from iterate_panels(figure, table, ["dataset", "batch_title", *extra_columns], **panel_options)


def plot_intervals(axes: Axes, rows: pd.DataFrame, estimate_column: str, labels: Collection[str]) -> None:
    """Draws a forest plot: one estimate with its confidence interval per row, in its method's color.

    Args:
        axes: The axes to draw on. Row i is drawn at y = i.
        rows: Rows with the columns `method`, `ci_low` and `ci_high`.
        estimate_column: The column that holds the estimates.
        labels: Tick label of every row.
    """
    positions, colors = range(len(rows)), [get_method_color(method) for method in rows["method"]]
    axes.axvline(0, **REFERENCE_LINE)
    axes.hlines(positions, rows["ci_low"], rows["ci_high"], color=colors)
    axes.scatter(rows[estimate_column], positions, color=colors)
    axes.set(yticks=positions, yticklabels=labels)


def compute_bar_geometry(index: int, bar_count: int) -> tuple[float, float]:
    """Computes the position of one bar in a grouped bar chart whose ticks are 1 apart.

    Args:
        index: Index of the bar within its group.
        bar_count: Number of bars per group.

    Returns:
        The offset of the bar's center from its tick, and the bar's thickness.
    """
    thickness = 0.8 / bar_count
    return (index - (bar_count - 1) / 2) * thickness, thickness
