"""Lists and validates the datasets of a config before any job runs. No image is decoded."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from viewsmith.configuration.config import Config
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.core.errors import UserError
from viewsmith.data.discovery.directories import list_directory
from viewsmith.data.discovery.listing import Listing
from viewsmith.data.sizes import SplitSizes, estimate_split_sizes


class SourceInfo(NamedTuple):
    """What the workflow knows about its datasets before they are prepared.

    Attributes:
        fingerprints: By dataset name, a string that changes when an image or a label is added, removed, moved
            or rewritten. It is empty for a built-in dataset.
        has_labels: Whether the datasets have labels. Either all have or none has.
        sizes: The estimated split sizes by dataset name.
    """

    fingerprints: dict[str, str]
    has_labels: bool
    sizes: dict[str, SplitSizes]


def list_source(dataset: DatasetConfig) -> Listing:
    """Lists the images of a directory or an array file.

    Args:
        dataset: A dataset that has a `path`.

    Raises:
        UserError: If the path does not exist, or its layout or labels are invalid.
    """
    assert dataset.source, "A built-in dataset has no listing."
    if dataset.source.is_dir():
        return list_directory(dataset.source, dataset)
    if not dataset.source.exists():
        raise UserError(
            f"The data {dataset.source} does not exist (looked for {dataset.source.absolute()}). "
            "Correct `path` in the config; a relative path starts at the working directory."
        )
    # Imported here because NumPy and h5py would slow down every dry run.
    from viewsmith.data.readers.arrays import list_array_file

    return list_array_file(dataset.source, dataset)


def inspect_sources(config: Config) -> SourceInfo:
    """Lists every dataset, and checks that the config's metric suits its labels.

    Args:
        config: The study's config.

    Returns:
        The datasets' fingerprints and estimated sizes, and whether they have labels.

    Raises:
        UserError: If a source is invalid, only some datasets have labels, or the metric needs missing ones.
    """
    fingerprints, sizes = {}, {}
    for dataset in config.datasets:
        listing = list_source(dataset) if dataset.source else None
        fingerprints[dataset.name] = (
            _compute_source_fingerprint(dataset.source, listing) if dataset.source and listing else ""
        )
        sizes[dataset.name] = estimate_split_sizes(dataset, listing)

    labeled_names = [name for name in sizes if sizes[name].classes]
    unlabeled_names = [name for name in sizes if not sizes[name].classes]
    if labeled_names and unlabeled_names:
        raise UserError(
            f"{labeled_names[0]} has labels and {unlabeled_names[0]} has none, so their scores are not "
            "comparable. Give each dataset its own config."
        )
    config.fitness.resolve_metric(not unlabeled_names)
    return SourceInfo(fingerprints, not unlabeled_names, sizes)


def _compute_source_fingerprint(source: Path, listing: Listing) -> str:
    if not source.is_dir():
        return _format_file_status(str(source))
    digest = hashlib.sha256()
    for entry in listing.entries:
        file_status = _format_file_status(f"{source}/{entry.name}")
        digest.update(
            os.fsencode("\0".join((entry.name, entry.label, entry.split, entry.group, file_status)))
        )
    return digest.hexdigest()


def _format_file_status(path: str) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path per image would double a dry run's time)
    except (OSError, ValueError):
        return "unreadable"  # Preparation reports all unreadable files together.
    # Archives and `cp -p` restore the mtime, but they cannot restore the ctime.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns};"
