"""Runs groups of trials on the streams of one device. All training in viewsmith goes through here."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial

from viewsmith.core.trial import Compute, Outcome, Trial
from viewsmith.data.prepared import PreparedData
from viewsmith.execution.checkpoints import CheckpointStore
from viewsmith.execution.devices import configure_process
from viewsmith.execution.streams import ExecutionStream, StreamTask, run_round_robin
from viewsmith.methods.base import get_method_class
from viewsmith.training.backbone_training import pretrain_backbone
from viewsmith.training.environment import TrainingEnvironment
from viewsmith.training.evaluator import get_evaluator
from viewsmith.training.protocols import WorkCallback
from viewsmith.training.trial_run import TrialRun

FinishedTrial = tuple[Trial, Outcome]


class Trainer:
    """Turns trials into outcomes, without consulting the journal.

    Args:
        data: The prepared dataset.
        compute: The device and the precision.
        streams: The device's streams. The list shrinks if the device runs out of memory.
        checkpoints: The study's checkpoints and artifacts.
        report_work: Receives the work of every step.

    Attributes:
        get_loader: Returns the loader of a split, given its name.
    """

    def __init__(
        self,
        data: PreparedData,
        compute: Compute,
        streams: list[ExecutionStream],
        checkpoints: CheckpointStore,
        report_work: WorkCallback,
    ) -> None:
        configure_process(compute)
        self.streams = streams
        self._checkpoints = checkpoints
        self._environment = TrainingEnvironment(data, compute, checkpoints, report_work)
        self.get_loader = self._environment.get_loader

    def train_groups(self, groups: Iterable[Sequence[Trial]]) -> Iterator[FinishedTrial]:
        """Trains groups of trials, as many at a time as there are streams.

        Args:
            groups: Groups of trials that differ only in their scoring, and therefore share one pretraining.

        Yields:
            Every trial with its outcome, in the order of completion.
        """
        return run_round_robin(map(self._prepare_task, groups), self.streams)

    def _prepare_task(self, group: Sequence[Trial]) -> StreamTask[FinishedTrial]:
        # Loading data and importing the method happen here, so that they do not count as a trial's time.
        for split in ("train", *(trial.scoring.split for trial in group)):
            self.get_loader(split)
        if pretraining := group[0].pretraining:
            get_method_class(pretraining.method)
        return partial(self._train_group, deque(group))

    def _train_group(
        self, pending_trials: deque[Trial], stream: ExecutionStream
    ) -> Generator[FinishedTrial | None, None, None]:
        """Removes each finished trial from `pending_trials`, so that a restarted task skips it."""
        start_seconds, group = stream.busy_seconds, list(pending_trials)
        pretrained = yield from pretrain_backbone(group, self._environment, stream)
        pretraining_seconds = stream.busy_seconds - start_seconds
        for trial in group:
            run = TrialRun(trial, pretrained, self._environment, stream)
            outcome = yield from get_evaluator(trial.scoring).evaluate_backbone(trial.scoring, run)
            yield None  # This adds the time of scoring to the stream's `busy_seconds`.
            seconds = round(pretraining_seconds + run.elapsed_seconds, 3)
            yield pending_trials.popleft(), outcome.model_copy(update={"seconds": seconds})
        self._checkpoints.delete_autosaves(group)
