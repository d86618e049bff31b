import shutil

import pytest

from tests.support.trials import build_default_trial, build_policy_trial, record_pretrainings
from viewsmith.core.errors import UserError


def test_a_trial_runs_once_across_jobs_and_scorings_share_a_pretraining(make_context, monkeypatch):
    context, pretrainings = make_context(), record_pretrainings(monkeypatch)
    scorings = map(context.factory.build_held_out_scoring, (0, 1, 0))
    trials = [build_default_trial(context, scoring=scoring) for scoring in scorings]
    assert context.run_trials(trials) == make_context().run_trials(trials)
    assert len(pretrainings) == 1


def test_a_deleted_journal_is_a_user_error_instead_of_an_infinite_loop(make_context, tmp_path):
    context = make_context()
    context.run_trials([build_policy_trial(context, None, seed=seed) for seed in (0, 1)])
    shutil.rmtree(tmp_path / "journal")
    with pytest.raises(UserError, match="was changed while this job wrote to it"):
        context.run_trials([build_policy_trial(context, None, seed=2)])
