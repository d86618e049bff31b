"""The immutable values that a policy file holds. `viewsmith.augment.policy` applies them to images."""

import json
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from viewsmith.core.catalog import OPERATORS
from viewsmith.core.validation import Positive, StrictModel, build_choice_validator, validate_unique

POLICY_FORMAT = 1
# Above this standard deviation of the raw values, an input in 0 to 1 would be almost constant.
MAX_STD_FOR_UNIT_RANGE = 20
Sampling = Literal["random", "fixed"]
AreaFraction = Annotated[float, Field(ge=0, le=1)]


class Operator(StrictModel):
    """An augmentation operator with its settings in one policy."""

    name: Annotated[str, build_choice_validator(OPERATORS)]
    """A key of `OPERATORS`."""
    intensity: float
    """The strength, whose range and meaning the operator's `OperatorSpec` defines."""
    probability: float | tuple[float, ...] = 1.0
    """The probability of applying the operator: one value, or one per view. A shorter list is repeated."""
    coin: str | None = None
    """The name of a probability group. Operators in the same group are applied or skipped together."""
    sampling: Sampling | None = None
    """Overrides the policy's `sampling` for this operator, unless it is None."""

    @field_validator("probability")
    @classmethod
    def _validate_probability(cls, probability: float | tuple[float, ...]) -> float | tuple[float, ...]:
        values = _convert_to_tuple(probability)
        if not values or not all(0 <= value <= 1 for value in values):
            raise ValueError(f"must lie between 0 and 1 (got {probability})")
        return probability

    @model_validator(mode="after")
    def _validate_intensity(self) -> Self:
        OPERATORS[self.name].validate_intensity(self.name, self.intensity)
        return self

    def get_view_probability(self, view_index: int) -> float:
        """Returns the probability of applying the operator to one view.

        Args:
            view_index: The index of the view, counted across all view groups.
        """
        probabilities = _convert_to_tuple(self.probability)
        return probabilities[view_index % len(probabilities)]

    def with_intensity(self, intensity: float) -> Self:
        """Returns a copy with another intensity.

        Args:
            intensity: The new intensity. It is rounded to 6 decimals, so that a step up and a step down give
                an equal policy, and it is not validated.
        """
        return self.model_copy(update={"intensity": round(intensity, 6) + 0.0})  # + 0.0 turns -0.0 into 0.0


class ViewGroup(StrictModel):
    """Views of the same size and crop range, such as the large or the small crops of SwAV."""

    count: int = Field(default=2, ge=1, le=16)
    """The number of views."""
    size: float = Field(default=1.0, gt=0, le=1)
    """The edge length of a view, as a fraction of the full view size."""
    area: tuple[AreaFraction, AreaFraction] = (1.0, 1.0)
    """The range of a crop's area, as fractions. In the first group, `RandomResizedCrop` overrides it."""

    @model_validator(mode="after")
    def _validate_area(self) -> Self:
        if not 0 < self.area[0] <= self.area[1]:
            raise ValueError(f"area must be [minimum, maximum], both above 0 (got {list(self.area)})")
        return self


class Normalization(StrictModel):
    """The conversion from pixel values to a network's input. The defaults are ImageNet's statistics."""

    mean: tuple[float, ...] = Field(default=(0.485, 0.456, 0.406), min_length=2)
    """The mean of each input channel, on the scale 0 to 1. Gray images have three input channels."""
    std: tuple[Positive, ...] = (0.229, 0.224, 0.225)
    """The standard deviation of each input channel, on the scale 0 to 1."""
    low: tuple[float, ...] | None = None
    """The raw value that is scaled to 0: one for all channels, or one per channel. None for 8-bit images."""
    high: tuple[float, ...] | None = None
    """The raw value that is scaled to 1, in the same form as `low`."""

    @model_validator(mode="after")
    def _validate_channels(self) -> Self:
        low, high = self.low or (), self.high or ()
        if len(self.std) != len(self.mean) or len(low) != len(high) or len(low) not in (0, 1, len(self.mean)):
            raise ValueError(
                "`mean` and `std` need one value per channel, and `low` and `high` either one value each or "
                f"one per channel (got {len(self.mean)}, {len(self.std)}, {len(low)} and {len(high)} values)"
            )
        if any(map(float.__ge__, low, high)):
            raise ValueError(f"`low` must lie below `high` (got {list(low)} and {list(high)})")
        return self

    @property
    def uses_raw_units(self) -> bool:
        """Whether `low` and `high` lie far outside 0 to 1, the range to which integer images are scaled."""
        return max(map(abs, (*(self.low or ()), *(self.high or ()))), default=0) > 2

    @property
    def rejects_unit_range(self) -> bool:
        """Whether floats in 0 to 1 must be a mistake, because they would be clipped or be almost constant."""
        if not (self.low and self.high):
            return False
        spans = map(float.__sub__, self.high, self.low)
        return min(self.low) > 1 or min(spans) * min(self.std) > MAX_STD_FOR_UNIT_RANGE

    @property
    def channels(self) -> int:
        """The number of channels of the network's input."""
        return len(self.mean)


class PolicySpec(StrictModel):
    """The settings that decide how views are drawn from an image. Equivalent policies compare equal."""

    format: int = POLICY_FORMAT
    """The version of the file format."""
    sampling: Sampling = "random"
    """With "random", each view draws magnitudes up to the intensities. "fixed" applies the intensities."""
    operators: tuple[Operator, ...]
    """The operators, each at most once. Validation sorts them into the order in which they are applied."""
    views: tuple[ViewGroup, ...] = ()
    """The view groups. If empty, training uses the method's own, and a transform two full-size views."""
    normalization: Normalization = Normalization()
    """The conversion from pixel values to the network's input."""

    @field_validator("format")
    @classmethod
    def _validate_format(cls, version: int) -> int:
        if version != POLICY_FORMAT:
            raise ValueError(f"this viewsmith reads format {POLICY_FORMAT}, not {version}. Upgrade it.")
        return version

    @field_validator("operators")
    @classmethod
    def _canonicalize_operators(
        cls, operators: tuple[Operator, ...], info: ValidationInfo
    ) -> tuple[Operator, ...]:
        """Makes policies equal that differ only in order, or in the sign of a symmetric range."""
        validate_unique(operator.name for operator in operators)
        operator_by_name = {operator.name: operator for operator in operators}
        canonical_operators = []
        for name, spec in OPERATORS.items():
            if operator := operator_by_name.get(name):
                intensity = operator.intensity
                if spec.draw == "two_sided" and (operator.sampling or info.data.get("sampling")) == "random":
                    intensity = spec.neutral + abs(intensity - spec.neutral)
                canonical_operators.append(operator.with_intensity(intensity))
        return tuple(canonical_operators)

    @property
    def has_identical_views(self) -> bool:
        """Whether no step is random, so that all views of an image are equal."""
        geometries = {(group.size, group.area) for group in self.views}
        return geometries <= {(1, (1, 1))} and all(map(self._is_deterministic, self.operators))

    @property
    def has_crops(self) -> bool:
        """Whether a view may show only a part of the image."""
        has_crop_operator = any(OPERATORS[operator.name].stage == "crop" for operator in self.operators)
        return has_crop_operator or any(group.area[0] < 1 for group in self.views)

    @property
    def group_by_view(self) -> list[ViewGroup]:
        """The group of each view, in the order of the views."""
        return [group for group in self.views for _ in range(group.count)]

    def has_fixed_sampling(self, operator: Operator) -> bool:
        """Returns whether an operator's magnitude is always its intensity.

        Args:
            operator: One of the policy's operators.
        """
        return (operator.sampling or self.sampling) == "fixed"

    def with_operators(self, operators: Iterable[Operator], sampling: Sampling) -> Self:
        """Returns a validated copy with other operators.

        Args:
            operators: The new operators, in any order.
            sampling: The new sampling mode.
        """
        return type(self)(**{**dict(self), "operators": tuple(operators), "sampling": sampling})

    def with_views(self, views: tuple[ViewGroup, ...] = (ViewGroup(),)) -> Self:
        """Returns a copy whose `views` are filled in if they are empty.

        Args:
            views: The view groups to fall back to. The default is two full-size views.
        """
        return self.model_copy(update={"views": self.views or views})

    def to_dict(self) -> dict[str, Any]:
        """Returns the content of the policy's file as JSON types. Fields that are None are omitted."""
        return self.model_dump(mode="json", exclude_none=True)

    def to_json(self) -> str:
        """Returns the policy as compact JSON on one line. Equal policies give equal text."""
        return json.dumps(self.to_dict(), separators=(",", ":"))

    def describe(self) -> str:
        """Returns the operators as readable text, such as "Rotate 15, Hue 0.1 (p = 0.8)"."""
        return ", ".join(map(_describe_operator, self.operators)) or "no operators"

    def _is_deterministic(self, operator: Operator) -> bool:
        spec = OPERATORS[operator.name]
        is_random = spec.draw == "chance" or spec.has_random_box or operator.probability != 1
        return self.has_fixed_sampling(operator) and not is_random


def _convert_to_tuple(probability: float | tuple[float, ...]) -> tuple[float, ...]:
    return probability if isinstance(probability, tuple) else (probability,)


def _describe_operator(operator: Operator) -> str:
    probabilities = _convert_to_tuple(operator.probability)
    suffix = "" if probabilities == (1,) else f" (p = {' / '.join(f'{value:g}' for value in probabilities)})"
    return f"{operator.name} {operator.intensity:.3g}{suffix}"
