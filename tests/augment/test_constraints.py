import pytest

from viewsmith.augment.constraints import get_allowed_range, remove_operator
from viewsmith.augment.recipes import build_default_policy
from viewsmith.configuration.constraints import Constraints


@pytest.mark.parametrize(
    ("configured_range", "expected"), [((0.8, 1.5), (1, 1.2)), ((0.5, 1.1), (1, 1.1)), ((1, 1.3), (1, 1.3))]
)
def test_range_of_a_two_sided_operator_bounds_both_directions(configured_range, expected):
    assert get_allowed_range("Color", Constraints(ranges={"Color": configured_range}), "random") == expected


def test_removing_the_crop_operator_disables_the_crops_of_swav_views():
    policy = remove_operator(build_default_policy("swav", 96), "RandomResizedCrop")
    assert {group.area for group in policy.views} == {(1, 1)}
