"""Measures how strongly a policy applies each operator, on a scale that is common to all operators."""

import math
from collections.abc import Iterable

import numpy as np

from viewsmith.augment.constraints import CROP_OPERATOR
from viewsmith.augment.policy import Policy
from viewsmith.core.catalog import OPERATORS
from viewsmith.core.policy import Operator
from viewsmith.core.storage import Array


def compute_magnitudes(policies: Iterable[Policy]) -> Array:
    """Computes each operator's normalized intensity, weighted by its probability.

    Args:
        policies: The policies to measure.

    Returns:
        Policies × operators, in the order of `OPERATORS`. A value is 0 for an absent operator, about 1 at
        the operator's strongest, and negative for an intensity below the neutral one (except for the crop).
    """
    return np.array(list(map(_compute_policy_magnitudes, policies))).reshape(-1, len(OPERATORS))


def compute_strengths(policies: Iterable[Policy]) -> Array:
    """Computes the strength of each policy, which is the sum of its absolute magnitudes.

    Args:
        policies: The policies to measure.
    """
    return np.abs(compute_magnitudes(policies)).sum(axis=1)


def _compute_policy_magnitudes(policy: Policy) -> list[float]:
    # Without the crop operator, the first view group's own area range applies.
    min_area = policy.views[0].area[0] if policy.views else 1
    magnitudes = {CROP_OPERATOR: _compute_crop_magnitude(min_area)}
    magnitudes |= {operator.name: _compute_operator_magnitude(operator) for operator in policy.operators}
    return [magnitudes.get(name, 0.0) for name in OPERATORS]


def _compute_operator_magnitude(operator: Operator) -> float:
    spec = OPERATORS[operator.name]
    probability = (operator.get_view_probability(0) + operator.get_view_probability(1)) / 2
    if operator.name == CROP_OPERATOR:
        return _compute_crop_magnitude(operator.intensity) * probability
    deviation = (operator.intensity - spec.neutral) / max(spec.high - spec.neutral, spec.neutral - spec.low)
    return math.copysign(abs(deviation) ** 0.75, deviation) * probability


def _compute_crop_magnitude(min_area: float) -> float:
    """Uses a log scale, because halving the area has a similar effect at every size."""
    return math.log(min_area) / math.log(OPERATORS[CROP_OPERATOR].low) + 0.0  # + 0.0 turns -0.0 into 0.0
