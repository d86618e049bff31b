"""Declares the study of population-based optimizers."""

from pathlib import Path

from viewsmith.experiments.experiment import Experiment
from viewsmith.experiments.optimizers import stage
from viewsmith.experiments.optimizers.settings import OptimizersConfig
from viewsmith.experiments.outputs import Figure, Table

EXPERIMENT = Experiment(
    stages=(stage.ComparisonStage,),
    outputs=(
        Table("optimizers", parts=(stage.SCORES,)),
        Table("optimizer_losses", parts=(stage.LOSSES,), has_latex=False),
        Table("confusion", parts=(stage.CONFUSION,), has_latex=False),
        Table(
            "pareto_front",
            parts=(stage.PARETO_FRONT,),
            is_enabled=lambda study: "nsga2" in study.config.get_section(OptimizersConfig).rivals,
            has_latex=False,
        ),
        Table(
            "optimizer_gains",
            caption="Means over the seeds on the {config.fitness.confirmation_split} split, and the gain "
            "over Adam with its 95% interval. The loss is per image. A population's seconds exclude those "
            "of Adam.",
            function="viewsmith.experiments.optimizers.analysis:compute_optimizer_gains",
            inputs=(stage.SCORES, stage.HITS),
            category="Verdict",
            hidden_columns=("p", "p_seeds", "detectable_gain"),
        ),
        Figure(
            "optimizer_losses",
            caption="The training loss on each seed: Adam's under dropout, and a population's median.",
            function="viewsmith.experiments.optimizers.figures:plot_losses",
            inputs=("optimizer_losses",),
        ),
        Figure(
            "confusion",
            caption="Confusion matrices over all seeds, in percent of each true class.",
            function="viewsmith.experiments.optimizers.figures:plot_confusion_matrices",
            inputs=("confusion",),
        ),
        Figure(
            "pareto_front",
            caption="NSGA-II's last layers that no other beats in both loss and squared weights.",
            function="viewsmith.experiments.optimizers.figures:plot_pareto_front",
            inputs=("pareto_front",),
        ),
    ),
    format_verdict="viewsmith.experiments.optimizers.analysis:format_verdict",
    template=Path(__file__).with_name("section.html"),
    requires_labels=True,
)
