"""The starting recipes of every strategy. Each makes a different assumption about the images."""

from viewsmith.augment.constraints import CROP_OPERATOR, apply_constraints
from viewsmith.augment.policy import Policy
from viewsmith.configuration.constraints import Constraints
from viewsmith.core.catalog import OPERATORS
from viewsmith.core.policy import Operator

COLOR_OPERATOR_NAMES = ("Color", "Hue", "Grayscale", "Solarize")
ORIENTATION_OPERATORS = (Operator(name="VerticalFlip", intensity=0.5), Operator(name="Rotate90", intensity=1))
# These compensate for the larger crops of the recipe "whole objects".
WHOLE_OBJECT_OPERATORS = (Operator(name="Rotate", intensity=12), Operator(name="Solarize", intensity=0.25))


def build_initial_policies(default_policy: Policy, constraints: Constraints) -> dict[str, Policy]:
    """Builds the starting recipes as variations of a method's default recipe.

    Args:
        default_policy: The method's default recipe, which already satisfies `constraints`.
        constraints: The constraints to apply to each variation.

    Returns:
        The policies by recipe name, with "default" first. Of recipes that the constraints make equal, only
        the first is included.
    """
    base = {
        operator.name: operator for operator in default_policy.operators if operator.name != CROP_OPERATOR
    }
    color_preserving = [operator for name, operator in base.items() if name not in COLOR_OPERATOR_NAMES]
    # As throughout the search space, an operator keeps the probabilities that the default recipe gives it.
    whole_object_operators = [
        base.get(operator.name, operator).with_intensity(operator.intensity)
        for operator in WHOLE_OBJECT_OPERATORS
    ]
    recipes = {
        "gentle": (0.35, list(map(_halve_intensity, base.values()))),
        "true colors": (0.2, color_preserving),
        "no upright": (0.2, [*base.values(), *ORIENTATION_OPERATORS]),
        "true colors, no upright": (0.2, [*color_preserving, *ORIENTATION_OPERATORS]),
        "whole objects": (0.7, [*base.values(), *whole_object_operators]),
        "textures": (1.0, [*color_preserving, Operator(name="Kaleidoscope", intensity=1)]),
    }
    name_by_policy = {default_policy: "default"}
    for name, (min_crop_area, operators) in recipes.items():
        operator_by_name = {operator.name: operator for operator in operators}
        # An area of 1 needs the operator only to override views that crop without it, as SwAV's do.
        if min_crop_area < 1 or default_policy.views[0].area[0] < 1:
            operator_by_name[CROP_OPERATOR] = Operator(name=CROP_OPERATOR, intensity=min_crop_area)
        policy = default_policy.with_operators(operator_by_name.values(), "random")
        name_by_policy.setdefault(apply_constraints(policy, constraints), name)
    return {name: policy for policy, name in name_by_policy.items()}


def _halve_intensity(operator: Operator) -> Operator:
    """Moves the intensity halfway to its neutral value. A horizontal flip keeps its probability."""
    if operator.name == "HorizontalFlip":
        return operator
    return operator.with_intensity((operator.intensity + OPERATORS[operator.name].neutral) / 2)
