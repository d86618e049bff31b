import json

import pytest

from viewsmith.augment.policy import Policy, load_policy, save_policy
from viewsmith.augment.recipes import RECIPES, build_default_policy
from viewsmith.core.errors import UserError
from viewsmith.core.policy import Operator


def build_policy(sampling, **intensities):
    operators = [Operator(name=name, intensity=value) for name, value in intensities.items()]
    return Policy(sampling=sampling, operators=operators)


def test_operator_order_does_not_affect_the_json():
    assert (
        build_policy("fixed", Rotate=5, Color=1.2).to_json()
        == build_policy("fixed", Color=1.2, Rotate=5).to_json()
    )


def test_sign_of_a_two_sided_intensity_matters_only_under_fixed_sampling():
    assert build_policy("random", Rotate=-5, Color=0.7) == build_policy("random", Rotate=5, Color=1.3)
    assert build_policy("fixed", Rotate=-5) != build_policy("fixed", Rotate=5)


@pytest.mark.parametrize("method", RECIPES)
@pytest.mark.parametrize("size", [32, 96])
def test_default_recipe_round_trips_through_a_file(method, size, tmp_path):
    save_policy(build_default_policy(method, size), tmp_path / "policy.json")
    assert load_policy(tmp_path / "policy.json") == build_default_policy(method, size)


def test_minimal_file_with_byte_order_mark_and_crlf_is_read(tmp_path):
    text = '{"format": 1, "sampling": "random",\r\n"operators": [{"name": "Rotate", "intensity": 15}]}'
    (tmp_path / "policy.json").write_text(text, encoding="utf-8-sig")
    assert load_policy(tmp_path / "policy.json") == build_policy("random", Rotate=15)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"operators": [{"name": "Rotat", "intensity": 1}]}, 'did you mean "Rotate"'),
        ({"operators": [{"name": "Rotate", "intensity": 99}]}, "between -30 and 30"),
        ({"operators": [{"name": "Rotate", "intensity": 1, "probability": 80}]}, "between 0 and 1"),
        ({"operators": [{"name": "Rotate", "intensity": 1}] * 2}, "Rotate is listed twice"),
        ({"operators": [{"name": "Rotate"}]}, "intensity: is missing"),
        ({"operators": [], "format": 2}, "reads format 1, not 2"),
    ],
)
def test_invalid_file_raises_an_error_that_names_the_cause(content, message, tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(content))
    with pytest.raises(UserError, match=message):
        load_policy(tmp_path / "policy.json")
