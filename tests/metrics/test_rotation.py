import numpy as np
import pytest

from tests.support.trials import build_policy_trial, open_context_with_splits, train_trials
from viewsmith.core.trial import Scoring
from viewsmith.data.images import SPLITS, UNLABELED, Split
from viewsmith.data.prepared import PreparedData


@pytest.mark.parametrize(("orientation_count", "low", "high"), [(1, 70, 100), (4, 19, 31)])
def test_rotation_is_predictable_only_with_a_canonical_orientation(
    prepared_data_path, tmp_path, orientation_count, low, high
):
    splits = {}
    for name in SPLITS:
        images = PreparedData(prepared_data_path).read_split(name).images
        quarter_turns = np.random.default_rng(0).integers(0, orientation_count, len(images))
        splits[name] = Split(
            np.stack(list(map(np.rot90, images, quarter_turns))), np.full(len(images), UNLABELED)
        )
    with open_context_with_splits(tmp_path, splits, []) as context:
        trial = build_policy_trial(context, None, scoring=Scoring(metric="rotation", split="validation"))
        assert low < train_trials(context, trial)[0].accuracy < high
