"""Figures of the champions: confirmed gains, retraining, loss curves and loss landscapes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from viewsmith.analysis.inputs import read_arrays_by_cell
from viewsmith.configuration.cells import CELL_COLUMNS, Cell
from viewsmith.core.metric import get_metric
from viewsmith.experiments.plotting import (
    NEUTRAL_COLOR,
    PALETTE,
    REFERENCE_LINE,
    compute_bar_geometry,
    create_axes_grid,
    get_method_color,
    iterate_cell_panels,
    plot_intervals,
)

ARM_LINE_STYLES = {"champion": "-", "default": "--", "best_start": ":"}
# From the end of the palette, because its first colors identify methods in the other figures.
LENGTH_COLORS = PALETTE[-2:-5:-1]


def plot_gains(figure: Figure, t_tests: pd.DataFrame) -> None:
    """Plots every champion's gain with its confidence interval, in one panel per baseline arm.

    Args:
        figure: The empty figure.
        t_tests: The rows of t_tests.csv.
    """
    rows_by_arm = t_tests.groupby("against", sort=False)
    height = 1 + 0.3 * len(t_tests) / len(rows_by_arm)
    panels = create_axes_grid(figure, len(rows_by_arm), column_count=3, width=3.6, height=height)
    for axes, (baseline_arm, rows) in zip(panels, rows_by_arm, strict=True):
        cell_names = [Cell(*cell).name for cell in rows[CELL_COLUMNS].itertuples(index=False)]
        plot_intervals(axes, rows, "gain", cell_names)
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="gain (points)")
        axes.set_title(f"Champion against {baseline_arm.replace('_', ' ')}")
        axes.label_outer()


def _add_scoring_titles(retraining: pd.DataFrame) -> pd.DataFrame:
    """Adds the column `scoring`, which describes how a retrained backbone is scored."""
    titles = [
        f"{epochs}-epoch fine-tuning" if epochs else "linear probe"
        for epochs in retraining["finetune_epochs"]
    ]
    return retraining.assign(scoring=titles)


def plot_retraining(figure: Figure, retraining: pd.DataFrame) -> None:
    """Plots the mean accuracy of every champion and its default against the pretraining epochs.

    Args:
        figure: The empty figure.
        retraining: The rows of retraining.csv.
    """
    epoch_counts = retraining["pretrain_epochs"].unique()
    scoring_count = retraining["finetune_epochs"].nunique()
    table = _add_scoring_titles(retraining)
    for axes, rows in iterate_cell_panels(figure, table, "scoring", column_count=scoring_count, width=4.2):
        for (method, arm), trials in rows.groupby(["method", "arm"], sort=False):
            axes.plot(
                trials.groupby("pretrain_epochs")["accuracy"].mean(),
                ARM_LINE_STYLES[arm],
                marker="o" if arm == "champion" else "x",
                markersize=4,
                color=get_method_color(method),
                label=method if arm == "champion" else None,
            )
        axes.plot([], "--x", markersize=4, color=NEUTRAL_COLOR, label="its default")
        axes.set(xscale="log", xticks=epoch_counts, xticklabels=epoch_counts)
        axes.set(xlabel="pretraining epochs", ylabel="accuracy (%)")
        axes.minorticks_off()


def plot_retraining_improvement(
    figure: Figure, retraining: pd.DataFrame, confirmation: pd.DataFrame, metric: str
) -> None:
    """Plots every champion's mean accuracy after retraining, minus its mean accuracy in the confirmation.

    Args:
        figure: The empty figure.
        retraining: The rows of retraining.csv.
        confirmation: The rows of confirmation.csv.
        metric: Name of the confirmation's metric. If it fine-tunes, only the fine-tuned retrainings are
            plotted, and otherwise only the others, so that the difference is an effect of the length.
    """
    is_comparable = (retraining["finetune_epochs"] > 0) == get_metric(metric).requires_finetuning
    confirmed_means = confirmation.query("arm == 'champion'").groupby(CELL_COLUMNS)["accuracy"].mean()
    table = retraining[(retraining["arm"] == "champion") & is_comparable]
    table = table.join(confirmed_means.rename("confirmed_accuracy"), on=CELL_COLUMNS)
    table["improvement"] = table["accuracy"] - table["confirmed_accuracy"]
    for axes, rows in iterate_cell_panels(figure, _add_scoring_titles(table), "scoring"):
        means = rows.pivot_table("improvement", "method", "pretrain_epochs", sort=False)
        ticks = np.arange(len(means))
        for index, epochs in enumerate(means):
            offset, thickness = compute_bar_geometry(index, means.shape[1])
            color = LENGTH_COLORS[index % len(LENGTH_COLORS)]
            axes.bar(ticks + offset, means[epochs], thickness, color=color, label=f"{epochs}-epoch")
        axes.axhline(0, **REFERENCE_LINE)
        axes.set(xticks=ticks, xticklabels=means.index, ylabel="points above the confirmation")


def plot_downstream_loss(figure: Figure, loss_curves: pd.DataFrame) -> None:
    """Plots the training loss of every champion's fine-tuning by epoch.

    Args:
        figure: The empty figure.
        loss_curves: The rows of loss_curves.csv.
    """
    for axes, rows in iterate_cell_panels(figure, loss_curves[loss_curves["stage"] == "finetune"]):
        for method, curve in rows.groupby("method", sort=False):
            axes.plot(curve["epoch"], curve["loss"], color=get_method_color(method), label=method)
        axes.set(xlabel="fine-tuning epoch", ylabel="training loss")


def plot_pretraining_loss(figure: Figure, loss_curves: pd.DataFrame) -> None:
    """Plots the pretraining loss of every arm by epoch, averaged over the seeds.

    Args:
        figure: The empty figure.
        loss_curves: The rows of loss_curves.csv.
    """
    table = loss_curves[loss_curves["stage"] == "pretrain"]
    for axes, rows in iterate_cell_panels(figure, table, "method", column_count=4, width=2.8, height=2.4):
        for arm, curves in rows.groupby("arm", sort=False):
            mean_losses = curves.groupby("epoch")["loss"].mean()
            axes.plot(mean_losses, ARM_LINE_STYLES[arm], color=NEUTRAL_COLOR, label=arm)
        axes.set(xlabel="pretraining epoch", ylabel="loss")


def plot_landscapes(figure: Figure, landscape_paths: Sequence[Path], cells: Sequence[Cell]) -> None:
    """Plots the contours of every cell's loss landscape, on one logarithmic color scale.

    Args:
        figure: The empty figure.
        landscape_paths: Paths of `landscapes/<cell>.h5`, in the order of `cells`.
        cells: The cells.
    """
    landscapes = read_arrays_by_cell(cells, landscape_paths)
    panels = create_axes_grid(figure, len(landscapes), column_count=4, width=3.1, height=2.8)
    log_losses = [np.ma.log10(np.ma.masked_invalid(landscape["loss"])) for landscape in landscapes.values()]
    finite_values = np.concatenate([log_loss.compressed() for log_loss in log_losses])
    levels = np.arange(2.0)
    if len(finite_values):
        levels = np.linspace(finite_values.min(), finite_values.max() + 1e-6, 21)
    for axes, (cell, landscape), log_loss in zip(panels, landscapes.items(), log_losses, strict=True):
        contours = axes.contourf(landscape["alpha"], landscape["beta"], log_loss.T, levels)
        title = f"{cell.name}\nsharpness {landscape['sharpness']:.3g}"
        axes.set(title=title, xlabel="alpha", ylabel="beta", aspect=1)
        axes.locator_params(nbins=2)
        axes.label_outer()
    figure.colorbar(contours, ax=panels, label="log10 of the loss", format="%.2f")
