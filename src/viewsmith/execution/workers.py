"""A worker trains on one core group or one GPU, in the job's own process or in a process of its pool."""

from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import c_double
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from viewsmith.core import interruption
from viewsmith.core.trial import Compute, Trial
from viewsmith.data.prepared import PreparedData
from viewsmith.execution.checkpoints import CheckpointStore
from viewsmith.execution.journal import Journal
from viewsmith.training.protocols import WorkCallback

if TYPE_CHECKING:
    from viewsmith.execution.trainer import Trainer

# Trials that differ only in their scoring, and therefore share one pretraining.
TrialGroup = Sequence[Trial]


class Worker(ExitStack):
    """Trains trials and records their outcomes in the journal. Closing it releases its GPU.

    Args:
        data: The prepared dataset.
        compute: The device and the precision.
        results_directory: The study's output directory.
        report_work: Receives the work of every step.

    Attributes:
        journal: The study's journal.
        checkpoints: The study's checkpoints and artifacts.
    """

    def __init__(
        self, data: PreparedData, compute: Compute, results_directory: Path, report_work: WorkCallback
    ) -> None:
        super().__init__()
        self._data, self._compute, self._report_work = data, compute, report_work
        self.journal = Journal(results_directory / "journal")
        self.checkpoints = CheckpointStore(results_directory)

    @cached_property
    def trainer(self) -> "Trainer":
        """The trainer. It is created on first use, so a job whose pool does all training locks no GPU."""
        from viewsmith.execution.streams import open_streams
        from viewsmith.execution.trainer import Trainer

        streams = self.enter_context(open_streams(self._compute))
        return Trainer(self._data, self._compute, streams, self.checkpoints, self._report_work)

    def train_groups(self, groups: Sequence[TrialGroup]) -> None:
        """Trains the trials that the journal lacks, and appends each outcome as soon as it is known.

        Args:
            groups: The trials, grouped by their pretraining.
        """
        # This is lazy, so a group is looked up only when it is about to start.
        missing_groups = filter(None, map(self.journal.list_missing_trials, groups))
        for trial, outcome in self.trainer.train_groups(missing_groups):
            self.journal.append_outcome(trial, outcome)


_pool_worker: Worker


def initialize_pool_worker(
    data: PreparedData, compute: Compute, results_directory: Path, completed_work: c_double
) -> None:
    """Creates the worker of a pool process.

    Args:
        data: The prepared dataset.
        compute: The device and the precision.
        results_directory: The study's output directory.
        completed_work: A counter in shared memory, to which all workers add their work.
    """

    def report_work(work: float) -> None:
        # A lost update only affects the time estimate, whereas a killed worker would never release a lock.
        completed_work.value += work

    global _pool_worker
    _pool_worker = Worker(data, compute, results_directory, report_work)


def train_in_pool_worker(groups: Sequence[TrialGroup]) -> None:
    """Runs one task in a pool process.

    Args:
        groups: The trials, grouped by their pretraining.
    """
    with interruption.defer_interrupts():
        _pool_worker.train_groups(groups)
