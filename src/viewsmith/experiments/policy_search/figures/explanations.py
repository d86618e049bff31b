"""Figures of the contributions of single operators: knockouts and SHAP values."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from viewsmith.experiments.plotting import REFERENCE_LINE, iterate_cell_panels, plot_intervals


def plot_knockouts(figure: Figure, knockouts: pd.DataFrame) -> None:
    """Plots the accuracy that every champion loses without one operator, with confidence intervals.

    Args:
        figure: The empty figure.
        knockouts: The rows of knockouts.csv.
    """
    message = "No champion has an operator."
    for axes, rows in iterate_cell_panels(figure, knockouts, "method", empty_message=message):
        rows = rows.sort_values("cost")
        plot_intervals(axes, rows, "cost", rows["operator"])
        axes.set(xlabel="accuracy lost without it (points)")


def plot_shap_values(figure: Figure, shap_values: pd.DataFrame) -> None:
    """Plots one point per policy and operator, with the operators ordered by mean absolute SHAP value.

    Args:
        figure: The empty figure.
        shap_values: The rows of shap.csv.
    """
    points = None
    for axes, rows in iterate_cell_panels(
        figure, shap_values, "method", empty_message="No model predicts the fitness.", height=4.4, width=5.5
    ):
        operators = rows["shap"].abs().groupby(rows["operator"]).mean().sort_values().index
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(rows))
        positions = operators.get_indexer(rows["operator"]) + jitter
        axes.axvline(0, **REFERENCE_LINE)
        points = axes.scatter(rows["shap"], positions, 7, rows["amount"].abs(), vmin=0, vmax=1, linewidths=0)
        axes.set(yticks=range(len(operators)), yticklabels=operators, xlabel="SHAP value (points)")
    if points is not None:
        figure.colorbar(points, ax=figure.axes[:2], label="amount (0: absent)", shrink=0.6)
