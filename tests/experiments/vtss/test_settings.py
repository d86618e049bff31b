import pytest

from viewsmith.configuration.config import Config
from viewsmith.core.errors import UserError


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": ["translation+rotation"]}, "is unknown"),
        ({"studies": ["optimisers"]}, 'did you mean "optimizers"'),
        ({"vtss": {"zooms": 1}}, "adds 2 zooms, but `zooms` is 1"),
        ({"vtss": {"ablation_c": {"classes": [2, 2]}}}, "2 is listed twice"),
    ],
)
def test_invalid_settings_are_reported(settings, message):
    with pytest.raises(UserError, match=message):
        Config.parse({"datasets": [{"name": "sample"}]} | settings, "The config")
