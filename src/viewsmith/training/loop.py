"""The training loop, which pretraining and fine-tuning share."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from viewsmith.core import interruption
from viewsmith.core.storage import Array
from viewsmith.core.trial import LossCurve
from viewsmith.training.artifacts import convert_to_arrays
from viewsmith.training.protocols import Checkpoints, Stepwise, Stream
from viewsmith.training.schedules import Schedule
from viewsmith.training.steps import OptimizerConfig, TrainingStep

CURVE_POINT_COUNT = 20
# A longer training gets more points, so that a divergence is detected after about this many steps.
MAX_STEPS_PER_CURVE_POINT = 2000


@dataclass
class TrainingHistory:
    """The progress of one training. Checkpoints and artifacts store these fields by name.

    Attributes:
        losses: The loss curve so far.
        steps: The number of completed steps.
        diverged: Whether the loss became non-finite, which ends the training.
    """

    losses: LossCurve = field(default_factory=list)
    steps: int = 0
    diverged: bool = False

    def to_arrays(self) -> dict[str, Array]:
        """Returns the fields as the entries of a checkpoint or an artifact."""
        return {name: np.array(value) for name, value in vars(self).items()}

    @classmethod
    def pop_from(cls, arrays: dict[str, Array]) -> Self:
        """Reads a stored history.

        Args:
            arrays: The entries of a checkpoint or an artifact, from which the history's entries are removed.
        """
        losses, steps, diverged = (arrays.pop(name).tolist() for name in ("losses", "steps", "diverged"))
        return cls(list(map(tuple, losses)), steps, diverged)


@dataclass(frozen=True)
class TrainingSpec:
    """What the training loop optimizes, and on which data.

    Attributes:
        graph_key: Equal for objectives that differ only in their tensors, which can share a CUDA graph.
        objective: The module that maps a batch to its loss.
        optimizer: The optimizer's type and settings.
        learning_rate_schedule: The learning rate of every step.
        iterate_batches: Yields the batches from a given step to the step at which the training stops.
        seed: The seed of random layers such as dropout.
        step_count: The length of the whole schedule.
        steps_per_epoch: The number of steps per pass over the training images.
    """

    graph_key: Hashable
    objective: nn.Module
    optimizer: OptimizerConfig
    learning_rate_schedule: Schedule
    iterate_batches: Callable[[int], Iterator[Sequence[Tensor]]]
    seed: int
    step_count: int
    steps_per_epoch: float


def run_training_loop(
    spec: TrainingSpec, stream: Stream, report_step: Callable[[], None], checkpoints: Checkpoints
) -> Stepwise[tuple[TrainingStep, TrainingHistory]]:
    """Trains from the latest checkpoint, and yields after every step.

    The loss is read only at the points of the loss curve, because reading it synchronizes with the GPU.

    Args:
        spec: The objective, the optimizer and the batches.
        stream: The stream to train on.
        report_step: Called after every step.
        checkpoints: The checkpoints to resume from and to save.

    Returns:
        The training step and the history. The step's `objective` holds the trained weights, until the
        stream's next training with the same `graph_key` overwrites them.

    Raises:
        KeyboardInterrupt: After saving a checkpoint, if the process is asked to stop.
    """
    checkpoint = checkpoints.load_latest()
    history = TrainingHistory.pop_from(checkpoint) if checkpoint else TrainingHistory()
    batches = spec.iterate_batches(history.steps)
    first_batch = next(batches)
    training_step = stream.get_training_step(spec.graph_key, spec.objective, spec.optimizer, first_batch)
    training_step.load_state({name: torch.from_numpy(checkpoint.pop(name)) for name in list(checkpoint)})
    get_state = partial(create_snapshot, training_step, history)
    point_count = max(CURVE_POINT_COUNT, spec.step_count // MAX_STEPS_PER_CURVE_POINT)
    curve_steps = {math.ceil(spec.step_count * (index + 1) / point_count) for index in range(point_count)}
    previous_curve_step = max((step for step in curve_steps if step <= history.steps), default=0)
    for batch in chain([first_batch], batches):
        # Seeding every step makes dropout independent of where the training was resumed.
        torch.default_generator.manual_seed(spec.seed + history.steps)
        if batch[0].is_cuda:
            torch.cuda.manual_seed(spec.seed + history.steps)
        training_step(batch, spec.learning_rate_schedule(history.steps))
        history.steps += 1
        report_step()
        yield
        if history.steps in curve_steps:
            mean_loss = training_step.pop_loss_sum() / (history.steps - previous_curve_step)
            if not math.isfinite(mean_loss):
                history.diverged = True
                break
            history.losses.append((round(history.steps / spec.steps_per_epoch, 4), round(mean_loss, 5)))
            previous_curve_step = history.steps
        is_stopping = interruption.is_stop_requested()
        checkpoints.save_checkpoint_if_due(history.steps, get_state, stream, force=is_stopping)
        if is_stopping:
            interruption.raise_interrupt()
    return training_step, history


def create_snapshot(training_step: TrainingStep, history: TrainingHistory) -> dict[str, Array]:
    """Returns the entries of a checkpoint.

    Args:
        training_step: The model and the optimizer.
        history: The progress of their training.
    """
    return convert_to_arrays(training_step.get_state()) | history.to_arrays()
