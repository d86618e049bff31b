"""The conflict check, and the choice of a label-free metric that depends on it."""

import numpy as np
import pytest

from tests.support.datasets import generate_noise_image
from viewsmith.configuration.config import Config
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.configuration.search import ReducedConfig
from viewsmith.core.errors import UserError
from viewsmith.data.conflicts import check_conflicts
from viewsmith.data.images import Split
from viewsmith.data.prepare import prepare_dataset, reduce_dataset
from viewsmith.data.prepared import PreparedData
from viewsmith.experiments.context import open_stage_context


@pytest.fixture(scope="module")
def upright_images(prepared_data_path):
    return PreparedData(prepared_data_path).read_split("train").images


def rotate_randomly(images):
    generator = np.random.default_rng(0)
    return np.stack([np.rot90(image, generator.integers(4)) for image in images])


def compute_verdicts(images, groups=None):
    conflicts = check_conflicts(Split(images, np.zeros(len(images), int), groups=groups))
    return {name: conflict.verdict for name, conflict in conflicts.items()}


def prepare_full_and_reduced(images, directory):
    np.savez(directory / "images.npz", images=images)
    dataset = DatasetConfig(name="images", path=str(directory / "images.npz"), image_size=16)
    full_path, reduced_path = directory / "data/images.h5", directory / "reduced/images.h5"
    prepare_dataset(dataset, "unused", full_path)
    reduce_dataset(dataset, ReducedConfig(max_train_images=20), full_path, reduced_path)
    return full_path, reduced_path


def test_only_the_applied_transformation_is_reported_as_varying(upright_images):
    generator = np.random.default_rng(0)
    shifted_images = np.stack(
        [np.roll(image, generator.integers(16, size=2), (0, 1)) for image in upright_images]
    )
    assert set(compute_verdicts(upright_images).values()) == {"predictable"}
    expected = {"rotation": "varies", "translation": "predictable", "scale": "predictable"}
    assert compute_verdicts(rotate_randomly(upright_images)) == expected
    assert compute_verdicts(shifted_images)["translation"] == "varies"


def test_images_rotated_only_by_180_degrees_have_no_canonical_orientation(upright_images):
    images = np.concatenate([upright_images[::2], np.rot90(upright_images[1::2], 2, (1, 2))])
    assert compute_verdicts(np.random.default_rng(0).permutation(images))["rotation"] == "varies"


def test_images_sorted_by_class_keep_a_high_accuracy(prepared_data_path):
    train = PreparedData(prepared_data_path).read_split("train")
    subset = train.select_rows(np.isin(train.labels, [0, 1, 5, 8, 9]))
    assert check_conflicts(subset)["rotation"].accuracy > 70


def test_too_few_images_give_unclear_verdicts(upright_images):
    for images in (upright_images[:2], upright_images[::8]):
        assert set(compute_verdicts(images).values()) == {"unclear"}


def test_a_single_group_gives_unclear_verdicts(upright_images):
    assert set(compute_verdicts(upright_images[:10], np.zeros(10, int)).values()) == {"unclear"}


def test_duplicates_within_a_group_do_not_make_rotation_predictable():
    groups = np.tile(np.arange(50), 10)
    images = generate_noise_image(50, 16, 16, 3)[groups]
    assert compute_verdicts(images)["rotation"] == "predictable"
    assert compute_verdicts(images, groups)["rotation"] != "predictable"


@pytest.mark.parametrize(("has_labels", "expected_metric"), [(True, "linear"), (False, "rank")])
def test_rotation_is_not_the_metric_of_a_method_that_predicts_rotation(has_labels, expected_metric):
    config = Config(datasets=[{"name": "sample"}], methods=["rotation+scale"])
    assert config.adapt_to_labels(has_labels).fitness.resolve_metric(has_labels) == expected_metric


@pytest.mark.parametrize(
    ("transform", "expected_metric"), [(np.array, "rotation"), (rotate_randomly, "rank")]
)
def test_label_free_metric_is_rotation_only_with_a_canonical_orientation(
    upright_images, tmp_path, transform, expected_metric
):
    for path in prepare_full_and_reduced(transform(upright_images), tmp_path):
        with open_stage_context({}, path) as context:
            assert context.factory.fitness_scoring.metric == expected_metric
            assert context.factory.confirmation_scoring.metric == expected_metric


def test_rotation_metric_is_rejected_without_a_canonical_orientation(upright_images, tmp_path):
    path, _ = prepare_full_and_reduced(rotate_randomly(upright_images), tmp_path)
    with (
        open_stage_context({"fitness": {"metric": "rotation"}}, path) as context,
        pytest.raises(UserError, match="no clear upright"),
    ):
        _ = context.factory.fitness_scoring
