"""Views are cropped from the whole original image, and are as sharp as lightly's."""

import h5py
import numpy as np
import pytest
import torch
from lightly.transforms import SimCLRTransform
from PIL import Image
from scipy import ndimage

from tests.support.datasets import generate_noise_image, prepare_source
from tests.support.trials import CELL, train_trials
from viewsmith.augment.policy import Policy
from viewsmith.augment.recipes import build_default_policy
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.configuration.search import ReducedConfig
from viewsmith.core.policy import Normalization, Operator, ViewGroup
from viewsmith.data.prepare import prepare_dataset, reduce_dataset
from viewsmith.data.prepared import PreparedData
from viewsmith.experiments.context import open_stage_context
from viewsmith.training.pretraining import _iterate_view_batches

pytestmark = pytest.mark.usefixtures("skip_conflict_check")

SETTINGS = {"backbone": "tiny", "device": "cpu", "pretrain": {"images": 512}}


def write_images(directory, images):
    for index, pixels in enumerate(images):
        (directory / f"photos/{index % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(directory / f"photos/{index % 2}/{index:03}.png", compress_level=0)
    return directory / "photos"


def draw_training_views(path, policy):
    with open_stage_context(SETTINGS, path) as context:
        pretraining = context.factory.build_trial(
            CELL, policy, 0, context.factory.fitness_scoring
        ).pretraining
        batches = _iterate_view_batches(
            pretraining.policy, pretraining, context.trainer.get_loader("train"), 0, 0
        )
        return torch.cat([view for views in batches for view in views])


def draw_transform_views(transform, paths):
    torch.manual_seed(0)
    images = [Image.open(path).convert("RGB") for path in paths]
    return torch.stack([view for index in range(400) for view in transform(images[index % len(images)])])


def measure_detail(views):
    return np.abs(ndimage.laplace(views.numpy(), axes=(2, 3))).mean()


def generate_texture(height, width, seed):
    """Returns noise that has detail at every scale, as a photo does."""
    noises = (generate_noise_image(height // step, width // step, 3, seed=seed) for step in (2, 4, 8, 16))
    octaves = [np.asarray(Image.fromarray(noise).resize((width, height))) for noise in noises]
    return np.mean(octaves, axis=0).astype(np.uint8)


@pytest.mark.parametrize("shapes", [[(48, 64)], [(160, 240), (240, 160), (40, 40)]])
def test_views_are_as_sharp_as_lightly_views_of_the_original_files(tmp_path, shapes):
    directory = write_images(
        tmp_path, (generate_texture(*shapes[seed % len(shapes)], seed) for seed in range(18))
    )
    data, policy = prepare_source(directory, "data/photos.h5"), build_default_policy("simclr", 16)
    paths = [directory / name for name in data.read_names("train")]
    expected = measure_detail(
        draw_transform_views(SimCLRTransform(16, cj_strength=0.5, gaussian_blur=0), paths)
    )
    training_views = draw_training_views(tmp_path / "results/data/photos.h5", policy)
    assert measure_detail(training_views) == pytest.approx(expected, rel=0.06)
    assert measure_detail(draw_transform_views(policy.transform(16), paths)) == pytest.approx(
        expected, rel=0.06
    )


@pytest.fixture(scope="module")
def wide_dataset(tmp_path_factory):
    """The directory and prepared path of 160 × 64 px images whose class shows in the outer 20 columns."""
    images = generate_noise_image(60, 64, 160, 3) // 4 + 96
    for index, image in enumerate(images):
        image[:, np.r_[:20, 140:160], index % 2] += 96
    directory = write_images(tmp_path_factory.mktemp("wide_dataset"), images)
    prepare_source(directory, "data/photos.h5")
    return directory, directory.parent / "results/data/photos.h5"


def test_probe_input_includes_the_borders_of_a_wide_image(wide_dataset):
    with open_stage_context(SETTINGS, wide_dataset[1]) as context:
        trial = context.factory.build_trial(CELL, None, 0, context.factory.confirmation_scoring)
        assert train_trials(context, trial)[0].accuracy == 100


@pytest.mark.parametrize("area", [0.08, 0.9, 1])
def test_training_exported_and_batched_views_include_the_borders_of_a_wide_image(wide_dataset, area):
    directory, path = wide_dataset
    policy = Policy(operators=[Operator(name="RandomResizedCrop", intensity=area)], views=[ViewGroup()])
    paths, normalization = sorted(directory.glob("*/*")), Normalization()
    batch = torch.tensor(np.stack([Image.open(path) for path in paths * 8])).permute(0, 3, 1, 2)
    bright_view_fractions = []
    for views in (
        draw_training_views(path, policy),
        draw_transform_views(policy.transform(16), paths),
        policy.batched(16)(batch)[0],
    ):
        values = (
            views * torch.tensor(normalization.std)[:, None, None]
            + torch.tensor(normalization.mean)[:, None, None]
        )
        bright_view_fractions.append((values.amax(dim=(1, 2, 3)) > 0.75).float().mean().item())
    assert min(bright_view_fractions) > 0.25 and np.ptp(bright_view_fractions) < 0.1


def test_frames_are_no_larger_than_the_smallest_crop_needs(tmp_path):
    shapes = [(300, 400)] * 29 + [(20, 3000)] * 2 + [(10, 12)] * 3
    directory = write_images(
        tmp_path, (generate_noise_image(*shape, 3, seed=seed) for seed, shape in enumerate(shapes))
    )
    data = prepare_source(directory, "data/photos.h5")
    shape_by_original = {tuple(original): tuple(stored) for stored, original in data.frame_shapes.tolist()}
    assert shape_by_original[300, 400] == (62, 83) and shape_by_original[10, 12] == (10, 12)
    assert pytest.approx(16 * 16, rel=0.01) == 0.05 * 62 * 83
    assert data.locate_images("train", "frames").shape[1:] == (3, 62, 83)


def test_reduced_data_has_frames_for_its_own_size(wide_dataset, tmp_path):
    dataset = DatasetConfig(name="photos", path=str(wide_dataset[0]))
    reduce_dataset(dataset, ReducedConfig(max_train_images=10), wide_dataset[1], tmp_path / "reduced.h5")
    full, reduced = (
        PreparedData(path).map_split("train") for path in (wide_dataset[1], tmp_path / "reduced.h5")
    )
    frames = {frame.tobytes() for frame in reduced.iterate_frames()}
    assert len(frames) == 10 and frames < {frame.tobytes() for frame in full.iterate_frames()}
    assert (reduced.get_original_shapes() == (64, 160)).all()


def test_prepared_file_as_a_source_keeps_its_frames(wide_dataset, tmp_path):
    source = PreparedData(wide_dataset[1])
    prepare_dataset(
        DatasetConfig(name="copy", path=str(wide_dataset[1]), image_size=16), "", tmp_path / "copy.h5"
    )
    copy = PreparedData(tmp_path / "copy.h5")
    assert np.array_equal(copy.frame_shapes, source.frame_shapes)
    actual, expected = (
        {frame.tobytes() for frame in data.locate_images("train", "frames").open_memory_map()}
        for data in (copy, source)
    )
    assert actual == expected


def test_prepared_color_file_as_a_source_keeps_the_frames_of_gray_images(tmp_path):
    images = [generate_noise_image(20, 24, 1 + 2 * (seed % 3 > 0), seed=seed).squeeze() for seed in range(30)]
    prepare_source(write_images(tmp_path, images), near_duplicates="ignore")
    source_path = (tmp_path / "results/out.h5").rename(tmp_path / "source.h5")
    actual, expected = (
        {frame.tobytes() for frame in data.map_split("train").iterate_frames()}
        for data in (prepare_source(source_path, near_duplicates="ignore"), PreparedData(source_path))
    )
    assert actual == expected


def test_prepared_file_without_frames_and_names_yields_training_views(wide_dataset, tmp_path):
    (tmp_path / "data").mkdir()
    with h5py.File(wide_dataset[1]) as source, h5py.File(tmp_path / "data/old.h5", "w") as file:
        file.attrs.update(source.attrs)
        for key in source:
            source.copy(key, file)
        del file["train/frames"], file["train/frame_shapes"], file["train/file_names"]
    views = draw_training_views(tmp_path / "data/old.h5", build_default_policy("simclr", 16))
    assert views.shape == (1024, 3, 16, 16)
    assert set(PreparedData(tmp_path / "data/old.h5").read_names("train")) == {""}
