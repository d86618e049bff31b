"""Simulates confirmations with a known gain, and measures false positive rates, coverage and power.

python -m benchmarks.false_alarms [RUNS]
"""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from benchmarks.harness import Row, print_table
from viewsmith.analysis.gains import ALPHA, estimate_gain
from viewsmith.core.sampling_units import average_by_unit, compute_unit_weights
from viewsmith.core.storage import Array

DEFAULT_RUN_COUNT = 10_000
ACCURACY = 0.6
MAX_DETECTABLE_GAIN = 35


class Scenario(NamedTuple):
    """A test split and the variance components of the latent score that decides if a prediction is correct.

    Attributes:
        group_sizes: The number of images in each group.
        image_fraction: The fraction of the variance that is common to one image in all runs.
        arm_group_fraction: The fraction that is common to a group's images under one arm.
        run_fraction: The fraction that is common to all images in one run.
        run_group_fraction: The fraction that is common to a group's images in one run. The remaining
            variance is independent for each image and run.
        has_duplicates: Whether the images of a group are identical.
        rare_group_count: The number of groups that form a rare class. If nonzero, accuracy is balanced.
        seed_count: The number of runs per arm.
    """

    group_sizes: list[int]
    image_fraction: float = 0.75
    arm_group_fraction: float = 0
    run_fraction: float = 0
    run_group_fraction: float = 0
    has_duplicates: bool = False
    rare_group_count: int = 0
    seed_count: int = 5


UNGROUPED, ONE_LARGE_GROUP = [1] * 700, [150] + [1] * 30
SCENARIOS = {
    "700 images, similar arms": Scenario(UNGROUPED, 0.85),
    "700 images, arms good at different images": Scenario(UNGROUPED, 0.75, 0.1),
    "the same with seed variance": Scenario(UNGROUPED, 0.75, 0.1, 0.002),
    "the same with 2 seeds": Scenario(UNGROUPED, 0.75, 0.1, 0.002, seed_count=2),
    "700 images, high seed variance": Scenario(UNGROUPED, 0.75, 0.1, 0.02),
    "3,000 images, seed variance": Scenario([1] * 3000, 0.75, 0.1, 0.0005),
    "a group of 150 and 30 single images": Scenario(ONE_LARGE_GROUP, run_group_fraction=0.05),
    "the same, arms differ by group": Scenario(ONE_LARGE_GROUP, 0.5, 0.3),
    "200 identical tiles and 300 single images": Scenario([200] + [1] * 300, 0.75, 0.1, has_duplicates=True),
    "40 groups of 200 / rank images": Scenario([200 // rank for rank in range(1, 41)], 0.5, 0.3),
    "10 groups of 40": Scenario([40] * 10, 0.75, 0.02),
    "3 groups of 100, 20 and 5": Scenario([100, 20, 5], 0.5, 0.3),
    "2 groups of 50": Scenario([50, 50], 0.5, 0.3),
    "6 images": Scenario([1] * 6, 0.3, 0.6),
    "balanced, a class of 1 in 200": Scenario([1] * 200, 0.5, 0.3, rare_group_count=1),
    "balanced, a class of 4 in 200": Scenario([1] * 200, 0.5, 0.3, rare_group_count=4),
    "balanced, a class of 20 in 200": Scenario([1] * 200, 0.5, 0.3, rare_group_count=20),
}


def draw_hits(scenario: Scenario, gain: float, random: np.random.Generator) -> Array:
    """Draws whether each prediction is correct, as booleans of shape (2 arms, seeds, images).

    Args:
        scenario: The groups and the sources of variance.
        gain: The true gain of the first arm, in points.
        random: The generator to draw from.
    """
    group_count = len(scenario.group_sizes)
    groups = np.repeat(np.arange(group_count), scenario.group_sizes)
    image_ids = groups if scenario.has_duplicates else np.arange(len(groups))
    effects = [
        (scenario.image_fraction, (1, 1), image_ids),
        (scenario.arm_group_fraction, (2, 1), groups),
        (scenario.run_fraction, (2, scenario.seed_count), np.zeros(1, int)),
        (scenario.run_group_fraction, (2, scenario.seed_count), groups),
    ]
    effects.append((1 - sum(fraction for fraction, *_ in effects), (2, scenario.seed_count), image_ids))
    latent_scores = sum(
        random.normal(0, fraction**0.5, (*shape, indices[-1] + 1))[..., indices]
        for fraction, shape, indices in effects
        if fraction
    )
    return latent_scores < ndtri([ACCURACY + gain / 100, ACCURACY])[:, None, None]


def simulate_confirmations(
    scenario: Scenario, gain: float, run_count: int, random: np.random.Generator
) -> pd.DataFrame:
    """Returns a row with the fields of `Gain` for each simulated confirmation.

    Args:
        scenario: The groups and the sources of variance.
        gain: The true gain, in points.
        run_count: The number of confirmations.
        random: The generator to draw from.
    """
    groups = np.repeat(np.arange(len(scenario.group_sizes)), scenario.group_sizes)
    sampling_units = {"groups": groups} if max(scenario.group_sizes) > 1 else {}
    if scenario.rare_group_count:
        labels = (groups < scenario.rare_group_count).astype(int)
        sampling_units |= {"weights": 1 / np.bincount(labels)[labels], "labels": labels}
    weights = compute_unit_weights(**sampling_units)
    return pd.DataFrame(
        estimate_gain(
            *(average_by_unit(hits, **sampling_units) for hits in draw_hits(scenario, gain, random)), weights
        )
        for _ in range(run_count)
    )


def _generate_rows(run_count: int) -> Iterator[Row]:
    random = np.random.default_rng(0)
    for name, scenario in SCENARIOS.items():
        null = simulate_confirmations(scenario, 0, run_count, random)
        detectable_gain = null["detectable_gain"].mean()
        gain = min(detectable_gain, MAX_DETECTABLE_GAIN)
        alternative = simulate_confirmations(scenario, gain, run_count // 2, random)
        is_missed = (alternative["ci_low"] > gain) | (alternative["ci_high"] < gain)
        is_detected = (alternative["p"] < ALPHA) & (alternative["gain"] > 0)
        power = f"{is_detected.mean():.0%}" if gain == detectable_gain else "–"
        rates = (null["p"] < ALPHA).mean(), is_missed.mean()
        yield [name, *(f"{rate:.1%}" for rate in rates), f"{detectable_gain:.1f}", power]


if __name__ == "__main__":
    header = "scenario | false positives | intervals that miss the true gain | `detectable_gain` | power"
    with threadpool_limits(1):
        print_table(header, _generate_rows(int(sys.argv[1]) if sys.argv[1:] else DEFAULT_RUN_COUNT))
