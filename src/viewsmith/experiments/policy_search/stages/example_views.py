"""Augments a few training images with each champion, each default recipe and each operator."""

from typing import ClassVar

from viewsmith.augment.policy import load_policy
from viewsmith.configuration.config import TrialSettings
from viewsmith.experiments.outputs import Figure
from viewsmith.experiments.policy_search import paths
from viewsmith.experiments.stage import DATA_PATTERN, LocalStage, NamedValues


class ExampleViewStage(LocalStage):
    """Stores the example views of all cells, so that the job that draws them needs no torch."""

    name = "draw_examples"
    input_files: ClassVar = {"data": DATA_PATTERN, "champions": paths.CHAMPION}
    output_files: ClassVar = {"examples": paths.EXAMPLES}
    outputs = (
        Figure(
            "views",
            caption="{variant}: two views of each image under the champion and under the default recipe.",
            function="viewsmith.experiments.policy_search.figures.image_grids:plot_views",
            inputs=(paths.EXAMPLES,),
            list_variants=lambda study: [cell.name for cell in study.cells],
            rule="draw_pictures",
            category="Pictures",
        ),
        Figure(
            "operator_intensities",
            caption="The effect of each operator's intensity on one image.",
            function="viewsmith.experiments.policy_search.figures.image_grids:plot_operator_intensities",
            inputs=(paths.EXAMPLES,),
            rule="draw_pictures",
            category="Pictures",
        ),
    )

    def get_params(self) -> NamedValues:
        return {"cells": self.study.cells, "settings": self.config.dump_trial_settings()}

    @staticmethod
    def run_job(inputs: NamedValues, params: NamedValues) -> NamedValues:
        from viewsmith.experiments.default_policies import build_constrained_policy
        from viewsmith.experiments.policy_search import examples
        from viewsmith.experiments.stage_files import open_datasets

        cells, settings = params["cells"], TrialSettings(**params["settings"])
        datasets = open_datasets(inputs["data"])
        images = {name: examples.select_example_images(data) for name, data in datasets.items()}
        arrays = examples.generate_intensity_examples(images[cells[0].dataset])
        for cell, champion_path in zip(cells, inputs["champions"], strict=True):
            policies = {
                "champion": load_policy(champion_path),
                "default": build_constrained_policy(cell.method, datasets[cell.dataset], settings),
            }
            cell_views = examples.generate_policy_examples(images[cell.dataset], policies)
            arrays |= {f"{cell.name}/{name}": views for name, views in cell_views.items()}
        return {"examples": arrays}
