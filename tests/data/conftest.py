import pytest

from viewsmith.data import prepared


@pytest.fixture
def skip_conflict_check(monkeypatch):
    """Saves the time of the conflict check, which affects no label, split or fingerprint."""
    monkeypatch.setattr(prepared, "check_conflicts", lambda train: {})
