"""The interface of a metric: what it declares, what it receives and what it returns.

The metrics themselves are in `viewsmith.metrics`, and `registry.METRICS` names them. The Snakefile and the
report read their declarations, so a metric's module imports torch only inside its functions.
"""

from __future__ import annotations

import operator
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from viewsmith.core.registry import METRICS

if TYPE_CHECKING:
    from torch import Tensor

# The maximum number of images in one block of features, which bounds the memory of scoring.
BLOCK_ROW_COUNT = 2048

# A network's outputs (N × features or N × classes) and the labels (N) of the same images.
Block = tuple["Tensor", "Tensor"]


class FeatureSource(Protocol):
    """The outputs of a trained network on the images of one split. Every call runs the network again."""

    @property
    def labels(self) -> Tensor:
        """The class index of every image, on the training device."""

    @property
    def groups(self) -> Tensor:
        """The group index of every image, on the CPU. Without groups, every image has its own index."""

    def __len__(self) -> int:
        """Returns the number of images."""

    def iterate_blocks(self) -> Iterator[Block]:
        """Yields `(outputs, labels)` for all images in order, in blocks of at most `BLOCK_ROW_COUNT` rows.

        The outputs are float32 of shape (N, D), and the labels have the shape (N,). Both are on the training
        device.
        """

    def extract_block(self, indices: Tensor, quarter_turns: int = 0) -> Block:
        """Computes the outputs for selected images.

        Args:
            indices: The images' indices in the split, on the CPU.
            quarter_turns: The number of 90° counterclockwise rotations to apply to the images first.

        Returns:
            The float32 outputs and the labels, on the training device.
        """


class MetricInputs(NamedTuple):
    """What a metric computes its scores from.

    Attributes:
        train: The training split. If the metric requires labels, this holds only the labeled images.
        held_out: The split to score.
        class_count: The number of classes, or 0 without labels.
        class_weights: Under balanced accuracy, the float64 weight of every class when a classifier is
            fitted, with a mean of 1 over the images. Otherwise None.
    """

    train: FeatureSource
    held_out: FeatureSource
    class_count: int
    class_weights: Tensor | None


class SampleScores(NamedTuple):
    """One score per image. Their mean, in percent, is the metric's value, and higher is better.

    Confidence intervals come from the spread of these scores. A metric that is not a mean over images, such
    as AUROC or the effective rank, therefore returns its value plus each image's influence on that value.

    Attributes:
        values: A boolean (correct or not) or floating-point score for every scored image, in order and on
            any device.
        smoothed: A less noisy version of `values` for the search to optimize, such as the result of
            `compute_smoothed_scores`. None uses `values`.
    """

    values: Tensor
    smoothed: Tensor | None = None


@dataclass(frozen=True, kw_only=True)
class Metric:
    """A way to score a trained network, with everything that the workflow needs to know about it.

    Attributes:
        compute_scores: Computes the score of every held-out image. It runs without gradients.
        description: A noun phrase that completes "policies were scored by ..." in the report.
        quantity: The noun for the metric's value on the axes of figures. The unit is always percent.
        requires_labels: Whether the metric needs labels. A gain on a label-free metric is only a proxy.
        requires_canonical_orientation: Whether the images must have a natural upright orientation.
        requires_finetuning: Whether a classifier is first trained for `finetune.epochs`. The feature
            sources then return its logits instead of the backbone's features.
        supports_balancing: Whether the mean may weight all classes equally, as `fitness.accuracy` asks.
        scores_train_split: Whether the scores of the labeled training images precede those of the held-out
            images. Such a metric serves as a `cross_validated_variant`, and a config cannot name it.
        cross_validated_variant: The metric that replaces this one if the validation split has fewer than
            `fitness.cross_validate_below` images. None keeps this metric.
        confirmation_metric: The metric that confirms a champion if there are labels. None uses this one.
        pretext_transformation: The transformation that the metric predicts, if any. `fitness.metric: auto`
            avoids the metric when a pretraining method learns to predict the same transformation.
        chance_score: The score of every image for a diverged network, from 0 to 1. None scores the
            prediction of the most frequent training class.
        count_read_images: Computes, for cost estimates, how many images pass through the network, given
            the sizes of the training split and the held-out split.
    """

    compute_scores: Callable[[MetricInputs], SampleScores]
    description: str
    quantity: str = "accuracy"
    requires_labels: bool = True
    requires_canonical_orientation: bool = False
    requires_finetuning: bool = False
    supports_balancing: bool = True
    scores_train_split: bool = False
    cross_validated_variant: str | None = None
    confirmation_metric: str | None = None
    pretext_transformation: str | None = None
    chance_score: float | None = None
    count_read_images: Callable[[int, int], int] = operator.add


def get_metric(name: str) -> Metric:
    """Returns a registered metric.

    Args:
        name: A key of `registry.METRICS`.
    """
    return pkgutil.resolve_name(METRICS[name])


def select_classifier_metric(finetune_epochs: int) -> str:
    """Returns the name of the metric that scores retrained champions and fine-tuned classifiers.

    Args:
        finetune_epochs: The number of supervised epochs. 0 selects the linear probe on frozen features.
    """
    return "finetune" if finetune_epochs else "linear"
