"""Checks which transformations a dataset already varies by. The check needs neither labels nor training.

A linear classifier on coarse colors and edges predicts which transform was applied to an image. If the
dataset already contains all the transforms, as satellite tiles contain all rotations, no classifier can
predict them, and a pretext task that relies on them conflicts with the data.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy  # It imports `linalg` on first use, which jobs that only read a prepared file never reach.
from threadpoolctl import threadpool_limits

from viewsmith.core.catalog import REFERENCE_IMAGE_SIZE
from viewsmith.core.pretext_tasks import TRANSFORMATIONS, PretextTask, TransformParams
from viewsmith.core.sampling_units import average_by_unit
from viewsmith.core.storage import Array
from viewsmith.data.images import Split, get_display_bands, resize_all_to_square

MIN_UNIT_COUNT = 40
MAX_SAMPLE_SIZE = 1000
FOLD_COUNT = 5
# Features are averaged over a grid of cells, on an image that is downsampled to this edge length.
FEATURE_IMAGE_SIZE = 16
FEATURE_GRID_SIZE = 4
# The ridge penalty per training row.
RIDGE_PENALTY = 0.3
# The `Conflict.skill` that separates the verdicts. docs/measurements.md lists datasets above and below it.
SKILL_THRESHOLD = 0.2
# The transforms are few and far apart, so that errors come from the data and not from the task's difficulty.
_COARSE_TASK = PretextTask(directions=4, zooms=1, zoom_step=5, crop="full")
TASKS_BY_TRANSFORMATION = {name: [_COARSE_TASK.select_transformations(name)] for name in TRANSFORMATIONS}
# An oriented texture reveals rotations by 90° but not by 180°, and has no canonical orientation.
TASKS_BY_TRANSFORMATION["rotation"].append(
    PretextTask(angles=(180,), crop="full").select_transformations("rotation")
)


class Conflict(NamedTuple):
    """How well one transformation can be predicted. Prepared files store the fields in this order.

    Attributes:
        accuracy: The cross-validated accuracy, in percent.
        chance: The accuracy of a random guess, in percent.
        margin: The half-width of the accuracy's 95% confidence interval, in percentage points.
        units: The number of sampling units (images, or groups of images) that were scored.
    """

    accuracy: float
    chance: float
    margin: float
    units: int

    @property
    def skill(self) -> float:
        """The accuracy on a scale where the chance level is 0 and a perfect prediction is 1."""
        return (self.accuracy - self.chance) / (100 - self.chance)

    @property
    def verdict(self) -> str:
        """`predictable` or `varies` if the interval is above or below `SKILL_THRESHOLD`, else `unclear`."""
        threshold = self.chance + SKILL_THRESHOLD * (100 - self.chance)
        if self.units < MIN_UNIT_COUNT:
            return "unclear"
        if self.accuracy - self.margin > threshold:
            return "predictable"
        return "varies" if self.accuracy + self.margin < threshold else "unclear"


def describe_conflicts(conflicts: Mapping[str, Conflict]) -> str:
    """Formats the result of the check as one sentence.

    Args:
        conflicts: The result of `check_conflicts`.
    """
    phrase_by_verdict = {"varies": "already varied", "predictable": "not varied", "unclear": "unclear"}
    findings = (
        f"{name} {phrase_by_verdict[conflict.verdict]} "
        f"({conflict.accuracy:.0f}% predicted, {conflict.chance:.0f}% by chance)"
        for name, conflict in conflicts.items()
    )
    return f"Conflict check: {'; '.join(findings)}."


def check_conflicts(train: Split) -> dict[str, Conflict]:
    """Measures how well rotation, translation and scale can be predicted on a sample of the images.

    Args:
        train: The prepared training images.

    Returns:
        By transformation, the result of its least predictable task.
    """
    sample = train.select_rows(np.sort(np.random.default_rng(0).permutation(len(train))[:MAX_SAMPLE_SIZE]))
    blocks = [
        resize_all_to_square(block[..., get_display_bands(block.shape[3])], REFERENCE_IMAGE_SIZE)
        for block in sample.iterate_blocks()
    ]
    images, folds = np.moveaxis(np.concatenate(blocks), 3, 1).astype(np.float32), _assign_folds(sample)
    with threadpool_limits(1):
        return {
            name: min(
                (_cross_validate_task(task, images, folds, sample.groups) for task in tasks),
                key=lambda conflict: conflict.skill,
            )
            for name, tasks in TASKS_BY_TRANSFORMATION.items()
        }


def _assign_folds(sample: Split) -> Array:
    """Keeps each group in one fold, or else consecutive images of a class, which may be frames of a video."""
    if sample.groups is not None:
        return np.unique(sample.groups, return_inverse=True)[1] % FOLD_COUNT
    folds = np.empty(len(sample), int)
    for label in np.unique(sample.labels):
        rows = np.flatnonzero(sample.labels == label)
        folds[rows] = (FOLD_COUNT * np.arange(len(rows)) // len(rows) + rows[0]) % FOLD_COUNT
    return folds


def _cross_validate_task(task: PretextTask, images: Array, folds: Array, groups: Array | None) -> Conflict:
    transforms = task.list_transform_params(REFERENCE_IMAGE_SIZE)
    features = np.stack([_extract_features(images, transform) for transform in transforms], axis=1)
    features = (features - features.mean(axis=(0, 1))) / (features.std(axis=(0, 1)) + 1e-6)
    image_scores = np.empty(len(images))
    for fold in np.unique(folds):
        predictions = (features[folds == fold] @ _fit_weights(features[folds != fold])).argmax(axis=2)
        image_scores[folds == fold] = (predictions == np.arange(task.transform_count)).mean(axis=1)
    (unit_scores,) = average_by_unit(image_scores[None], groups=groups)
    fractions = (
        unit_scores.mean(),
        1 / task.transform_count,
        1.96 * unit_scores.std() / len(unit_scores) ** 0.5,
    )
    accuracy, chance_level, margin = (round(100 * float(fraction), 1) for fraction in fractions)
    return Conflict(accuracy, chance_level, margin, len(unit_scores))


def _fit_weights(features: Array) -> Array:
    """Regresses one-hot transforms on images × transforms × features, with rows appended as an L2 penalty.

    The torch-based `RidgeProbe` would add seconds of import time to every preparation.
    """
    image_count, transform_count, feature_count = features.shape
    penalty = RIDGE_PENALTY * max(image_count * transform_count, feature_count)
    inputs = np.vstack([features.reshape(-1, feature_count), penalty**0.5 * np.eye(feature_count)])
    targets = np.pad(np.tile(np.eye(transform_count), (image_count, 1)), ((0, feature_count), (0, 0)))
    return scipy.linalg.lstsq(inputs, targets, check_finite=False, lapack_driver="gelsy")[0]


def _extract_features(images: Array, transform: TransformParams) -> Array:
    """Returns the mean colors and the edge strengths in 8 directions, per cell of the transformed images."""
    downsampling = _build_averaging_matrix(transform.size, FEATURE_IMAGE_SIZE)
    views = np.rot90(
        downsampling @ images[..., *transform.window] @ downsampling.T, transform.quarter_turns, (2, 3)
    )
    views = (views - views.mean(axis=(1, 2, 3), keepdims=True)) / (
        views.std(axis=(1, 2, 3), keepdims=True) + 1e-6
    )
    gradient_y, gradient_x = np.gradient(views.mean(axis=1), axis=(1, 2))
    gradients = np.stack([gradient_y, gradient_x, gradient_y + gradient_x, gradient_y - gradient_x], axis=1)
    pooling = _build_averaging_matrix(FEATURE_IMAGE_SIZE, FEATURE_GRID_SIZE)
    edges = np.sqrt(pooling @ np.concatenate([gradients, -gradients], axis=1).clip(min=0) @ pooling.T)
    return np.concatenate([pooling @ views @ pooling.T, edges], axis=1).reshape(len(images), -1)


def _build_averaging_matrix(input_size: int, output_size: int) -> Array:
    """Returns the matrix that resizes one axis by area averaging."""
    repeated_identity = np.eye(input_size, dtype=np.float32).repeat(output_size, axis=0)
    return repeated_identity.reshape(output_size, input_size, input_size).mean(axis=1)
