"""Lists the images of a directory, with the labels and splits that its subdirectories or tables give."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.core.errors import UserError, join_truncated
from viewsmith.data.discovery.labels import apply_label_tables, find_label_tables
from viewsmith.data.discovery.listing import (
    IMAGE_SUFFIXES,
    SPLIT_ALIASES,
    UNLABELED_NAMES,
    ImageEntry,
    Listing,
    infer_split,
    normalize_unicode,
    validate_classes,
    validate_image_count,
)
from viewsmith.data.discovery.own_outputs import is_own_output
from viewsmith.data.discovery.subdirectories import group_by_subdirectory

UNSUPPORTED_IMAGE_SUFFIXES = (".avif", ".dcm", ".heic", ".heif", ".jp2")


def list_directory(root: Path, dataset: DatasetConfig) -> Listing:
    """Lists all images below a directory, sorted by name.

    Args:
        root: The dataset's directory.
        dataset: The settings for labels, table columns and subdirectory groups.

    Raises:
        UserError: If `root` has no images, or its layout or label tables are ambiguous or inconsistent.
    """
    notes: list[str] = []
    image_names = _list_image_names(root, notes)
    split_by_directory = _find_split_directories(root)
    entries = [_parse_image_name(name, split_by_directory) for name in image_names]
    if dataset.ignores_labels:
        entries = [replace(entry, label="") for entry in entries]
    if tables := find_label_tables(root, entries, dataset):
        entries = apply_label_tables(entries, tables, dataset, notes)
        validate_classes(entries, tables[0].path, lambda split: f"the {split} split of {root}")
    elif not dataset.ignores_labels:
        directory_by_split = {split: root / name for name, split in split_by_directory.items()}
        _validate_class_directories(directory_by_split or {"train": root}, entries)
        validate_classes(entries, root, lambda split: str(directory_by_split.get(split, root)))
    if dataset.subdirectories == "auto" and not any("group" in table.column_indices for table in tables):
        entries = group_by_subdirectory(entries, split_by_directory, notes)
    return Listing(entries, sorted({entry.label for entry in entries} - {""}), notes)


def _parse_image_name(name: str, split_by_directory: dict[str, str]) -> ImageEntry:
    """Reads the split and the label from a relative path of the form `[split/][class/]...`."""
    parts = name.split("/")[:-1]
    split = split_by_directory[parts.pop(0)] if parts and parts[0] in split_by_directory else "train"
    has_label = parts and parts[0].casefold() not in UNLABELED_NAMES
    return ImageEntry(name, normalize_unicode(parts[0]) if has_label else "", split)


def _find_split_directories(root: Path) -> dict[str, str]:
    """Maps the names of the top-level directories to splits. The result is empty if they are classes."""
    names = [child.name for child in _list_subdirectories(root)]
    split_by_directory = {name: split for name in names if (split := infer_split(name))}
    # A single split name among other names may be a class, such as "train" among vehicles.
    if len(set(split_by_directory.values())) < 2 and not any(
        name.casefold() in SPLIT_ALIASES and (len(names) == 1 or _has_subdirectories(root / name))
        for name in split_by_directory
    ):
        return {}
    if "train" not in split_by_directory.values():
        raise UserError(
            f'{root} has a "{next(iter(split_by_directory))}" directory but no "train" directory. '
            "Add or rename one."
        )
    directory_by_split = {split: name for name, split in split_by_directory.items()}
    if extra_names := [name for name in names if name not in directory_by_split.values()]:
        raise UserError(
            f'{root} has one directory per split, and the split of "{extra_names[0]}" is ambiguous. '
            "Move that directory elsewhere."
        )
    return split_by_directory


def _validate_class_directories(directory_by_split: dict[str, Path], entries: list[ImageEntry]) -> None:
    """Rejects a class directory without images."""
    nonempty_classes = {(entry.split, entry.label) for entry in entries}
    for split, split_directory in directory_by_split.items():
        for class_directory in _list_subdirectories(split_directory):
            if (split, normalize_unicode(class_directory.name)) not in nonempty_classes:
                raise UserError(f"{class_directory} contains no images. Add images, or remove the directory.")


def _list_image_names(root: Path, notes: list[str]) -> list[str]:
    """Returns the sorted relative paths of all images, and adds a note on unsupported formats."""
    image_names, unsupported_names = [], []
    for name in _walk_files(root, prefix="", ancestors=()):
        if name.lower().endswith(IMAGE_SUFFIXES):
            image_names.append(name)
            validate_image_count(len(image_names), root)
        elif name.lower().endswith(UNSUPPORTED_IMAGE_SUFFIXES):
            unsupported_names.append(name)
    if not image_names:
        raise UserError(f"{root} contains no images ({', '.join(IMAGE_SUFFIXES)}).")
    if unsupported_names:
        examples = join_truncated(sorted(unsupported_names), ", ", 5)
        notes.append(f"Skipped because their format is not supported: {examples}.")
    return sorted(image_names, key=normalize_unicode)


def _walk_files(directory: Path, prefix: str, ancestors: tuple[Path, ...]) -> Iterator[str]:
    """Yields `prefix` plus the relative path of each file, following symbolic links."""
    if (resolved_directory := directory.resolve()) in ancestors:
        raise UserError(f"{directory} is a symbolic link to one of its parent directories. Remove the link.")
    for child in _scan_directory(directory):
        if child.is_dir():
            yield from _walk_files(Path(child), f"{prefix}{child.name}/", (*ancestors, resolved_directory))
        else:
            yield prefix + child.name


def _has_subdirectories(directory: Path) -> bool:
    return any(child.is_dir() for child in _scan_directory(directory))


def _list_subdirectories(directory: Path) -> list[Path]:
    """Lists the subdirectories that can be splits or classes, which excludes `unlabeled`."""
    return sorted(
        Path(child)
        for child in _scan_directory(directory)
        if child.is_dir() and child.name.casefold() not in UNLABELED_NAMES
    )


def _scan_directory(directory: Path) -> Iterator[os.DirEntry[str]]:
    """Yields the children of `directory`, except hidden ones, macOS metadata and viewsmith's outputs."""
    try:
        with os.scandir(directory) as children:
            for child in children:
                if child.name[0] != "." and child.name != "__MACOSX" and not is_own_output(child):
                    yield child
    except OSError as error:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}.") from None
