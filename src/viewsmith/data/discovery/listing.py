"""The listing of a source: its images' names, labels, splits and groups, known before any is decoded."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

from viewsmith.core.errors import UserError, format_suggestion, join_truncated, quote_name

MAX_IMAGE_COUNT = 5_000_000
IMAGE_SUFFIXES = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
UNLABELED_NAMES = ("unlabeled", "unlabelled")
# Common placeholders for a missing value, in lower case.
MISSING_VALUES = ("-1", "na", "n/a", "#n/a", "nan", "null", "?", "-")
MISSING_GROUP_VALUES = (*MISSING_VALUES, "<na>", "n.a.", "none", "unknown", "missing", "--", ".", "\\n")
SPREADSHEET_ERROR_PATTERN = re.compile(r"#[A-Z/0]+[!?]")


@dataclass(frozen=True, slots=True)
class ImageEntry:
    """One image of a listing.

    Attributes:
        name: The file's path relative to the source directory, or an array row such as `images[3]`.
        label: The class name, or an empty string for an unlabeled image.
        split: The split that the source assigns: `train`, `validation` or `test`.
        group: The name of the image's group, such as a patient, or an empty string if it has none.
    """

    name: str
    label: str = ""
    split: str = "train"
    group: str = ""


@dataclass(frozen=True)
class Listing:
    """All images of a source.

    Attributes:
        entries: One entry per image, in the order in which the images are decoded.
        classes: The class names in the order of their integer labels. Empty for an unlabeled dataset.
        notes: Warnings for the user that do not stop the preparation.
    """

    entries: list[ImageEntry]
    classes: list[str]
    notes: list[str] = field(default_factory=list)


def normalize_unicode(text: str) -> str:
    """Normalizes `text` to Unicode NFC, because macOS stores accented letters in decomposed form.

    Args:
        text: A file name, a class name or the content of a table.
    """
    return unicodedata.normalize("NFC", text)


def parse_split(value: str, location: str) -> str:
    """Converts a split's alias, such as `val`, to its canonical name. `unlabeled` becomes `train`.

    Args:
        value: The alias, in any letter case.
        location: Where `value` was read, for the error message.

    Raises:
        UserError: If `value` is not a known alias.
    """
    aliases = SPLIT_ALIASES | dict.fromkeys(UNLABELED_NAMES, "train")
    if value.casefold() not in aliases:
        raise UserError(f'{location} has the unknown split "{value}" {format_suggestion(value, aliases)}.')
    return aliases[value.casefold()]


def infer_split(name: str) -> str | None:
    """Infers a split from the words of a name such as `training_set`.

    Args:
        name: The name of a directory, or the stem of a table's file name.

    Returns:
        The split's canonical name, or None unless `name` mentions exactly one split.
    """
    splits = {SPLIT_ALIASES.get(word) for word in re.findall("[a-z]+", name.casefold())} - {None}
    return splits.pop() if len(splits) == 1 else None


def validate_image_count(image_count: int, source: Path) -> None:
    """Rejects a source that has too many images.

    Args:
        image_count: The number of images listed so far.
        source: The directory, table or array file, for the error message.

    Raises:
        UserError: If `image_count` exceeds `MAX_IMAGE_COUNT`.
    """
    if image_count > MAX_IMAGE_COUNT:
        raise UserError(
            f"{source} has more than {MAX_IMAGE_COUNT:,} images, which is the limit. Use a subset."
        )


def clear_missing_groups(entries: list[ImageEntry], notes: list[str]) -> list[ImageEntry]:
    """Removes group names that are placeholders, such as `NA` or `#REF!`.

    Args:
        entries: The images.
        notes: Receives a note if any group name is a placeholder.

    Returns:
        The entries, with an empty group instead of each placeholder.
    """
    placeholders = {
        group
        for group in {entry.group for entry in entries}
        if group.strip().casefold() in MISSING_GROUP_VALUES or SPREADSHEET_ERROR_PATTERN.fullmatch(group)
    }
    if not placeholders:
        return entries
    image_count = sum(entry.group in placeholders for entry in entries)
    quoted_placeholders = " or ".join(map(quote_name, sorted(placeholders)))
    notes.append(f"Images whose group is {quoted_placeholders} are treated as ungrouped: {image_count:,}.")
    return [replace(entry, group="") if entry.group in placeholders else entry for entry in entries]


def validate_groups(entries: list[ImageEntry], source: Path) -> None:
    """Rejects a named group that spans two of the source's splits.

    In a labeled dataset, unlabeled images are exempt, because splitting excludes those that overlap.

    Args:
        entries: The images.
        source: The table or array file that names the groups, for the error message.

    Raises:
        UserError: If a group has members in two splits.
    """
    has_labels = any(entry.label for entry in entries)
    first_members_by_split: dict[str, dict[str, str]] = {split: {} for split in SPLIT_ALIASES.values()}
    for entry in entries:
        if entry.group and (entry.label or not has_labels):
            first_members_by_split[entry.split].setdefault(entry.group, entry.name)
    for (split, members), (other_split, other_members) in combinations(first_members_by_split.items(), 2):
        examples = [
            f"{name} and {other_members[group]}" for group, name in members.items() if group in other_members
        ]
        if examples:
            raise UserError(
                f"Some groups of {source} are in both the {split} and the {other_split} split: "
                f"{join_truncated(examples, '; ', 5)}. Assign each group to one split, or omit the splits."
            )


def validate_classes(entries: list[ImageEntry], source: Path, describe_split: Callable[[str], str]) -> None:
    """Checks that all labeled splits have the same classes, and that there is not just one class.

    Args:
        entries: The images.
        source: The directory, table or array file that gives the labels, for the error message.
        describe_split: Maps a split's name to its location, for the error message.

    Raises:
        UserError: If a held-out split's classes differ from the training split's, or there is one class.
    """
    classes_by_split: dict[str, set[str]] = {"train": set()}
    for entry in entries:
        if entry.label:
            classes_by_split.setdefault(entry.split, set()).add(entry.label)
    mismatches = []
    for held_out_split in sorted(classes_by_split.keys() - {"train"}):
        for split, other_split in ((held_out_split, "train"), ("train", held_out_split)):
            unmatched_classes = sorted(classes_by_split[other_split] - classes_by_split[split])
            for class_name in sorted(classes_by_split[split] - classes_by_split[other_split]):
                hint = (
                    f" {format_suggestion(class_name, unmatched_classes[:100])}" if unmatched_classes else ""
                )
                mismatches.append(
                    f'{describe_split(split)} has the class "{class_name}", '
                    f"which {describe_split(other_split)} lacks{hint}."
                )
    if mismatches:
        raise UserError(join_truncated(mismatches, "\n") + " Rename or remove it.")
    if len(classes_by_split["train"]) == 1:
        raise UserError(
            f'{source} has one class, "{classes_by_split["train"].pop()}", and scoring needs at least two. '
            "For images without labels, set `labels: none` (`viewsmith init --labels none`)."
        )
