"""Decides whether a confirmation had too little statistical power, and which config key would add power."""

from collections.abc import Mapping

from viewsmith.analysis.gains import compute_unit_margin, estimate_gain
from viewsmith.core.storage import Array

# A shorter pretraining rarely beats no pretraining. docs/measurements.md has the gains by step count.
MIN_STEP_COUNT = 300
# In percentage points. A null result must exclude a gain of this size, or have at most this margin of error.
MAX_MARGIN = 5


def find_limiting_config_key(
    scores_by_arm: Mapping[str, Array], arm: str, baseline_arm: str, split: str
) -> str | None:
    """Finds the config key to raise if a confidence interval is too wide to exclude a large gain.

    Args:
        scores_by_arm: One cell's unit scores of shape seeds × units, and any unit `weights`.
        arm: The arm under test.
        baseline_arm: The arm to compare it with.
        split: Name of the scored split.

    Returns:
        None if the interval's upper end or its half-width is at most MAX_MARGIN. Otherwise, the key of the
        split's size if the number of units alone causes a larger margin, or else that of the number of seeds.
    """
    comparison = scores_by_arm[arm], scores_by_arm[baseline_arm], scores_by_arm.get("weights")
    gain = estimate_gain(*comparison)
    if min(gain.ci_high, (gain.ci_high - gain.ci_low) / 2) <= MAX_MARGIN:
        return None
    return f"{split}_share" if compute_unit_margin(*comparison) > MAX_MARGIN else "confirm.seeds"
