"""Figures of the progress of the searches, and of the operators' sensitivity and importance."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from viewsmith.configuration.cells import CELL_COLUMNS
from viewsmith.core.registry import STRATEGIES
from viewsmith.core.storage import Array
from viewsmith.experiments.plotting import (
    NEUTRAL_COLOR,
    PALETTE,
    REFERENCE_LINE,
    compute_bar_geometry,
    create_axes_grid,
    get_method_color,
    get_palette_color,
    iterate_cell_panels,
)

FITNESS_LABEL = "fitness (% accuracy)"
MARKERS = "xo^sDvP"


def plot_best_so_far(figure: Figure, best_so_far: pd.DataFrame, baselines: pd.DataFrame) -> None:
    """Plots the running maximum of the fitness against the images seen, per seed and as a strategy's mean.

    Args:
        figure: The empty figure.
        best_so_far: The rows of best_so_far.csv.
        baselines: The rows of baselines.csv. The default's mean fitness is drawn as a horizontal line.
    """
    default_means = baselines.query("arm == 'default'").groupby(CELL_COLUMNS)["fitness"].mean()
    for axes, rows in iterate_cell_panels(figure, best_so_far, "method"):
        for strategy, strategy_rows in rows.groupby("strategy", sort=False):
            color = get_palette_color(list(STRATEGIES).index(strategy))
            by_seed = strategy_rows.pivot_table("best", "images_seen", "seed").ffill()
            axes.step(by_seed.index, by_seed, where="post", color=color, linewidth=0.6, alpha=0.4)
            means = by_seed.mean(axis=1, skipna=False)
            axes.step(means.index, means, "o-", where="post", color=color, markevery=[-1], label=strategy)
        default_mean = default_means[tuple(rows[CELL_COLUMNS].iloc[0])]
        axes.axhline(default_mean, linestyle="--", label="default", **REFERENCE_LINE)
        axes.set(xlabel="images seen", ylabel=f"best {FITNESS_LABEL}", xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter())


def plot_trade_offs(figure: Figure, trade_offs: pd.DataFrame) -> None:
    """Plots the estimated objective of NSGA-II's policies against their strength, with the Pareto fronts.

    Args:
        figure: The empty figure.
        trade_offs: The rows of trade_offs.csv.
    """
    for axes, rows in iterate_cell_panels(figure, trade_offs, "method"):
        axes.plot(rows["strength"], rows["estimate"], ".", color=NEUTRAL_COLOR, alpha=0.4, label="policy")
        for _, front in rows.query("on_front").groupby("seed"):
            strengths, estimates = front["strength"], front["estimate"]
            axes.step(strengths, estimates, "o-", where="post", color=PALETTE[0], label="a search's front")
        axes.set(xlabel="strength of the policy", ylabel="objective (% accuracy)")


def plot_best_by_generation(figure: Figure, best_by_generation: pd.DataFrame, strategy: str) -> None:
    """Plots the best fitness of every generation, per seed and as a method's mean.

    Args:
        figure: The empty figure.
        best_by_generation: The rows of best_by_generation.csv.
        strategy: Name of the strategy to plot.
    """
    table = best_by_generation[best_by_generation["strategy"] == strategy]
    for axes, rows in iterate_cell_panels(figure, table):
        for method, method_rows in rows.groupby("method", sort=False):
            by_seed = method_rows.pivot(index="generation", columns="seed", values="best")
            axes.plot(by_seed, color=get_method_color(method), linewidth=0.6, alpha=0.4)
            axes.plot(by_seed.mean(axis=1), "o-", color=get_method_color(method), markersize=3, label=method)
        axes.set(xlabel="generation", ylabel=f"best {FITNESS_LABEL}")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def plot_final_fitness(figure: Figure, best_by_generation: pd.DataFrame, baselines: pd.DataFrame) -> None:
    """Plots the best fitness of every search's last generation beside the default's, with lines at the means.

    Args:
        figure: The empty figure.
        best_by_generation: The rows of best_by_generation.csv.
        baselines: The rows of baselines.csv.
    """
    final_rows = best_by_generation.groupby([*CELL_COLUMNS, "strategy", "seed"], sort=False).tail(1)
    final_rows = final_rows.rename(columns={"strategy": "arm", "best": "fitness"})
    table = pd.concat([baselines.query("arm == 'default'"), final_rows])
    arms = list(table["arm"].unique())
    markers = {arm: MARKERS[index % len(MARKERS)] for index, arm in enumerate(arms)}
    for axes, rows in iterate_cell_panels(figure, table):
        methods = list(rows["method"].unique())
        for (method, arm), fitnesses in rows.groupby(["method", "arm"], sort=False)["fitness"]:
            offset, thickness = compute_bar_geometry(arms.index(arm), len(arms))
            position = methods.index(method) + offset
            color = NEUTRAL_COLOR if arm == "default" else get_method_color(method)
            axes.plot(np.full(len(fitnesses), position), fitnesses, markers[arm], color=color, alpha=0.8)
            line_ends = position - thickness / 3, position + thickness / 3
            axes.hlines(fitnesses.mean(), *line_ends, color="black", linewidth=1)
        for arm, marker in markers.items():
            axes.plot([], marker, color=NEUTRAL_COLOR, label=arm)
        axes.set(xticks=range(len(methods)), xticklabels=methods)
        axes.set(xlim=(-0.6, len(methods) - 0.4), ylabel=FITNESS_LABEL)


def plot_operator_values(figure: Figure, table: pd.DataFrame, column: str, label: str) -> None:
    """Plots the sensitivity or the importance of every operator, with one bar per method.

    Args:
        figure: The empty figure.
        table: The rows of sensitivity.csv or of importance.csv.
        column: The column to plot: `sensitivity` or `count`.
        label: Label of the x-axis.
    """
    for axes, rows in iterate_cell_panels(figure, table, height=5):
        rows_by_method = rows.groupby("method", sort=False)
        for index, (method, method_rows) in enumerate(rows_by_method):
            offset, thickness = compute_bar_geometry(index, len(rows_by_method))
            positions, color = np.arange(len(method_rows)) + offset, get_method_color(method)
            values = _mask_unmeasured_values(method_rows, column).to_numpy()
            is_measured = ~np.isnan(values)
            axes.barh(positions[is_measured], values[is_measured], thickness, color=color)
            axes.fill([], [], color=color, label=method)  # The legend needs this patch if there are no bars.
            _annotate_unmeasured_values(axes, positions[~is_measured], color)
            if "noise_floor" in method_rows:
                line_ends = positions - thickness / 2, positions + thickness / 2
                axes.vlines(method_rows["noise_floor"], *line_ends, color="black", label="noise floor")
        axes.set(yticks=range(len(method_rows)), yticklabels=method_rows["operator"], xlabel=label)
        axes.set(ylim=(len(method_rows) - 0.4, -0.6), xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=column == "count"))


def plot_operator_overview(figure: Figure, sensitivity: pd.DataFrame, importance: pd.DataFrame) -> None:
    """Plots every operator's mean sensitivity and importance, as bars that are stacked by method.

    The mean is over the cells that measured the operator, because a sum would count the other cells as 0.

    Args:
        figure: The empty figure.
        sensitivity: The rows of sensitivity.csv.
        importance: The rows of importance.csv.
    """
    measures = (sensitivity, "sensitivity", "Sensitivity"), (importance, "count", "Importance")
    for axes, (table, column, title) in zip(create_axes_grid(figure, 2, height=4), measures, strict=True):
        values = _mask_unmeasured_values(table, column)
        by_operator = values.groupby(table["operator"], sort=False)
        means = by_operator.mean().sort_values(kind="stable", na_position="first")
        contributions = values / by_operator.transform("count")
        bar_offsets = pd.Series(0.0, means.index)
        for method, method_contributions in contributions.groupby(table["method"], sort=False):
            widths = method_contributions.dropna().groupby(table["operator"]).sum()
            positions = means.index.get_indexer(widths.index)
            axes.barh(positions, widths, left=bar_offsets[widths.index], color=get_method_color(method))
            axes.fill([], [], color=get_method_color(method), label=method)
            bar_offsets[widths.index] += widths
        _annotate_unmeasured_values(axes, np.flatnonzero(means.isna()), NEUTRAL_COLOR)
        axes.set(title=f"{title}, mean of the cells that measured it", xlim=(0, None))
        axes.set(yticks=range(len(means)), yticklabels=means.index, ylim=(-0.6, len(means) - 0.4))


def _mask_unmeasured_values(table: pd.DataFrame, column: str) -> pd.Series:
    """Returns a column, with NaN instead of 0 as the importance of an operator that no policy contains."""
    values = table[column].astype(float)
    return values.where(table["policies"] > 0) if "policies" in table else values


def _annotate_unmeasured_values(axes: Axes, positions: Array, color: str) -> None:
    transform = axes.get_yaxis_transform()
    for position in positions:
        axes.text(0.01, position, "not measured", transform=transform, va="center", size=6, color=color)
