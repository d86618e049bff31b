import pytest

from viewsmith.cli.study_sizing import MIN_TRIAL_COUNT, choose_study_size
from viewsmith.experiments.policy_search.analysis.power import MIN_STEP_COUNT


@pytest.mark.parametrize("train_size", [40, 1900, 50_000])
def test_a_small_budget_reduces_the_trial_count_before_the_step_count(train_size):
    def estimate_seconds(size):
        return 60 + size.image_count * (size.trial_count + (30 if size.has_extras else 18)) / 3000

    sizes = {
        minutes: choose_study_size(60 * minutes, train_size, estimate_seconds) for minutes in (1, 5, 12, 600)
    }
    for minutes, size in sizes.items():
        assert size.image_count / min(size.batch_size, train_size) >= MIN_STEP_COUNT
        assert (estimate_seconds(size) <= 60 * minutes) == (minutes > 1)
    assert (sizes[5].has_extras, sizes[5].trial_count) == (False, MIN_TRIAL_COUNT)
    assert (sizes[600].has_extras, sizes[600].batch_size) == (True, 128)
