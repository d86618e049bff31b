"""Evaluates the loss of each fine-tuned champion on a grid around its weights."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from viewsmith.augment.policy import load_policy
from viewsmith.configuration.cells import Cell
from viewsmith.configuration.stages import Landscape
from viewsmith.experiments.job_cost import JobEstimate, get_timing_key
from viewsmith.experiments.outputs import Figure, Table
from viewsmith.experiments.policy_search import paths
from viewsmith.experiments.stage import NamedValues, Stage

if TYPE_CHECKING:
    import pandas as pd

    from viewsmith.experiments.context import StageContext


def tabulate_sharpness(landscape_paths: Sequence[Path], cells: Sequence[Cell]) -> pd.DataFrame:
    """Lists the sharpness and the center loss of each landscape.

    Args:
        landscape_paths: The landscape file of each cell.
        cells: The cells.
    """
    import pandas as pd

    from viewsmith.analysis.inputs import read_arrays_by_cell

    return pd.DataFrame(
        cell._asdict() | {name: float(landscape[name]) for name in ("sharpness", "center_loss")}
        for cell, landscape in read_arrays_by_cell(cells, landscape_paths).items()
    )


class LandscapeStage(Stage):
    """Runs `loss_landscape.trace_landscape` for each cell."""

    name = "trace_landscape"
    label = "tracing the landscape"
    input_files: ClassVar = {"champion": paths.CHAMPION, "weights": paths.DOWNSTREAM_WEIGHTS}
    output_files: ClassVar = {"landscape": paths.LANDSCAPE}
    outputs = (
        Table(
            "sharpness",
            caption="Sharpness is the largest rise of the loss on a ring of radius 0.25 around the trained "
            "weights.",
            function=tabulate_sharpness,
            inputs=(paths.LANDSCAPE,),
            get_arguments=lambda study: (study.cells,),
            rule="tabulate_sharpness",
        ),
        Figure(
            "landscapes",
            caption="The fine-tuned network's training loss along two random, filter-normalized directions.",
            function="viewsmith.experiments.policy_search.figures.champions:plot_landscapes",
            inputs=(paths.LANDSCAPE,),
            get_arguments=lambda study: (study.cells,),
            rule="draw_pictures",
            category="Pictures",
        ),
    )

    @property
    def is_enabled(self) -> bool:
        return self.study.is_labeled and self.config.landscape.steps > 0

    def get_params(self, cell: Cell) -> NamedValues:
        return self.config.landscape.model_dump()

    def estimate_cost(self, cell: Cell) -> JobEstimate:
        grid = self.config.landscape
        image_count = grid.steps**2 * min(grid.images, self.study.sizes[cell.dataset].labeled)
        timing_key = get_timing_key(cell, self.config, self.is_reduced)
        return JobEstimate(self.name, cell.name, timing_key, inference_image_count=image_count)

    @staticmethod
    def run_job(context: StageContext, cell: Cell, inputs: NamedValues, params: NamedValues) -> NamedValues:
        from viewsmith.core.storage import read_arrays
        from viewsmith.experiments.policy_search.loss_landscape import trace_landscape

        weights, normalization = read_arrays(inputs["weights"]), load_policy(inputs["champion"]).normalization
        return {"landscape": trace_landscape(context, weights, normalization, Landscape(**params))}
