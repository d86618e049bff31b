"""Figures of the comparison of optimizers."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from viewsmith.experiments.plotting import PALETTE, get_palette_color, iterate_panels

OPTIMIZER_COLORS = dict(zip(("adam", "ga", "caco", "nsga2"), PALETTE, strict=False))
# A larger confusion matrix is drawn without class names and percentages.
MAX_ANNOTATED_CLASS_COUNT = 15


def plot_losses(figure: Figure, table: pd.DataFrame) -> None:
    """Plots the training loss by epoch, with one line per optimizer and seed.

    Args:
        figure: The empty figure.
        table: The rows of optimizer_losses.csv.
    """
    for axes, rows in iterate_panels(figure, table, ["dataset"], width=6):
        for (optimizer, _), curve in rows.groupby(["optimizer", "seed"], sort=False):
            color = OPTIMIZER_COLORS[optimizer]
            axes.plot(curve["epoch"], curve["loss"], color=color, linewidth=1, label=optimizer)
        axes.set(xlabel="passes over the training images", ylabel="training loss", yscale="log")
        axes.yaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter()
        )


def plot_confusion_matrices(figure: Figure, table: pd.DataFrame) -> None:
    """Plots every optimizer's confusion matrix, summed over the seeds, in percent of the true class.

    Args:
        figure: The empty figure.
        table: The rows of confusion.csv.
    """
    for axes, rows in iterate_panels(figure, table, ["dataset", "optimizer"], width=4.6, height=4.4):
        classes = pd.Index([*rows["label"], *rows["answer"]]).unique()
        counts = np.zeros((len(classes), len(classes)))
        indices = classes.get_indexer(rows["label"]), classes.get_indexer(rows["answer"])
        np.add.at(counts, indices, rows["images"])
        # The row of a class without scored images is masked, and so is not drawn.
        percentages = 100 * counts / np.ma.masked_equal(counts.sum(axis=1, keepdims=True), 0)
        axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100)
        axes.set(xlabel="answer", ylabel="true class")
        if len(classes) > MAX_ANNOTATED_CLASS_COUNT:
            continue
        # The table writes a class as `number: name`.
        labels = [name.partition(": ")[2][:16] for name in classes]
        axes.set_xticks(range(len(classes)), labels, rotation=90, parse_math=False)
        axes.set_yticks(range(len(classes)), labels, parse_math=False)
        for (row, column), percentage in np.ma.ndenumerate(percentages):
            text, color = f"{percentage:.0f}", "white" if percentage > 55 else "black"
            axes.text(column, row, text, ha="center", va="center", size=7, color=color, in_layout=False)


def plot_pareto_front(figure: Figure, table: pd.DataFrame) -> None:
    """Plots NSGA-II's Pareto front of training loss and squared weights, with one line per seed.

    Args:
        figure: The empty figure.
        table: The rows of pareto_front.csv.
    """
    for axes, rows in iterate_panels(figure, table, ["dataset"], width=6):
        for index, (seed, front) in enumerate(rows.groupby("seed")):
            color, label = get_palette_color(index), f"seed {seed}"
            axes.plot(front["squared_weights"], front["loss"], "o-", color=color, markersize=3, label=label)
        axes.set(xlabel="sum of squared weights", ylabel="training loss")
