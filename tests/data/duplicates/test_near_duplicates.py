"""Copies and bursts of one scene form a group, and look-alikes do not."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.spatial.distance import cdist

from tests.support.datasets import generate_noise_image, generate_scene, prepare_source
from viewsmith.data.built_in import SAMPLE_PATH
from viewsmith.data.duplicates.near_duplicates import THUMBNAIL_SIZE, group_near_duplicates

pytestmark = pytest.mark.usefixtures("skip_conflict_check")

SCENE_COUNT = 15


def add_noise(pixels, sigma, generator):
    return Image.fromarray((pixels + generator.normal(0, sigma, pixels.shape)).clip(0, 255).astype(np.uint8))


def simulate_frame(scene, generator):
    """Rotates and shifts the camera, changes the exposure, and adds noise."""
    left, top = generator.integers(3, 9, 2)
    frame = scene.rotate(generator.uniform(-2, 2), Image.Resampling.BICUBIC).crop(
        (left, top, left + 84, top + 60)
    )
    return add_noise(np.asarray(frame) * generator.uniform(0.8, 1.2), 4, generator)


def generate_bursts(scene_count, frame_count):
    generator = np.random.default_rng(0)
    scenes = map(generate_scene, range(scene_count))
    return [simulate_frame(scene, generator) for scene in scenes for _ in range(frame_count)]


def reencode_image(image, quality=40):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return Image.open(buffer)


def build_thumbnails(images):
    size = THUMBNAIL_SIZE, THUMBNAIL_SIZE
    return np.stack([np.atleast_3d(image.resize(size, Image.Resampling.BILINEAR)) for image in images])


def group_images(images, labels=None):
    return group_near_duplicates(build_thumbnails(images), labels=labels).tolist()


def build_expected_groups(scene_count, frame_count):
    return (frame_count * np.arange(scene_count)).repeat(frame_count).tolist()


def renumber_groups(groups):
    """Replaces each group ID by the group's first row index."""
    _, first_rows, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return first_rows[inverse]


EDITS = {
    "mirrored": ImageOps.mirror,
    "rotated": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "reduced": lambda image: image.resize((40, 30)),
    "stretched": lambda image: image.resize((200, 90)),
    "re-encoded": reencode_image,
    "gray": lambda image: image.convert("L").convert("RGB"),
    "cropped at the center": lambda image: image.crop((10, 7, 86, 65)),
    "cropped at a corner": lambda image: image.crop((0, 0, 80, 62)),
    "combined": lambda image: reencode_image(ImageOps.mirror(image.crop((9, 2, 92, 66))).resize((60, 48))),
}


@pytest.fixture(scope="module")
def fashion_thumbnails():
    with np.load(SAMPLE_PATH) as arrays:
        images = arrays["train_images"][::8, ..., 0]
    return build_thumbnails(map(Image.fromarray, images))


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_edited_copy_is_grouped_only_with_its_original(edit):
    images = [image for scene in map(generate_scene, range(SCENE_COUNT)) for image in (scene, edit(scene))]
    assert group_images(images) == build_expected_groups(SCENE_COUNT, 2)


@pytest.mark.parametrize(("scene_count", "frame_count"), [(1, 8), (15, 5), (12, 20)])
def test_each_burst_is_one_group(scene_count, frame_count):
    images = generate_bursts(scene_count, frame_count)
    assert group_images(images) == build_expected_groups(scene_count, frame_count)


@pytest.mark.parametrize(("scene_count", "frame_count"), [(10, 20), (6, 250)])
def test_burst_above_the_size_limit_is_a_group_if_its_class_has_several_bursts(scene_count, frame_count):
    images = generate_bursts(scene_count, frame_count)
    labels = np.arange(scene_count).repeat(frame_count) % 2
    assert group_images(images, labels) == build_expected_groups(scene_count, frame_count)


def test_class_of_one_long_burst_is_a_group_if_another_class_has_several():
    labels = np.array([0, 0, 1]).repeat(20)
    assert group_images(generate_bursts(3, 20), labels) == build_expected_groups(3, 20)


def test_two_bursts_of_a_scene_are_joined_although_all_first_candidates_are_internal():
    generator = np.random.default_rng(0)
    images = [
        add_noise(np.asarray(variant), 5, generator)
        for scene in (generate_scene(seed).resize((32, 32)) for seed in range(14))
        for variant in (scene, Image.blend(scene, ImageOps.flip(scene), 0.2))
        for _ in range(8)
    ]
    assert group_images(images) == build_expected_groups(14, 16)


@pytest.mark.parametrize("sigma", [5, 40])
def test_classes_of_one_pattern_plus_noise_are_not_groups(sigma):
    generator = np.random.default_rng(0)
    patterns = [generate_scene(seed).resize((32, 32)) for seed in range(10)]
    images = [add_noise(np.asarray(patterns[index % 10]), sigma, generator) for index in range(200)]
    labels_by_pattern, labels_across_patterns = np.arange(200) % 10, np.arange(200) // 100
    for labels in (None, labels_by_pattern, labels_across_patterns):
        assert group_images(images, labels) == list(range(200))


def test_look_alikes_stay_separate_while_their_mirrored_copies_are_grouped(fashion_thumbnails):
    image_count = len(fashion_thumbnails)
    groups = group_near_duplicates(np.concatenate([fashion_thumbnails, fashion_thumbnails[::10, :, ::-1]]))
    assert np.array_equal(groups[image_count:], groups[:image_count:10])
    sizes = np.bincount(groups[:image_count])
    assert sizes.max() <= 4 and (sizes == 1).sum() > 0.95 * image_count


def test_blank_images_are_not_grouped_and_do_not_affect_other_groups():
    generator = np.random.default_rng(0)
    constant_images = [Image.new("RGB", (32, 32), (level,) * 3) for level in range(0, 256, 15)]
    noisy_images = [add_noise(np.full((32, 32, 3), 128), 2, generator) for _ in range(20)]
    assert group_images(constant_images) == list(range(len(constant_images)))
    images = generate_bursts(5, 3) + constant_images + noisy_images
    assert group_images(images) == build_expected_groups(5, 3) + list(range(15, len(images)))


@pytest.mark.parametrize("image_count", [0, 1, 2])
def test_very_few_images_are_accepted(image_count):
    thumbnails = generate_noise_image(image_count, THUMBNAIL_SIZE, THUMBNAIL_SIZE, 1)
    assert group_near_duplicates(thumbnails).tolist() == list(range(image_count))


@pytest.fixture(scope="module")
def borderline_groups(fashion_thumbnails):
    """Enough thumbnails for a search tree, of which many pairs lie near the threshold, and their groups."""
    originals = fashion_thumbnails[:600]
    thumbnails = np.concatenate([originals, np.roll(originals, (4, 4), axis=(1, 2))])
    groups = group_near_duplicates(thumbnails)
    assert 0.1 < np.mean(groups[:600] == groups[600:]) < 0.9
    return thumbnails, groups


def test_groups_do_not_depend_on_input_order_or_thread_count(borderline_groups):
    thumbnails, expected = borderline_groups
    order = np.random.default_rng(0).permutation(len(thumbnails))
    groups = group_near_duplicates(thumbnails[order], thread_count=3)
    assert np.array_equal(renumber_groups(groups[np.argsort(order)]), expected)


def test_deleting_images_changes_few_other_groups(borderline_groups):
    thumbnails, groups = borderline_groups
    assert (group_near_duplicates(thumbnails[3:]) != renumber_groups(groups[3:])).sum() <= 3


def test_nearest_neighbors_cannot_predict_random_scene_labels(tmp_path):
    scene_count, class_count = 80, 5
    edits = [EDITS[name] for name in ("mirrored", "reduced", "re-encoded", "cropped at the center")]
    images = generate_bursts(scene_count // 2, 4)
    images += [edit(generate_scene(seed)) for seed in range(scene_count // 2, scene_count) for edit in edits]
    labels = np.random.default_rng(0).permutation(scene_count).repeat(4) % class_count
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (directory := tmp_path / f"photos/{label}").mkdir(parents=True, exist_ok=True)
        image.save(directory / f"{index}.bmp")

    def measure_accuracy(near_duplicates):
        data = prepare_source(tmp_path / "photos", f"{near_duplicates}.h5", near_duplicates=near_duplicates)
        train, test = data.read_split("train"), data.read_split("test")
        train_pixels, test_pixels = (split.images.reshape(len(split), -1) for split in (train, test))
        nearest_indices = cdist(test_pixels, train_pixels, "correlation").argmin(axis=1)
        return np.mean(train.labels[nearest_indices] == test.labels)

    assert measure_accuracy("ignore") > 0.6
    assert measure_accuracy("group") < 0.4  # The chance level is 0.2, on about 15 test scenes.
