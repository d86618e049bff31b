"""The catalog of augmentation operators, and limits on images. It does not import torch."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class OperatorSpec:
    """Describes an augmentation operator. `OPERATORS` holds one for each operator name.

    A policy gives an operator an *intensity*. From it, one *magnitude* is drawn for each image and view, and
    the operator's kernel applies the magnitudes to a batch.

    Attributes:
        kernel: The name of the function that applies the operator. For the stage "pixels" it is in
            `viewsmith.augment.pixels`, and for the stage "affine" in `viewsmith.augment.geometry`. It is also
            the operator's key in `viewsmith.augment.export.STATEMENTS`.
        low: The lowest intensity that a policy may set.
        high: The highest intensity that a policy may set.
        draw: How a magnitude is drawn. With "chance", the magnitude is 1 with the intensity as its
            probability, and otherwise 0. With "one_sided", it is uniform between `neutral` and the intensity.
            With "two_sided", that range is mirrored around `neutral`. Under fixed sampling, the last two
            always use the intensity itself.
        neutral: The magnitude at which the kernel leaves an image unchanged.
        stage: When the operator is applied. The crop comes first, then all affine operators in one
            resampling, and then the pixel operators in the order of `OPERATORS`.
        integer: Whether searches round the intensity to an integer.
        in_thesis: Whether the operator belongs to the search space `thesis`. The space `extended` contains
            all operators.
        has_random_box: Whether the operator draws a random box, so that views differ under fixed sampling.
        needs_rgb: Whether the operator is meaningful only for RGB images. For others it is forbidden.

    Examples:
        A gamma correction whose exponent is drawn from a range around 1, at most 0.5 to 1.5:

        ```python
        OPERATORS["Gamma"] = OperatorSpec("gamma", 0.5, 1.5, "two_sided", neutral=1, in_thesis=False)
        ```
    """

    kernel: str
    low: float
    high: float
    draw: Literal["chance", "one_sided", "two_sided"]
    neutral: float = 0
    stage: Literal["crop", "affine", "pixels"] = "pixels"
    integer: bool = False
    in_thesis: bool = True
    has_random_box: bool = False
    needs_rgb: bool = False

    def validate_intensity(self, name: str, intensity: float) -> None:
        """Checks that an intensity lies in the operator's range.

        Args:
            name: The operator's name, for the error message.
            intensity: The intensity to check.

        Raises:
            ValueError: If `intensity` is below `low` or above `high`.
        """
        if not self.low <= intensity <= self.high:
            raise ValueError(
                f"the intensity of {name} must lie between {self.low} and {self.high} (got {intensity:g})"
            )


# As a fraction of the image's area. Frames are stored at the resolution that such a crop needs.
MIN_CROP_AREA = 0.05

# Operators are applied in this order, whatever their order in a policy.
OPERATORS = {
    "RandomResizedCrop": OperatorSpec(
        "resize_crops", MIN_CROP_AREA, 1, "one_sided", 1, "crop", in_thesis=False, has_random_box=True
    ),
    "ShearX": OperatorSpec("build_x_shears", 0, 0.3, "two_sided", stage="affine"),
    "ShearY": OperatorSpec("build_y_shears", 0, 0.3, "two_sided", stage="affine"),
    "TranslateX": OperatorSpec("build_x_translations", 0, 14, "two_sided", stage="affine", integer=True),
    "TranslateY": OperatorSpec("build_y_translations", 0, 14, "two_sided", stage="affine", integer=True),
    "Rotate": OperatorSpec("build_rotations", -30, 30, "two_sided", stage="affine", integer=True),
    "Kaleidoscope": OperatorSpec("apply_kaleidoscope", 0, 1, "chance", in_thesis=False),
    "HorizontalFlip": OperatorSpec("apply_horizontal_flip", 0, 1, "chance"),
    "VerticalFlip": OperatorSpec("apply_vertical_flip", 0, 1, "chance"),
    "Rotate90": OperatorSpec("apply_right_angle_rotation", 0, 1, "chance", in_thesis=False),
    "Brightness": OperatorSpec("adjust_brightness", 0.1, 1.9, "two_sided", 1),
    "Contrast": OperatorSpec("adjust_contrast", 0.1, 1.9, "two_sided", 1),
    "Color": OperatorSpec("adjust_saturation", 0.1, 1.9, "two_sided", 1, needs_rgb=True),
    "Hue": OperatorSpec("adjust_hue", 0, 0.5, "two_sided", in_thesis=False, needs_rgb=True),
    "Sharpness": OperatorSpec("adjust_sharpness", 0.1, 1.9, "two_sided", 1),
    "Grayscale": OperatorSpec("convert_to_grayscale", 0, 1, "chance", in_thesis=False, needs_rgb=True),
    "GaussianBlur": OperatorSpec("apply_gaussian_blur", 0, 2, "one_sided", in_thesis=False),
    "Solarize": OperatorSpec("solarize_images", 0, 1, "one_sided", 1),
    "Erasing": OperatorSpec("erase_boxes", 0, 0.5, "one_sided", in_thesis=False, has_random_box=True),
}

# Magnitudes in pixels refer to an image of this size, and are scaled to the actual size.
REFERENCE_IMAGE_SIZE = 32
# The thesis backbone halves an image twice before its final pooling.
MIN_VIEW_SIZE = 4
# Maps and scans mark a missing pixel with one of these values, with NaN, or by exceeding ±MAX_PIXEL_VALUE.
NO_DATA_VALUES = (-9999, -32768)
MAX_PIXEL_VALUE = 1e30
# How far floats on the scale 0 to 1 may lie outside that range, as they do after bicubic resizing.
MAX_OVERSHOOT = 0.1


def list_operators(space: str) -> list[str]:
    """Lists the names of a search space's operators, in the order of application.

    Args:
        space: "thesis" or "extended".
    """
    return [name for name, spec in OPERATORS.items() if spec.in_thesis or space == "extended"]
