"""Declares the transformation-prediction study."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from viewsmith.experiments.experiment import Experiment
from viewsmith.experiments.outputs import Figure, Table
from viewsmith.experiments.study import Study
from viewsmith.experiments.vtss.arms import list_arms, validate_image_sizes
from viewsmith.experiments.vtss.settings import VtssConfig
from viewsmith.experiments.vtss.stage import HITS, SCORES, PredictionStage

if TYPE_CHECKING:
    import pandas as pd


def _tabulate_claims(table_paths: Sequence[Path], score_paths: Sequence[Path]) -> "pd.DataFrame":
    from viewsmith.analysis.inputs import read_table_with_unit_scores
    from viewsmith.experiments.vtss.claims import compute_vtss_claims

    return compute_vtss_claims(*read_table_with_unit_scores(table_paths, score_paths))


def _declare_figure(experiment: str, caption: str) -> Figure:
    """Declares the figure of one value of `Arm.experiment`."""

    def has_arms(study: Study) -> bool:
        arms = list_arms(study.config.get_section(VtssConfig), with_ablations=True)
        return any(arm.experiment == experiment for arm in arms)

    has_curves = experiment != "tasks"
    return Figure(
        f"vtss-{experiment}",
        caption=caption,
        function="viewsmith.experiments.vtss.figures:"
        + ("plot_accuracy_curves" if has_curves else "plot_tasks"),
        inputs=("vtss",),
        get_arguments=lambda study: [experiment] if has_curves else [],
        is_enabled=has_arms,
    )


EXPERIMENT = Experiment(
    stages=(PredictionStage,),
    outputs=(
        Table("vtss", parts=(SCORES,), has_latex=False),
        Table(
            "vtss_claims",
            caption="The paper's claims. A positive gain, in points, supports a claim. The 95% intervals "
            "count the noise of seeds and images, and the adjusted p has Holm's correction within a "
            "dataset.",
            function=_tabulate_claims,
            inputs=(SCORES, HITS),
            category="Verdict",
            hidden_columns=("p", "p_seeds", "detectable_gain"),
        ),
        _declare_figure(
            "tasks",
            "Pretext tasks, beside frozen random blocks (no pretext) and full supervision of 3 and 4 blocks.",
        ),
        _declare_figure(
            "conflict",
            "Transformation conflict: the pretext's images are made to vary by the transformation that it "
            "predicts.",
        ),
        _declare_figure("ablation_a", "Ablation A: the number and the range of a task's transformations."),
        _declare_figure(
            "ablation_b", "Ablation B: images for the pretext against labeled images for the classifier."
        ),
        _declare_figure("ablation_c", "Ablation C: the number of classes whose images the pretext sees."),
    ),
    format_verdict="viewsmith.experiments.vtss.claims:format_verdict",
    template=Path(__file__).with_name("section.html"),
    requires_labels=True,
    validate_config=validate_image_sizes,
)
