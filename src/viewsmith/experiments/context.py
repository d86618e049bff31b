"""The context of a stage's job: a factory that builds trials, and a runner that returns their outcomes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from viewsmith.configuration.config import TrialSettings
from viewsmith.core.files import StrPath
from viewsmith.core.processes import preload_worker_modules
from viewsmith.core.storage import Array
from viewsmith.core.trial import Outcome, Scoring, Trial
from viewsmith.data.images import UNLABELED
from viewsmith.data.prepared import PreparedData
from viewsmith.execution.runner import TrialRunner
from viewsmith.experiments.trial_factory import TrialFactory
from viewsmith.metrics.class_weights import compute_class_weights

if TYPE_CHECKING:
    from viewsmith.execution.trainer import Trainer


@dataclass(frozen=True)
class StageContext:
    """The trial factory and the runner for one dataset.

    Attributes:
        factory: Builds trials from the config.
        runner: Trains trials, or reads their outcomes from the journal.
    """

    factory: TrialFactory
    runner: TrialRunner

    @property
    def trainer(self) -> "Trainer":
        """The trainer of this process, for stages that need the device or the data loaders themselves."""
        return self.runner.local_worker.trainer

    def run_trials(self, trials: Sequence[Trial], later_trial_count: float = 0) -> list[Outcome]:
        """Returns the outcome of every trial, in order, and trains those that the journal lacks.

        Args:
            trials: The trials to run.
            later_trial_count: How many full-length trials will follow, for the reported remaining time.
        """
        return self.runner.run_trials(trials, later_trial_count)

    def unpack_sample_scores(self, trial: Trial, outcome: Outcome) -> Array:
        """Returns the score of every scored image, as a boolean or a float32 array.

        Args:
            trial: A trial whose scoring has `keep_hits`.
            outcome: Its outcome.
        """
        if outcome.credits:
            return np.frombuffer(outcome.credits, np.float32)
        image_count = sum(self.factory.data.scored_sizes[split] for split in trial.scoring.scored_splits)
        return np.unpackbits(np.frombuffer(outcome.hits, np.uint8), count=image_count).astype(bool)

    def stack_sample_scores(self, trials: Sequence[Trial], outcomes: Sequence[Outcome]) -> dict[str, Array]:
        """Collects the per-image scores of several trials.

        Args:
            trials: Trials that score the same images.
            outcomes: Their outcomes.

        Returns:
            `hits`, which is trials × images, and the arrays of `describe_units`.
        """
        hits = np.stack(list(map(self.unpack_sample_scores, trials, outcomes)))
        return {"hits": hits} | self.describe_units(trials[0].scoring)

    def describe_units(self, scoring: Scoring) -> dict[str, Array]:
        """Describes how the scored images are weighted and grouped into sampling units.

        Args:
            scoring: The scoring that determines the images.

        Returns:
            Arrays with an entry per image: `labels` and `weights` if the scoring is balanced, and `groups` if
            the dataset has groups.
        """
        data, arrays = self.factory.data, {}
        labels = np.concatenate([data.read_labels(split) for split in scoring.scored_splits])
        is_scored = (labels != UNLABELED) | (not data.classes)
        if scoring.balanced:
            arrays["labels"] = labels = labels[is_scored]
            arrays["weights"] = compute_class_weights(labels, normalize=False)[labels]
        if data.has_groups:
            *train_groups, held_out_groups = (
                np.asarray(data.read_groups(split)) for split in scoring.scored_splits
            )
            offset = sum(map(len, train_groups))  # Every split numbers its groups from 0.
            arrays["groups"] = np.concatenate([*train_groups, held_out_groups + offset])[is_scored]
        return arrays


@contextmanager
def open_stage_context(
    settings: Mapping[str, Any], data_path: StrPath, core_count: int = 1, gpu_count: int = 1
) -> Iterator[StageContext]:
    """Opens a prepared dataset for training, and stops the workers at the end of the block.

    The journal and the checkpoints are not declared outputs of any rule, since Snakemake would delete them.

    Args:
        settings: The fields of `TrialSettings`.
        data_path: The prepared file, `<results>/data/<dataset>.h5`. The journal is in `<results>/journal`.
        core_count: The number of CPU cores that the job holds.
        gpu_count: The maximum number of GPUs to use, if the device is a GPU.

    Raises:
        UserError: If the settings call for a GPU that PyTorch cannot use.
    """
    trial_settings = TrialSettings.model_validate(settings)
    worker_count = core_count // trial_settings.threads_per_trial
    if max(worker_count, gpu_count) > 1:
        preload_worker_modules("viewsmith.execution.trainer", "lightly.loss", "lightly.models.modules")
    # This imports torch, in parallel with the workers' fork server.
    from viewsmith.execution.devices import choose_compute, count_gpus

    results_directory = Path(data_path).parent.parent
    data, compute = PreparedData(data_path), choose_compute(trial_settings, results_directory)
    if compute.device == "cuda":
        worker_count = min(gpu_count, count_gpus())
    with TrialRunner(data, compute, results_directory, max(1, worker_count)) as runner:
        yield StageContext(TrialFactory(trial_settings, data, compute), runner)
