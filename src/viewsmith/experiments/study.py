"""A config together with what is known of its data before any job runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from viewsmith.configuration.cells import Cell, list_cells
from viewsmith.configuration.config import Config
from viewsmith.core.errors import UserError
from viewsmith.core.metric import get_metric
from viewsmith.data.sizes import SplitSizes
from viewsmith.experiments.experiment import Experiment, load_experiments
from viewsmith.experiments.job_cost import JobEstimate
from viewsmith.experiments.stage import BaseStage, LocalStage, Stage


@dataclass(frozen=True)
class Study:
    """Determines the stages and outputs of a run.

    Attributes:
        config: The config.
        sizes: The split sizes of each dataset, by name.
        images_per_hour: The measured pretraining speed at the search's settings. A budget in hours is
            estimated as no work for a cell that is missing here.
    """

    config: Config
    sizes: Mapping[str, SplitSizes]
    images_per_hour: Mapping[Cell, float] = field(default_factory=dict)

    @property
    def is_labeled(self) -> bool:
        """Whether the datasets have labels."""
        return all(sizes.classes for sizes in self.sizes.values())

    @property
    def metric(self) -> str:
        """The name of the fitness metric, assuming that the images have a canonical orientation."""
        return self.config.fitness.resolve_metric(self.is_labeled)

    @property
    def confirmation_metric(self) -> str:
        """The name of the metric that scores the confirmation and the knockouts."""
        return (self.is_labeled and get_metric(self.metric).confirmation_metric) or self.metric

    @cached_property
    def cells(self) -> list[Cell]:
        """The config's cells."""
        return list_cells(self.config)

    @cached_property
    def experiments(self) -> dict[str, Experiment]:
        """The experiments in the config's `studies`, by name."""
        return load_experiments(self.config.studies)

    @cached_property
    def declared_stages(self) -> list[BaseStage]:
        """The stages of `experiments`, including the disabled ones."""
        return [stage(self) for experiment in self.experiments.values() for stage in experiment.stages]

    @property
    def training_stages(self) -> list[Stage]:
        """The enabled stages that run trials."""
        return [stage for stage in self.declared_stages if isinstance(stage, Stage) and stage.is_enabled]

    @property
    def local_stages(self) -> list[LocalStage]:
        """The enabled stages that train nothing."""
        return [stage for stage in self.declared_stages if isinstance(stage, LocalStage) and stage.is_enabled]

    def validate_experiments(self) -> None:
        """Checks that every experiment can run on the config and its data.

        Raises:
            UserError: If an experiment needs labels that the data lacks, or refuses the config.
        """
        for name, experiment in self.experiments.items():
            if experiment.requires_labels and not self.is_labeled:
                raise UserError(
                    f"The study `{name}` needs labels, and {self.config.datasets[0].name} has none. "
                    "Add labels, or remove it from `studies`."
                )
            experiment.validate_config(self.config)

    def estimate_jobs(self) -> list[JobEstimate]:
        """Returns an estimate for every job that trains, in the order of the stages."""
        estimates = (
            stage.estimate_cost(unit) for stage in self.training_stages for unit in stage.list_units()
        )
        return [estimate for estimate in estimates if estimate]
