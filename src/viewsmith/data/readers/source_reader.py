"""Decodes all listed images of a directory or an array file."""

import math
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.core.catalog import MIN_CROP_AREA
from viewsmith.core.errors import UserError, join_truncated
from viewsmith.core.processes import open_parallel_map
from viewsmith.core.progress import Progress
from viewsmith.data.blocks import iterate_slices
from viewsmith.data.discovery.listing import ImageEntry, Listing
from viewsmith.data.images import SPLITS, UNLABELED, ImageSet, Split
from viewsmith.data.readers.arrays import decode_array_file
from viewsmith.data.readers.decoding import DecodedImage, decode_file
from viewsmith.data.readers.image_cache import DecodedImageCache

MIN_FILES_PER_TASK, MAX_FILES_PER_TASK = 8, 256
MAX_PIXELS_PER_TASK = 2**22
TASKS_PER_CORE = 16


def read_source(
    dataset: DatasetConfig, listing: Listing, cache_file: IO[bytes], core_count: int = 1
) -> ImageSet:
    """Decodes the listed images into a file.

    Args:
        dataset: A dataset that has a `path`.
        listing: The images to decode.
        cache_file: An empty file, open for reading and writing. It must stay open while the result is used.
        core_count: The number of processes that decode image files.

    Returns:
        The splits that the source defines. They share one `DecodedImageCache`.

    Raises:
        UserError: If an image is unreadable and `dataset.unreadable` is `stop`, if all images are unreadable,
            or if their formats are incompatible.
    """
    assert dataset.source, "A built-in dataset has its own loader."
    cache = DecodedImageCache(cache_file, dataset.image_size, dataset.source)
    entries, failures, transparent_count = [], [], 0
    progress = Progress()
    progress.set_remaining_work(len(listing.entries))
    for entry, result in zip(
        listing.entries, decode_entries(dataset, listing.entries, core_count), strict=True
    ):
        if isinstance(result, str):
            failures.append(f"{dataset.source}/{entry.name}: {result}")
        else:
            cache.append_image(result, entry.name)
            entries.append(entry)
            transparent_count += result.is_transparent
        progress.add_completed_work(1)
    if failures and (dataset.unreadable == "stop" or not entries):
        raise UserError(
            "\n  ".join(["These images cannot be read:", *failures])
            + f"\nRepair or remove {'it' if len(failures) == 1 else f'these {len(failures):,}'}, "
            "or set `unreadable: skip` for the dataset (`viewsmith init --skip-unreadable`)."
        )
    notes = list(listing.notes)
    if failures:
        notes.append(f"Skipped as unreadable ({len(failures):,}): {join_truncated(failures, '; ', 100)}.")
    if transparent_count:
        notes.append(
            f"Images with transparent pixels are composited on white: {transparent_count:,}. LightlyDataset "
            "would drop the transparency, so set `dataset.dataset.loader = PIL.Image.open`."
        )
    return ImageSet(
        listing.classes,
        _build_splits(entries, listing.classes, cache),
        notes,
        file_names=[entry.name for entry in entries],
        group_names=[entry.group for entry in entries],
    )


def decode_entries(
    dataset: DatasetConfig, entries: Sequence[ImageEntry], core_count: int
) -> Iterator[DecodedImage | str]:
    """Decodes images in the order of `entries`.

    Args:
        dataset: A dataset that has a `path`.
        entries: The images to decode. An array file is read sequentially, so its first `len(entries)` images
            are decoded.
        core_count: The number of processes that decode image files.

    Yields:
        Each decoded image, or the error message for an unreadable file.
    """
    assert dataset.source, "A built-in dataset has its own loader."
    if not dataset.source.is_dir():
        yield from islice(decode_array_file(dataset.source, dataset.image_size), len(entries))
        return
    files_per_task = min(
        max(MIN_FILES_PER_TASK, len(entries) // (TASKS_PER_CORE * core_count)),
        MAX_FILES_PER_TASK,
        math.ceil(MAX_PIXELS_PER_TASK * MIN_CROP_AREA / dataset.image_size**2),
    )
    names = [entry.name for entry in entries]
    tasks = [names[block] for block in iterate_slices(len(names), files_per_task)]
    with open_parallel_map(min(core_count, len(tasks)), __name__) as map_tasks:
        for results in map_tasks(partial(_decode_files, dataset.source, dataset.image_size), tasks):
            yield from results


def _decode_files(root: Path, image_size: int, names: list[str]) -> list[DecodedImage | str]:
    results: list[DecodedImage | str] = []
    with warnings.catch_warnings(action="ignore"):  # Decoders warn about damaged metadata, which is unused.
        for name in names:
            try:
                results.append(decode_file(f"{root}/{name}", image_size))
            except MemoryError:
                raise
            except Exception as error:  # Every decoder has its own exception types.
                results.append(getattr(error, "strerror", None) or str(error) or type(error).__name__)
    return results


def _build_splits(
    entries: Sequence[ImageEntry], classes: list[str], cache: DecodedImageCache
) -> dict[str, Split]:
    """Returns the nonempty splits, given one entry per row of `cache`."""
    index_by_class = {name: index for index, name in enumerate(classes)} | {"": UNLABELED}
    labels = np.array([index_by_class[entry.label] for entry in entries])
    groups = None
    if any(entry.group for entry in entries):
        # A group's ID is its first row. An image without a group forms its own.
        first_rows: dict[str | int, int] = {}
        groups = np.array(
            [first_rows.setdefault(entry.group or row, row) for row, entry in enumerate(entries)]
        )
    all_images = Split(cache, labels, groups=groups, originals=cache.finish_writing())
    split_ids = np.array([SPLITS.index(entry.split) for entry in entries], np.int8)
    return {
        name: all_images.select_rows(split_ids == split_id)
        for split_id, name in enumerate(SPLITS)
        if split_id in split_ids
    }
