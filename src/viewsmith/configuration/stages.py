"""The sections of the stages that follow the search."""

from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from viewsmith.core.validation import (
    MAX_COUNT,
    MAX_DATASET_IMAGE_COUNT,
    MAX_SEED_COUNT,
    Count,
    SeedCount,
    StrictModel,
    validate_unique,
)

MIN_RETEST_COUNT = 4


def _build_min_count_validator(min_count: int) -> AfterValidator:
    """Builds the validator of a count that is either 0, which skips its stage, or at least `min_count`."""

    def validate_count(count: int) -> int:
        if 0 < count < min_count:
            raise ValueError(f"needs at least {min_count}; 0 skips the stage")
        return count

    return AfterValidator(validate_count)


class SelectConfig(StrictModel):
    """How a cell's champion is selected from the best policies of its searches."""

    top: int = Field(default=3, ge=1, le=1000)
    """How many of each search's best policies are scored again. As many of its starting recipes are too."""
    seeds: SeedCount = 3
    """The number of fresh seeds on which selection scores each of those policies."""


class ConfirmConfig(StrictModel):
    """How the champion is compared with the default on held-out images."""

    seeds: int = Field(default=5, ge=2, le=MAX_SEED_COUNT)
    """The number of fresh, paired seeds for each arm. With fewer than 5, only large gains are detectable."""


class ExplainConfig(StrictModel):
    """The trainings that explain a search: knockouts of single operators, and retests."""

    knockout_seeds: Annotated[int, Field(ge=0, le=MAX_SEED_COUNT), _build_min_count_validator(2)] = 3
    """The number of paired seeds on which the champion trains without each operator. 0 skips the stage."""
    knockout_length: float = Field(default=1, gt=0, le=1)
    """The length of a knockout training, as a fraction of a search training."""
    retests: Annotated[int, Field(ge=0, le=10_000), _build_min_count_validator(MIN_RETEST_COUNT)] = 12
    """How many of a cell's policies train again on a fresh seed, to measure the noise. 0 skips the stage."""


class RetrainConfig(StrictModel):
    """The longer trainings that show whether the champion's gain persists."""

    epochs: tuple[Count, ...] = (50, 100, 1000)
    """The pretraining lengths at which the champion and the default are retrained. `[]` skips the stage."""
    finetune_epochs: tuple[Annotated[int, Field(ge=0, le=MAX_COUNT)], ...] = (10, 50)
    """The fine-tuning lengths that score each retraining. The linear probe (0) is always scored too."""
    seeds: SeedCount = 3
    """The number of fresh, paired seeds for retraining. A confidence interval needs at least 2."""

    @field_validator("epochs", "finetune_epochs")
    @classmethod
    def _sort_lengths(cls, lengths: tuple[int, ...]) -> tuple[int, ...]:
        validate_unique(lengths)
        return tuple(sorted(lengths))


# The `repr` of this class is hashed into the key of a stored landscape, so its name is fixed.
class Landscape(StrictModel):
    """The grid on which the loss landscape is evaluated."""

    steps: Annotated[int, Field(ge=0, le=1000), _build_min_count_validator(2)] = 50
    """The number of grid points along each direction of the loss landscape. 0 skips the stage."""
    images: int = Field(default=1000, ge=1, le=MAX_DATASET_IMAGE_COUNT)
    """The number of training images on which the landscape's loss is computed."""
    span: float = Field(default=2, gt=0)
    """The width of the grid in filter norms. The grid is centered on the trained weights."""
