"""What a training needs from the code that runs it. `viewsmith.execution` implements these protocols."""

from __future__ import annotations

from collections.abc import Callable, Generator, Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from viewsmith.core.storage import Array
from viewsmith.core.trial import Trial

if TYPE_CHECKING:
    from torch import Tensor, nn

    from viewsmith.training.steps import OptimizerConfig, TrainingStep

Result = TypeVar("Result")
# A computation that yields after every step, so that several can share a device, and returns its result.
Stepwise = Generator[None, None, Result]
# Receives an amount of completed work, in the units of `viewsmith.training.workload`.
WorkCallback = Callable[[float], None]


class Stream(Protocol):
    """The part of a device that runs one training at a time.

    Attributes:
        busy_seconds: The device time attributed to this stream. It advances only when a training yields.
    """

    busy_seconds: float

    def get_training_step(
        self, graph_key: Hashable, objective: nn.Module, optimizer: OptimizerConfig, batch: Sequence[Tensor]
    ) -> TrainingStep:
        """Returns a training step that starts from the objective's tensors, on the stream's device.

        Args:
            graph_key: Equal for objectives that differ only in their tensors, which can share a CUDA graph.
            objective: The module that maps a batch to its loss. The step may train a copy of it.
            optimizer: The optimizer's type and settings.
            batch: An example of the batches to come.
        """


class Checkpoints(Protocol):
    """The checkpoints of one training."""

    @property
    def rung_checkpoint_path(self) -> Path:
        """The file in which a trial that stops before the end of its schedule saves its state."""

    def load_latest(self) -> dict[str, Array]:
        """Returns the latest readable state from before the final step, or an empty dict without one."""

    def save_checkpoint_if_due(
        self, step: int, get_state: Callable[[], Mapping[str, Array]], stream: Stream, force: bool
    ) -> None:
        """Saves the training's state if enough time has passed since the first call or the last save.

        Args:
            step: The number of completed steps.
            get_state: Returns the state. It is called only if the state is saved.
            stream: The stream whose `busy_seconds` measures the time.
            force: Whether to save regardless of the time.
        """


class TrialStorage(Protocol):
    """The checkpoints and artifacts of a study."""

    def get_pretraining_manager(self, trial: Trial) -> Checkpoints:
        """Returns the checkpoints of a pretraining, which all stopping points of its schedule share.

        Args:
            trial: The trial that the pretraining belongs to.
        """

    def get_finetuning_manager(self, trial: Trial, step_count: int) -> Checkpoints:
        """Returns the checkpoints of a classifier's training.

        Args:
            trial: The trial that trains the classifier.
            step_count: The length of that training.
        """

    def get_backbone_artifact_path(self, trial: Trial) -> Path:
        """Returns the file for a trial's pretrained backbone.

        Args:
            trial: Any trial with that pretraining.
        """

    def get_classifier_artifact_path(self, trial: Trial) -> Path:
        """Returns the file for a trial's fine-tuned classifier.

        Args:
            trial: Any trial with that classifier.
        """
