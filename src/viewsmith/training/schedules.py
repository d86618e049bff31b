"""Optimizers and their learning rate schedules."""

import math
from collections.abc import Callable

from viewsmith.core.trial import Pretraining, Supervision
from viewsmith.training.steps import OptimizerConfig

ADAMW = OptimizerConfig("adamw", weight_decay=0.05)
WARMUP_FRACTION = 0.05
STEP_DECAY_SGD = OptimizerConfig("sgd", weight_decay=5e-4, momentum=0.9)
# Epochs 60, 120 and 180 of 200, as fractions of the schedule.
DECAY_MILESTONES = (0.3, 0.6, 0.9)

# Maps the index of a step to its learning rate.
Schedule = Callable[[int], float]


def build_schedule(
    training: Pretraining | Supervision, peak_learning_rate: float, constant_rate_optimizer: OptimizerConfig
) -> tuple[OptimizerConfig, Schedule]:
    """Builds the optimizer and the learning rate schedule that a training names.

    Args:
        training: The training's `optimizer`, `steps` and `rate_factor`.
        peak_learning_rate: The learning rate before warmup and decay are applied.
        constant_rate_optimizer: The optimizer for the names `thesis` and `adam`, which have a constant rate.

    Returns:
        The optimizer's settings and its schedule.
    """

    def compute_cosine_rate(step: int) -> float:
        warmup_factor = min(1, (step + 1) / (WARMUP_FRACTION * training.steps))
        return peak_learning_rate * warmup_factor * (1 + math.cos(math.pi * step / training.steps)) / 2

    def compute_step_decay_rate(step: int) -> float:
        decay_count = sum(step / training.steps >= milestone for milestone in DECAY_MILESTONES)
        return peak_learning_rate * training.rate_factor**decay_count

    if training.optimizer == "adamw":
        return ADAMW, compute_cosine_rate
    if training.optimizer == "stepped":
        return STEP_DECAY_SGD, compute_step_decay_rate
    return constant_rate_optimizer, lambda step: peak_learning_rate
