from datetime import UTC, datetime

import numpy as np

from tests.support.simulated_results import CELL
from viewsmith.experiments.policy_search.analysis.repeated_tests import compute_repeat_factor, count_attempts
from viewsmith.experiments.policy_search.history import ChampionTest


def build_record(key, dataset, fingerprint):
    return ChampionTest(
        **CELL._replace(dataset=dataset)._asdict(),
        key=key,
        tested=datetime.now(UTC),
        split="test",
        fingerprint=fingerprint,
        attempt=1,
        seeds=[0, 1],
        policy="{}",
        backbone="tiny",
        images_seen=1,
    )


def test_attempts_accumulate_across_edits_and_renames_of_a_dataset():
    history = [
        build_record("a", "photos", "original"),
        build_record("b", "photos", "edited"),
        build_record("c", "renamed", "edited"),
        build_record("d", "unrelated", "unrelated"),
        build_record("e", "renamed", "edited again"),
    ]
    assert count_attempts(history[-1:], history) == {history[-1].cell: 4}


def test_the_total_false_positive_rate_of_unlimited_attempts_is_below_alpha():
    factors = compute_repeat_factor(np.arange(1, 100_001))
    assert factors[:3].tolist() == [1, 3, 6]
    assert (0.05 / 2 / factors).sum() < 0.05
