import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms import functional as vision

from viewsmith.core.errors import UserError
from viewsmith.core.pretext_tasks import TASK_NAMES, TRANSFORMATIONS, PretextTask, get_pretext_task
from viewsmith.methods.prediction import apply_transformations

IMAGES = torch.rand(8, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def apply_with_conflict(transformation, added_count):
    task = PretextTask(added=added_count, crop="full").select_transformations(transformation)
    return apply_transformations(IMAGES, task)


def test_transformations_equal_those_of_torchvision():
    center_crops = vision.center_crop(IMAGES, 22)
    shifts = [(0, 5), (0, -5), (5, 0), (-5, 0), (5, 5), (-5, -5), (5, -5), (-5, 5)]
    expected = [
        *(vision.rotate(center_crops, angle) for angle in (0, 90, 180, 270)),
        *(vision.crop(IMAGES, 5 + y_shift, 5 + x_shift, 22, 22) for y_shift, x_shift in shifts),
        *(vision.resize(vision.center_crop(IMAGES, crop_size), 22) for crop_size in (18, 14)),
    ]
    torch.testing.assert_close(apply_transformations(IMAGES, PretextTask()), torch.cat(expected))
    rotated_images = apply_transformations(IMAGES, get_pretext_task("rotation"))
    torch.testing.assert_close(rotated_images[8:16], vision.rotate(IMAGES, 90))


@given(st.sampled_from(TASK_NAMES), st.integers(16, 70), st.sampled_from(["full", "center"]))
def test_all_transformations_of_a_task_give_distinct_images(name, image_size, crop):
    task = PretextTask(crop=crop).select_transformations(name)
    transformed_images = apply_transformations(torch.rand(1, 1, image_size, image_size), task)
    assert len(transformed_images.unique(dim=0)) == len(transformed_images) == task.transform_count


def test_a_conflict_applies_another_transformation_to_each_shard_of_the_batch():
    expected = [vision.rotate(shard, 90 * index) for index, shard in enumerate(IMAGES.split(2))]
    torch.testing.assert_close(apply_with_conflict("rotation", 3)[:8], torch.cat(expected))
    for transformation in TRANSFORMATIONS:
        # The second shard's untransformed images equal the result of the task's second transformation.
        reference = apply_with_conflict(transformation, 0)
        expected = torch.cat([reference[:4], reference[12:16]])
        torch.testing.assert_close(apply_with_conflict(transformation, 1)[:8], expected)


def test_a_task_with_an_empty_crop_is_a_user_error():
    with pytest.raises(UserError, match="16 px image"):
        PretextTask(zooms=5, zoom_step=4).list_transform_params(16)
