"""Finds the label tables of an image directory, and applies them to its images."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.core.errors import UserError, join_truncated
from viewsmith.core.files import read_limited_bytes
from viewsmith.data.discovery.listing import (
    MISSING_VALUES,
    UNLABELED_NAMES,
    ImageEntry,
    clear_missing_groups,
    infer_split,
    normalize_unicode,
    parse_split,
    validate_groups,
    validate_image_count,
)
from viewsmith.data.discovery.tables import HEADINGS_BY_ROLE, MAX_TABLE_BYTES, LabelTable, read_label_table

# The length of a table's beginning that is searched for image names.
SEARCHED_BYTE_COUNT = 100_000


def find_label_tables(root: Path, entries: list[ImageEntry], dataset: DatasetConfig) -> list[LabelTable]:
    """Finds and reads the label tables of a directory.

    Args:
        root: The dataset's directory.
        entries: Its images, labeled by their directories.
        dataset: The `labels` and `columns` settings.

    Returns:
        The table that `dataset.labels` names. Otherwise the tables in `root` that mention an image: none,
        one, or one per split.

    Raises:
        UserError: If several tables qualify and they are not one per split, or if a table is malformed.
    """
    if dataset.labels and not dataset.ignores_labels:
        return [read_label_table(Path(dataset.labels).expanduser(), dataset.columns)]
    all_paths = sorted(path for path in root.glob("[!.~]*.[cCtT][sS][vV]") if path.is_file())
    paths = [path for path in all_paths if _mentions_any_image(path, entries)]
    if not (paths or _has_classes(entries) or dataset.ignores_labels):
        # These tables are the only possible source of labels, so their errors are reported.
        paths = all_paths
    if len(paths) > max(1, len({infer_split(path.stem) for path in paths} - {None})):
        table_names = join_truncated((path.name for path in paths), ", ")
        raise UserError(
            f"{root} contains several tables ({table_names}). Name the one with the labels in `labels:` "
            "(`viewsmith init --labels`), or keep only train.csv and test.csv."
        )
    return [read_label_table(path, dataset.columns) for path in paths]


def apply_label_tables(
    entries: list[ImageEntry], tables: list[LabelTable], dataset: DatasetConfig, notes: list[str]
) -> list[ImageEntry]:
    """Overrides the labels, splits and groups of the images with the columns that the tables have.

    Args:
        entries: The images, with the labels and splits that their directories give.
        tables: The result of `find_label_tables`. It must not be empty.
        dataset: The `labels` setting.
        notes: Receives notes on unused columns and excluded images.

    Returns:
        The entries, sorted by name. A row whose file is missing is kept, so that decoding reports the file.

    Raises:
        UserError: If the tables are inconsistent, mention no image, or contradict the class directories.
    """
    path = tables[0].path
    roles = {role for table in tables for role in table.column_indices}
    entries_by_name = _read_table_entries(entries, tables, "label" in roles and not dataset.ignores_labels)
    _validate_letter_case({entry.label for entry in entries_by_name.values()}, "classes", path)
    listed_entries = clear_missing_groups(list(entries_by_name.values()), notes)
    _validate_letter_case({entry.group for entry in listed_entries}, "groups", path)
    validate_groups(listed_entries, path)
    unlisted_entries = [entry for entry in entries if entry.name not in entries_by_name]
    if len(unlisted_entries) == len(entries):
        raise UserError(f'{path} names none of the images, such as "{entries[0].name}".')
    if "label" in roles and not dataset.labels and _has_classes(entries):
        for entry in entries:
            if entry.label != entries_by_name.get(entry.name, ImageEntry("")).label:
                raise UserError(
                    f"{path} and the directories differ on the label of {entry.name}. To use the table, set "
                    f"`labels: {path}` (`viewsmith init --labels`). To use the directories, move the table."
                )
    unused_headings = list(dict.fromkeys(heading for table in tables for heading in table.unused_headings))
    if unused_headings:
        if not ("label" in roles or _has_classes(entries) or dataset.ignores_labels):
            raise UserError(
                f'{path} has no column headed "label". If "{unused_headings[0]}" contains the labels, '
                f"rename it, or set `columns: {{label: {unused_headings[0]}}}`."
            )
        notes.append(f"These columns of {path} are not used: {join_truncated(unused_headings, ', ')}.")
    if unlisted_entries and "group" in roles:
        notes.append(
            f"Images that {path} does not list have no group and are excluded: {len(unlisted_entries):,}."
        )
        unlisted_entries = []
    elif "label" in roles:
        unlisted_entries = [replace(entry, label="") for entry in unlisted_entries]
    return sorted([*listed_entries, *unlisted_entries], key=lambda entry: normalize_unicode(entry.name))


def _has_classes(entries: list[ImageEntry]) -> bool:
    return len({entry.label for entry in entries} - {""}) > 1


def _mentions_any_image(path: Path, entries: list[ImageEntry]) -> bool:
    """Searches the table's bytes, so that a label table in the wrong encoding is still detected."""
    table_words = _extract_words(read_limited_bytes(path, MAX_TABLE_BYTES, "table")[:SEARCHED_BYTE_COUNT])
    has_file_heading = not table_words.isdisjoint(map(str.encode, HEADINGS_BY_ROLE["file"]))
    for entry in entries:
        file_name = entry.name.rpartition("/")[2]
        stem = file_name.rpartition(".")[0]
        # Any table contains small numbers, so the stem of 1.png only counts if there is a file column.
        search_term = stem if has_file_heading or re.search("[a-zA-Z]", stem) else file_name
        if table_words >= _extract_words(os.fsencode(search_term)):
            return True
    return False


def _extract_words(text: bytes) -> set[bytes]:
    return set(re.findall(rb"[a-z0-9]+", text.replace(b"\0", b"").lower()))


def _read_table_entries(
    entries: list[ImageEntry], tables: list[LabelTable], use_table_labels: bool
) -> dict[str, ImageEntry]:
    """Returns one entry per file that the tables list, by its name."""
    name_index, entries_by_name = _FileNameIndex(entries), dict[str, ImageEntry]()
    for table in tables:
        table_split = infer_split(table.path.stem) if len(tables) > 1 else None
        for location, row in table.iterate_rows():
            if not row["file"]:
                raise UserError(f"{location} has no file name.")
            match = name_index.find_entry(row["file"], location)
            entry = ImageEntry(
                match.name,
                _parse_label(row.get("label", ""), location) if use_table_labels else match.label,
                parse_split(row["split"], location) if row.get("split") else table_split or match.split,
                _strip_decimal_zero(row.get("group", "")),
            )
            if entries_by_name.setdefault(entry.name, entry) != entry:
                raise UserError(
                    f"{location} lists {row['file']} again, with different values. Keep one of its rows."
                )
            validate_image_count(len(entries_by_name), table.path)
    return entries_by_name


class _FileNameIndex:
    """Resolves file names that lack directories or the extension, have a prefix, or differ in letter case."""

    def __init__(self, entries: list[ImageEntry]) -> None:
        self._entries_by_name = {normalize_unicode(entry.name): entry for entry in entries}

    def find_entry(self, file_name: str, location: str) -> ImageEntry:
        """Returns the only matching entry, or a new entry called `file_name` if there is none.

        Args:
            file_name: The content of a table's file cell.
            location: The cell's row, for the error message.

        Raises:
            UserError: If several images match.
        """
        file_name = file_name.replace("\\", "/").removeprefix("./")
        if file_name in self._entries_by_name:
            return self._entries_by_name[file_name]
        folded_name = file_name.casefold()
        matches_without_prefix = (
            self._names_by_suffix.get(f"/{suffix}") for suffix in _iterate_path_suffixes(folded_name)
        )
        matches = self._names_by_suffix.get(folded_name) or next(filter(None, matches_without_prefix), [])
        if len(matches) > 1:
            raise UserError(
                f'{location}: "{file_name}" matches both {matches[0]} and {matches[1]}. Write its full path.'
            )
        return self._entries_by_name[matches[0]] if matches else ImageEntry(file_name)

    @cached_property
    def _names_by_suffix(self) -> dict[str, list[str]]:
        """The image names by case-folded path suffix. A key with a leading slash is a complete name."""
        names_by_suffix = defaultdict(list)
        for name in self._entries_by_name:
            for variant in (name.casefold(), name.casefold().rpartition(".")[0]):
                for suffix in (f"/{variant}", *_iterate_path_suffixes(variant)):
                    names_by_suffix[suffix].append(name)
        return names_by_suffix


def _iterate_path_suffixes(path: str) -> Iterator[str]:
    """Yields `a/b/c`, `b/c` and `c` for the path `a/b/c`."""
    parts = path.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


def _parse_label(value: str, location: str) -> str:
    if (label := _strip_decimal_zero(value)).casefold() in MISSING_VALUES:
        raise UserError(
            f'{location} has the label "{value}", which may be a class or mean "no label". '
            "Leave the cell empty for no label, or rename the class."
        )
    return "" if label.casefold() in UNLABELED_NAMES else label


def _validate_letter_case(names: set[str], plural_noun: str, path: Path) -> None:
    """Rejects two names that differ only in letter case."""
    first_spellings: dict[str, str] = {}
    for name in sorted(names):
        if (first_spelling := first_spellings.setdefault(name.casefold(), name)) != name:
            raise UserError(
                f'{path} has the {plural_noun} "{first_spelling}" and "{name}". Use one spelling if they are '
                "the same, or make them differ by more than letter case."
            )


def _strip_decimal_zero(value: str) -> str:
    """Converts `3.0` to `3`, because an integer column with missing values is often saved as floats."""
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", value)
