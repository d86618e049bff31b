"""Fixtures and settings that the whole test suite shares."""

import shutil
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image

from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.data.prepare import prepare_dataset
from viewsmith.experiments.context import open_stage_context

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
pytest.register_assert_rewrite("tests.support.workflows")


def pytest_collection_modifyitems(items):
    """Starts the slow workflow tests first, so that the xdist workers finish at about the same time."""
    items.sort(key=lambda item: item.path.parent.name != "workflow")


@pytest.fixture(scope="session")
def prepared_data_path(tmp_path_factory):
    """The path of a prepared dataset with 256 training images of 16 px."""
    data_path = tmp_path_factory.mktemp("prepared") / "sample.h5"
    prepare_dataset(DatasetConfig(name="sample", image_size=16, max_train_images=256), "unused", data_path)
    return data_path


@pytest.fixture
def make_context(prepared_data_path, tmp_path):
    """A function that opens a StageContext with the given trial settings and `tmp_path` for its results."""
    (tmp_path / "data").mkdir()
    data_path = shutil.copy(prepared_data_path, tmp_path / "data")
    default_settings = {"backbone": "tiny", "device": "cpu", "pretrain": {"epochs": 1}}
    with ExitStack() as stack:

        def open_context(cores=1, gpus=1, **overrides):
            context = open_stage_context(default_settings | overrides, data_path, cores, gpus)
            return stack.enter_context(context)

        yield open_context


@pytest.fixture
def make_image_directory(tmp_path):
    """A function that writes distinct random PNGs to `photos/`, given each subdirectory's image count."""
    generator = np.random.default_rng(0)
    image_directory = tmp_path / "photos"

    def write_images(image_counts):
        for subdirectory, image_count in image_counts.items():
            (image_directory / subdirectory).mkdir(parents=True)
            for index in range(image_count):
                pixels = generator.integers(0, 256, (16, 16, 3), np.uint8)
                Image.fromarray(pixels).save(image_directory / subdirectory / f"{index:03}.png")
        return image_directory

    return write_images
