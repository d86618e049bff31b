import pytest

from viewsmith.core.errors import UserError
from viewsmith.experiments.policy_search.history import read_history


@pytest.mark.parametrize(("content", "expected_message"), [("", "is damaged"), ('{"format": 2}', "newer")])
def test_an_unreadable_history_file_raises_a_user_error(tmp_path, content, expected_message):
    (tmp_path / "history").mkdir()
    (tmp_path / "history/test.json").write_text(content)
    with pytest.raises(UserError, match=expected_message):
        read_history(tmp_path)
