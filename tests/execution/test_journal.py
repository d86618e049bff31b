from tests.support.trials import build_default_trial
from viewsmith.core.trial import Outcome
from viewsmith.execution.journal import Journal


def test_the_earliest_readable_outcome_of_a_trial_is_returned(make_context, tmp_path):
    trial, journal_directory = build_default_trial(make_context()), tmp_path / "journal"
    for accuracy in range(8):
        outcome = Outcome(accuracy=accuracy, status="ok", images_seen=1, seconds=1)
        Journal(journal_directory).append_outcome(trial, outcome)
        if accuracy == 0:
            (path,) = journal_directory.iterdir()
            path.write_bytes(path.read_bytes()[:100] + b"\n")
    journal = Journal(journal_directory)
    journal.update_index()
    assert journal.get_outcome(trial).accuracy == 1
