"""Prepares a dataset: reads its source, completes its splits and writes the prepared file."""

import logging
import pkgutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.configuration.search import ReducedConfig
from viewsmith.core.files import StrPath
from viewsmith.core.registry import DATASETS
from viewsmith.data.conflicts import describe_conflicts
from viewsmith.data.images import SPLITS, ImageSet, Split
from viewsmith.data.prepared import PreparedData, write_prepared_data
from viewsmith.data.readers.source_reader import read_source
from viewsmith.data.sources import list_source
from viewsmith.data.splitting.assignments import SplitAssignments
from viewsmith.data.splitting.splits import complete_splits
from viewsmith.data.splitting.subset import select_stratified_subset

log = logging.getLogger(__name__)

# An array file is read sequentially, so a sample is drawn from this many leading rows per sampled image.
ARRAY_ROWS_PER_SAMPLED_IMAGE = 128


def prepare_dataset(
    dataset: DatasetConfig, download_directory: StrPath, path: StrPath, cores: int = 1
) -> None:
    """Writes a dataset's prepared file, and logs its notes, split sizes and conflicts.

    Args:
        dataset: The dataset's entry in the config.
        download_directory: The directory that caches the archives of built-in datasets.
        path: Path of the prepared file. Temporary files and the split assignments go to its directory.
        cores: The number of cores for decoding and for the near-duplicate search.

    Raises:
        UserError: If the source cannot be downloaded or read, or has too few images to split.
    """
    output_directory = Path(path).parent
    output_directory.mkdir(parents=True, exist_ok=True)
    # The assignments are not a declared output, because Snakemake deletes those before it reruns a job.
    assignments = SplitAssignments(get_assignments_path(path) if dataset.source else None)
    with tempfile.TemporaryFile(dir=output_directory) as cache_file:
        if dataset.source:
            source = read_source(dataset, list_source(dataset), cache_file, cores)
        else:
            source = _load_built_in_dataset(dataset.name, download_directory)
        image_set = complete_splits(source, dataset, assignments, output_directory, cores)
        assignments.save_table()
        write_prepared_data(image_set, path, dataset.image_size)
    for note in image_set.notes:
        log.warning("%s", note)
    sizes = ", ".join(f"{len(split):,} {name}" for name, split in image_set.splits.items())
    log.info("Split into %s images.", sizes)
    log.info("%s", describe_conflicts(PreparedData(path).conflicts))


def get_assignments_path(prepared_path: StrPath) -> Path:
    """Returns the path of the table that stores a dataset's split assignments.

    Args:
        prepared_path: Path of the dataset's prepared file.
    """
    return Path(prepared_path).with_suffix(".splits.csv")


@contextmanager
def prepare_sample(
    dataset: DatasetConfig, download_directory: StrPath, image_count: int
) -> Iterator[PreparedData]:
    """Prepares a few evenly spaced training images, without decoding the whole source.

    Args:
        dataset: The dataset's entry in the config. Unreadable files are skipped whatever it says.
        download_directory: The directory that caches the archives of built-in datasets.
        image_count: The maximum number of images.

    Yields:
        A temporary prepared file that has the same images in all three splits.
    """
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile() as cache_file:
        if dataset.source:
            listing = list_source(dataset)
            entries = [entry for entry in listing.entries if entry.split == "train"]
            if dataset.source.is_dir():
                entries = entries[:: max(1, len(entries) // image_count)]
            else:
                entries = entries[: ARRAY_ROWS_PER_SAMPLED_IMAGE * image_count]
            lenient_dataset = dataset.model_copy(update={"unreadable": "skip"})
            source = read_source(lenient_dataset, replace(listing, entries=entries), cache_file)
        else:
            source = _load_built_in_dataset(dataset.name, download_directory)
        train = source.splits["train"]
        sample = train.select_rows(np.unique(np.linspace(0, len(train) - 1, image_count).astype(int)))
        path = Path(directory, "sample.h5")
        write_prepared_data(
            ImageSet([], dict.fromkeys(SPLITS, sample), conflicts={}), path, dataset.image_size
        )
        yield PreparedData(path)


def reduce_dataset(
    dataset: DatasetConfig, reduced: ReducedConfig, prepared_path: StrPath, path: StrPath
) -> None:
    """Writes a smaller copy of a prepared file for the search. Every image stays in its split.

    Args:
        dataset: The dataset's entry in the config, whose `split_seed` selects the subset.
        reduced: The maximum number of training images and the maximum image size.
        prepared_path: Path of the full prepared file.
        path: Path of the reduced file.

    Raises:
        UserError: If `reduced.max_train_images` is less than the number of classes.
    """
    data = PreparedData(prepared_path)
    splits = {name: data.map_split(name) for name in SPLITS}
    if reduced.max_train_images:
        splits["train"] = select_stratified_subset(splits["train"], reduced.max_train_images, dataset)
    image_set = ImageSet(data.classes, splits, normalization=data.normalization, conflicts=data.conflicts)
    image_size = min(reduced.image_size or data.image_size, data.image_size)
    write_prepared_data(image_set, path, image_size, real_size=data.image_size)


def _load_built_in_dataset(dataset_name: str, download_directory: StrPath) -> ImageSet:
    """Loads all splits into one array, and names each image by its index in its published split."""
    load_dataset = pkgutil.resolve_name(DATASETS[dataset_name])
    image_set: ImageSet = load_dataset(Path(download_directory).expanduser() / dataset_name)
    images = np.concatenate([split.images for split in image_set.splits.values()])
    splits, file_names = {}, list[str]()
    for name, split in image_set.splits.items():
        splits[name] = Split(images, split.labels, len(file_names) + np.arange(len(split)))
        file_names += (f"{name}[{index}]" for index in range(len(split)))
    return replace(image_set, splits=splits, file_names=file_names)
