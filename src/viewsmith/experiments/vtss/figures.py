"""Figures of the experiments on transformation prediction. Lines and bars show means, and dots show seeds."""

import pandas as pd
from matplotlib.figure import Figure

from viewsmith.experiments.plotting import (
    NEUTRAL_COLOR,
    compute_bar_geometry,
    get_palette_color,
    iterate_panels,
)

ACCURACY_LABEL = "downstream accuracy (%)"
PARAMETER_LABELS = {
    "added": "instances added to the data",
    "angles": "angles beside 0°",
    "directions": "directions",
    "shift": "shift (32nds of the side)",
    "zooms": "zooms",
    "zoom_step": "zoom step (32nds of the side)",
    "pretext": "pretext images per class",
    "classes": "classes in the pretext",
}
# The values of these parameters are plotted at equal distances, and not on a numeric axis.
CATEGORICAL_PARAMETERS = ("angles", "pretext")


def plot_tasks(figure: Figure, table: pd.DataFrame) -> None:
    """Plots the downstream accuracy of every pretext task, with one bar per crop.

    Args:
        figure: The empty figure.
        table: The rows of vtss.csv.
    """
    task_trials = table[table["experiment"] == "tasks"]
    for axes, rows in iterate_panels(figure, task_trials, ["dataset"], width=6, height=4):
        tasks, trials_by_crop = list(rows["task"].unique()), rows.groupby("value", sort=False)
        for index, (crop, trials) in enumerate(trials_by_crop):
            offset, thickness = compute_bar_geometry(index, len(trials_by_crop))
            positions = trials["task"].map(tasks.index) + offset
            means = trials["accuracy"].groupby(positions).mean()
            axes.barh(means.index, means, thickness, color=get_palette_color(index), label=f"{crop} crop")
            axes.plot(trials["accuracy"], positions, ".", color="black", markersize=3)
        axes.set_yticks(range(len(tasks)), [task.replace("_", " ") for task in tasks])
        axes.set(xlabel=ACCURACY_LABEL, ylim=(len(tasks) - 0.5, -0.5))


def plot_accuracy_curves(figure: Figure, table: pd.DataFrame, experiment: str) -> None:
    """Plots the downstream accuracy against every parameter that an experiment varies.

    Args:
        figure: The empty figure.
        table: The rows of vtss.csv.
        experiment: A value of the column `experiment` other than `tasks`.
    """
    table = table[table["experiment"] == experiment]
    for axes, rows in iterate_panels(
        figure, table, ["dataset", "task", "varied"], title_column_count=2, column_count=3, width=3.6
    ):
        parameter, values = rows["varied"].iloc[0], rows["value"].astype(str)
        ticks = list(values.unique())
        positions = values.map(ticks.index) if parameter in CATEGORICAL_PARAMETERS else values.astype(int)
        for index, (label_count, trials) in enumerate(rows.groupby("labeled", sort=False)):
            color = NEUTRAL_COLOR if label_count == "all" else get_palette_color(index)
            label = None if label_count == "all" else f"{label_count} labeled per class"
            axes.plot(trials["accuracy"].groupby(positions).mean(), "-", color=color, label=label)
            axes.plot(positions[trials.index], trials["accuracy"], ".", color=color)
        axes.set_xticks(positions.unique(), [tick.replace("+", "\n") for tick in ticks])
        axes.set(xlabel=PARAMETER_LABELS[parameter], ylabel=ACCURACY_LABEL)
