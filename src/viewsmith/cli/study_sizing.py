"""Chooses the largest study within a time limit. A small study has fewer trainings, not shorter ones."""

from collections.abc import Callable
from typing import NamedTuple

from viewsmith.experiments.policy_search.analysis.power import MIN_STEP_COUNT

# The size of config/quick.yaml, which has scale 1.
BASE_IMAGE_COUNT, BASE_TRIAL_COUNT = 200_000, 28
# The training length grows with this power of the scale, and the trial count with the remaining power.
LENGTH_EXPONENT = 0.7
MIN_TRIAL_COUNT, MAX_TRIAL_COUNT = 8, 300
MAX_EPOCH_COUNT = 400
# Knockouts, retests and a wider selection are added only if a training has this many steps.
MIN_STEPS_FOR_EXTRAS = 2 * MIN_STEP_COUNT
# Pairs of `has_extras` and a batch size, in order of preference.
STUDY_DESIGNS = ((True, 128), (False, 128), (False, 64), (False, 32))
MIN_SCALE, MAX_SCALE = 1e-4, 1e4


class StudySize(NamedTuple):
    """The settings of a generated config that decide its duration."""

    has_extras: bool
    """Whether the study has knockouts, retests and a wider selection."""
    batch_size: int
    image_count: int
    """The number of images that one training sees."""
    trial_count: int
    """The search's budget in full trainings."""


def choose_study_size(
    max_seconds: float, train_size: int, estimate_seconds: Callable[[StudySize], float]
) -> StudySize:
    """Returns the largest study that fits, or else the smallest whose trainings have MIN_STEP_COUNT steps.

    Args:
        max_seconds: The time limit.
        train_size: The number of training images.
        estimate_seconds: Returns the time that a study takes.
    """
    for design in STUDY_DESIGNS:
        low, high = MIN_SCALE, MAX_SCALE
        if estimate_seconds(_scale_study(*design, low, train_size)) <= max_seconds:
            while high / low > 1.02:
                middle = (low * high) ** 0.5
                is_within_limit = estimate_seconds(_scale_study(*design, middle, train_size)) <= max_seconds
                low, high = (middle, high) if is_within_limit else (low, middle)
            break
    return _scale_study(*design, low, train_size)


def _scale_study(has_extras: bool, batch_size: int, scale: float, train_size: int) -> StudySize:
    min_image_count = (MIN_STEPS_FOR_EXTRAS if has_extras else MIN_STEP_COUNT) * min(batch_size, train_size)
    image_count = min(BASE_IMAGE_COUNT * scale**LENGTH_EXPONENT, MAX_EPOCH_COUNT * train_size)
    trial_count = min(BASE_TRIAL_COUNT * scale ** (1 - LENGTH_EXPONENT), MAX_TRIAL_COUNT) if has_extras else 0
    return StudySize(
        has_extras,
        batch_size,
        max(min_image_count, int(float(f"{image_count:.2g}"))),
        max(MIN_TRIAL_COUNT, round(trial_count)),
    )
