import pandas as pd
from matplotlib.figure import Figure

from tests.support.simulated_results import CELL, OTHER_CELL
from viewsmith.experiments.policy_search.figures.searches import plot_operator_overview, plot_operator_values

SENSITIVITY = pd.DataFrame(
    {**cell._asdict(), "operator": operator, "sensitivity": value}
    for cell, values in ((CELL, [2, 3, None]), (OTHER_CELL, [4, None, None]))
    for operator, value in zip(["Rotate", "Hue", "Erasing"], values, strict=True)
)


def list_bars(axes):
    return [bar for container in axes.containers for bar in container]


def test_an_unmeasured_operator_has_an_annotation_and_no_bar():
    figure = Figure()
    plot_operator_values(figure, SENSITIVITY, "sensitivity", "sensitivity")
    assert [bar.get_width() for bar in list_bars(figure.axes[0])] == [2, 3, 4]
    assert [text.get_text() for text in figure.axes[0].texts] == ["not measured"] * 3


def test_the_overview_averages_only_the_cells_that_measured_an_operator():
    figure = Figure()
    plot_operator_overview(figure, SENSITIVITY, SENSITIVITY.assign(count=0, policies=0))
    bar_ends = {round(bar.get_y(), 3): bar.get_x() + bar.get_width() for bar in list_bars(figure.axes[0])}
    assert list(bar_ends.values()) == [3, 3]
    assert [len(axes.texts) for axes in figure.axes] == [1, 3]
