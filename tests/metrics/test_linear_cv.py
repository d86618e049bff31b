import numpy as np

from tests.support.datasets import generate_noise_image
from tests.support.trials import build_policy_trial, open_context_with_splits, train_trials
from viewsmith.data.images import SPLITS, Split
from viewsmith.metrics import linear_cv


def test_cross_validation_leaves_out_whole_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(linear_cv, "BLOCK_ROW_COUNT", 50)
    # A group consists of four copies of one noise image, so only a leak can predict its label.
    groups = np.random.default_rng(0).permutation(np.arange(240) // 4)
    accuracies = {}
    for case, stored_groups in {"ungrouped": None, "grouped": groups}.items():
        splits = {
            name: Split(
                generate_noise_image(60, 16, 16, 3, seed=seed)[groups], groups % 2, None, stored_groups
            )
            for seed, name in enumerate(SPLITS)
        }
        with open_context_with_splits(tmp_path / case, splits, ["even", "odd"]) as context:
            trial = build_policy_trial(context, None)
            assert trial.scoring.metric == "linear_cv"
            accuracies[case] = train_trials(context, trial)[0].accuracy
            unit_arrays = context.describe_units(trial.scoring)
    assert accuracies["ungrouped"] > 90 and accuracies["grouped"] < 62
    assert np.bincount(unit_arrays["groups"]).max() == 4 and len(unit_arrays["groups"]) == 480
