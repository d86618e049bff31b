"""The `constraints` section."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field, model_validator

from viewsmith.core.catalog import OPERATORS
from viewsmith.core.validation import StrictModel, build_choice_validator, validate_unique

OperatorName = Annotated[str, build_choice_validator(OPERATORS)]


class Constraints(StrictModel):
    """Limits on the operators of all policies. They apply to the default too, as it may be recommended."""

    forbid: tuple[OperatorName, ...] = ()
    """Operators that no policy may use, such as `[HorizontalFlip, Hue]`."""
    pin: dict[OperatorName, float] = Field(default={})
    """Operators that every policy uses at a given intensity, such as `{VerticalFlip: 0.5}`."""
    ranges: dict[OperatorName, tuple[float, float]] = Field(default={})
    """The lowest and highest intensity at which policies may use an operator, such as `{Rotate: [0, 10]}`."""

    @model_validator(mode="after")
    def _validate_intensities(self) -> Self:
        validate_unique([*self.forbid, *self.pin, *self.ranges])
        for name, (low, high) in self.ranges.items():
            if low >= high:
                raise ValueError(f"the range of {name} must be [lowest, highest]. For one value, use `pin`.")
            OPERATORS[name].validate_intensity(name, low)
            OPERATORS[name].validate_intensity(name, high)
        for name, intensity in self.pin.items():
            OPERATORS[name].validate_intensity(name, intensity)
        return self

    def adapt_to_channels(self, channel_count: int) -> "Constraints":
        """Returns constraints that also forbid the color operators, unless the images are RGB.

        Args:
            channel_count: The number of channels of the data set's images.
        """
        unsupported = [name for name, spec in OPERATORS.items() if spec.needs_rgb and channel_count != 3]
        return Constraints(
            forbid=tuple(dict.fromkeys([*self.forbid, *unsupported])),
            pin={name: intensity for name, intensity in self.pin.items() if name not in unsupported},
            ranges={name: bounds for name, bounds in self.ranges.items() if name not in unsupported},
        )

    def list_free_operators(self, operator_names: Iterable[str]) -> list[str]:
        """Lists the operators that are neither forbidden nor pinned.

        Args:
            operator_names: The operators of a search space.
        """
        return [name for name in operator_names if name not in (*self.forbid, *self.pin)]
