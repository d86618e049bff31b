"""Generates the torchvision source code of a policy. `Policy.transform` runs the same source."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

from viewsmith.core.catalog import (
    MAX_PIXEL_VALUE,
    MIN_CROP_AREA,
    MIN_VIEW_SIZE,
    NO_DATA_VALUES,
    OPERATORS,
    REFERENCE_IMAGE_SIZE,
)
from viewsmith.core.policy import Operator, PolicySpec, ViewGroup
from viewsmith.core.templating import create_template_environment

if TYPE_CHECKING:
    from torch import Tensor

STATEMENTS = {
    "apply_kaleidoscope": "apply_kaleidoscope(image, view_size, rng)",
    "apply_horizontal_flip": "F.horizontal_flip(image)",
    "apply_vertical_flip": "F.vertical_flip(image)",
    "apply_right_angle_rotation": "F.rotate(image, 90 * rng.randrange(4))",
    "adjust_brightness": "F.adjust_brightness(image, {amount})",
    "adjust_contrast": "F.adjust_contrast(image, {amount})",
    "adjust_saturation": "F.adjust_saturation(image, {amount})",
    "adjust_hue": "F.adjust_hue(image, {amount})",
    "adjust_sharpness": "F.adjust_sharpness(image, {amount})",
    "convert_to_grayscale": "F.rgb_to_grayscale(image, 3)",
    "apply_gaussian_blur": f"blur_image(image, {{amount}} * view_size / {REFERENCE_IMAGE_SIZE})",
    "solarize_images": "F.solarize(image, {max_value} * {amount})",
    "erase_boxes": "erase_box(image, {amount})",
}
"""The exported Python expression of each pixel operator, by `OperatorSpec.kernel`.

An expression evaluates to the changed `image`, which is a Pillow image or a tensor. It may use `F`
(`torchvision.transforms.v2.functional`), `view_size` and `rng` (a `random.Random`). `{amount}` is replaced by
the magnitude, and `{max_value}` by the value of a white pixel.
"""
# The parameter of the template's `warp_image` for each affine operator.
WARP_PARAMETERS = {
    "ShearX": "shear_x",
    "ShearY": "shear_y",
    "TranslateX": "translate_x",
    "TranslateY": "translate_y",
    "Rotate": "degrees",
}


class ExportedTransform:
    """Runs exported source code. It pickles as text, so it works with any start method of a DataLoader."""

    def __init__(self, source: str) -> None:
        """Stores the source code, which is compiled at the first call.

        Args:
            source: The result of `export_source`.
        """
        self.source = source

    def __call__(self, image: Any) -> "list[Tensor]":
        """Returns the normalized views of one image.

        Args:
            image: A Pillow image or an array, as described in `Policy.transform`.
        """
        return _compile_transform(self.source)(image)


@lru_cache
def _compile_transform(source: str) -> Callable[[Any], "list[Tensor]"]:
    namespace: dict[str, Any] = {}
    # Of a policy file, the source contains only numbers and validated operator names.
    exec(compile(source, "<viewsmith policy>", "exec"), namespace)
    return namespace["transform"]


def export_source(policy: PolicySpec, size: int) -> str:
    """Generates a Python module that applies a policy without importing viewsmith.

    Args:
        policy: The policy. Without `views`, it gets two full-size views.
        size: The default edge length of a full-size view, in pixels.

    Returns:
        The source code, which defines `transform(image, size)`.

    Raises:
        ValueError: If `size` is not an integer of at least `MIN_VIEW_SIZE`.
    """
    if size != int(size) or size < MIN_VIEW_SIZE:
        raise ValueError(f"The size must be a whole number of at least {MIN_VIEW_SIZE} pixels (got {size}).")
    policy = policy.with_views()
    # Pillow's operators support only 8-bit gray and RGB images.
    uses_tensors = bool(policy.normalization.low) or policy.normalization.channels != 3
    # Views with the same statements share one function.
    name_by_body: dict[tuple[str, ...], str] = {}
    view_function_names = []
    for view_index, group in enumerate(policy.group_by_view):
        body = tuple(_generate_view_body(policy, group, view_index, max_value=1 if uses_tensors else 255))
        view_function_names.append(name_by_body.setdefault(body, f"generate_view_{len(name_by_body) + 1}"))
    template = create_template_environment().get_template("transform.py.jinja")
    return template.render(
        description=policy.describe(),
        size=int(size),
        normalization=policy.normalization,
        no_data_values=list(NO_DATA_VALUES),
        min_crop_area=MIN_CROP_AREA,
        max_pixel_value=MAX_PIXEL_VALUE,
        uses_tensors=uses_tensors,
        name_by_body=name_by_body,
        view_function_names=view_function_names,
        is_called=lambda name: any(f"{name}(" in line for body in name_by_body for line in body),
    )


def _generate_view_body(
    policy: PolicySpec, group: ViewGroup, view_index: int, max_value: int
) -> Iterator[str]:
    """Yields the lines of the function that generates one view."""
    operators = [operator for operator in policy.operators if _has_effect(policy, operator, view_index)]
    crop_operators, affine_operators, pixel_operators = (
        [operator for operator in operators if OPERATORS[operator.name].stage == stage]
        for stage in ("crop", "affine", "pixels")
    )
    probability_groups = dict.fromkeys(operator.coin for operator in operators if operator.coin)
    variable_by_group = {name: f"group_draw_{number}" for number, name in enumerate(probability_groups, 1)}

    def format_condition(operator: Operator) -> str:
        """Formats the condition for applying an operator, which is empty if it is always applied."""
        terms = []
        if (probability := operator.get_view_probability(view_index)) < 1:
            terms.append(f"{variable_by_group.get(operator.coin or '', 'rng.random()')} < {probability!r}")
        if OPERATORS[operator.name].draw == "chance" and operator.intensity < 1:
            terms.append(f"rng.random() < {operator.intensity!r}")
        return " and ".join(terms)

    def format_conditional(operator: Operator, value: object, fallback: object) -> str:
        condition = format_condition(operator)
        return f"{value} if {condition} else {fallback}" if condition else str(value)

    view_size = "size" if group.size == 1 else f"max({MIN_VIEW_SIZE}, round({group.size!r} * size))"
    yield f"view_size = {view_size}"
    yield from (f"{variable} = rng.random()" for variable in variable_by_group.values())

    area_range = str(group.area)
    for operator in crop_operators if view_index < policy.views[0].count else ():
        max_area = operator.intensity if policy.has_fixed_sampling(operator) else 1.0
        area_range = format_conditional(operator, (operator.intensity, max_area), area_range)
    yield f"image = crop_image(image, view_size, {area_range}, rng)"

    if affine_operators:
        yield from ("image = warp_image(", "    image,", "    view_size,")
        for operator in affine_operators:
            magnitude = format_conditional(operator, _format_magnitude(policy, operator), 0)
            yield f"    {WARP_PARAMETERS[operator.name]}={magnitude},"
        yield ")"

    for condition, consecutive_operators in groupby(pixel_operators, format_condition):
        for index, operator in enumerate(consecutive_operators):
            # A condition that draws a random number must be evaluated for each operator separately.
            if condition and (index == 0 or "rng." in condition):
                yield f"if {condition}:"
            statement = STATEMENTS[OPERATORS[operator.name].kernel]
            expression = statement.format(amount=_format_magnitude(policy, operator), max_value=max_value)
            yield f"    image = {expression}" if condition else f"image = {expression}"


def _has_effect(policy: PolicySpec, operator: Operator, view_index: int) -> bool:
    spec = OPERATORS[operator.name]
    return (
        operator.get_view_probability(view_index) > 0
        # A neutral crop still overrides the view group's area range.
        and (spec.stage == "crop" or operator.intensity != spec.neutral)
        and (policy.normalization.channels == 3 or not spec.needs_rgb)
    )


def _format_magnitude(policy: PolicySpec, operator: Operator) -> str:
    spec = OPERATORS[operator.name]
    if policy.has_fixed_sampling(operator):
        return repr(operator.intensity)
    opposite_bound = 2 * spec.neutral - operator.intensity if spec.draw == "two_sided" else spec.neutral
    low, high = sorted((round(opposite_bound, 6), operator.intensity))
    return f"rng.uniform({low:g}, {high:g})"
