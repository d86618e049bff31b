"""Estimates of computational work. The unit is one image's forward and backward pass through the backbone."""

from viewsmith.core.policy import PolicySpec
from viewsmith.core.pretext_tasks import PretextTask
from viewsmith.core.trial import Pretraining, Supervision

# One forward pass without gradients.
INFERENCE_WORK = 1 / 3
# One full-size view, including its augmentation, the heads and any momentum network.
VIEW_WORK = 1.1
# One image in a classifier whose first and most expensive layers are frozen.
FROZEN_WORK = 0.4


def compute_image_work(policy: PolicySpec, task: PretextTask | None) -> float:
    """Computes the work of pretraining on one image.

    Args:
        policy: The policy that generates the image's views.
        task: The transformations to predict, or None for other methods.
    """
    if task:
        return task.total_area
    view_area = sum(group.count * group.size**2 for group in policy.views)
    return VIEW_WORK * (1 if policy.has_identical_views else view_area)


def compute_step_work(training: Pretraining | Supervision) -> float:
    """Computes the work of one optimizer step.

    Args:
        training: The settings of a pretraining or of a classifier's training.
    """
    if isinstance(training, Supervision):
        return training.batch_size * (FROZEN_WORK if training.head == "frozen_block" else 1)
    return training.batch_size * compute_image_work(training.policy, training.task)
