"""The `fitness` section, which decides how a search scores a trial."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field, field_validator

from viewsmith.core.errors import UserError, format_suggestion
from viewsmith.core.metric import get_metric
from viewsmith.core.registry import METRICS
from viewsmith.core.validation import MAX_DATASET_IMAGE_COUNT, StrictModel

# `auto` selects the first of these metrics whose requirements the images meet.
AUTOMATIC_METRICS = ("linear", "rotation", "rank")


class FitnessConfig(StrictModel):
    """The metric that a search optimizes, and the split that it is computed on."""

    metric: str = "auto"
    """`linear`, `knn` or `finetune`, which need labels, or `rotation` or `rank`, which do not. With labels,
    `auto` is `linear`. Without, it is `rotation` if the images have a natural orientation, and `rank` if not.
    """
    accuracy: Literal["auto", "plain", "balanced"] = "auto"
    """`balanced` weights all classes equally. `auto` selects it if the largest class has more than 1.5 times
    as many training images as the smallest.
    """
    split: Literal["validation", "test"] = "validation"
    """The split that scores a search. `test` reproduces the thesis, and confirmation then uses validation."""
    cross_validate_below: int = Field(default=1000, ge=0, le=MAX_DATASET_IMAGE_COUNT)
    """With fewer validation images than this, the linear probe is cross-validated on all non-test labels."""

    @field_validator("metric")
    @classmethod
    def _validate_metric(cls, name: str) -> str:
        choices = ["auto", *(choice for choice in METRICS if not get_metric(choice).scores_train_split)]
        if name not in choices:
            raise ValueError(f'"{name}" is unknown {format_suggestion(name, choices)}')
        return name

    @property
    def confirmation_split(self) -> str:
        """The held-out split that no search sees."""
        return "test" if self.split == "validation" else "validation"

    def resolve_metric(self, has_labels: bool, has_canonical_orientation: bool = True) -> str:
        """Resolves `auto`, and checks that the images meet the requirements of a named metric.

        Args:
            has_labels: Whether the dataset has labels.
            has_canonical_orientation: Whether the conflict check found a natural orientation. This is known
                only after the images are prepared.

        Returns:
            A key of `registry.METRICS`.

        Raises:
            UserError: If the named metric needs labels or an orientation that the images lack.
        """
        if self.metric == "auto":
            return _list_automatic_metrics(has_labels, has_canonical_orientation)[0]
        metric = get_metric(self.metric)
        if metric.requires_canonical_orientation and not has_canonical_orientation:
            raise UserError(
                f"fitness.metric is `{self.metric}`, but the conflict check finds no clear upright "
                "orientation in the images, so that score would be meaningless. Set it to `auto` or `rank`."
            )
        if metric.requires_labels and not has_labels:
            raise UserError(
                f"fitness.metric is `{self.metric}`, which needs labels, and the images have none. "
                "Add labels, or set it to `auto`."
            )
        return self.metric

    def adapt_to_methods(self, methods: Iterable[str], has_labels: bool) -> Self:
        """Replaces `auto` if it could select a metric that one of the methods is trained to maximize.

        Args:
            methods: The names of the study's pretraining methods.
            has_labels: Whether the datasets have labels.

        Returns:
            A copy that names the next automatic metric, or this section if there is no such conflict.
        """
        transformations = {part for method in methods for part in method.split("+")}
        names = _list_automatic_metrics(has_labels, has_canonical_orientation=True)
        name = next(name for name in names if get_metric(name).pretext_transformation not in transformations)
        if self.metric != "auto" or name == names[0]:
            return self
        return self.model_copy(update={"metric": name})


def _list_automatic_metrics(has_labels: bool, has_canonical_orientation: bool) -> list[str]:
    return [
        name
        for name in AUTOMATIC_METRICS
        if (has_labels or not get_metric(name).requires_labels)
        and (has_canonical_orientation or not get_metric(name).requires_canonical_orientation)
    ]
