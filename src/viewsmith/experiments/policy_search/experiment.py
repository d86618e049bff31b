"""Declares the policy search."""

from pathlib import Path

from viewsmith.experiments.experiment import Experiment
from viewsmith.experiments.policy_search import paths
from viewsmith.experiments.policy_search.outputs import OUTPUTS
from viewsmith.experiments.policy_search.stages import (
    backbone_export,
    baselines,
    confirmation,
    example_views,
    finetuning,
    knockouts,
    landscapes,
    recommendation,
    retests,
    retraining,
    search,
    selection,
)

EXPERIMENT = Experiment(
    stages=(
        baselines.BaselineStage,
        search.SearchStage,
        selection.SelectionStage,
        confirmation.ConfirmationStage,
        knockouts.KnockoutStage,
        retests.RetestStage,
        retraining.RetrainingStage,
        finetuning.FinetuningStage,
        landscapes.LandscapeStage,
        recommendation.RecommendationStage,
        backbone_export.BackboneExportStage,
        example_views.ExampleViewStage,
    ),
    outputs=OUTPUTS,
    format_verdict="viewsmith.experiments.policy_search.report_section:format_verdict",
    template=Path(__file__).with_name("section.html"),
    build_template_variables="viewsmith.experiments.policy_search.report_section:build_template_variables",
    report_inputs=(paths.CHAMPION, paths.RECOMMENDED_POLICY),
)
