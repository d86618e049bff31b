"""Helpers for tests that prepare data."""

import numpy as np
from PIL import Image

from viewsmith.configuration.config import Config
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.data.images import SPLITS
from viewsmith.data.prepare import prepare_dataset
from viewsmith.data.prepared import PreparedData
from viewsmith.data.sources import inspect_sources


def prepare_source(source, file_name="out.h5", **options):
    """Prepares `source` at 16 px into the `results` directory beside it. `options` go to DatasetConfig."""
    path = source.parent / "results" / file_name
    prepare_dataset(DatasetConfig(name="photos", path=str(source), image_size=16, **options), "unused", path)
    return PreparedData(path)


def compute_source_fingerprint(source):
    return inspect_sources(Config(datasets=[{"name": "photos", "path": str(source)}])).fingerprints["photos"]


def get_class_sizes(data):
    return {split: data.class_sizes[split].tolist() for split in SPLITS}


def generate_noise_image(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def generate_scene(seed):
    """Returns a smooth random Pillow image of 96 × 72 px."""
    image = Image.fromarray(generate_noise_image(9, 12, 3, seed=seed))
    return image.resize((96, 72), Image.Resampling.BICUBIC)
