"""Applies the config's constraints (forbidden operators, pinned operators and ranges) to policies."""

from viewsmith.augment.policy import Policy
from viewsmith.configuration.constraints import Constraints
from viewsmith.core.catalog import OPERATORS
from viewsmith.core.policy import Operator, Sampling

CROP_OPERATOR = "RandomResizedCrop"


def get_allowed_range(name: str, constraints: Constraints, sampling: Sampling) -> tuple[float, float]:
    """Returns the lowest and highest intensity that the constraints allow for an operator.

    Args:
        name: The operator's name.
        constraints: The constraints. Their `forbid` list is not considered.
        sampling: The operator's sampling mode. Random sampling draws a two-sided operator's magnitudes on
            both sides of its neutral value, so the range shrinks until the mirrored values are allowed too.
    """
    spec = OPERATORS[name]
    if name in constraints.pin:
        return constraints.pin[name], constraints.pin[name]
    low, high = constraints.ranges.get(name, (spec.low, spec.high))
    if spec.draw != "two_sided" or sampling == "fixed":
        return low, high
    min_distance, max_distance = sorted(abs(bound - spec.neutral) for bound in (low, high))
    if low < spec.neutral < high:
        min_distance, max_distance = 0, min_distance
    return round(spec.neutral + min_distance, 6), round(spec.neutral + max_distance, 6)


def apply_constraints(policy: Policy, constraints: Constraints) -> Policy:
    """Removes forbidden operators, adds pinned ones, and clips intensities and crop areas to their ranges.

    Args:
        policy: The policy to constrain.
        constraints: The constraints to satisfy.

    Returns:
        The constrained copy of `policy`.
    """
    operators = {
        name: Operator(name=name, intensity=intensity) for name, intensity in constraints.pin.items()
    }
    for operator in policy.operators:
        if operator.name not in constraints.forbid:
            low, high = get_allowed_range(operator.name, constraints, operator.sampling or policy.sampling)
            operators[operator.name] = operator.with_intensity(min(max(operator.intensity, low), high))
    policy = policy.with_operators(operators.values(), policy.sampling)
    # View groups such as SwAV's crop without the operator, so its constraints apply to them too.
    min_area = (
        1.0
        if CROP_OPERATOR in constraints.forbid
        else get_allowed_range(CROP_OPERATOR, constraints, "random")[0]
    )
    views = tuple(
        group.model_copy(update={"area": tuple(max(area, min_area) for area in group.area)})
        for group in policy.views
    )
    return policy.model_copy(update={"views": views})


def remove_operator(policy: Policy, name: str) -> Policy:
    """Returns a copy of a policy without one operator.

    Args:
        policy: The policy to copy.
        name: The operator's name. Removing `RandomResizedCrop` also stops the view groups from cropping.
    """
    return apply_constraints(policy, Constraints(forbid=(name,)))
