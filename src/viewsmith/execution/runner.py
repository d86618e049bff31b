"""Runs every trial once, distributed over the cores or GPUs of a job.

All outcomes are read back from the journal, so they do not depend on which process trained them, or when.
"""

import logging
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from ctypes import c_double
from pathlib import Path

from viewsmith.core import interruption
from viewsmith.core.errors import UserError
from viewsmith.core.processes import PROCESS_CONTEXT, open_process_pool
from viewsmith.core.progress import Progress
from viewsmith.core.storage import Array, read_arrays, read_arrays_or_empty
from viewsmith.core.trial import Compute, Outcome, Trial
from viewsmith.data.prepared import PreparedData
from viewsmith.execution.workers import TrialGroup, Worker, initialize_pool_worker, train_in_pool_worker
from viewsmith.training.artifacts import extract_weights
from viewsmith.training.evaluator import estimate_group_work

logger = logging.getLogger(__name__)


class TrialRunner(ExitStack):
    """Returns the outcomes of trials, and trains those that the journal lacks. Closing it stops its workers.

    Args:
        data: The prepared dataset.
        compute: The device and the precision.
        results_directory: The study's output directory.
        worker_count: The number of core groups or GPUs. With 1, trials run in this process.

    Attributes:
        results: The study's output directory.
        workers: The current number of workers, which is halved whenever one dies.
        progress: The job's completed and remaining work.
        local_worker: The worker that trains in this process.
        checkpoints: The study's checkpoints and artifacts.
    """

    def __init__(
        self, data: PreparedData, compute: Compute, results_directory: Path, worker_count: int
    ) -> None:
        super().__init__()
        self._data, self._compute = data, compute
        self.results_directory, self.worker_count = results_directory, worker_count
        self.progress = Progress()
        self.local_worker = self.enter_context(
            Worker(data, compute, results_directory, self.progress.add_completed_work)
        )
        self._journal, self.checkpoints = self.local_worker.journal, self.local_worker.checkpoints
        self._pool: ProcessPoolExecutor | None = None
        self._pool_stack = self.enter_context(ExitStack())

    def run_trials(self, trials: Sequence[Trial], later_trial_count: float = 0) -> list[Outcome]:
        """Returns the outcome of every trial, in order.

        Args:
            trials: The trials to run. Duplicates are trained once.
            later_trial_count: How many trials the job will run afterward, each like the first at its full
                length. This affects only the reported remaining time.

        Raises:
            UserError: If a trial cannot be trained, or the journal is modified during the run.
        """
        while groups := self._group_missing_trials(trials):
            full_trial_work = estimate_group_work([trials[0].stop_at_fraction(1)], self._data.scored_sizes)
            missing_work = sum(map(self._estimate_work, groups))
            self.progress.set_remaining_work(missing_work + later_trial_count * full_trial_work)
            try:
                if self.worker_count == 1:
                    with interruption.defer_interrupts():
                        self.local_worker.train_groups(groups)
                else:
                    self._train_in_pool(groups)
                if self._group_missing_trials(trials):
                    raise UserError(
                        f"{self.results_directory}/journal was changed while this job wrote to it. Run again."
                    )
            except BrokenProcessPool:
                self._pool_stack.close()
                self._pool, self.worker_count = None, self.worker_count // 2
                logger.warning(
                    "A worker died, perhaps for lack of memory. Continuing with %d.", self.worker_count
                )
        # A killed job leaves autosaves behind if another job finishes its trials.
        self.checkpoints.delete_autosaves(trials)
        return [outcome for trial in trials if (outcome := self._journal.get_outcome(trial))]

    def load_weights(self, trial: Trial) -> dict[str, Array]:
        """Returns the state dict that a trial keeps. If its artifact is lost, the trial is trained again.

        Args:
            trial: A trial whose `keep` is `backbone` or `classifier`.
        """
        if trial.keep == "backbone":
            artifact_path = self.checkpoints.get_backbone_artifact_path(trial)
        else:
            artifact_path = self.checkpoints.get_classifier_artifact_path(trial)
        self.run_trials([trial])
        if not (artifact := read_arrays_or_empty(artifact_path)):
            self.progress.set_remaining_work(self._estimate_work([trial]))
            with interruption.defer_interrupts():
                list(self.local_worker.trainer.train_groups([[trial]]))
            artifact = read_arrays(artifact_path)
        return extract_weights(artifact)

    def _group_missing_trials(self, trials: Sequence[Trial]) -> list[TrialGroup]:
        """Groups the trials that the journal lacks by their pretraining."""
        groups: dict[object, list[Trial]] = {}
        for trial in self._journal.list_missing_trials(dict.fromkeys(trials)):
            groups.setdefault((trial.backbone, trial.seed, trial.pretraining), []).append(trial)
        return list(groups.values())

    def _estimate_work(self, group: TrialGroup) -> float:
        return estimate_group_work(group, self._data.scored_sizes, self.checkpoints.get_resume_step(group[0]))

    def _train_in_pool(self, groups: list[TrialGroup]) -> None:
        pool = self._open_pool()
        # With the longest groups first, all workers finish at about the same time.
        groups = sorted(groups, key=self._estimate_work, reverse=True)
        # A GPU worker receives all of its groups in one task, to keep its streams busy.
        task_count = min(self.worker_count, len(groups)) if self._compute.device == "cuda" else len(groups)
        pending_tasks = deque(groups[index::task_count] for index in range(task_count))
        running_tasks: set[Future[None]] = set()
        reported_work = self._completed_work.value
        while pending_tasks or running_tasks:
            # The executor cannot cancel a queued task, so each is submitted only when a worker is free.
            while pending_tasks and len(running_tasks) < self.worker_count:
                running_tasks.add(pool.submit(train_in_pool_worker, pending_tasks.popleft()))
            finished_tasks, running_tasks = wait(running_tasks, timeout=1, return_when=FIRST_COMPLETED)
            for task in finished_tasks:
                task.result()
            completed_work = self._completed_work.value
            self.progress.add_completed_work(completed_work - reported_work)
            reported_work = completed_work

    def _open_pool(self) -> ProcessPoolExecutor:
        if not self._pool:
            self._completed_work = PROCESS_CONTEXT.RawValue(c_double)
            arguments = self._data, self._compute, self.results_directory, self._completed_work
            self._pool = self._pool_stack.enter_context(
                open_process_pool(self.worker_count, initialize_pool_worker, *arguments)
            )
        return self._pool
