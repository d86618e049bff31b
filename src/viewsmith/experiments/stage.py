"""The base classes of stages. Each stage becomes one Snakemake rule.

The Snakefile imports every stage's module, so such a module imports NumPy, pandas, h5py and torch only
inside its functions.

Files are named by patterns relative to the results directory, such as `hits/{cell}.h5`. Intermediate files
are in `parts/`. All other files are targets of the rule `all`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from viewsmith.configuration.cells import Cell
from viewsmith.core.metric import get_metric
from viewsmith.experiments.job_cost import JobEstimate, get_timing_key
from viewsmith.experiments.outputs import Output

if TYPE_CHECKING:
    from viewsmith.experiments.context import StageContext
    from viewsmith.experiments.study import Study

DATA_PATTERN = "data/{dataset}.h5"

# A job's input paths, params or output contents, by name.
NamedValues = Mapping[str, Any]


class JobUnit(Protocol):
    """What one job of a stage works on, such as a cell. It is a NamedTuple, so that it can be a param."""

    @property
    def dataset(self) -> str:
        """The name of the dataset."""

    @property
    def wildcards(self) -> dict[str, str]:
        """The values of the wildcards in the job's file patterns."""


class BaseStage(ABC):
    """The files and settings of a stage in one study.

    Attributes:
        name: The name of the rule.
        input_files: The patterns of the files that a job reads, by name.
        output_files: The patterns of the files that a job writes, by name.
        outputs: The tables and figures that belong to this stage.
        study: The study.
        config: The study's config.
    """

    name: ClassVar[str]
    input_files: ClassVar[Mapping[str, str]] = {}
    output_files: ClassVar[Mapping[str, str]]
    outputs: ClassVar[tuple[Output, ...]] = ()

    def __init__(self, study: Study) -> None:
        """Binds the stage to a study.

        Args:
            study: The study.
        """
        self.study, self.config = study, study.config

    @property
    def is_enabled(self) -> bool:
        """Whether the study has this stage."""
        return True

    def list_units(self) -> Sequence[JobUnit]:
        """Lists what the stage works on. The default is the config's cells."""
        return self.study.cells

    def get_output_files(self) -> Mapping[str, str]:
        """Returns the patterns of the files that the stage writes, by name. The default is `output_files`.

        `run_job` returns their contents under the same names: a DataFrame for `.csv`, a dict of arrays for
        `.h5`, and otherwise a Policy, text or bytes.
        """
        return self.output_files

    def list_invalid_files(self, results_directory: Path) -> list[str]:
        """Lists the patterns of output files that are stale regardless of their digests.

        Args:
            results_directory: The study's results directory.
        """
        return []


class Stage(BaseStage):
    """A stage that runs trials. It has one job per unit, which a cluster may run.

    Attributes:
        label: What `status` and `estimate` call the stage, such as "searching". None hides it.
        is_reduced: Whether the trials use the data and settings of `search.reduced`.
    """

    label: ClassVar[str | None]
    is_reduced: ClassVar[bool] = False

    def get_input_files(self, unit: Any, /) -> Mapping[str, str | list[str]]:
        """Returns the files that a job reads beside its prepared data.

        Args:
            unit: The job's unit, whose wildcards are filled into the patterns.

        Returns:
            A pattern or a list of paths, by name. The default is `input_files`.
        """
        return self.input_files

    def get_params(self, unit: Any, /) -> NamedValues:
        """Returns the settings that a job needs beside the trial settings. It runs again when they change.

        Args:
            unit: The job's unit.

        Returns:
            Values that are serializable as JSON, by name.
        """
        return {}

    def count_parallel_trials(self) -> int:
        """Returns the number of trials that one job can run at once, which limits its cores and GPUs."""
        return 1

    @staticmethod
    @abstractmethod
    def run_job(context: StageContext, unit: Any, inputs: NamedValues, params: NamedValues, /) -> NamedValues:
        """Runs one job, in a process of its own.

        Args:
            context: Builds and runs trials on the unit's dataset.
            unit: The job's unit.
            inputs: The paths of `get_input_files`.
            params: The result of `get_params`.

        Returns:
            The contents of the files in `get_output_files`.
        """

    @abstractmethod
    def estimate_cost(self, unit: Any, /) -> JobEstimate | None:
        """Estimates what one job trains, before any data is read.

        Args:
            unit: The job's unit.

        Returns:
            The estimate, or None if the job normally trains nothing.
        """

    def estimate_worst_case(self, unit: Any, /) -> JobEstimate | None:
        """Returns the estimate from which a job's memory and time limit on a cluster are derived.

        Args:
            unit: The job's unit.
        """
        return self.estimate_cost(unit)

    def count_training_images(self, cell: Cell) -> int:
        """Returns the number of images that one of this stage's pretrainings sees at full length.

        Args:
            cell: The cell of the pretraining.
        """
        reduced_length = self.config.search.reduced.images if self.is_reduced else None
        return reduced_length or self.config.pretrain.count_images(self._get_train_size(cell))

    def estimate_trials(
        self, cell: Cell, trial_count: float, pretraining_image_count: float, *, is_held_out: bool = False
    ) -> JobEstimate:
        """Builds the estimate of a job whose trials are scored by the fitness metric.

        Args:
            cell: The cell of the trials.
            trial_count: The number of scored trials.
            pretraining_image_count: The number of images that all pretrainings see together.
            is_held_out: Whether the trials are scored on the test split, and not on the validation split.

        Returns:
            The estimate, in which all trials can run at the same time.
        """
        sizes, metric = self.study.sizes[cell.dataset], get_metric(self.study.metric)
        train_size = min(sizes.labeled or sizes.train, self._get_train_size(cell))
        scored_count = metric.count_read_images(train_size, sizes.test if is_held_out else sizes.validation)
        finetune_epochs = self.config.finetune.epochs if metric.requires_finetuning else 0
        return JobEstimate(
            self.name,
            cell.name,
            get_timing_key(cell, self.config, self.is_reduced),
            parallel_trial_count=trial_count,
            trial_count=trial_count,
            pretraining_image_count=pretraining_image_count,
            inference_image_count=trial_count * scored_count,
            finetuning_image_count=trial_count * finetune_epochs * train_size,
        )

    def _get_train_size(self, cell: Cell) -> int:
        train_size = self.study.sizes[cell.dataset].train
        max_size = self.config.search.reduced.max_train_images if self.is_reduced else None
        return min(train_size, max_size or train_size)


class LocalStage(BaseStage):
    """A stage that trains nothing. It has one local job for all units.

    A pattern with wildcards stands for a list of files, in its inputs and in its outputs.
    """

    def get_input_files(self) -> Mapping[str, str]:
        """Returns the patterns of the files that the job reads, by name. The default is `input_files`."""
        return self.input_files

    def get_params(self) -> NamedValues:
        """Returns the settings that the job needs, in JSON form. It runs again when they change."""
        return {}

    @staticmethod
    @abstractmethod
    def run_job(inputs: NamedValues, params: NamedValues, /) -> NamedValues:
        """Runs the job, in a process of its own.

        Args:
            inputs: The paths of `get_input_files`. Those of a disabled stage are an empty list.
            params: The result of `get_params`.

        Returns:
            The contents of the files in `get_output_files`.
        """
